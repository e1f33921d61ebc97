"""The trained alignment model: decoding, saving and loading."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from dptools.alignment.config import AlignmentConfig
from dptools.alignment.diagonal import run_e_step
from dptools.alignment.hmm import HmmParameters, Posteriors, compute_posteriors, decode_posteriors
from dptools.alignment.pairs import MAX_ALIGNED_TOKENS, SentencePairs, compute_grid_keys
from dptools.arrays.hashing import KeyIndex
from dptools.arrays.ragged import Ragged, compute_offsets
from dptools.arrays.types import Float32Array, Float64Array, FloatArray, Int32Array, UInt64Array
from dptools.formats.pharaoh import write_links
from dptools.formats.tokens import TokenizedCorpus, Vocabulary
from dptools.runtime.progress import track_progress
from dptools.runtime.threads import map_in_threads
from dptools.storage.manifest import ModelFormat
from dptools.storage.stored_names import ALIGNER_ARRAYS

logger = logging.getLogger(__name__)

FORMAT = ModelFormat("alignment model", 1, "`dp-align --save` or `make align`")
DIRECTIONS = ("forward", "reverse")
# fast_align's probability for an unseen word pair. Pairs that do not exceed it are not stored.
UNSEEN_PROBABILITY = 1e-9
_ARRAY_FIELDS = ("pair_probabilities", "null_probabilities", "jump_weights")


@dataclass(frozen=True)
class DirectionalModel:
    """One direction's translation probabilities and distortion parameters."""

    pair_probabilities: FloatArray  # (word pairs,): p(emitted word | conditioning word)
    null_probabilities: FloatArray  # (emitted vocabulary,): p(word | null)
    tension: float
    # (JUMP_BUCKETS,) for an HMM, and empty for the diagonal model.
    jump_weights: Float64Array = field(default_factory=lambda: np.empty(0))


def _build_null_table(probabilities: FloatArray) -> Float64Array:
    """Floor `probabilities`, and append an entry that the unknown word's id, -1, indexes."""
    return np.maximum(np.append(probabilities.astype(float), 0), UNSEEN_PROBABILITY)


def _build_pair_table(directions: Sequence[DirectionalModel]) -> Float32Array:
    """Return floored probabilities, (word pairs + 1, 2). The last row is for unseen pairs."""
    table = np.full((len(directions[0].pair_probabilities) + 1, 2), UNSEEN_PROBABILITY, np.float32)
    for column, direction in enumerate(directions):
        np.maximum(direction.pair_probabilities, UNSEEN_PROBABILITY, out=table[:-1, column])
    return table


class BidirectionalHmm:
    """Both directions' HMM parameters, in the memory layout that the kernels use."""

    def __init__(self, directions: Sequence[DirectionalModel], config: AlignmentConfig) -> None:
        self._pair_table = _build_pair_table(directions)
        self._parameters = [
            (direction.jump_weights, _build_null_table(direction.null_probabilities))
            for direction in directions
        ]
        self._null_probability = config.hmm_null_probability

    def compute_posteriors(
        self, block: SentencePairs, pair_ids: Int32Array, jump_sample_rows: int = 0
    ) -> Posteriors:
        """Run the E-step on `block`. `pair_ids` is (grid cells,), with -1 for an unseen pair."""
        forward, reverse = (
            HmmParameters(weights, null_table[emitted.values], self._null_probability)
            for (weights, null_table), emitted in zip(self._parameters, block[::-1], strict=True)
        )
        return compute_posteriors(
            block, self._pair_table.take(pair_ids, axis=0), forward, reverse, jump_sample_rows
        )


def _build_links(best_positions: Int32Array, emitted: Ragged, reverse: bool) -> Ragged:
    """Convert each emitted token's linked position, or -1, into rows of (source, target) links."""
    linked_tokens = np.flatnonzero(best_positions >= 0)
    rows = emitted.row_ids[linked_tokens]
    columns = (
        best_positions[linked_tokens],
        (linked_tokens - emitted.offsets[rows]).astype(np.int32),
    )
    values = np.stack(columns[::-1] if reverse else columns, axis=1)
    return Ragged(values, compute_offsets(np.bincount(rows, minlength=emitted.row_count)))


