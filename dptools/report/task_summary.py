"""ROUGE tables for the summarization and question answering tasks, on their test splits."""

from collections.abc import Iterator

import numpy as np
from tabulate import tabulate

from dptools.formats.lines import read_lines
from dptools.metrics.bootstrap import Score, compare_systems
from dptools.metrics.config import BootstrapConfig
from dptools.workspace.layout import ANSWER, SUMMARIZE, Workspace
from dptools.workspace.records import find_stale_targets
lazy from dptools.datasets.qa_table import read_split
lazy from dptools.metrics.rouge import compute_rouge


def _format_percentage(score: Score) -> str:
    value, low, high = (100 * fraction for fraction in (score.value, score.low, score.high))
    return f"{value:.1f} ({low:.1f}-{high:.1f})"


def _derange_lines(lines: list[str]) -> list[str]:
    """Permute `lines` in one random cycle. A shift would pair neighbors, often of one topic."""
    order = np.random.default_rng(1).permutation(len(lines))
    return [lines[index] for index in np.roll(order, 1)[order.argsort()]]


def format_task_tables(workspace: Workspace) -> Iterator[str]:
    """Yield one table for each task that has up-to-date test outputs."""
    stale_targets = find_stale_targets(workspace)
    for task in (SUMMARIZE, ANSWER):
        paths = sorted(set((workspace.root / task).glob("test.*.zh")) - stale_targets)
        if not paths:
            continue

        references = [read_split(workspace.root / task / "table", "test")[1]]
        names = [path.stem.removeprefix("test.") for path in paths]
        systems = []
        for lines in map(read_lines, paths):
            # Each output depends only on its input, so this is equivalent to shuffling the inputs.
            shuffled_rouge_l = compute_rouge(_derange_lines(lines), references)[-1]
            systems.append([*compute_rouge(lines, references), shuffled_rouge_l])
        scores = compare_systems(names, systems, BootstrapConfig())
        rows = [
            [name, *(_format_percentage(score) for score in scores if score.system == name)]
            for name in names
        ]
        columns = ["ROUGE-1", "ROUGE-2", "ROUGE-L", "L, inputs shuffled"]
        yield tabulate(rows, [f"{task.capitalize()}, test", *columns])
