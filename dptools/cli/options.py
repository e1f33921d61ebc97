"""Options and parameter types that several commands use."""

import codecs
import functools
import re
from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any

import click

from dptools.formats.quoting import Quoting
from dptools.nn.config import DeviceConfig, DeviceType, Precision
from dptools.smt.config import DecoderType
from dptools.text.marks import MarkStyle

# click does not check these paths: readers report missing files themselves, and accept pipes.
INPUT_FILE = click.Path(allow_dash=True, readable=False)
PATH = click.Path(path_type=Path, readable=False)


class EnumChoice(click.Choice):
    """A choice among the values of a StrEnum. click.Choice would offer the members' names."""

    def normalize_choice(self, choice: Any, ctx: click.Context | None) -> str:
        return str(choice)


def build_enum_option(
    *declarations: str, choices: Iterable[StrEnum], default: StrEnum | None = None, **options: Any
) -> Callable[[Any], Any]:
    """Return an option that takes a member's value, and passes the member to the command."""
    if default is not None:
        # For an enum member, --help would show its name.
        options["default"] = default.value
    return click.option(*declarations, type=EnumChoice(choices), **options)


def _parse_encoding(_context: click.Context, _option: click.Option, name: str | None) -> str | None:
    """Return the canonical name of the text encoding `name`, or None if the option is unset."""
    try:
        b" ".decode(name or "ascii", "ignore")
    except LookupError:
        raise click.BadParameter(f"{name} is not a text encoding that Python supports") from None
    return codecs.lookup(name).name if name else None


input_argument = click.argument("file", type=INPUT_FILE, default="-")
encoding_option = click.option(
    "--encoding", callback=_parse_encoding, help="The input's encoding.  [default: detected]"
)
output_option = click.option(
    "-o", "--output", type=PATH, help="Write to this file, atomically, instead of standard output."
)
style_option = build_enum_option(
    "--style",
    choices=MarkStyle,
    default=MarkStyle.MARKS,
    show_default=True,
    help="Write each pronoun as a mark, as plain text, as <zp>, or in one JSON record per line.",
)
quoting_option = build_enum_option(
    "--quoting",
    choices=Quoting,
    help="Whether quotes enclose a table's cells or are text.  [default: detected for TSV]",
)
threshold_option = click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    help="The minimum probability of a marked position.  [default: tuned on dev]",
)
detector_option = click.option(
    "--detector",
    type=PATH,
    help="A model directory from dp-detect, to override the work directory's detector.",
)
decoder_option = build_enum_option(
    "--decoder",
    choices=DecoderType,
    help="The phrase-based decoder.  [default: the one that tuned the system]",
)
variant_option = click.option(
    "--variant",
    help="The neural model variant.  [default: the applicable one with the best dev BLEU]",
)
model_option = click.option("--model", type=PATH, required=True, help="A trained work directory.")
output_directory_option = click.option(
    "-o", "--output", type=PATH, required=True, help="The output directory for the model."
)


_device_option = build_enum_option(
    "--device",
    choices=DeviceType,
    default=DeviceType.AUTO,
    envvar="DPTOOLS_DEVICE",
    show_default=True,
    help="The device for neural networks. auto uses a GPU, if any, for all but the small "
    "recurrent models.",
)
_precision_option = build_enum_option(
    "--precision",
    choices=Precision,
    default=Precision.AUTO,
    envvar="DPTOOLS_PRECISION",
    show_default=True,
    help="The compute precision of neural networks. auto uses bf16 if the device has it natively "
    "and the model benefits.",
)


def add_device_options[Result](callback: Callable[..., Result]) -> Callable[..., Result]:
    """Add --device and --precision to a command, which receives both as `device_config`."""

    @_device_option
    @_precision_option
    @functools.wraps(callback)
    def call_with_config(device: DeviceType, precision: Precision, **arguments: Any) -> Result:
        return callback(device_config=DeviceConfig(device, precision), **arguments)

    return call_with_config


def build_columns_option(roles: Sequence[str], example: str) -> Callable[[Any], Any]:
    """Return the --columns option, which parses ROLE=COLUMN pairs for `roles` into a dict."""

    def parse_columns(_context: click.Context, _option: click.Option, value: str) -> dict[str, str]:
        # A header may contain spaces, so only the next ROLE= ends a column name.
        prefix, *fields = re.split(rf"(?:^|[\s,]+)({'|'.join(roles)})=", value.strip())
        if prefix or not all(fields):
            raise click.BadParameter(f"expected ROLE=COLUMN, for any of {', '.join(roles)}")
        return dict(zip(fields[::2], fields[1::2], strict=True))

    help_text = f"Name a table's columns by header or number, such as '{example}'."
    return click.option("--columns", default="", callback=parse_columns, help=help_text)
