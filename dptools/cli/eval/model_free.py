"""The commands for metrics that need no model: BLEU, chrF, NIST, ROUGE, pronoun F1 and AER."""

from collections.abc import Callable, Sequence
from typing import Any

import click

from dptools.cli.eval.scoring import (
    Evaluation,
    Evaluator,
    build_scoring_command,
    hypotheses_argument,
    read_parallel_files,
)
from dptools.cli.options import INPUT_FILE, build_enum_option
from dptools.errors import UserError
from dptools.formats.lines import get_display_name
from dptools.metrics.config import BleuTokenizer, Counting
from dptools.text.languages import get_source_script_pattern
lazy from dptools.metrics.aer import compute_aer, has_zero_index, parse_links
lazy from dptools.metrics.bleu import compute_bleu, compute_chrf
lazy from dptools.metrics.nist import compute_nist
lazy from dptools.metrics.pronouns import check_same_text, compute_pronoun_f1
lazy from dptools.metrics.raw_text import find_tokenized_line
lazy from dptools.metrics.rouge import compute_rouge
lazy from dptools.text.labels import parse_labels

_cased_option = click.option("--cased", is_flag=True, help="Do not lowercase the text.")


def _add_reference_parameters(evaluate: Evaluator) -> Evaluator:
    """Add the arguments REFERENCE and HYPOTHESES, and the repeatable option --reference."""
    option = click.option(
        "-r",
        "--reference",
        "extra_references",
        type=INPUT_FILE,
        multiple=True,
        help="An additional reference. May be repeated.",
    )
    return click.argument("reference", type=INPUT_FILE)(hypotheses_argument(option(evaluate)))


def _require_raw_text(path: str, lines: Sequence[str]) -> None:
    """Raise UserError if `lines` are tokenized or escaped: detokenization is only approximate."""
    if (index := find_tokenized_line(lines)) is not None:
        raise UserError(
            f"{get_display_name(path)}, line {index + 1}: the text is tokenized or has Moses "
            "escapes such as &apos;, but this metric is defined on raw text. Detokenize the file, "
            f"or use `dp-eval bleu --tokenize {BleuTokenizer.MOSES}`, which accepts both forms."
        )


def _evaluate_against_references(
    compute_metric: Callable[..., Any],
    reference: str,
    extra_references: Sequence[str],
    hypotheses: Sequence[str],
    encoding: str | None,
    requires_raw_text: bool = False,
    **options: Any,
) -> Evaluation:
    """Apply `compute_metric`, which returns one Statistics or a list, to each hypothesis file."""
    paths = [reference, *extra_references, *hypotheses]
    files = read_parallel_files(paths, encoding)
    if requires_raw_text:
        for path, lines in zip(paths, files, strict=True):
            _require_raw_text(path, lines)
    references, outputs = files[: -len(hypotheses)], files[-len(hypotheses) :]
    results = [compute_metric(lines, references, **options) for lines in outputs]
    return Evaluation(
        hypotheses, [result if isinstance(result, list) else [result] for result in results]
    )


@build_scoring_command("bleu")
@_add_reference_parameters
@_cased_option
@build_enum_option(
    "--tokenize",
    "tokenizer",
    choices=BleuTokenizer,
    default=BleuTokenizer.MTEVAL_13A,
    help="sacreBLEU's tokenizer, or the Moses tokenizer as in the papers.",
)
def evaluate_bleu(**arguments: Any) -> Evaluation:
    """Compute BLEU of raw text with sacreBLEU."""
    requires_raw_text = arguments["tokenizer"] != BleuTokenizer.MOSES
    return _evaluate_against_references(
        compute_bleu, requires_raw_text=requires_raw_text, **arguments
    )


@build_scoring_command("chrf")
@_add_reference_parameters
@_cased_option
def evaluate_chrf(**arguments: Any) -> Evaluation:
    """Compute chrF of raw text with sacreBLEU."""
    return _evaluate_against_references(compute_chrf, **arguments)


@build_scoring_command("nist")
@_add_reference_parameters
@_cased_option
def evaluate_nist(**arguments: Any) -> Evaluation:
    """Compute NIST of raw text, as mteval-v13a does."""
    return _evaluate_against_references(compute_nist, requires_raw_text=True, **arguments)


@build_scoring_command("rouge")
@_add_reference_parameters
def evaluate_rouge(**arguments: Any) -> Evaluation:
    """Compute character-level ROUGE-1, -2 and -L, for Chinese."""
    return _evaluate_against_references(compute_rouge, **arguments)


@build_scoring_command("pronouns")
@click.argument("gold", type=INPUT_FILE)
@hypotheses_argument
@build_enum_option(
    "--counting",
    choices=Counting,
    default=Counting.MARKS,
    help="Count every mark of every line; one tag per word (Wang et al. 2016); or only the lines "
    "with a gold mark (Tan et al. 2021).",
)
def evaluate_pronouns(
    gold: str, hypotheses: Sequence[str], counting: Counting, encoding: str | None
) -> Evaluation:
    """Compute precision, recall and F1 of restored zero pronouns."""
    paths = [gold, *hypotheses]
    gold_lines, *outputs = (
        parse_labels(lines, path, exact_roles=False)
        for path, lines in zip(
            paths, read_parallel_files(paths, encoding, get_source_script_pattern()), strict=True
        )
    )
    if not any(line.marks for line in gold_lines):
        raise UserError(
            f"{get_display_name(gold)} has no marks. The first argument must be the gold labels."
        )
    notes = []
    for path, predicted_lines in zip(hypotheses, outputs, strict=True):
        check_same_text(gold_lines, predicted_lines, path)
        if not any(line.marks for line in predicted_lines):
            notes.append(f"{get_display_name(path)} has no marks.")
    if counting != Counting.MARKS:
        notes.append(f"These scores are comparable only with others of --counting {counting}.")
    statistics = [compute_pronoun_f1(gold_lines, output, counting) for output in outputs]
    return Evaluation(hypotheses, statistics, notes)


@build_scoring_command("aer")
@click.argument("gold", type=INPUT_FILE)
@hypotheses_argument
@click.option(
    "--gold-from",
    "gold_index_base",
    type=click.IntRange(0, 1),
    help="The index of a line's first word in GOLD.  [default: 0, as in HYPOTHESES]",
)
def evaluate_aer(
    gold: str, hypotheses: Sequence[str], gold_index_base: int | None, encoding: str | None
) -> Evaluation:
    """Compute the alignment error rate. GOLD has sure links, i-j, and possible links, ipj."""
    gold_lines, *files = read_parallel_files([gold, *hypotheses], encoding)
    gold_links = parse_links(gold_lines, gold, gold_index_base or 0)
    outputs = list(map(parse_links, files, hypotheses, strict=True))
    if (
        gold_index_base is None
        and not has_zero_index(gold_links)
        and any(map(has_zero_index, outputs))
    ):
        raise UserError(
            f"{get_display_name(gold)} has no link with index 0, so it may be one-based. "
            "Pass --gold-from 1 or --gold-from 0."
        )
    return Evaluation(hypotheses, [[compute_aer(gold_links, links)] for links in outputs])


COMMANDS = (
    evaluate_pronouns,
    evaluate_bleu,
    evaluate_chrf,
    evaluate_nist,
    evaluate_rouge,
    evaluate_aer,
)
