"""BLEU sufficient statistics for whole n-best lists. Reported scores come from sacreBLEU."""

from collections.abc import Sequence

import numpy as np

from dptools.arrays.hashing import extend_hash, hash_words
from dptools.arrays.ragged import Ragged
from dptools.arrays.types import BoolArray, Float64Array, Int64Array, UInt64Array
from dptools.formats.escapes import unescape_text
from dptools.formats.tokens import encode_words
from dptools.runtime.jit import inline_kernel, kernel
from dptools.text.languages import TARGET, load_language_config

MAX_ORDER = 4
# A row of statistics: matches of each order, n-gram counts of each order, the reference length.
REFERENCE_LENGTH = 2 * MAX_ORDER
STATISTIC_COUNT = REFERENCE_LENGTH + 1


@kernel
def _join_clitics(
    lines: Ragged, hashes: UInt64Array, is_clitic: BoolArray
) -> tuple[UInt64Array, Int64Array]:
    """Return the words' hashes and the line offsets, with each clitic merged into its host."""
    joined, offsets = np.empty(len(lines.values), np.uint64), np.zeros(len(lines.offsets), np.int64)
    count = 0
    for row in range(len(offsets) - 1):
        for word in lines.values[lines.offsets[row] : lines.offsets[row + 1]]:
            if is_clitic[word] and count > offsets[row]:
                joined[count - 1] = extend_hash(joined[count - 1], hashes[word])
            else:
                joined[count], count = hashes[word], count + 1
        offsets[row + 1] = count
    return joined[:count], offsets


def hash_bleu_tokens(lines: Ragged, words: Sequence[str]) -> Ragged:
    """Return uint64 hashes of the reported BLEU's tokens: lowercased, with clitics attached."""
    unique_ids, inverse = np.unique(lines.values, return_inverse=True)
    lowercased = [unescape_text(words[word]).lower() for word in unique_ids.tolist()]
    is_clitic = np.array(
        [word in load_language_config(TARGET)["clitics"] for word in lowercased], bool
    )
    reindexed = Ragged(inverse.astype(np.int32), lines.offsets)
    return Ragged(*_join_clitics(reindexed, hash_words(encode_words(lowercased)), is_clitic))


@inline_kernel
def _count_matches(
    words: UInt64Array, position: int, text: UInt64Array, start_limit: int, counts: Int64Array
) -> None:
    """Count the occurrences in `text` of each n-gram of `words` that starts at `position`.

    Only occurrences that start before `start_limit` count. `counts` has shape (MAX_ORDER,).
    """
    counts[:] = 0
    for start in range(start_limit):
        for n in range(min(MAX_ORDER, len(words) - position, len(text) - start)):
            if words[position + n] != text[start + n]:
                break
            counts[n] += 1


@kernel
def compute_bleu_statistics(
    hypotheses: Ragged, line_ids: Int64Array, references: Ragged, reference_count: int
) -> Float64Array:
    """Return the statistics of each hypothesis, of shape (hypothesis_count, STATISTIC_COUNT).

    Hypothesis h translates line `line_ids[h]`. Reference r of line k is row
    k * reference_count + r of `references`; an empty row is a missing reference.
    """
    statistics = np.zeros((len(line_ids), STATISTIC_COUNT))
    hypothesis_counts, reference_counts, clip_counts = (
        np.zeros(MAX_ORDER, np.int64),
        np.zeros(MAX_ORDER, np.int64),
        np.zeros(MAX_ORDER, np.int64),
    )
    for row in range(len(line_ids)):
        words = hypotheses.values[hypotheses.offsets[row] : hypotheses.offsets[row + 1]]
        start = line_ids[row] * reference_count
        for position in range(len(words)):
            clip_counts[:] = 0
            for r in range(start, start + reference_count):
                reference = references.values[references.offsets[r] : references.offsets[r + 1]]
                _count_matches(words, position, reference, len(reference), reference_counts)
                for n in range(MAX_ORDER):
                    clip_counts[n] = max(clip_counts[n], reference_counts[n])
            _count_matches(words, position, words, position + 1, hypothesis_counts)
            for n in range(min(MAX_ORDER, len(words) - position)):
                statistics[row, n] += hypothesis_counts[n] <= clip_counts[n]
                statistics[row, MAX_ORDER + n] += 1
        closest = 0
        for r in range(start, start + reference_count):
            length = references.offsets[r + 1] - references.offsets[r]
            is_closer = (abs(length - len(words)), length) < (abs(closest - len(words)), closest)
            if length and (is_closer or not closest):
                closest = length
        statistics[row, REFERENCE_LENGTH] = closest
    return statistics


@inline_kernel
def compute_bleu(totals: Float64Array) -> float:
    """Return BLEU in [0, 1] from summed statistics, of shape (STATISTIC_COUNT,).

    Match counts have a floor of 0.1, so that very small tuning sets have a nonzero objective.
    """
    product = 1.0
    for n in range(MAX_ORDER):
        product *= max(totals[n], 0.1) / max(totals[MAX_ORDER + n], 1.0)
    brevity = totals[REFERENCE_LENGTH] / max(totals[MAX_ORDER], 1.0) - 1
    return np.sqrt(np.sqrt(product)) * (np.exp(-brevity) if brevity > 0 else 1.0)
