"""Expectation-maximization (EM) training of the built-in aligners."""

import logging
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dptools.alignment.config import AlignerType, AlignmentConfig
from dptools.alignment.diagonal import count_length_pairs, fit_tension, run_e_step
from dptools.alignment.hmm import JUMP_BUCKETS, build_initial_jump_weights
from dptools.alignment.model import Aligner, BidirectionalHmm, DirectionalModel
from dptools.alignment.pairs import SentencePairs, compute_grid_keys
from dptools.arrays.hashing import KeyIndex
from dptools.arrays.prefetch import prefetch_ahead
from dptools.arrays.types import (
    Float32Array,
    Float64Array,
    FloatArray,
    Int32Array,
    UInt32Array,
    UInt64Array,
)
from dptools.errors import UserError
from dptools.formats.tokens import TokenizedCorpus
from dptools.runtime.jit import inline_kernel, kernel
from dptools.runtime.memory import get_memory_limit
from dptools.runtime.progress import track_progress
from dptools.runtime.threads import map_in_threads

logger = logging.getLogger(__name__)

# The number of sentence pairs whose jumps are counted. It suffices for the few jump buckets.
_JUMP_SAMPLE_SIZE = 50_000
# The peak memory per distinct word pair, and the memory that all other data needs.
_WORD_PAIR_BYTES, _OVERHEAD_BYTES = 56, 700_000_000


class _IndexedBlock(NamedTuple):
    """A block of sentence pairs with the word pair id of each grid cell."""

    pairs: SentencePairs
    pair_ids: Int32Array  # (grid cells,)


class _ExpectedCounts(NamedTuple):
    """The E-step output for one block."""

    links: Float32Array  # (grid cells, 2) by direction, or (grid cells, 1) if both agree
    null_posteriors: list[Float64Array]  # by direction, (emitted tokens,)
    distortion: Float64Array  # the sufficient statistics for the tensions or the jump weights


@kernel
def _add_counts(totals: Float64Array, rows: Int32Array, counts: Float32Array) -> None:
    """Scatter-add `counts`, (len(rows), columns), to `totals[rows]`."""
    for index in range(len(rows)):
        prefetch_ahead(totals, rows, index)
        for column in range(totals.shape[1]):
            totals[rows[index], column] += counts[index, column]


@inline_kernel
def _compute_digamma(x: float) -> float:
    """Approximate digamma by its recurrence up to x >= 6, and then its asymptotic series."""
    shift = 0.0
    while x < 6:
        shift, x = shift - 1 / x, x + 1
    r = 1 / (x * x)
    return shift + np.log(x) - 0.5 / x - r * (1 / 12 - r * (1 / 120 - r / 252))


@kernel
def _normalize_counts(
    counts: Float64Array, conditioning_ids: UInt32Array, prior: float, out: FloatArray
) -> None:
    """Write the variational Bayes estimates under a Dirichlet `prior` to `out`.

    All arrays are (word pairs,). The estimates are floored so that they do not underflow float32.
    """
    totals = np.zeros(conditioning_ids.max() + 1)
    for pair in range(len(counts)):
        totals[conditioning_ids[pair]] += counts[pair] + prior
    for word in range(len(totals)):
        totals[word] = _compute_digamma(max(totals[word], prior))
    for pair in range(len(counts)):
        out[pair] = max(
            np.exp(_compute_digamma(counts[pair] + prior) - totals[conditioning_ids[pair]]), 1e-37
        )


