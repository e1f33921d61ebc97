"""Translation options: the top table entries of each source phrase, with context-free scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dptools.arrays.hashing import hash_phrases
from dptools.arrays.ragged import Ragged, compute_offsets, concatenate_ranges
from dptools.arrays.types import (
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
    IntArray,
    UInt64Array,
)
from dptools.lm.config import STATE_FIELDS
from dptools.lm.query import Scorer, score_word
from dptools.runtime.jit import kernel
from dptools.smt.decoding.confusion_network import NO_WORD_ID
from dptools.smt.decoding.heap import sift_down
from dptools.smt.moses_ini import FeatureType, SystemConfig
from dptools.smt.tables.extract import LENGTH_BITS
from dptools.smt.tables.index import MIN_LOG_SCORE, TableIndex, find_lower_bounds
from dptools.smt.tables.score import ORIENTATION_SCORE_COUNT

LN10 = np.log(10)
# Pruning is cached for source phrases with at least this many entries. Frequent words have 100,000.
_MIN_ENTRIES_TO_CACHE = 200


class WordTable(NamedTuple):
    """The output vocabulary: every table's target words, then a batch's source words for OOVs."""

    hashes: UInt64Array  # (word_count,)
    lm_ids: IntArray  # (word_count,) ids in the language model's vocabulary


class TranslationOptions(NamedTuple):
    """The options of a set of source phrases, sorted by phrase, then by descending estimate.

    The orientation axis has 3 scores relative to the previous phrase, then 3 relative to the next.
    """

    phrase_offsets: Int64Array  # (phrase_count + 1,) offsets into the options
    words: Ragged  # int32 indices into the WordTable, one row per option
    lm_ids: IntArray  # the language model's id for each of `words.values`
    features: Float64Array  # (option_count, padded_weight_count), context-free features only
    orientation_features: Float64Array  # (option_count, reordering_table_count, 6)
    scores: Float64Array  # (option_count,) weighted sums of `features`
    estimates: Float64Array  # (option_count,) `scores` plus the weighted context-free LM score
    orientation_scores: Float64Array  # (option_count, 6), weighted and summed over the tables


class _PruningInputs(NamedTuple):
    """A phrase table's index arrays, and the weights that rank its entries without context."""

    scores: Float32Array
    targets: UInt64Array
    words: Int32Array
    lm_ids: IntArray
    weights: Float64Array
    word_penalty_weight: float
    lm_weight: float


@kernel
def _select_top_entries(
    lm: Scorer, table: _PruningInputs, starts: Int64Array, ends: Int64Array, limit: int
) -> Int64Array:
    """Return the `limit` best entries of each range, unsorted, of shape (range_count, limit).

    Each range [start, end) must have more than `limit` entries.
    """
    selected = np.empty((len(starts), limit), np.int64)
    # `costs` is a max-heap, so its root is the worst entry that is kept.
    costs, states = np.empty(limit), np.zeros((3, STATE_FIELDS), np.uint32)
    for row in range(len(starts)):
        entries = selected[row]
        costs[:], entries[:] = np.inf, starts[row]
        for entry in range(starts[row], ends[row]):
            offset, length = divmod(np.int64(table.targets[entry]), 1 << LENGTH_BITS)
            cost = table.word_penalty_weight * length
            for column in range(len(table.weights)):
                cost -= table.weights[column] * table.scores[entry, column]
            in_state = int(np.int64(0))
            for index in range(length):
                # Each word can only increase the cost, so most entries need few LM queries or none.
                if cost >= costs[0] and table.lm_weight >= 0:
                    break
                word, out_state = (
                    np.int64(table.lm_ids[table.words[offset + index]]),
                    1 + (index & 1),
                )
                cost -= table.lm_weight * LN10 * score_word(lm, states, in_state, word, out_state)
                in_state = out_state
            if cost < costs[0]:
                costs[0], entries[0] = cost, entry
                sift_down(costs, entries, np.int64(limit), np.int64(0))
    return selected


