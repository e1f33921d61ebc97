"""Character-level ROUGE. rouge-score's default tokenizer deletes all Chinese characters."""

from collections.abc import Sequence

from rapidfuzz.distance import LCSseq
from rouge_score.rouge_scorer import RougeScorer
from rouge_score.tokenizers import Tokenizer

from dptools.metrics.statistics import (
    Statistics,
    build_count_formula,
    build_ratio_formula,
    divide_or_zero,
    stack_rows,
)

_METRIC_NAMES = "ROUGE-1", "ROUGE-2", "ROUGE-L"
_NGRAM_ROUGE_TYPES = "rouge1", "rouge2"


class _CharacterTokenizer(Tokenizer):
    """A tokenizer that makes one token of each character other than whitespace."""

    def tokenize(self, text: str) -> list[str]:
        return list("".join(text.split()))


def _compute_lcs_fmeasure(hypothesis: str, reference: str) -> float:
    """Return the F-measure of ROUGE-L in linear memory. rouge-score builds a quadratic table."""
    texts = ["".join(text.split()) for text in (hypothesis, reference)]
    return divide_or_zero(2 * LCSseq.similarity(*texts), sum(map(len, texts)))


def compute_rouge(
    hypotheses: Sequence[str], references: Sequence[Sequence[str]]
) -> list[Statistics]:
    """Compute ROUGE-1, -2 and -L as the mean F-measure against each line's best reference.

    Lines whose references are all blank are skipped.
    """
    scorer = RougeScorer(_NGRAM_ROUGE_TYPES, tokenizer=_CharacterTokenizer())

    def compute_fmeasures(hypothesis: str, targets: Sequence[str]) -> list[float]:
        ngram_scores = scorer.score_multi(targets, hypothesis)
        return [
            *(ngram_scores[rouge_type].fmeasure for rouge_type in _NGRAM_ROUGE_TYPES),
            max(_compute_lcs_fmeasure(hypothesis, target) for target in targets),
        ]

    line_scores = [
        compute_fmeasures(hypothesis, targets) if "".join(targets).strip() else None
        for hypothesis, *targets in zip(hypotheses, *references, strict=True)
    ]
    return [
        Statistics(
            name,
            stack_rows(((scores[index], 1) if scores else (0, 0) for scores in line_scores), 2),
            build_ratio_formula(0, 1),
            {"nrefs": len(references), "tok": "char", "mean": "F"},
            {"lines": build_count_formula(1)},
        )
        for index, name in enumerate(_METRIC_NAMES)
    ]
