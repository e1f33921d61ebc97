"""SentencePiece vocabularies, special token ids, and the ids that encode marks."""

import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import sentencepiece

from dptools.arrays.types import BoolArray, Int64Array
from dptools.errors import UserError
from dptools.runtime.threads import get_thread_count
from dptools.text.inventory import INVENTORY
from dptools.text.languages import PAUSE, SOURCE, load_language_config
from dptools.text.marks import PLACEHOLDER, format_mark

PAD_ID, UNK_ID, EOS_ID, PLACEHOLDER_ID, FIRST_PRONOUN_ID = range(5)
# A label is an index into the pronoun inventory, the paper's epsilon, or unknown.
NO_PRONOUN_LABEL, UNKNOWN_LABEL = len(INVENTORY.pronouns), len(INVENTORY.pronouns) + 1
# A mark's 16-bit id holds two labels: the detector's prediction, and the projected or gold label.
_LABEL_BITS = 6
FIRST_MARK_ID = (1 << 16) - (1 << 2 * _LABEL_BITS)
_MODEL_FILES = ("source.model", "target.model")
_WHITESPACE_OR_CONTROL_PATTERN = re.compile(r"[\s\x00-\x1f]+")


def encode_mark_ids(predicted_labels: Int64Array, gold_labels: Int64Array) -> Int64Array:
    """Pack each mark's two labels into one id, which is at least `FIRST_MARK_ID`."""
    return FIRST_MARK_ID + (predicted_labels << _LABEL_BITS | gold_labels)


def decode_mark_ids(mark_ids: Int64Array) -> tuple[Int64Array, Int64Array]:
    """Unpack mark ids into the predicted labels and the gold labels."""
    return np.divmod(mark_ids - FIRST_MARK_ID, 1 << _LABEL_BITS)


def train_subword_model(
    lines: Sequence[str],
    vocabulary_size: int,
    *,
    is_source_language: bool,
    character_level: bool = False,
) -> bytes:
    """Return a serialized SentencePiece model with byte fallback, trained on normalized lines."""
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=model,
            model_type="char" if character_level else "unigram",
            vocab_size=vocabulary_size,
            hard_vocab_limit=False,
            byte_fallback=True,
            normalization_rule_name="identity",
            max_sentence_length=1 << 17,
            pad_id=PAD_ID,
            unk_id=UNK_ID,
            eos_id=EOS_ID,
            bos_id=-1,
            control_symbols=[format_mark(PLACEHOLDER)],
            # Restored and overt pronouns must have the same id, so neither merges with a neighbor.
            user_defined_symbols=(
                [*(pronoun.text for pronoun in INVENTORY.pronouns), PAUSE]
                if is_source_language
                else []
            ),
            add_dummy_prefix=not is_source_language,
            num_threads=get_thread_count(),
            minloglevel=2,
        )
    except (RuntimeError, ValueError) as error:
        setting = "source_vocabulary" if is_source_language else "target_vocabulary"
        raise UserError(
            f"SentencePiece training failed with {setting}={vocabulary_size}: {error}"
        ) from None
    return model.getvalue()


class SubwordVocabularies(NamedTuple):
    """The source and target SentencePiece models."""

    source: sentencepiece.SentencePieceProcessor
    target: sentencepiece.SentencePieceProcessor

    @classmethod
    def from_serialized_models(cls, models: Sequence[bytes]) -> "SubwordVocabularies":
        """Deserialize the source model and the target model."""
        return cls(*(sentencepiece.SentencePieceProcessor(model_proto=model) for model in models))

    @classmethod
    def load(cls, directory: Path) -> "SubwordVocabularies":
        """Read both models from a dataset or model directory."""
        try:
            return cls.from_serialized_models(
                [(directory / name).read_bytes() for name in _MODEL_FILES]
            )
        except (RuntimeError, ValueError):
            raise UserError(
                f"{' or '.join(_MODEL_FILES)} in {directory} is corrupt. "
                "Delete the directory and build it again."
            ) from None

    @property
    def serialized_models(self) -> list[bytes]:
        return [vocabulary.serialized_model_proto() for vocabulary in self]

    def save(self, directory: Path) -> None:
        """Write both models to `directory`."""
        for name, model in zip(_MODEL_FILES, self.serialized_models, strict=True):
            (directory / name).write_bytes(model)

    @property
    def sizes(self) -> tuple[int, int]:
        return len(self.source), len(self.target)

    def compute_sentence_end_mask(self) -> BoolArray:
        """Return, for each source token id, whether its subword ends a sentence."""
        terminators = tuple(load_language_config(SOURCE)["sentence_ends"])
        subwords = self.source.id_to_piece(list(range(len(self.source))))
        return np.array([subword.endswith(terminators) for subword in subwords])

    def decode_target(self, token_ids: Sequence[int]) -> str:
        """Detokenize target ids into one line, replacing control characters by spaces."""
        return _WHITESPACE_OR_CONTROL_PATTERN.sub(" ", self.target.decode(list(token_ids))).strip()
