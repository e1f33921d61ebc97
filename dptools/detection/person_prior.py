"""Prior-shift correction for the distribution of grammatical persons in a document.

Dialogue is mostly in the first and second person, and narration in the third. A tagger that is
trained on one genre and has only a few lines of context is biased toward that genre's persons. Each
pronoun's probability is therefore scaled by the ratio of its person's frequency among the
document's overt pronouns to its frequency in training. Quoted and unquoted text are counted
separately.
"""

from collections.abc import Sequence

import numpy as np

from dptools.arrays.ragged import compute_offsets
from dptools.arrays.types import Float64Array, IntArray
from dptools.detection.batch import count_context_lines
from dptools.detection.config import DetectorConfig
from dptools.formats.escapes import unescape_text
from dptools.formats.tokens import TokenizedCorpus
from dptools.text.inventory import INVENTORY
from dptools.text.languages import SOURCE, load_language_config


def estimate_person_prior(corpus: TokenizedCorpus) -> list[float]:
    """Return the add-one smoothed distribution of persons over the overt pronouns of `corpus`."""
    word_counts = np.bincount(corpus.lines.values, minlength=len(corpus.words))
    # Bin 0 collects the words that are not pronouns.
    bins = INVENTORY.look_up_person_ids(corpus.words) + 1
    person_counts = 1 + np.bincount(bins, word_counts, INVENTORY.person_count + 1)[1:]
    return (person_counts / person_counts.sum()).round(6).tolist()


def compute_person_weights(
    corpus: TokenizedCorpus,
    rows: IntArray,
    positions: IntArray,
    prior: Sequence[float],
    config: DetectorConfig,
) -> Float64Array:
    """Return weights [gaps, pronouns] from the overt pronouns in and before each gap's line."""
    lines = corpus.lines
    is_quote = np.array(
        [unescape_text(word) in load_language_config(SOURCE)["quotes"] for word in corpus.words],
        bool,
    )
    quote_counts = compute_offsets(is_quote[lines.values])
    token_quote_parity = (quote_counts[:-1] - quote_counts[lines.offsets[lines.row_ids]]) % 2
    person_ids = INVENTORY.look_up_person_ids(corpus.words)[lines.values]
    is_pronoun = person_ids >= 0
    # Prefix sums over the lines: [lines + 1, unquoted or quoted, persons].
    cumulative_counts = np.zeros((lines.row_count + 1, 2, len(prior)))
    np.add.at(
        cumulative_counts,
        (lines.row_ids[is_pronoun] + 1, token_quote_parity[is_pronoun], person_ids[is_pronoun]),
        1,
    )
    cumulative_counts = cumulative_counts.cumsum(axis=0)

    window_sizes = np.minimum(count_context_lines(lines.lengths == 0), config.person_prior_lines)
    line_starts = lines.offsets[rows]
    gap_quote_parity = (quote_counts[line_starts + positions] - quote_counts[line_starts]) % 2
    window_counts = (
        cumulative_counts[rows + 1, gap_quote_parity]
        - cumulative_counts[rows - window_sizes[rows], gap_quote_parity]
    )
    posterior = window_counts + config.person_prior_strength * np.array(prior)
    posterior /= posterior.sum(axis=1, keepdims=True)
    log_ratios = np.log(posterior / prior)
    # In domain the tagger is more accurate than these counts, so a small divergence has no effect.
    kl_divergences = (posterior * log_ratios).sum(axis=1, keepdims=True)
    exponents = config.person_prior_exponent * np.clip(
        kl_divergences / config.person_prior_min_divergence - 1, 0, 1
    )
    return np.exp(exponents * log_ratios)[:, INVENTORY.person_ids]