class _EmTrainer:
    """The EM state of both directions. Direction 0 is forward, and emits the target."""

    def __init__(
        self,
        blocks: list[_IndexedBlock],
        pair_keys: UInt64Array,
        vocabulary_sizes: list[int],
        config: AlignmentConfig,
    ) -> None:
        self.blocks, self.pair_keys, self.config = blocks, pair_keys, config
        self.pair_table = np.ones((len(pair_keys), 2), np.float32)
        self.null_tables = [np.ones(size) for size in vocabulary_sizes[::-1]]
        self.tensions = [config.initial_tension] * 2
        self.jump_weights = [np.empty(0)] * 2

    @property
    def directions(self) -> list[DirectionalModel]:
        columns = self.pair_table.T, self.null_tables, self.tensions, self.jump_weights
        return [DirectionalModel(*fields) for fields in zip(*columns, strict=True)]

    def _update_tables(
        self,
        compute_counts: Callable[[_IndexedBlock], _ExpectedCounts],
        column_count: int,
        prior: float,
    ) -> Float64Array:
        """Re-estimate the translation tables, and return the summed distortion statistics."""
        pair_counts = np.zeros((len(self.pair_keys), column_count))
        null_counts, distortions = [np.zeros((len(table), 1)) for table in self.null_tables], []
        # Accumulating on one thread makes the result independent of the thread count.
        for block, counts in zip(
            self.blocks, map_in_threads(compute_counts, self.blocks), strict=True
        ):
            _add_counts(pair_counts, block.pair_ids, counts.links)
            for totals, emitted, posteriors in zip(
                null_counts, block.pairs[::-1], counts.null_posteriors, strict=True
            ):
                _add_counts(totals, emitted.values, posteriors.astype(np.float32).clip(0)[:, None])
            distortions.append(counts.distortion)

        def run_m_step(direction: int) -> None:
            word_ids = self.pair_keys.view(np.uint32)[
                1 - direction if np.little_endian else direction :: 2
            ]
            _normalize_counts(
                pair_counts[:, direction % column_count],
                word_ids,
                prior,
                self.pair_table[:, direction],
            )
            null_ids = np.zeros(len(null_counts[direction]), np.uint32)
            _normalize_counts(
                null_counts[direction][:, 0], null_ids, prior, self.null_tables[direction]
            )

        list(map_in_threads(run_m_step, range(2)))
        return np.sum(distortions, axis=0)

    def run_diagonal_iteration(self, update_tension: bool) -> None:
        """Run one EM iteration of the diagonal model, with independent directions."""

        def compute_counts(block: _IndexedBlock) -> _ExpectedCounts:
            cells = self.pair_table.take(block.pair_ids, axis=0)
            results = [
                run_e_step(
                    block.pairs,
                    cells,
                    direction,
                    self.null_tables[direction],
                    self.tensions[direction],
                    self.config.null_probability,
                )
                for direction in range(2)
            ]
            distances = np.array(
                [(result.expected_distance, result.expected_link_count) for result in results]
            )
            return _ExpectedCounts(cells, [result.null_posteriors for result in results], distances)

        distances = self._update_tables(compute_counts, 2, self.config.dirichlet_prior)
        if update_tension:
            length_pairs, counts = count_length_pairs([block.pairs for block in self.blocks])
            self.tensions = [
                fit_tension(lengths, counts, distance / link_count)
                for lengths, (distance, link_count) in zip(
                    (length_pairs, length_pairs[::-1]), distances, strict=True
                )
            ]

    def run_hmm_iteration(self) -> None:
        """Run one EM iteration of the HMM, in which both directions share the link counts."""
        self.jump_weights = [
            weights if len(weights) else build_initial_jump_weights()
            for weights in self.jump_weights
        ]
        hmm = BidirectionalHmm(self.directions, self.config)
        jump_sample_rows = _JUMP_SAMPLE_SIZE // len(self.blocks) + 1

        def compute_counts(block: _IndexedBlock) -> _ExpectedCounts:
            links, *null_posteriors, jump_counts = hmm.compute_posteriors(*block, jump_sample_rows)
            return _ExpectedCounts(links[:, None], null_posteriors, jump_counts)

        smoothed_counts = np.ones((2, 2, JUMP_BUCKETS)) + self._update_tables(
            compute_counts, 1, self.config.hmm_prior
        )
        self.jump_weights = list(self.jump_weights * smoothed_counts[:, 0] / smoothed_counts[:, 1])


def select_training_pairs(
    source: TokenizedCorpus, target: TokenizedCorpus, config: AlignmentConfig
) -> SentencePairs:
    """Return the corpus with its invalid rows cleared. Raise UserError if no pair remains."""
    pairs = SentencePairs(source.lines, target.lines).filter_for_training(
        config.max_training_tokens
    )
    if not len(pairs.source.values):
        raise UserError(
            "The corpus has no pair to train the aligner on: every pair has an empty side or "
            f"over {config.max_training_tokens} tokens."
        )
    return pairs


def _index_blocks(pairs: SentencePairs) -> tuple[list[_IndexedBlock], UInt64Array]:
    """Assign word pair ids in as many randomly ordered blocks as the memory limit allows.

    Return those blocks and the key of each id. Both directions and all iterations share the ids.
    """
    blocks = list(pairs.split_blocks())
    # Up to three copies of the corpus exist: as read, as filtered, and as mapped for decoding.
    available_bytes = (
        get_memory_limit()
        - _OVERHEAD_BYTES
        - 3 * sum(array.nbytes for side in pairs for array in side)
    )
    order = np.random.default_rng(0).permutation(len(blocks)).tolist()
    pair_index = KeyIndex()
    indexed_blocks: dict[int, _IndexedBlock] = {}
    keys = map_in_threads(lambda index: compute_grid_keys(*blocks[index]), order)
    for index, block_keys in zip(
        order, track_progress(keys, "indexing word pairs", len(blocks)), strict=True
    ):
        if indexed_blocks and len(pair_index) * _WORD_PAIR_BYTES > available_bytes:
            row_count = sum(block.pairs.source.row_count for block in indexed_blocks.values())
            logger.warning(
                f"To stay within the memory limit of {get_memory_limit() / 1e9:.3g} GB, the "
                f"aligner trains on {row_count:,} of the {pairs.source.row_count:,} pairs. "
                "It aligns all of them."
            )
            break
        indexed_blocks[index] = _IndexedBlock(blocks[index], pair_index.add(block_keys))
        available_bytes -= indexed_blocks[index].pair_ids.nbytes
    return [indexed_blocks[index] for index in sorted(indexed_blocks)], pair_index.keys()


def train_aligner(
    source: TokenizedCorpus, target: TokenizedCorpus, config: AlignmentConfig
) -> Aligner:
    """Train the diagonal model, followed by the HMM if `config.aligner` selects it."""
    blocks, pair_keys = _index_blocks(select_training_pairs(source, target, config))
    trainer = _EmTrainer(blocks, pair_keys, [len(source.words), len(target.words)], config)
    iteration_count = config.iterations - 1
    hmm_start = min(config.diagonal_iterations, iteration_count - 1)
    for iteration in track_progress(
        range(iteration_count), "training the aligner", iteration_count
    ):
        if config.aligner == AlignerType.HMM and iteration >= hmm_start:
            trainer.run_hmm_iteration()
        else:
            # In iteration 0 the tables are uniform, so the posteriors only reproduce the prior.
            trainer.run_diagonal_iteration(update_tension=iteration > 0)
    blocks.clear()
    vocabularies = source.vocabulary, target.vocabulary
    return Aligner(config, vocabularies, pair_keys, trainer.directions).prune_pairs()
