"""The plain-text summary of a work directory's results."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tabulate import tabulate

from dptools.metrics.bleu import compute_corpus_bleu
from dptools.metrics.config import MatchLevel
from dptools.metrics.pronouns import score_pronouns
from dptools.report.corpus_notes import describe_checks, describe_overlap
from dptools.report.task_summary import format_task_tables
from dptools.workspace.held_out import ANNOTATION, DETECTION, HELD_OUT_SPLITS, HeldOutSplit
from dptools.workspace.layout import SYSTEM_TITLES, Workspace
from dptools.workspace.records import find_stale_targets, read_step_records

_MAX_EXAMPLES = 3


def compute_stage_costs(workspace: Workspace) -> list[tuple[str, float, float]]:
    """Return (stage, total seconds, peak memory in GB) for each stage, without stale steps."""
    records_by_stage, stale_targets = defaultdict(list), find_stale_targets(workspace)
    for record in read_step_records(workspace):
        if workspace.root / record["target"] not in stale_targets:
            records_by_stage[record["target"].partition("/")[0]].append(record)
    return [
        (
            stage,
            sum(record["seconds"] for record in records),
            max(record["peak_bytes"] for record in records) / 1e9,
        )
        for stage, records in records_by_stage.items()
    ]


def _format_pronoun_table(splits: Sequence[HeldOutSplit]) -> Iterator[str]:
    """Yield the table of pronoun precision, recall and F1, unless it is empty."""
    rows = []
    for stage in (ANNOTATION, DETECTION):
        for split in splits:
            if split.labels and stage in split.scorable_stages:
                counts = score_pronouns(split.labels, split.marked_lines[stage])
                for level in (MatchLevel.POSITION, MatchLevel.PRONOUN):
                    scores = counts[level].precision, counts[level].recall, counts[level].f1
                    rows.append([stage, level, split.name, *scores, split.label_type])
    if rows:
        yield tabulate(rows, ["Pronouns", "", "Set", "P", "R", "F1", "Against"], floatfmt=".3f")


def _format_bleu_table(splits: Sequence[HeldOutSplit]) -> Iterator[str]:
    """Yield the table of BLEU by system and split, unless it is empty."""
    scores: dict[str, dict[str, float]] = defaultdict(dict)
    for split in splits:
        for name, lines in split.translations.items():
            scores[name][split.name] = compute_corpus_bleu(lines, split.references)
    rows = [[name, *map(by_split.get, HELD_OUT_SPLITS)] for name, by_split in scores.items()]
    if rows:
        yield tabulate(
            rows, ["BLEU, lower-cased", *HELD_OUT_SPLITS], floatfmt=".2f", missingval="-"
        )


def _format_examples(test_split: HeldOutSplit) -> Iterator[str]:
    """Yield the first test lines with marks, preferring those whose translation they changed."""
    marked_lines = test_split.marked_lines.get(DETECTION) or test_split.marked_lines.get(ANNOTATION)
    if not marked_lines:
        return
    texts = {"source": marked_lines, "reference": test_split.references[0]}
    for name in ("baseline", "generated"):
        if SYSTEM_TITLES[name] in test_split.translations:
            texts[name] = test_split.translations[SYSTEM_TITLES[name]]
    indices = [index for index, line in enumerate(test_split.source) if line != marked_lines[index]]
    if len(texts) == 4:
        indices.sort(key=lambda index: texts["baseline"][index] == texts["generated"][index])
    for index in indices[:_MAX_EXAMPLES]:
        printable_lines = (
            f"  {name:10}{''.join(c if c.isprintable() else ' ' for c in lines[index][:200])}"
            for name, lines in texts.items()
        )
        yield "\n".join([f"Test line {index + 1}", *printable_lines])


def format_summary(workspace: Workspace) -> str:
    """Format the stage costs, the score tables and a few test examples."""
    splits = [HeldOutSplit(workspace, name) for name in HELD_OUT_SPLITS]
    cost_table = tabulate(
        compute_stage_costs(workspace), ["Stage", "Seconds", "Peak GB"], floatfmt=("", ".0f", ".1f")
    )
    corpus_notes = [*describe_overlap(workspace).values(), *describe_checks(workspace).values()]
    sections = [
        cost_table,
        *_format_pronoun_table(splits),
        *_format_bleu_table(splits),
        *filter(None, ["\n".join(corpus_notes)]),
        *format_task_tables(workspace),
    ]
    sections += _format_examples(splits[-1])
    return "\n\n".join(sections)
