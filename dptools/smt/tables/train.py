"""Training of a phrase table and a reordering table on a word-aligned corpus."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
from isal import igzip

from dptools.alignment.pairs import SentencePairs
from dptools.arrays.ragged import Ragged, partition_by_cost
from dptools.arrays.types import UInt64Array
from dptools.errors import UserError
from dptools.formats.tokens import TokenizedCorpus, encode_words
from dptools.runtime.progress import track_progress
from dptools.runtime.threads import map_in_threads
from dptools.smt.config import PhraseTableConfig
from dptools.smt.tables.extract import (
    RECORD_FIELD_COUNT,
    SOURCE_HASH,
    TARGET_HASH,
    TARGET_SPAN,
    extract_phrases,
)
from dptools.smt.tables.index import compute_log_scores, create_index, get_index_directory
from dptools.smt.tables.lexicon import estimate_lexicons
from dptools.smt.tables.partitioner import ExternalPartitioner
from dptools.smt.tables.score import (
    ORIENTATION_SCORE_COUNT,
    PHRASE_SCORE_COUNT,
    ScoredPairs,
    add_target_counts,
    score_pairs,
)
from dptools.smt.tables.text_format import serialize_tables
from dptools.storage.manifest import ModelFormat

FORMAT = ModelFormat("phrase model", 1, "`dp-smt train` or `make translate`")
PHRASE_TABLE_FILE, REORDERING_TABLE_FILE = "phrase-table.gz", "reordering-table.gz"
_TOKENS_PER_BLOCK = 1 << 17
_EXPECTED_PHRASES_PER_TOKEN = 6
# Small enough that the text is compressed while it is still in the CPU cache.
_PAIRS_PER_GZIP_MEMBER = 1 << 13


def _extract_records(
    source: TokenizedCorpus,
    target: TokenizedCorpus,
    links: Ragged,
    max_length: int,
    expected_count: int,
    by_source: ExternalPartitioner,
    temporary_directory: Path,
) -> None:
    """Add every phrase pair occurrence, with its target phrase's count, to `by_source`."""
    corpus = source.lines, target.lines, links, source.vocabulary.hashes, target.vocabulary.hashes
    with ExternalPartitioner(
        temporary_directory, RECORD_FIELD_COUNT, TARGET_HASH, expected_count
    ) as by_target:

        def extract_block(rows: tuple[int, int]) -> None:
            records = np.empty(
                (_TOKENS_PER_BLOCK * _EXPECTED_PHRASES_PER_TOKEN, RECORD_FIELD_COUNT), np.uint64
            )
            while (count := extract_phrases(*corpus, *rows, max_length, records)) > len(records):
                records = np.empty((count, RECORD_FIELD_COUNT), np.uint64)
            by_target.add_records(records[:count])

        blocks = list(partition_by_cost(target.lines.lengths + 1, _TOKENS_PER_BLOCK))
        list(
            track_progress(map_in_threads(extract_block, blocks), "extracting phrases", len(blocks))
        )
        counting_tasks = map_in_threads(
            lambda partition: by_source.add_records(add_target_counts(partition)),
            by_target.read_partitions(),
        )
        list(track_progress(counting_tasks, "counting phrases", len(by_target)))


def filter_corpus(
    source: TokenizedCorpus, target: TokenizedCorpus, links: Ragged, config: PhraseTableConfig
) -> tuple[TokenizedCorpus, TokenizedCorpus, Ragged]:
    """Clear the tokens and links of the pairs that training skips. The line count is unchanged."""
    pairs = SentencePairs(source.lines, target.lines).filter_for_training(
        config.max_training_tokens
    )
    links = links.clear_rows(pairs.source.lengths == 0)
    if not len(links.values):
        raise UserError(
            "No sentence pair has a link after filtering, so no phrases can be extracted. "
            "Check the word alignment."
        )
    return (
        TokenizedCorpus(pairs.source, source.vocabulary),
        TokenizedCorpus(pairs.target, target.vocabulary),
        links,
    )


def train_tables(
    source: TokenizedCorpus,
    target: TokenizedCorpus,
    links: Ragged,
    output_directory: Path,
    config: PhraseTableConfig,
) -> None:
    """Write both tables, in Moses's text format and as indexes, to `output_directory`."""
    source, target, links = filter_corpus(source, target, links, config)
    pairs = SentencePairs(source.lines, target.lines)
    lexicons = estimate_lexicons(*pairs, links, (len(source.words), len(target.words)))
    word_ids = pairs.source.values, pairs.target.values
    encoded_words = encode_words(source.words), encode_words(target.words)

    def score_partition(records: UInt64Array) -> tuple[ScoredPairs, list[list[bytes]]]:
        scored = score_pairs(records, *word_ids, lexicons)
        gzip_members: list[list[bytes]] = [[], []]
        for start in range(0, len(scored.records), _PAIRS_PER_GZIP_MEMBER):
            batch = ScoredPairs._make(
                field[start : start + _PAIRS_PER_GZIP_MEMBER] for field in scored
            )
            # Concatenated gzip members are a valid file, so each thread compresses its own output.
            for members, text in zip(
                gzip_members, serialize_tables(batch, *word_ids, *encoded_words), strict=True
            ):
                members.append(igzip.compress(text.data, 1, mtime=0))
        return scored, gzip_members

    expected_count = len(pairs.target.values) * _EXPECTED_PHRASES_PER_TOKEN
    with FORMAT.create(output_directory, asdict(config)) as staging_directory:
        paths = staging_directory / PHRASE_TABLE_FILE, staging_directory / REORDERING_TABLE_FILE
        with (
            create_index(
                paths[0], get_index_directory(paths[0]), PHRASE_SCORE_COUNT
            ) as phrase_index,
            create_index(
                paths[1], get_index_directory(paths[1]), ORIENTATION_SCORE_COUNT
            ) as reordering_index,
            paths[0].open("wb") as phrase_stream,
            paths[1].open("wb") as reordering_stream,
            ExternalPartitioner(
                staging_directory, RECORD_FIELD_COUNT, SOURCE_HASH, expected_count
            ) as by_source,
        ):
            _extract_records(
                source,
                target,
                links,
                config.max_phrase_length,
                expected_count,
                by_source,
                staging_directory,
            )
            phrase_index.metadata["longest_source"] = config.max_phrase_length
            phrase_index.append_arrays(words=pairs.target.values)
            target.vocabulary.save(phrase_index.directory / "vocabulary")
            for scored, compressed in track_progress(
                map_in_threads(score_partition, by_source.read_partitions()),
                "scoring",
                len(by_source),
            ):
                phrase_stream.writelines(compressed[0])
                reordering_stream.writelines(compressed[1])
                for writer, column, scores in (
                    (phrase_index, TARGET_SPAN, scored.scores),
                    (reordering_index, TARGET_HASH, scored.orientations),
                ):
                    writer.append_arrays(
                        sources=scored.records[:, SOURCE_HASH],
                        targets=scored.records[:, column],
                        scores=compute_log_scores(scores),
                    )