@dataclass(frozen=True)
class Aligner:
    """A trained model of both directions, which aligns any parallel text."""

    config: AlignmentConfig
    vocabularies: tuple[Vocabulary, Vocabulary]
    pair_keys: UInt64Array  # (word pairs,), as from compute_grid_keys
    directions: Sequence[DirectionalModel]

    def prune_pairs(self) -> "Aligner":
        """Return the model as stored: in float32, without the negligible word pairs.

        The result produces the same links before and after saving.
        """
        mask = (
            np.maximum(*(direction.pair_probabilities for direction in self.directions))
            > UNSEEN_PROBABILITY
        )
        directions = [
            replace(
                direction,
                pair_probabilities=direction.pair_probabilities[mask].astype(np.float32),
                null_probabilities=direction.null_probabilities.astype(np.float32),
            )
            for direction in self.directions
        ]
        return Aligner(self.config, self.vocabularies, self.pair_keys[mask], directions)

    @cached_property
    def _pair_index(self) -> KeyIndex:
        return KeyIndex.from_keys(self.pair_keys)

    @cached_property
    def _decoder(self) -> Callable[[SentencePairs, Int32Array], Sequence[Int32Array]]:
        """The function from a block and its pair ids to each direction's best positions."""
        if len(self.directions[0].jump_weights):
            hmm, threshold = (
                BidirectionalHmm(self.directions, self.config),
                self.config.min_posterior,
            )
            return lambda block, pair_ids: decode_posteriors(
                block, hmm.compute_posteriors(block, pair_ids).links, threshold
            )
        table, null_probability = _build_pair_table(self.directions), self.config.null_probability
        parameter_sets = [
            (column, _build_null_table(direction.null_probabilities), direction.tension)
            for column, direction in enumerate(self.directions)
        ]

        def decode_block(block: SentencePairs, pair_ids: Int32Array) -> list[Int32Array]:
            cells = table.take(pair_ids, axis=0)
            return [
                run_e_step(block, cells, *parameters, null_probability).best_positions
                for parameters in parameter_sets
            ]

        return decode_block

    def align_blocks(
        self, source: TokenizedCorpus, target: TokenizedCorpus
    ) -> Iterator[Sequence[Ragged]]:
        """Yield the forward and reverse links of consecutive blocks of lines."""
        pairs = SentencePairs(
            source.map_to_ids(self.vocabularies[0]), target.map_to_ids(self.vocabularies[1])
        )
        _, too_long = pairs.find_invalid_rows(MAX_ALIGNED_TOKENS)
        if too_long.any():
            logger.warning(
                f"Skipped in alignment: {too_long.sum():,} pairs with over {MAX_ALIGNED_TOKENS} "
                "tokens. They have no links."
            )
        pair_index, decode_block = self._pair_index, self._decoder

        def align_block(block: SentencePairs) -> list[Ragged]:
            forward, reverse = decode_block(block, pair_index.find(compute_grid_keys(*block)))
            return [
                _build_links(forward, block.target, False),
                _build_links(reverse, block.source, True),
            ]

        blocks = list(pairs.clear_rows(too_long).split_blocks())
        return track_progress(map_in_threads(align_block, blocks), "aligning", len(blocks))

    def align(self, source: TokenizedCorpus, target: TokenizedCorpus) -> tuple[Ragged, Ragged]:
        """Return the forward and reverse links. Values are int32 (links, 2): source, target."""
        blocks = list(self.align_blocks(source, target))
        empty = [Ragged(np.empty((0, 2), np.int32), compute_offsets([]))]
        forward, reverse = (
            Ragged.concatenate(empty + [block[direction] for block in blocks])
            for direction in (0, 1)
        )
        return forward, reverse

    def save(self, directory: Path, link_blocks: Iterable[Sequence[Ragged]]) -> None:
        """Write the model and the training corpus's forward and reverse links to `directory`."""
        tensions = [direction.tension for direction in self.directions]
        with FORMAT.create(directory, asdict(self.config) | {"tensions": tensions}) as staging:
            self.vocabularies[0].save(staging / "source.words")
            self.vocabularies[1].save(staging / "target.words")
            arrays = {"pair_keys": self.pair_keys}
            for name, direction in zip(DIRECTIONS, self.directions, strict=True):
                arrays |= {f"{name}.{key}": getattr(direction, key) for key in _ARRAY_FIELDS}
            save_file(ALIGNER_ARRAYS.encode_keys(arrays), staging / "tables.safetensors")
            for block in link_blocks:
                for name, links in zip(DIRECTIONS, block, strict=True):
                    with (staging / f"{name}.links").open("ab") as stream:
                        write_links(links, stream)

    @classmethod
    def load(cls, directory: Path) -> "Aligner":
        """Read the model that `save` wrote to `directory`."""
        stored_config = FORMAT.open(directory)
        arrays = ALIGNER_ARRAYS.decode_keys(load_file(directory / "tables.safetensors"))
        directions = [
            DirectionalModel(
                tension=tension, **{key: arrays[f"{name}.{key}"] for key in _ARRAY_FIELDS}
            )
            for name, tension in zip(DIRECTIONS, stored_config.pop("tensions"), strict=True)
        ]
        source, target = (
            Vocabulary.load(directory / f"{side}.words") for side in ("source", "target")
        )
        return cls(
            AlignmentConfig(**stored_config), (source, target), arrays["pair_keys"], directions
        )