@kernel
def _score_without_context(lm: Scorer, phrases: Ragged) -> Float64Array:
    """Return the natural log probability of each row of LM ids, from the null context."""
    scores = np.zeros(len(phrases.offsets) - 1)
    states = np.zeros((3, STATE_FIELDS), np.uint32)
    for phrase in range(len(scores)):
        in_state = int(np.int64(0))
        for index in range(phrases.offsets[phrase], phrases.offsets[phrase + 1]):
            out_state = 1 + (index & 1)
            scores[phrase] += score_word(
                lm, states, in_state, np.int64(phrases.values[index]), out_state
            )
            in_state = out_state
    return scores * LN10


class _OptionBlock(NamedTuple):
    """Unsorted options from one region of one table, or for OOVs. Each field has a row for each."""

    phrase_ids: Int64Array
    words: Ragged
    features: Float64Array
    lm_estimates: Float64Array


class OptionCollector:
    """Looks up and prunes translation options under the weights of one `config`."""

    def __init__(
        self,
        config: SystemConfig,
        phrase_tables: Sequence[tuple[TableIndex, Int32Array]],
        reordering_tables: Sequence[TableIndex],
        lm: Scorer,
        word_table: WordTable,
    ) -> None:
        """Each phrase table is paired with the map from its word ids to those of `word_table`."""
        self.config, self._lm = config, lm
        self._phrase_tables = list(
            zip(config.get_features(FeatureType.PHRASE_TABLE), phrase_tables, strict=True)
        )
        self._reordering_tables = list(
            zip(config.get_features(FeatureType.REORDERING), reordering_tables, strict=True)
        )
        self._lm_ids = [word_table.lm_ids[word_ids] for _, word_ids in phrase_tables]
        self._weights = config.padded_weights
        # For each table, the pruned entries of a source phrase, keyed by its start entry.
        self._pruning_caches: list[dict[int, Int64Array]] = [{} for _ in phrase_tables]
        self._weight_indices = {
            feature_type: config.get_weight_index(feature_type)
            for feature_type in (
                FeatureType.LM,
                FeatureType.WORD_PENALTY,
                FeatureType.PHRASE_PENALTY,
                FeatureType.OOV_PENALTY,
            )
        }

    def _build_block(
        self, phrase_ids: Int64Array, words: Ragged, lm_estimates: Float64Array
    ) -> _OptionBlock:
        """Return options in which only the word penalty and the phrase penalty are set."""
        features = np.zeros((len(phrase_ids), len(self._weights)))
        features[:, self._weight_indices[FeatureType.WORD_PENALTY]] = -words.lengths
        features[:, self._weight_indices[FeatureType.PHRASE_PENALTY]] = 1
        return _OptionBlock(phrase_ids, words, features, lm_estimates)

    def _estimate_lm_scores(self, words: Ragged, word_table: WordTable) -> Float64Array:
        scores = _score_without_context(self._lm, words.map_values(word_table.lm_ids))
        return self._weights[self._weight_indices[FeatureType.LM]] * scores

    def _prune_entries(self, table_id: int, starts: Int64Array, ends: Int64Array) -> Int64Array:
        """Return the kept entries (range_count, table_limit) of ranges that exceed the limit."""
        feature, (index, _) = self._phrase_tables[table_id]
        cache = self._pruning_caches[table_id]
        is_miss = np.array([start not in cache for start in starts.tolist()], bool)
        table = _PruningInputs(
            *(index.scores, index.targets, index.words, self._lm_ids[table_id]),
            self._weights[self.config.get_weight_slice(feature)],
            *(
                float(self._weights[self._weight_indices[feature_type]])
                for feature_type in (FeatureType.WORD_PENALTY, FeatureType.LM)
            ),
        )
        is_cacheable = ends - starts >= _MIN_ENTRIES_TO_CACHE
        for row in np.flatnonzero(is_cacheable & is_miss).tolist():
            index.prefetch_entries(starts[row], ends[row])
        selected = np.empty((len(starts), feature.table_limit), np.int64)
        selected[is_miss] = _select_top_entries(
            self._lm, table, starts[is_miss], ends[is_miss], feature.table_limit
        )
        for row in np.flatnonzero(is_cacheable).tolist():
            if is_miss[row]:
                cache[int(starts[row])] = selected[row].copy()
            else:
                selected[row] = cache[int(starts[row])]
        return np.sort(selected, axis=1)

    def _look_up_phrases(
        self, table_id: int, hashes: UInt64Array, rows: slice, word_table: WordTable
    ) -> _OptionBlock:
        """Return one phrase table's pruned options for the source phrases `hashes[rows]`."""
        feature, (index, word_ids) = self._phrase_tables[table_id]
        starts, ends = index.find_entry_ranges(hashes[rows])
        counts = np.minimum(ends - starts, feature.table_limit or ends - starts)
        entries, is_pruned = concatenate_ranges(starts, counts), counts < ends - starts
        selected = self._prune_entries(table_id, starts[is_pruned], ends[is_pruned])
        entries[np.repeat(is_pruned, counts)] = selected.ravel()
        offsets, lengths = np.divmod(index.targets[entries].astype(np.int64), 1 << LENGTH_BITS)
        words = Ragged(
            word_ids[index.words[concatenate_ranges(offsets, lengths)]], compute_offsets(lengths)
        )
        phrase_ids = np.repeat(np.arange(rows.start, rows.stop), counts)
        block = self._build_block(phrase_ids, words, self._estimate_lm_scores(words, word_table))
        block.features[:, self.config.get_weight_slice(feature)] = index.scores[entries]
        return block

    def _look_up_orientations(
        self, source_hashes: UInt64Array, phrase_ids: Int64Array, target_hashes: UInt64Array
    ) -> tuple[Float64Array, Float64Array]:
        """Return `orientation_features` and `orientation_scores`. A missing pair has zeros."""
        features = np.zeros(
            (len(phrase_ids), len(self._reordering_tables), ORIENTATION_SCORE_COUNT)
        )
        scores = np.zeros((len(phrase_ids), ORIENTATION_SCORE_COUNT))
        for table_id, (feature, index) in enumerate(self._reordering_tables):
            for rows in index.group_by_region(source_hashes[phrase_ids]):
                unique_ids, inverse = np.unique(phrase_ids[rows], return_inverse=True)
                starts, ends = (
                    bounds[inverse] for bounds in index.find_entry_ranges(source_hashes[unique_ids])
                )
                entries = find_lower_bounds(index.targets, starts, ends, target_hashes[rows])
                is_hit = entries < ends
                is_hit[is_hit] = index.targets[entries[is_hit]] == target_hashes[rows][is_hit]
                features[rows][is_hit, table_id] = index.scores[entries[is_hit]]
            scores += features[:, table_id] * self._weights[self.config.get_weight_slice(feature)]
        return features, scores

    def collect_options(
        self,
        hashes: UInt64Array,
        unigram_ids: Int64Array,
        oov_translations: Ragged,
        word_table: WordTable,
    ) -> TranslationOptions:
        """Return the options of the source phrases with the sorted `hashes`.

        A phrase that is in no table, and whose element of `unigram_ids` is a word id, is an OOV:
        its only option is that word's row of `oov_translations`.
        """
        blocks = [
            self._look_up_phrases(table_id, hashes, rows, word_table)
            for table_id, (_, (index, _)) in enumerate(self._phrase_tables)
            for rows in index.group_by_region(hashes)
        ]
        is_oov = unigram_ids != NO_WORD_ID
        for block in blocks:
            is_oov[block.phrase_ids] = False
        oov_words = oov_translations.take(unigram_ids[is_oov])
        lm_estimates = self._estimate_lm_scores(oov_words, word_table)
        blocks.append(self._build_block(np.flatnonzero(is_oov), oov_words, lm_estimates))
        blocks[-1].features[:, self._weight_indices[FeatureType.OOV_PENALTY]] = MIN_LOG_SCORE

        phrase_ids = np.concatenate([block.phrase_ids for block in blocks])
        features = np.concatenate([block.features for block in blocks])
        scores = np.einsum("of,f->o", features, self._weights)
        estimates = scores + np.concatenate([block.lm_estimates for block in blocks])
        order = np.lexsort((-estimates, phrase_ids))
        words = Ragged.concatenate([block.words for block in blocks]).take(order)
        target_hashes = hash_phrases(word_table.hashes, words)
        orientation_features, orientation_scores = self._look_up_orientations(
            hashes, phrase_ids[order], target_hashes
        )
        return TranslationOptions(
            compute_offsets(np.bincount(phrase_ids, minlength=len(hashes))),
            words,
            word_table.lm_ids[words.values],
            features[order],
            orientation_features,
            scores[order],
            estimates[order],
            orientation_scores,
        )
