"""The built-in decoder: loads a phrase-based system, and decodes batches of confusion networks."""

import re
from collections.abc import Generator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dptools.arrays.ragged import Ragged, compute_offsets, partition_by_cost
from dptools.arrays.types import Float64Array, Int64Array, IntArray
from dptools.errors import UserError
from dptools.formats.escapes import unescape_text
from dptools.formats.tokens import TokenizedCorpus, Vocabulary
from dptools.lm.store import load_lm
from dptools.runtime.threads import map_in_threads
from dptools.smt.config import SearchConfig
from dptools.smt.decoding.confusion_network import (
    END,
    LINE,
    START,
    UNIGRAM_ID,
    ConfusionNetwork,
    find_spans,
)
from dptools.smt.decoding.graph import SearchParameters, SourceSpans
from dptools.smt.decoding.nbest import FeatureIndices, extract_nbest
from dptools.smt.decoding.options import OptionCollector, WordTable
from dptools.smt.decoding.search import search_line
from dptools.smt.decoding.source import DecoderInput
from dptools.smt.moses_ini import INPUT_SCORE_COUNT, FeatureType, SystemConfig
from dptools.smt.tables.index import TableIndex, open_table

# The word ids and the feature vectors of one line's hypotheses, best first.
type _NBestList = tuple[Ragged, Float64Array]

_COLUMNS_PER_CHUNK = 600
# Keeps a span's width within the coverage mask.
_MAX_SOURCE_PHRASE_LENGTH = 20
_PUNCTUATION_PATTERN = re.compile(r"\W+")


class NBestLists(NamedTuple):
    """The hypotheses of each line of a batch, best first."""

    line_offsets: Int64Array  # (line_count + 1,) offsets into the hypotheses
    hypotheses: Ragged  # int32 indices into `words`
    features: Float64Array  # (hypothesis_count, weight_count)
    words: list[str]

    def format_hypotheses(self, indices: IntArray) -> list[str]:
        """Return the hypotheses at `indices` as space-separated tokens."""
        selected = self.hypotheses.take(indices)
        unique_ids, word_ids = np.unique(selected.values, return_inverse=True)
        vocabulary = Vocabulary()
        word_ids = vocabulary.add([self.words[word] for word in unique_ids.tolist()])[word_ids]
        return TokenizedCorpus(Ragged(word_ids, selected.offsets), vocabulary).to_lines()

    def format_best(self) -> list[str]:
        """Return each line's best hypothesis as space-separated tokens."""
        return self.format_hypotheses(self.line_offsets[:-1])


def _join_segments(segments: list[_NBestList]) -> _NBestList:
    """Return a line's n-best list. A split line gets only the concatenated 1-best hypotheses."""
    if len(segments) == 1:
        return segments[0]
    words = np.concatenate([hypotheses.get_row(0) for hypotheses, _ in segments])
    return Ragged(words, compute_offsets([len(words)])), np.sum(
        [features[:1] for _, features in segments], axis=0
    )


