"""The interchangeable implementations of phrase-based translation: built-in and Moses."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Protocol

from dptools.arrays.ragged import Ragged
from dptools.errors import UserError
from dptools.formats.lines import split_batches
from dptools.formats.tokens import TokenizedCorpus
from dptools.smt.config import (
    TUNING_SEARCH_CONFIG,
    DecoderType,
    PhraseTableConfig,
    SearchConfig,
    TuningConfig,
)
from dptools.smt.decoding.source import DecoderInput
from dptools.smt.moses_ini import SystemConfig
from dptools.smt.system import load_system, read_default_decoder
from dptools.smt.tables import train
lazy from dptools.smt import moses
lazy from dptools.smt.decoding.decoder import Decoder
lazy from dptools.smt.tuning import tune


class LoadedSystem(Protocol):
    """A system that a backend has opened for 1-best decoding."""

    config: SystemConfig

    def regroup_batches(self, batches: Iterable[list[str]]) -> Iterator[list[str]]:
        """Yield the same lines, in batches of the size that suits `decode_best`."""

    def decode_best(self, source: DecoderInput) -> list[str]:
        """Return the best translation of each line, as space-separated tokens."""


class PhraseBasedBackend(Protocol):
    """Training, tuning and decoding. All backends read and write the same file formats."""

    def train_tables(
        self,
        source: TokenizedCorpus,
        target: TokenizedCorpus,
        links: Ragged,
        output_directory: Path,
        config: PhraseTableConfig,
    ) -> None:
        """Write a phrase table and a reordering table to `output_directory`."""

    def tune_weights(
        self,
        config: SystemConfig,
        source: DecoderInput,
        references: Sequence[TokenizedCorpus],
        tuning_config: TuningConfig,
    ) -> tuple[SystemConfig, list[float]]:
        """Return `config` with weights tuned for BLEU, and each iteration's dev BLEU."""

    def open_system(self, config: SystemConfig, search_config: SearchConfig) -> LoadedSystem:
        """Prepare the system `config` for decoding."""


class _BuiltInSystem(LoadedSystem):
    """Loads the models once, and decodes the input as it arrives."""

    def __init__(self, config: SystemConfig, search_config: SearchConfig) -> None:
        self.config, self._decoder = config, Decoder(config, search_config)

    def regroup_batches(self, batches: Iterable[list[str]]) -> Iterator[list[str]]:
        yield from split_batches(batches)

    def decode_best(self, source: DecoderInput) -> list[str]:
        return self._decoder.decode_nbest(source).format_best()


class _MosesSystem(LoadedSystem):
    """Filters and loads the tables for each batch, so it merges all the input into one batch."""

    def __init__(self, config: SystemConfig, search_config: SearchConfig) -> None:
        self.config, self._search_config = config, search_config

    def regroup_batches(self, batches: Iterable[list[str]]) -> Iterator[list[str]]:
        if lines := list(chain.from_iterable(batches)):
            yield lines

    def decode_best(self, source: DecoderInput) -> list[str]:
        return moses.decode_best(self.config, source, self._search_config)


class BuiltInBackend(PhraseBasedBackend):
    """The numba implementation, which needs no external program."""

    def train_tables(
        self,
        source: TokenizedCorpus,
        target: TokenizedCorpus,
        links: Ragged,
        output_directory: Path,
        config: PhraseTableConfig,
    ) -> None:
        train.train_tables(source, target, links, output_directory, config)

    def tune_weights(
        self,
        config: SystemConfig,
        source: DecoderInput,
        references: Sequence[TokenizedCorpus],
        tuning_config: TuningConfig,
    ) -> tuple[SystemConfig, list[float]]:
        decoder = Decoder(config, TUNING_SEARCH_CONFIG)
        return tune.tune_weights(decoder, source, references, tuning_config)

    def open_system(self, config: SystemConfig, search_config: SearchConfig) -> LoadedSystem:
        return _BuiltInSystem(config, search_config)


class MosesBackend(PhraseBasedBackend):
    """An installed Moses, run through its scripts. It cannot decode confusion networks."""

    def train_tables(
        self,
        source: TokenizedCorpus,
        target: TokenizedCorpus,
        links: Ragged,
        output_directory: Path,
        config: PhraseTableConfig,
    ) -> None:
        moses.train_tables(source, target, links, output_directory, config)

    def tune_weights(
        self,
        config: SystemConfig,
        source: DecoderInput,
        references: Sequence[TokenizedCorpus],
        tuning_config: TuningConfig,
    ) -> tuple[SystemConfig, list[float]]:
        return moses.tune_weights(config, source, references, tuning_config)

    def open_system(self, config: SystemConfig, search_config: SearchConfig) -> LoadedSystem:
        return _MosesSystem(config, search_config)


_BACKENDS: dict[str, PhraseBasedBackend] = {
    DecoderType.BUILT_IN: BuiltInBackend(),
    DecoderType.MOSES: MosesBackend(),
}


def get_backend(decoder: str) -> PhraseBasedBackend:
    """Return the backend for a DecoderType, or for its value."""
    if decoder not in _BACKENDS:
        raise UserError(f"decoder={decoder!r} is not one of: {', '.join(_BACKENDS)}.")
    return _BACKENDS[decoder]


def open_system(
    path: Path, search_config: SearchConfig, decoder: str | None = None
) -> LoadedSystem:
    """Open a system directory or a moses.ini, by default with the decoder that tuned it."""
    config = load_system(path)
    return get_backend(decoder or read_default_decoder(path)).open_system(config, search_config)
