"""The notes on the corpus that the text summary and the HTML report show beside the scores."""

from dptools.datasets.checks import format_reason_counts
from dptools.datasets.ingest import EXCLUDED_KEY, FLAGGED_KEY, FORMAT
from dptools.datasets.splits import Split
from dptools.workspace.layout import Workspace
from dptools.workspace.overlap import load_overlap


def describe_overlap(workspace: Workspace) -> dict[str, str]:
    """Describe the overlap of each held-out split with training, keyed by split."""
    return {
        split: f"Overlap of {split} with training: {shared_count:,} of {long_pair_count:,} "
        f"long pairs ({shared_count / max(long_pair_count, 1):.0%})."
        for split, (shared_count, long_pair_count) in load_overlap(workspace).items()
    }


def describe_checks(workspace: Workspace) -> dict[str, str]:
    """Describe the pairs that failed a corpus check, for each split that has any."""
    notes: dict[str, str] = {}
    for split in Split:
        directory = workspace.get_corpus_directory(split)
        settings = FORMAT.open(directory) if directory.exists() else {}
        if counts := settings.get(EXCLUDED_KEY):
            notes[split] = f"Excluded from {split}: {format_reason_counts(counts)}."
        elif counts := settings.get(FLAGGED_KEY):
            notes[split] = f"Scored unchanged in {split}: {format_reason_counts(counts)}."
    return notes
