"""The interface of translation backends."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import Protocol


class PronounMode(StrEnum):
    """The treatment of dropped pronouns in a translator's input."""

    # Keep the input's marks, and insert the pronouns that the detector predicts.
    RESTORE = "restore"
    # Strip the input's marks: the baseline.
    NONE = "none"
    # Use only the input's marks: the oracle.
    GIVEN = "given"


class TranslationEngine(StrEnum):
    """A type of translation backend."""

    SMT = "smt"
    NEURAL = "neural"


class Translator(Protocol):
    """Translates a stream of raw source lines into raw target lines."""

    def translate_batches(
        self, batches: Iterable[list[str]], pronoun_mode: PronounMode
    ) -> Iterator[list[str]]:
        """Return an iterator over batches that hold one output line per input line, in order.

        Output batches need not have the sizes of the input batches. An empty line ends a document,
        and no context carries over between calls. The call itself loads every model that it needs
        but reads no input, so that a model error is raised before reading can block on a pipe.
        """
        ...
