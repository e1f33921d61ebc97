"""Alignment error rate (Och and Ney 2003)."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from dptools.errors import UserError
from dptools.formats.lines import InputPath, get_display_name
from dptools.metrics.statistics import Statistics, build_ratio_formula, divide_or_zero, stack_rows

_LINK_PATTERN = re.compile(r"([0-9]{1,6})([-p?])([0-9]{1,6})")


class Links(NamedTuple):
    """One sentence pair's links, as zero-based (source, target) indices."""

    sure: set[tuple[int, int]]
    # A superset of `sure`.
    possible: set[tuple[int, int]]


def parse_links(lines: Sequence[str], path: InputPath, index_base: int = 0) -> list[Links]:
    """Parse sure links (`i-j`) and possible links (`ipj`, `i?j`), indexed from `index_base`."""
    alignments = []
    for line_number, line in enumerate(lines, 1):
        links = Links(set(), set())
        for token in line.split():
            match = _LINK_PATTERN.fullmatch(token)
            if not match or min(int(match[1]), int(match[3])) < index_base:
                raise UserError(
                    f"{get_display_name(path)}, line {line_number}: {token[:40]!r} is not a link "
                    f"such as {index_base}-1 or {index_base}p1, with indices from {index_base}."
                )
            link = int(match[1]) - index_base, int(match[3]) - index_base
            links.possible.add(link)
            if match[2] == "-":
                links.sure.add(link)
        alignments.append(links)
    return alignments


def has_zero_index(alignments: Sequence[Links]) -> bool:
    """Return whether any link has index 0 on either side."""
    return any(0 in link for links in alignments for link in links.possible)


def compute_aer(gold: Sequence[Links], hypothesis: Sequence[Links]) -> Statistics:
    """Compute AER, with precision against the possible links and recall of the sure links."""
    rows = (
        (len(predicted & sure), len(predicted & possible), len(sure), len(predicted))
        for (sure, possible), (_, predicted) in zip(gold, hypothesis, strict=True)
    )
    return Statistics(
        "AER",
        stack_rows(rows, 4),
        lambda totals: 1 - divide_or_zero(totals[:2].sum(), totals[2:].sum()),
        {"better": "lower"},
        {"precision": build_ratio_formula(1, 3), "recall": build_ratio_formula(0, 2)},
    )
