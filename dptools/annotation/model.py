"""The annotation model: training on an aligned corpus, and annotation of any aligned text."""

__lazy_modules__ = ["dptools.annotation.position_model", "dptools.nn.device", "torch"]

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.numpy import load_file, save_file

from dptools.annotation.candidates import Candidates, select_candidates
from dptools.annotation.config import AnnotationConfig, AnnotationMethod
from dptools.annotation.features import AlignedCorpus, gather_neighbors
from dptools.annotation.matching import DROPPED, Mentions, find_mentions
from dptools.annotation.ngram import score_ngram_candidates
from dptools.annotation.position_model import PositionModel, train_position_model
from dptools.annotation.roles import predict_roles, train_role_classifier
from dptools.arrays.ragged import Ragged, partition_by_cost
from dptools.arrays.types import FloatArray, Int64Array
from dptools.errors import UserError
from dptools.formats.tokens import TokenizedCorpus, Vocabulary
from dptools.lm.query import LanguageModel
from dptools.nn.config import AUTO_DEVICE, DeviceConfig
from dptools.nn.device import DeviceContext, Workload
from dptools.nn.vocabulary import PAD_ID, build_vocabulary, encode_corpus, look_up_word_ids
from dptools.runtime.progress import track_progress
from dptools.runtime.threads import get_thread_count, map_in_threads
from dptools.storage.manifest import ModelFormat
from dptools.storage.stored_names import POSITION_MODEL_WEIGHTS
from dptools.text.insertions import Insertions
from dptools.text.inventory import INVENTORY

FORMAT = ModelFormat("annotation model", 1, "`dp-placer` or `make annotate`")
_BLOCK_TOKENS = 10_000
# A corpus with more target tokens is annotated in chunks. It is subsampled for training, which
# would use only a small fraction of it.
_MAX_CHUNK_TOKENS = 25_000_000


class Annotations(NamedTuple):
    """Dropped pronouns in target order, with their roles and scored candidates."""

    mentions: Mentions
    roles: Int64Array  # (mentions,): indices into ROLES
    candidates: Candidates
    selected: Int64Array  # (mentions,): indices into `candidates`

    @property
    def insertions(self) -> Insertions:
        """The selected candidate of each mention."""
        best = self.candidates.take(self.selected)
        return Insertions(self.mentions.rows, best.positions, best.pronouns, np.exp(best.scores))


