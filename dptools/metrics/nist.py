"""NIST (Doddington 2002), as mteval-v13a computes it.

nltk's implementation exposes no per-line statistics, and it selects one reference per line,
whereas mteval matches against all references.
"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from operator import or_

from sacrebleu.metrics.helpers import extract_all_word_ngrams
from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a

from dptools.arrays.types import Float64Array
from dptools.metrics.raw_text import convert_to_raw_text, mask_missing_references
from dptools.metrics.statistics import Statistics, divide_or_zero, stack_rows

_MAX_ORDER = 5
# The brevity penalty is 1/2 at a length ratio of 2/3.
_BETA = math.log(1 / 2) / math.log(2 / 3) ** 2


def _compute_score(totals: Float64Array) -> float:
    """Aggregate `totals`: information per order, n-gram count per order, and reference length."""
    information, ngram_counts = totals[:-1].reshape(2, _MAX_ORDER)
    length_ratio = min(divide_or_zero(ngram_counts[0], totals[-1]), 1)
    brevity_penalty = math.exp(_BETA * math.log(length_ratio) ** 2) if length_ratio else 0
    return brevity_penalty * sum(map(divide_or_zero, information, ngram_counts, strict=True))


def compute_nist(
    hypotheses: Sequence[str], references: Sequence[Sequence[str]], cased: bool = False
) -> Statistics:
    """Compute NIST of raw text. `references` holds one list of lines per reference."""
    tokenize = Tokenizer13a()

    def count_ngrams(line: str) -> tuple[Counter, int]:
        return extract_all_word_ngrams(tokenize(line if cased else line.lower()), 1, _MAX_ORDER)

    hypotheses, *references = map(convert_to_raw_text, [hypotheses, *references])
    reference_ngrams = [
        [count_ngrams(line) for line in lines if line is not None]
        for lines in zip(*mask_missing_references(references), strict=True)
    ]
    corpus_counts: Counter[tuple[str, ...]] = Counter()
    for counts, length in (reference for line in reference_ngrams for reference in line):
        corpus_counts.update(counts)
        corpus_counts[()] += length
    rows = []
    for hypothesis, line in zip(hypotheses, reference_ngrams, strict=True):
        hypothesis_counts, length = count_ngrams(hypothesis)
        clipped_counts = hypothesis_counts & reduce(or_, (counts for counts, _ in line))
        information = [0.0] * _MAX_ORDER
        for ngram, count in clipped_counts.items():
            information[len(ngram) - 1] += count * math.log2(
                corpus_counts[ngram[:-1]] / corpus_counts[ngram]
            )
        ngram_counts = [max(length - order, 0) for order in range(_MAX_ORDER)]
        mean_reference_length = sum(token_count for _, token_count in line) / len(line)
        rows.append([*information, *ngram_counts, mean_reference_length])
    signature = {"nrefs": len(references), "case": "mixed" if cased else "lc", "tok": "13a"}
    return Statistics(
        "NIST", stack_rows(rows, 2 * _MAX_ORDER + 1), _compute_score, signature | {"n": _MAX_ORDER}
    )
