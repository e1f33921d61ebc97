"""Formatting of scores as a text table or as JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from tabulate import tabulate

from dptools.metrics.bootstrap import Score


def _format_details(score: Score) -> str:
    return ", ".join(
        f"{name} {value}" if isinstance(value, int) else f"{name} {value:.3f}"
        for name, value in score.details.items()
    )


def _format_row(score: Score, confidence: float) -> dict[str, str]:
    decimals = score.decimals
    row = {
        "Metric": score.metric,
        "System": score.system,
        "Score": f"{score.value:.{decimals}f}",
        f"{confidence:.0%} interval": f"{score.low:.{decimals}f} to {score.high:.{decimals}f}",
        "Against the first": "",
        "p": "",
        "Details": _format_details(score),
    }
    if delta := score.difference:
        value, low, high = (f"{x:+.{decimals}f}" for x in (delta.value, delta.low, delta.high))
        row["Against the first"] = f"{value} ({low} to {high})"
        row["p"] = f"{delta.p:.3f} {'significant' if delta.significant else 'within noise'}"
    return row


def format_table(scores: Sequence[Score], notes: Sequence[str], confidence: float) -> str:
    """Format one row per score, without empty columns, followed by the signatures and `notes`."""
    rows = [_format_row(score, confidence) for score in scores]
    headers = [column for column in rows[0] if any(row[column] for row in rows)]
    cells = [[row[column] for column in headers] for row in rows]
    signatures = dict.fromkeys(f"{score.metric}|{score.signature}" for score in scores)
    return "\n".join([tabulate(cells, headers, disable_numparse=True), "", *signatures, *notes])


def format_json(scores: Sequence[Score], notes: Sequence[str], confidence: float) -> str:
    """Serialize the scores as the document that `dp-eval --json` prints."""
    records = [asdict(score) for score in scores]
    for record in records:
        del record["decimals"]
    document = {"scores": records, "confidence": confidence, "notes": notes}
    return json.dumps(document, ensure_ascii=False, indent=1)