@dataclass
class AnnotationModel:
    """A role classifier and an optional position model, which project dropped pronouns."""

    config: AnnotationConfig
    vocabularies: tuple[Vocabulary, Vocabulary]
    role_weights: FloatArray = field(default_factory=lambda: np.empty(0))
    # None for the n-gram method, which therefore never imports torch.
    position_model: "PositionModel | None" = None
    history: list[dict[str, float]] = field(default_factory=list)

    def _encode_corpus(
        self, source: TokenizedCorpus, target: TokenizedCorpus, links: Ragged
    ) -> AlignedCorpus:
        target_ids = look_up_word_ids(self.vocabularies[1], target.words)
        return AlignedCorpus(
            encode_corpus(source, self.vocabularies[0]), target.lines.map_values(target_ids), links
        )

    def _build_position_model(self, device_config: DeviceConfig) -> "PositionModel":
        device = DeviceContext.select(device_config, Workload.SMALL_RECURRENT)
        return PositionModel(
            len(self.vocabularies[0]), len(self.vocabularies[1]), self.config, device
        )

    @classmethod
    def train(
        cls,
        source: TokenizedCorpus,
        target: TokenizedCorpus,
        links: Ragged,
        config: AnnotationConfig,
        device_config: DeviceConfig = AUTO_DEVICE,
    ) -> "AnnotationModel":
        """Train the role classifier, and the position model if `config.method` uses one."""
        if (stride := -(-len(target.lines.values) // _MAX_CHUNK_TOKENS)) > 1:
            rows = np.arange(0, len(source), stride)
            source, target, links = source.take(rows), target.take(rows), links.take(rows)
        sides = (source, config.source_vocabulary_size), (target, config.target_vocabulary_size)
        model = cls(config, (build_vocabulary(*sides[0]), build_vocabulary(*sides[1])))
        corpus = model._encode_corpus(source, target, links)
        mentions = find_mentions(source, target, links)
        neighbor_ids = gather_neighbors(corpus.target, mentions, PAD_ID)
        model.role_weights = train_role_classifier(
            mentions.english_ids, neighbor_ids, len(model.vocabularies[1])
        )
        if config.method == AnnotationMethod.NGRAM:
            return model
        token_indices = source.lines.offsets[mentions.rows] + mentions.source_positions.clip(0)
        pronoun_ids = INVENTORY.look_up_pronoun_ids(source.words)[
            source.lines.values[token_indices]
        ]
        lengths = source.lines.lengths[mentions.rows]
        is_example = (mentions.source_positions >= 0) & (pronoun_ids >= 0)
        is_example &= (lengths > 1) & (lengths <= config.max_training_tokens)
        if not is_example.any():
            raise UserError(
                "The position model has no training examples: no overt pronoun is linked to its "
                "translation. Use the n-gram method (ANNOTATOR=ngram, or --method ngram)."
            )

        torch.manual_seed(config.seed)
        model.position_model, overt = (
            model._build_position_model(device_config),
            mentions.take(is_example),
        )
        roles = predict_roles(model.role_weights, overt.english_ids, neighbor_ids[is_example])
        model.history = train_position_model(
            model.position_model, corpus, overt, roles, pronoun_ids[is_example], config
        )
        return model

    def annotate(
        self,
        source: TokenizedCorpus,
        target: TokenizedCorpus,
        links: Ragged,
        load_lm: Callable[[], LanguageModel],
    ) -> Iterator[Annotations]:
        """Yield annotations in blocks of whole lines. Only the n-gram method calls `load_lm`."""
        for rows in partition_by_cost(target.lines.lengths + 1, _MAX_CHUNK_TOKENS):
            chunk = source.slice_rows(*rows), target.slice_rows(*rows), links.slice_rows(*rows)
            for block in self._annotate_chunk(*chunk, load_lm):
                mentions = block.mentions._replace(rows=block.mentions.rows + rows[0])
                yield block._replace(mentions=mentions)

    def _annotate_chunk(
        self,
        source: TokenizedCorpus,
        target: TokenizedCorpus,
        links: Ragged,
        load_lm: Callable[[], LanguageModel],
    ) -> Iterator[Annotations]:
        corpus = self._encode_corpus(source, target, links)
        mentions = find_mentions(source, target, links)
        dropped = mentions.take(mentions.source_positions == DROPPED)
        if not self.position_model:
            lm = load_lm()
            lm_lines = lm.encode_corpus(source)
        costs = np.bincount(dropped.rows, minlength=len(source))
        costs *= np.minimum(corpus.source.lengths, self.config.max_training_tokens)
        ranges = (
            dropped.rows.searchsorted(span) for span in partition_by_cost(costs, _BLOCK_TOKENS)
        )
        blocks = [dropped.take(slice(start, end)) for start, end in ranges if end > start]

        def annotate_block(block: Mentions) -> Annotations:
            neighbor_ids = gather_neighbors(corpus.target, block, PAD_ID)
            roles = predict_roles(self.role_weights, block.english_ids, neighbor_ids)
            if self.position_model:
                candidates = self.position_model.score_candidates(corpus, block, roles)
                penalty = self.config.shared_position_penalty
            else:
                candidates, penalty = score_ngram_candidates(lm_lines, block, lm), 0.0
            return Annotations(block, roles, *select_candidates(candidates, block.rows, penalty))

        if self.position_model:
            device = self.position_model.device
            annotations = device.map_batches(annotate_block, blocks, get_thread_count())
        else:
            annotations = map_in_threads(annotate_block, blocks)
        yield from track_progress(annotations, "annotating", len(blocks))

    def save(self, directory: Path) -> None:
        """Write the model and its training history to `directory`."""
        stored_config = asdict(self.config) | {"history": self.history}
        with FORMAT.create(directory, stored_config, self.config.seed) as staging:
            self.vocabularies[0].save(staging / "source.words")
            self.vocabularies[1].save(staging / "target.words")
            weights = (
                POSITION_MODEL_WEIGHTS.encode_keys(self.position_model.state_dict())
                if self.position_model
                else {}
            )
            arrays = {name: weight.cpu().numpy() for name, weight in weights.items()}
            save_file(arrays | {"role_weights": self.role_weights}, staging / "weights.safetensors")

    @classmethod
    def load(cls, directory: Path, device_config: DeviceConfig = AUTO_DEVICE) -> "AnnotationModel":
        """Read the model that `save` wrote to `directory`."""
        stored_config, arrays = FORMAT.open(directory), load_file(directory / "weights.safetensors")
        history = stored_config.pop("history")
        vocabularies = (
            Vocabulary.load(directory / "source.words"),
            Vocabulary.load(directory / "target.words"),
        )
        model = cls(
            AnnotationConfig(**stored_config),
            vocabularies,
            arrays.pop("role_weights"),
            None,
            history,
        )
        if arrays:
            model.position_model = model._build_position_model(device_config).eval()
            weights = {name: torch.from_numpy(array) for name, array in arrays.items()}
            model.position_model.load_state_dict(POSITION_MODEL_WEIGHTS.decode_keys(weights))
        return model
