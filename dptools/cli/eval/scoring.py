"""The options, input and output that all scoring commands have in common."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import click

from dptools.cli.options import INPUT_FILE, encoding_option
from dptools.cli.output import write_batches
from dptools.errors import UserError
from dptools.formats.lines import (
    get_display_name,
    read_lines,
    require_equal_lengths,
)
from dptools.metrics.config import BootstrapConfig
lazy from dptools.metrics.bootstrap import compare_systems
lazy from dptools.metrics.formatting import format_json, format_table
lazy from dptools.metrics.statistics import Statistics

hypotheses_argument = click.argument("hypotheses", type=INPUT_FILE, nargs=-1, required=True)


class Evaluation(NamedTuple):
    """A scoring command's result, before bootstrap resampling."""

    system_names: Sequence[str]
    # Indexed by system, then metric.
    # NamedTuple evaluates an unquoted annotation, which would import numpy for `--help`.
    statistics: Sequence[Sequence["Statistics"]]  # noqa: UP037
    notes: Sequence[str] = ()


type Evaluator = Callable[..., Evaluation]


def read_parallel_files(
    paths: Sequence[str], encoding: str | None, script: re.Pattern[str] | None = None
) -> list[list[str]]:
    """Read files of equal line count. A repeated path is read once, because it may be a pipe.

    `script` applies to the first file.
    """
    files = {
        path: read_lines(path, encoding, script=script if path == paths[0] else None)
        for path in dict.fromkeys(paths)
    }
    require_equal_lengths([(path, len(lines)) for path, lines in files.items()])
    if not any(line.strip() for line in files[paths[0]]):
        raise UserError(f"{get_display_name(paths[0])} is empty, so there is nothing to score.")
    return [files[path] for path in paths]


def build_scoring_command(name: str) -> Callable[[Evaluator], click.Command]:
    """Return a decorator that makes subcommand `name`, which resamples and prints an Evaluation."""

    def decorate_evaluator(evaluate: Evaluator) -> click.Command:
        @functools.wraps(evaluate)
        def print_scores(as_json: bool, resamples: int, seed: int, **arguments: Any) -> None:
            system_names, statistics, notes = evaluate(**arguments)
            config = BootstrapConfig(resamples, seed)
            scores = compare_systems(list(map(get_display_name, system_names)), statistics, config)
            format_scores = format_json if as_json else format_table
            write_batches([[format_scores(scores, notes, config.confidence)]], None)

        command = encoding_option(
            click.command(name, context_settings={"show_default": True})(print_scores)
        )
        command.params += [
            click.Option(["--json", "as_json"], is_flag=True, help="Print JSON, not a table."),
            click.Option(
                ["--resamples"],
                type=click.IntRange(100),
                default=BootstrapConfig.resample_count,
                help="The number of bootstrap resamples.",
            ),
            click.Option(
                ["--seed"],
                type=click.IntRange(0),
                default=BootstrapConfig.seed,
                help="The random seed of the bootstrap.",
            ),
        ]
        return command

    return decorate_evaluator
