"""The commands that train, validate and apply the CRC ranker."""

import logging
from collections.abc import Sequence
from pathlib import Path

import click

from dptools.cli.eval.scoring import (
    Evaluation,
    build_scoring_command,
    hypotheses_argument,
    read_parallel_files,
)
from dptools.cli.options import (
    INPUT_FILE,
    PATH,
    add_device_options,
    encoding_option,
    output_directory_option,
)
from dptools.errors import UserError
from dptools.formats.lines import get_display_name, read_lines
from dptools.metrics.config import RankerConfig
from dptools.nn.config import DeviceConfig
lazy from dptools.metrics.crc import COMPARABILITY_NOTE, FORMAT, Ranker
lazy from dptools.metrics.crc_pairs import ContrastivePair, extract_system_pairs, synthesize_pairs

logger = logging.getLogger(__name__)

_reference_argument = click.argument("reference", type=INPUT_FILE)
_ranker_option = click.option(
    "--ranker", "ranker_directory", type=PATH, required=True, help="The output of crc-train."
)


def _read_system_pairs(
    paths: Sequence[str], encoding: str | None, config: RankerConfig
) -> list[ContrastivePair]:
    """Extract contrastive pairs from `paths`: the reference, then the system outputs."""
    reference, *outputs = read_parallel_files(paths, encoding)
    if pairs := extract_system_pairs(reference, outputs, config.context_lines):
        return pairs
    raise UserError(
        f"No hypothesis substitutes a pronoun of {get_display_name(paths[0])}, so there are "
        "no pairs to rank. Pass more lines or more systems."
    )


@click.command("crc-train", context_settings={"show_default": True})
@_reference_argument
@hypotheses_argument
@output_directory_option
@click.option(
    "--encoder", default=RankerConfig.encoder, help="A Hugging Face model name or directory."
)
@click.option(
    "--text",
    "text_path",
    type=INPUT_FILE,
    help="Monolingual English, for synthetic pairs with the systems' pronoun errors.",
)
@click.option(
    "--pairs",
    "synthetic_pair_count",
    type=click.IntRange(1),
    default=RankerConfig.synthetic_pair_count,
    help="The number of pairs to synthesize from --text.",
)
@click.option(
    "--passes",
    "epochs",
    type=click.IntRange(1),
    default=RankerConfig.epochs,
    help="The number of training epochs.",
)
@click.option("--seed", type=click.IntRange(0), default=RankerConfig.seed, help="The random seed.")
@add_device_options
@encoding_option
def train_ranker(
    reference: str,
    hypotheses: Sequence[str],
    output: Path,
    encoder: str,
    text_path: str | None,
    device_config: DeviceConfig,
    encoding: str | None,
    **hyperparameters: int,
) -> None:
    """Train the CRC ranker on the systems' pronoun errors."""
    FORMAT.check_destination(output)
    # Store an absolute path, so that the ranker loads from any working directory.
    name_or_path = str(Path(encoder).resolve()) if Path(encoder).is_dir() else encoder
    config = RankerConfig(name_or_path, **hyperparameters)
    system_pairs = _read_system_pairs([reference, *hypotheses], encoding, config)
    synthetic_pairs = synthesize_pairs(
        system_pairs, read_lines(text_path, encoding) if text_path else [], config
    )
    logger.info(
        f"Training on {len(system_pairs):,} pairs from the systems "
        f"and {len(synthetic_pairs):,} synthetic pairs."
    )
    ranker = Ranker(config, device_config)
    ranker.fit(system_pairs + synthetic_pairs)
    ranker.save(output, {"systems": len(system_pairs), "imitated": len(synthetic_pairs)})


@build_scoring_command("crc-accuracy")
@_reference_argument
@hypotheses_argument
@_ranker_option
@add_device_options
def evaluate_ranker(
    reference: str,
    hypotheses: Sequence[str],
    ranker_directory: Path,
    device_config: DeviceConfig,
    encoding: str | None,
) -> Evaluation:
    """Measure how often the ranker prefers the reference to a system's incorrect pronoun."""
    ranker = Ranker.load(ranker_directory, device_config)
    pairs = _read_system_pairs([reference, *hypotheses], encoding, ranker.config)
    return Evaluation([str(ranker_directory)], [[ranker.compute_accuracy(pairs)]])


@build_scoring_command("crc")
@_reference_argument
@hypotheses_argument
@_ranker_option
@add_device_options
def evaluate_crc(
    reference: str,
    hypotheses: Sequence[str],
    ranker_directory: Path,
    device_config: DeviceConfig,
    encoding: str | None,
) -> Evaluation:
    """Compute CRC: the ranker's mean score of each system's pronouns."""
    reference_lines, *outputs = read_parallel_files([reference, *hypotheses], encoding)
    ranker = Ranker.load(ranker_directory, device_config)
    return Evaluation(
        hypotheses,
        [[ranker.compute_crc(lines, reference_lines)] for lines in outputs],
        [COMPARABILITY_NOTE],
    )


COMMANDS = (evaluate_crc, train_ranker, evaluate_ranker)
