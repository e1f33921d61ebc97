"""dp-detect: train, adapt and run a zero pronoun detector."""

__lazy_modules__ = [
    "dptools.formats.tokens",
    "dptools.detection.adapt",
    "dptools.detection.model",
    "dptools.detection.train",
    "dptools.lm.store",
    "dptools.inference.restorer",
]

from enum import StrEnum
from pathlib import Path

import click

from dptools.cli.options import (
    INPUT_FILE,
    PATH,
    EnumChoice,
    add_device_options,
    build_enum_option,
    input_argument,
    output_directory_option,
    output_option,
    threshold_option,
)
from dptools.cli.output import write_batches
from dptools.detection.adapt import adapt_detector
from dptools.detection.config import (
    BUILT_IN_ARCHITECTURES,
    ENCODER_CPU_TOKEN_BUDGET,
    GATED_ACCELERATED_TOKEN_BUDGET,
    AdaptationConfig,
    Architecture,
    DetectorConfig,
    build_detector_config,
)
from dptools.detection.model import FORMAT, Detector
from dptools.detection.train import select_token_budget, train_detector
from dptools.formats.lines import read_derived_batches, split_batches
from dptools.formats.tokens import TokenizedCorpus
from dptools.inference.restorer import Restorer
from dptools.lm.store import load_lm
from dptools.nn.config import DeviceConfig

_lm_option = click.option(
    "--lm", "lm_path", type=PATH, help="A language model of pronoun-inserted text."
)
_DEV_HELP = "Held-out marked tokens, for calibration and threshold selection."


class OutputFormat(StrEnum):
    """The values of `dp-detect run --write`."""

    MARKS = "marks"
    CONFUSION_NETWORK = "choices"


def _validate_detector_name(context: click.Context, option: click.Parameter, name: str) -> str:
    """Reject a mistyped architecture. Hub ids contain a slash or a hyphen, so they pass."""
    if name.isalpha() and not Path(name).is_dir():
        return EnumChoice(BUILT_IN_ARCHITECTURES).convert(name, option, context)
    return name


@click.group(context_settings={"show_default": True})
def command() -> None:
    """Train and run a detector of dropped pronouns, on Chinese tokens."""


@command.command("train")
@click.argument("marked", type=INPUT_FILE)
@click.option("--dev", "dev_path", type=INPUT_FILE, required=True, help=_DEV_HELP)
@_lm_option
@click.option(
    "--detector",
    default=DetectorConfig.architecture.value,
    callback=_validate_detector_name,
    help=f"{', '.join(BUILT_IN_ARCHITECTURES)}, or the name or directory of a pretrained encoder.",
)
@click.option(
    "--tokens",
    "token_budget",
    type=click.IntRange(1),
    help="The approximate maximum number of tokens to train on.  "
    f"[default: {DetectorConfig.token_budget:,}; for gated "
    f"{build_detector_config(Architecture.GATED).token_budget:,}, or "
    f"{GATED_ACCELERATED_TOKEN_BUDGET:,} on a GPU or in native bf16; "
    f"{ENCODER_CPU_TOKEN_BUDGET:,} for an encoder on a CPU]",
)
@click.option("--seed", type=click.IntRange(0), default=DetectorConfig.seed)
@add_device_options
@output_directory_option
def run_training(
    marked: str,
    dev_path: str,
    lm_path: Path | None,
    detector: str,
    token_budget: int | None,
    seed: int,
    device_config: DeviceConfig,
    output: Path,
) -> None:
    """Train a detector on MARKED tokens. After an interruption, the same command resumes."""
    FORMAT.check_destination(output)
    token_budget = token_budget or select_token_budget(
        build_detector_config(detector), device_config
    )
    config = build_detector_config(detector, seed=seed, token_budget=token_budget)
    train_corpus, dev_corpus = TokenizedCorpus.read(marked), TokenizedCorpus.read(dev_path)
    lm = load_lm(lm_path) if lm_path else None
    train_detector(train_corpus, dev_corpus, lm, config, device_config, output).save(output)


@command.command("adapt")
@click.argument("detector", type=PATH)
@input_argument
@click.option("--dev", "dev_path", type=INPUT_FILE, help=_DEV_HELP)
@_lm_option
@click.option("--seed", type=click.IntRange(0), default=AdaptationConfig.seed)
@add_device_options
@output_directory_option
def run_adaptation(
    detector: Path,
    file: str,
    dev_path: str | None,
    lm_path: Path | None,
    seed: int,
    device_config: DeviceConfig,
    output: Path,
) -> None:
    """Adapt DETECTOR to the domain of unlabeled tokens."""
    FORMAT.check_destination(output)
    original = Detector.load(detector, device_config)
    corpus = TokenizedCorpus.read(file)
    dev_corpus = TokenizedCorpus.read(dev_path) if dev_path else None
    lm = load_lm(lm_path) if lm_path else None
    adapt_detector(original, corpus, dev_corpus, lm, AdaptationConfig(seed), output).save(output)


@command.command("run")
@click.argument("detector", type=PATH)
@input_argument
@_lm_option
@threshold_option
@build_enum_option(
    "--write",
    "output_format",
    choices=OutputFormat,
    default=OutputFormat.MARKS,
    help="Write the 1-best pronouns as marks, or a confusion network (choices) for dp-smt.",
)
@add_device_options
@output_option
def run_detection(
    detector: Path,
    file: str,
    lm_path: Path | None,
    threshold: float | None,
    output_format: OutputFormat,
    device_config: DeviceConfig,
    output: Path | None,
) -> None:
    """Mark the dropped pronouns in tokens."""
    restorer = Restorer(detector, lm_path, threshold, device_config)
    with_alternatives = output_format == OutputFormat.CONFUSION_NETWORK
    batches = map(TokenizedCorpus.from_lines, split_batches(read_derived_batches(file)))
    write_batches(
        (restorer.mark_tokens(batch, with_alternatives).to_lines() for batch in batches), output
    )