class Decoder:
    """A system's loaded tables and language model.

    Callers may assign `config` a copy with other weights, without reloading the models.
    """

    def __init__(self, config: SystemConfig, search_config: SearchConfig) -> None:
        self.config, self._search_config = config, search_config
        self._lm = load_lm(Path(config.get_features(FeatureType.LM)[0].path or ""))
        self._reordering_tables = self._open_tables(FeatureType.REORDERING)
        self._vocabulary = Vocabulary()
        self._phrase_tables = [
            (table, self._vocabulary.add(table.vocabulary))
            for table in self._open_tables(FeatureType.PHRASE_TABLE)
        ]
        self._word_table = WordTable(
            self._vocabulary.hashes, self._lm.look_up_ids(self._vocabulary.words)
        )
        self._collector: OptionCollector | None = None
        max_length = max(table.metadata["longest_source"] for table, _ in self._phrase_tables)
        self._max_source_length = min(max_length, _MAX_SOURCE_PHRASE_LENGTH)

    def _open_tables(self, feature_type: FeatureType) -> list[TableIndex]:
        return [
            open_table(
                Path(feature.path or ""),
                len(feature.weights),
                is_phrase_table=feature_type == FeatureType.PHRASE_TABLE,
            )
            for feature in self.config.get_features(feature_type)
        ]

    def _decode_segments(
        self, source: DecoderInput, network: ConfusionNetwork, nbest_size: int
    ) -> Generator[_NBestList]:
        """Yield the n-best list of each line of `network`, decoding chunks of lines in parallel."""
        config, weights = self.config, self.config.padded_weights
        word_hashes = Vocabulary(source.words).hashes
        word_table = WordTable(
            np.concatenate([self._word_table.hashes, word_hashes]),
            np.concatenate([self._word_table.lm_ids, self._lm.look_up_ids(source.words)]),
        )
        # Flipping a bit of a word's hash makes every table lookup miss, so the word is an OOV.
        word_hashes[[word in source.pass_through_words for word in source.words]] ^= np.uint64(1)
        source_id_offset = len(self._vocabulary)
        oov_translations = Ragged.from_lists(
            [
                [source_id_offset + index] * (word not in source.dropped_words)
                for index, word in enumerate(source.words)
            ]
        )
        if not self._collector or self._collector.config is not config:
            self._collector = OptionCollector(
                config,
                self._phrase_tables,
                self._reordering_tables,
                self._lm.scorer,
                self._word_table,
            )
        collector = self._collector
        reordering_indices = [
            config.get_weight_slice(feature).start
            for feature in config.get_features(FeatureType.REORDERING)
        ]
        lm_index, distortion_index, input_index = map(
            config.get_weight_index, (FeatureType.LM, FeatureType.DISTORTION, FeatureType.INPUT)
        )
        indices = FeatureIndices(
            lm_index, distortion_index, input_index, np.array(reordering_indices, np.int64)
        )
        # Weights have an arbitrary scale, so the threshold is relative to the largest model weight,
        # which is usually the language model's.
        scale = max(
            max(feature.weights)
            for feature in config.features
            if feature.type in (FeatureType.LM, FeatureType.PHRASE_TABLE)
        )
        parameters = SearchParameters(
            float(weights[indices.lm]),
            float(weights[indices.distortion]),
            config.distortion_limit,
            self._search_config.beam_size,
            self._search_config.pop_limit,
            # An n-best list also needs the hypotheses below the threshold.
            self._search_config.beam_threshold * scale if nbest_size == 1 and scale > 0 else np.inf,
        )
        input_weights = weights[indices.input : indices.input + INPUT_SCORE_COUNT]

        def decode_chunk(line_range: tuple[int, int]) -> list[_NBestList]:
            chunk = network.slice_lines(*line_range)
            spans, hashes, input_features = find_spans(chunk, word_hashes, self._max_source_length)
            unique_hashes, phrase_ids = np.unique(hashes, return_inverse=True)
            unigram_ids = np.full(len(unique_hashes), -1)
            np.maximum.at(unigram_ids, phrase_ids, spans[:, UNIGRAM_ID])
            options = collector.collect_options(
                unique_hashes, unigram_ids, oov_translations, word_table
            )
            order = np.lexsort((spans[:, END], spans[:, START], spans[:, LINE]))
            order = order[np.diff(options.phrase_offsets)[phrase_ids[order]] > 0]
            input_scores = (input_features[order] * input_weights).sum(axis=1)
            span_fields = (
                spans[order, START],
                spans[order, END],
                phrase_ids[order],
                input_features[order],
                input_scores,
            )
            lengths = np.diff(chunk.line_offsets).tolist()
            offsets = np.searchsorted(spans[order, LINE], np.arange(len(lengths) + 1)).tolist()
            nbest_lists = []
            for line, length in enumerate(lengths):
                rows = slice(offsets[line], offsets[line + 1])
                line_spans = SourceSpans._make(
                    [*(field[rows] for field in span_fields), chunk.compute_word_offsets(line)]
                )
                graph = search_line(self._lm.scorer, length, line_spans, options, parameters)
                nbest_lists.append(
                    extract_nbest(graph, length, line_spans, options, indices, nbest_size)
                )
            return nbest_lists

        chunks = partition_by_cost(np.diff(network.line_offsets) + 1, _COLUMNS_PER_CHUNK)
        for nbest_lists in map_in_threads(decode_chunk, chunks):
            yield from nbest_lists

    def decode_nbest(self, source: DecoderInput, nbest_size: int = 1) -> NBestLists:
        """Return from 1 to `nbest_size` distinct translations of each line."""
        if source.network.has_alternatives and not self.config.get_features(FeatureType.INPUT):
            raise UserError(
                "The input is a confusion network, but this system has no InputFeature. Tune it "
                "on confusion networks, or use 1-best pronouns: `dp-detect run --write marks`."
            )
        is_punctuation = np.array(
            [bool(_PUNCTUATION_PATTERN.fullmatch(unescape_text(word))) for word in source.words],
            bool,
        )
        network, segment_offsets = source.network.split_long_lines(
            self._search_config.max_segment_tokens, is_punctuation
        )
        segments = self._decode_segments(source, network, nbest_size)
        lines = [
            _join_segments([next(segments) for _ in range(count)])
            for count in np.diff(segment_offsets)
        ]
        segments.close()
        weight_count = len(self.config.weights)
        return NBestLists(
            compute_offsets([hypotheses.row_count for hypotheses, _ in lines]),
            Ragged.concatenate([hypotheses for hypotheses, _ in lines]),
            np.concatenate(
                [
                    np.empty((0, weight_count)),
                    *(features[:, :weight_count] for _, features in lines),
                ]
            ),
            self._vocabulary.words + source.words,
        )


def format_nbest_lists(nbest: NBestLists, config: SystemConfig, start_line_id: int) -> list[str]:
    """Return lines in Moses's n-best format, with sentence ids from `start_line_id`."""
    template = " ".join(
        f"{feature.name}= " + " ".join(["%.6g"] * len(feature.weights))
        for feature in config.features
    )
    counts = np.diff(nbest.line_offsets)
    line_ids = start_line_id + np.repeat(np.arange(len(counts)), counts)
    rows = zip(
        line_ids.tolist(),
        nbest.format_hypotheses(np.arange(len(line_ids))),
        nbest.features.tolist(),
        (nbest.features @ config.weights).tolist(),
        strict=True,
    )
    return [
        f"{line_id} ||| {text} ||| {template % tuple(features)} ||| {score:.6g}"
        for line_id, text, features, score in rows
    ]
