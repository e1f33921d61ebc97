"""Collection of the report's content from a work directory, which may be partly built."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dptools.errors import UserError
from dptools.formats.tokens import TokenizedCorpus
from dptools.inference.evaluation_aligner import EvaluationAligner
from dptools.metrics.bleu import compute_bleu, compute_chrf
from dptools.metrics.bootstrap import compare_systems
from dptools.metrics.config import AptConfig, BootstrapConfig, MatchLevel
from dptools.metrics.error_analysis import compute_precision_recall_curve
from dptools.metrics.nist import compute_nist
from dptools.metrics.pronouns import (
    NormalizedMark,
    NormalizedPosition,
    check_same_text,
    compute_pronoun_f1,
    normalize_marks,
)
from dptools.report.charts import Plot, Series
from dptools.report.config import ReportConfig
from dptools.report.content import ConfusionMatrix, PronounFrequency, ReportContent, SplitContent
from dptools.report.corpus_notes import describe_checks, describe_overlap
from dptools.report.examples import (
    Example,
    MarkResult,
    OutputRow,
    build_marked_row,
    classify_translated_marks,
    extract_alignment,
)
from dptools.report.summary import compute_stage_costs
from dptools.storage.manifest import MANIFEST_FILENAME
from dptools.text.inventory import INVENTORY
from dptools.text.labels import parse_labels
from dptools.text.languages import SOURCE
from dptools.text.marks import MARK_SYNTAX, MarkedLine
from dptools.workspace.held_out import ANNOTATION, DETECTION, HELD_OUT_SPLITS, HeldOutSplit
from dptools.workspace.layout import SYSTEM_TITLES, Workspace

_BOOTSTRAP_CONFIG = BootstrapConfig()


def _read_manifest_settings(directory: Path) -> dict[str, Any]:
    """Return a manifest's "settings", or {} if it is missing. Model files are not validated."""
    path = directory / MANIFEST_FILENAME
    try:
        return dict(json.loads(path.read_bytes())["settings"]) if path.exists() else {}
    except ValueError, KeyError, TypeError:
        raise UserError(
            f'{path} is corrupt: expected a JSON object with "settings". '
            f"Delete {directory}, and run make again."
        ) from None


def _count_pronouns(workspace: Workspace) -> list[PronounFrequency]:
    """Count the pronouns of the annotated training corpus, the most often dropped first."""
    path = workspace.get_annotated_path("train").with_suffix(f".tokens.{SOURCE}")
    if not path.exists():
        return []
    corpus = TokenizedCorpus.read(path)
    # By (pronoun id, whether the token is a mark).
    counts: Counter[tuple[int | None, bool]] = Counter()
    for word, count in zip(corpus.words, np.bincount(corpus.lines.values).tolist(), strict=True):
        marked_pronoun = MARK_SYNTAX.parse_token(word)
        counts[INVENTORY.ids_by_form.get(marked_pronoun or word), bool(marked_pronoun)] += count
    frequencies = [
        PronounFrequency(
            pronoun.text,
            ", ".join(dict.fromkeys(pronoun.english.values())),
            counts[pronoun_id, True],
            counts[pronoun_id, False],
        )
        for pronoun_id, pronoun in enumerate(INVENTORY.pronouns)
    ]
    frequencies.sort(key=lambda entry: (-entry.dropped_count, -entry.overt_count))
    return [entry for entry in frequencies if entry.dropped_count or entry.overt_count]


def _build_training_plots(workspace: Workspace) -> Iterator[Plot]:
    if history := _read_manifest_settings(workspace.detector_directory).get("history"):
        losses = [(entry["update"], entry["loss"]) for entry in history]
        yield Plot("Detector training", "update", "loss", [Series("training loss", losses)])
    tuning_series = [
        Series(title, list(enumerate(scores)))
        for name, title in SYSTEM_TITLES.items()
        if (scores := _read_manifest_settings(workspace.get_system_directory(name)).get("dev_bleu"))
    ]
    if tuning_series:
        yield Plot("Translation system tuning", "iteration", "tokenized dev BLEU", tuning_series)


def _build_precision_recall_plot(
    records: Sequence[dict[str, Any]], gold: Sequence[MarkedLine], threshold: float | None
) -> Plot | None:
    """Plot the detector's curves with a marker at `threshold`; None without probabilities."""
    candidates = [
        [
            (
                NormalizedMark(
                    NormalizedPosition().skip_text(record["text"][: mark["offset"]]),
                    INVENTORY.canonicalize_form(mark["pronoun"]),
                ),
                probability,
            )
            for mark in record["marks"]
            if (probability := mark.get("probability")) is not None
        ]
        for record in records
    ]
    if not any(candidates):
        return None
    series = []
    for level in (MatchLevel.POSITION, MatchLevel.PRONOUN):
        curve = compute_precision_recall_curve(list(map(normalize_marks, gold)), candidates, level)
        points = {cutoff: (counts.recall, counts.precision) for cutoff, counts in curve.items()}
        accepted = [
            point
            for cutoff, point in points.items()
            if threshold is not None and cutoff >= threshold
        ]
        series.append(Series(level, list(points.values()), accepted[-1] if accepted else None))
    suffix = f"; markers at threshold {threshold:g}" if series[0].marker else ""
    return Plot(f"Detection{suffix}", "recall", "precision", series, min_extent=(0.0, 1.0))


