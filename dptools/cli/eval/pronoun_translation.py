"""The commands for APT and AZPT, which require word alignments."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from dptools.cli.eval.scoring import (
    Evaluation,
    Evaluator,
    build_scoring_command,
    hypotheses_argument,
    read_parallel_files,
)
from dptools.cli.options import INPUT_FILE, PATH, add_device_options, build_enum_option
from dptools.errors import UserError
from dptools.formats.lines import get_display_name, read_lines
from dptools.metrics.config import AptConfig, AzptRules
from dptools.nn.config import DeviceConfig
from dptools.text.languages import get_source_script_pattern
lazy from dptools.datasets.checks import check_language_order
lazy from dptools.inference.evaluation_aligner import EvaluationAligner
lazy from dptools.metrics.aligned import (
    AlignedTranslation,
    parse_tokenized_source,
    read_aligned_translations,
)
lazy from dptools.metrics.azpt import select_scorable_marks
lazy from dptools.metrics.test_set import PronounTestSet
lazy from dptools.text.labels import parse_labels
lazy from dptools.workspace.consistency import require_current_models
lazy from dptools.workspace.layout import Workspace

_INPUT_PARAMETERS = (
    click.argument("source", type=INPUT_FILE),
    hypotheses_argument,
    click.option("--model", type=PATH, help="A trained work directory, to align raw text."),
    click.option(
        "--links",
        type=INPUT_FILE,
        multiple=True,
        help="A Pharaoh alignment file, once per hypothesis. All inputs must then be tokenized, "
        "with each mark as one token.",
    ),
    click.option(
        "--reference-links", type=INPUT_FILE, help="With --links: the reference's alignment file."
    ),
    add_device_options,
)


def _add_input_parameters(evaluate: Evaluator) -> Evaluator:
    for decorator in reversed(_INPUT_PARAMETERS):
        evaluate = decorator(evaluate)
    return evaluate


def _read_inputs(
    source: str,
    hypotheses: Sequence[str],
    reference: str | None,
    model: Path | None,
    links: Sequence[str],
    reference_links: str | None,
    device_config: DeviceConfig,
    encoding: str | None,
) -> tuple[PronounTestSet, list[list[AlignedTranslation]]]:
    """Return the test set and each system's translations, aligned by `model` or by `links`."""
    expected_link_options = (0, False) if model else (len(hypotheses), bool(reference))
    if (len(links), bool(reference_links)) != expected_link_options:
        raise click.UsageError(
            "Pass --model for raw text. For tokenized text, pass --links once per hypothesis "
            "instead, and --reference-links with --reference."
        )
    source_lines, *outputs = read_parallel_files(
        [source, *hypotheses, *filter(None, [reference])], encoding, get_source_script_pattern()
    )
    check_language_order([source, hypotheses[0]], source_lines, outputs[0])
    labeled_lines = parse_labels(source_lines, source)
    reference_lines = outputs.pop() if reference else None
    if model:
        workspace = Workspace(model)
        require_current_models(workspace, workspace.aligner_directory, workspace.truecaser_path)
        aligner = EvaluationAligner(workspace, device_config)
        test_set = aligner.build_test_set(labeled_lines, reference_lines)
        return test_set, [aligner.align_translations(test_set.source, lines) for lines in outputs]
    sentences = parse_tokenized_source(labeled_lines, source)
    aligned_reference = (
        read_aligned_translations(sentences, reference_lines, reference_links)
        if reference_lines and reference_links
        else None
    )
    return PronounTestSet(sentences, aligned_reference), [
        read_aligned_translations(sentences, lines, links_path)
        for lines, links_path in zip(outputs, links, strict=True)
    ]


def _parse_cases(_context: click.Context, _option: click.Option, text: str) -> tuple[int, ...]:
    requested = {part.strip() for part in text.split(",")}
    cases = tuple(case for case in AptConfig.cases if str(case) in requested)
    if len(cases) != len(requested):
        raise click.BadParameter(f"expected comma-separated integers from 1 to 6, got {text!r}")
    return cases


@build_scoring_command("apt")
@_add_input_parameters
@click.option(
    "-r", "--reference", type=INPUT_FILE, required=True, help="The reference translation."
)
@click.option(
    "--cases",
    callback=_parse_cases,
    default=",".join(map(str, AptConfig.cases)),
    help="The APT cases to include in the score.",
)
@click.option(
    "--list/--no-list",
    "pronouns_only",
    default=AptConfig.pronouns_only,
    help="Compare only the aligned words that are pronouns.",
)
@click.option(
    "--repair/--no-repair",
    "repair_links",
    default=AptConfig.repair_links,
    help="Move a link that reaches no pronoun to a nearby pronoun.",
)
@click.option("--other-equal", is_flag=True, help="Let two translations without a pronoun match.")
@click.option(
    "--equivalents",
    "equivalents_path",
    type=INPUT_FILE,
    help="Groups of equivalent words, one per line.  [default: the forms of each person]",
)
def evaluate_apt(
    cases: tuple[int, ...],
    pronouns_only: bool,
    repair_links: bool,
    other_equal: bool,
    equivalents_path: str | None,
    **inputs: Any,
) -> Evaluation:
    """Compute the accuracy of pronoun translation against a reference.

    SOURCE marks the zero pronouns. If it has no marks, --model projects them from the reference.
    """
    groups = None
    if equivalents_path:
        lines = read_lines(equivalents_path, inputs["encoding"])
        groups = tuple(frozenset(line.lower().replace(",", " ").split()) for line in lines)
    config = AptConfig(pronouns_only, repair_links, other_equal, cases, groups)
    test_set, outputs = _read_inputs(**inputs)
    if not any(sentence.pronoun_positions for sentence in test_set.source):
        raise UserError(f"{get_display_name(inputs['source'])} has no pronoun, overt or marked.")
    statistics = [test_set.compute_apt(output, config) for output in outputs]
    return Evaluation(inputs["hypotheses"], statistics, test_set.describe_labels())


@build_scoring_command("azpt")
@_add_input_parameters
@click.option(
    "-r",
    "--reference",
    type=INPUT_FILE,
    help="A reference translation, which supplies the roles or marks that SOURCE lacks.",
)
@build_enum_option(
    "--rules",
    choices=AzptRules,
    default=AzptRules.STRICT,
    help="The paper's definition, or the more lenient script that produced the published scores.",
)
def evaluate_azpt(rules: AzptRules, **inputs: Any) -> Evaluation:
    """Compute the translation accuracy of the zero pronouns that SOURCE marks."""
    test_set, outputs = _read_inputs(**inputs)
    if not any(map(select_scorable_marks, test_set.source)):
        hint = (
            "Projection from the reference produced none either."
            if test_set.is_projected
            else "Pass --model and --reference to project them from the reference."
        )
        raise UserError(f"{get_display_name(inputs['source'])} has no marks to score. {hint}")
    statistics = [test_set.compute_azpt(output, rules) for output in outputs]
    return Evaluation(
        inputs["hypotheses"], statistics, test_set.describe_labels() + test_set.describe_roles()
    )


COMMANDS = (evaluate_apt, evaluate_azpt)
