"""BLEU and chrF, computed by sacreBLEU."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.metrics.base import Metric

from dptools.formats.escapes import unescape_text
from dptools.metrics.config import BleuTokenizer
from dptools.metrics.raw_text import convert_to_raw_text, mask_missing_references
from dptools.metrics.statistics import Statistics
lazy from dptools.text.english import tokenize_line

type Lines = Sequence[str]


def _extract_statistics(
    name: str, metric: Metric, hypotheses: Lines, references: Sequence[Lines]
) -> Statistics:
    # sacreBLEU skips None, but takes an empty string for a reference of length 0.
    masked_references: Any = mask_missing_references(references)
    # These two methods are private, but sacreBLEU's own significance tests are built on them.
    rows = np.array(metric._extract_corpus_statistics(hypotheses, masked_references), np.float64)
    signature = dict(entry.split(":", 1) for entry in metric.get_signature().format().split("|"))
    return Statistics(
        name,
        rows,
        lambda totals: metric._compute_score_from_stats(totals.astype(int).tolist()).score,
        signature,
        decimals=2,
    )


def _extract_raw_statistics(
    name: str, metric: Metric, hypotheses: Lines, references: Sequence[Lines]
) -> Statistics:
    raw_hypotheses, *raw_references = map(convert_to_raw_text, [hypotheses, *references])
    return _extract_statistics(name, metric, raw_hypotheses, raw_references)


def _tokenize_with_moses(lines: Lines) -> list[str]:
    return [unescape_text(tokenize_line(line)) for line in lines]


def compute_bleu(
    hypotheses: Lines,
    references: Sequence[Lines],
    cased: bool = False,
    tokenizer: BleuTokenizer = BleuTokenizer.MTEVAL_13A,
) -> Statistics:
    """Compute BLEU of raw text. `references` holds one list of lines per reference."""
    if tokenizer == BleuTokenizer.MOSES:
        metric = BLEU(lowercase=not cased, force=True, tokenize="none")
        texts = _tokenize_with_moses(hypotheses), list(map(_tokenize_with_moses, references))
        statistics = _extract_statistics("BLEU on Moses tokens", metric, *texts)
        return statistics.extend_signature({"tok": tokenizer})
    metric = BLEU(lowercase=not cased, force=True, tokenize=tokenizer)
    return _extract_raw_statistics("BLEU", metric, hypotheses, references)


def compute_chrf(hypotheses: Lines, references: Sequence[Lines], cased: bool = False) -> Statistics:
    """Compute chrF2 of raw text. `references` holds one list of lines per reference."""
    return _extract_raw_statistics("chrF", CHRF(lowercase=not cased), hypotheses, references)


def compute_corpus_bleu(hypotheses: Lines, references: Sequence[Lines]) -> float:
    """Return the default BLEU score: lowercased, on detokenized text."""
    return compute_bleu(hypotheses, references).value