def _add_pronoun_scores(
    content: SplitContent, split: HeldOutSplit, gold: Sequence[MarkedLine]
) -> list[list[OutputRow]]:
    """Score each stage's marks into `content`. Return example rows, indexed by output and line."""
    outputs = [[build_marked_row(split.label_type.capitalize(), line) for line in gold]]
    statistics = []
    for stage, lines in split.scorable_stages.items():
        name = f"{stage.lower()} of {split.name}"
        predicted = parse_labels(lines, name, exact_roles=False)
        check_same_text(gold, predicted, name)
        statistics.append(compute_pronoun_f1(gold, predicted))
        outputs.append(
            [build_marked_row(stage, *pair) for pair in zip(predicted, gold, strict=True)]
        )
        counts = Counter(
            (result.gold, result.predicted) for row in outputs[-1] for result in row["results"]
        )
        if counts:
            content.confusion_matrices[stage] = ConfusionMatrix(counts)
    content.pronoun_scores = compare_systems(
        list(split.scorable_stages), statistics, _BOOTSTRAP_CONFIG
    )
    return outputs


def _add_translation_scores(
    content: SplitContent,
    split: HeldOutSplit,
    gold: Sequence[MarkedLine],
    aligner: EvaluationAligner | None,
) -> list[list[OutputRow]]:
    """Score each system into `content`. Return example rows, indexed by system and line."""
    test_set = None
    if aligner and any(line.marks for line in gold):
        test_set = replace(
            aligner.build_test_set(gold, split.target), is_projected=not split.has_gold
        )
        content.notes = test_set.describe_labels() + test_set.describe_roles()
    outputs, systems = [], []
    for name, lines in split.translations.items():
        statistics = [
            compute_metric(lines, split.references)
            for compute_metric in (compute_bleu, compute_chrf, compute_nist)
        ]
        line_results: list[list[MarkResult]] = [[] for _ in lines]
        if aligner and test_set:
            aligned = aligner.align_translations(test_set.source, lines)
            statistics += test_set.compute_apt(aligned, AptConfig())[:1]
            statistics += test_set.compute_azpt(aligned)
            line_results = list(
                map(classify_translated_marks, test_set.source_with_roles, aligned, strict=True)
            )
        systems.append(statistics)
        pairs = zip(lines, line_results, strict=True)
        outputs.append(
            [OutputRow(name=name, segments=[line], results=results) for line, results in pairs]
        )
    content.translation_scores = compare_systems(
        list(split.translations), systems, _BOOTSTRAP_CONFIG
    )
    return outputs


def _collect_split(
    workspace: Workspace,
    split: HeldOutSplit,
    aligner: EvaluationAligner | None,
    config: ReportConfig,
) -> SplitContent:
    content = SplitContent(split.name, len(split.source), split.label_type)
    gold = parse_labels(split.labels or [], f"the labels of {split.name}", exact_roles=False)
    outputs = _add_pronoun_scores(content, split, gold) if gold else []
    outputs += _add_translation_scores(content, split, gold, aligner)
    threshold = _read_manifest_settings(workspace.detector_directory).get("threshold")
    content.precision_recall_plot = _build_precision_recall_plot(
        split.read_records(DETECTION), gold, threshold
    )
    records = split.read_records(ANNOTATION)
    content.examples = [
        Example(
            source=split.source[index],
            reference=split.target[index],
            rows=[output[index] for output in outputs],
            alignment=extract_alignment(records[index]) if records else None,
        )
        for index in range(min(content.line_count, config.max_examples))
    ]
    return content


def collect_content(workspace: Workspace, config: ReportConfig) -> ReportContent:
    """Compute the scores, charts and examples of every stage that has run. Test precedes dev."""
    splits = [HeldOutSplit(workspace, name) for name in reversed(HELD_OUT_SPLITS)]
    needs_aligner = (
        any(split.translations for split in splits) and workspace.aligner_directory.exists()
    )
    aligner = EvaluationAligner(workspace) if needs_aligner else None
    corpus_settings = _read_manifest_settings(workspace.get_corpus_directory("train"))
    return ReportContent(
        title=workspace.root.resolve().name,
        training_pair_count=corpus_settings.get("pairs"),
        confidence=_BOOTSTRAP_CONFIG.confidence,
        splits=[_collect_split(workspace, split, aligner, config) for split in splits],
        pronoun_frequencies=_count_pronouns(workspace),
        training_plots=list(_build_training_plots(workspace)),
        stage_costs=compute_stage_costs(workspace),
        overlap_notes=describe_overlap(workspace),
        check_notes=describe_checks(workspace),
    )
