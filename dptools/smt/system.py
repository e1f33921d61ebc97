"""A stored translation system: a directory whose moses.ini refers to its tables and its LM."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from dptools.lm.store import resolve_model_file
from dptools.smt.config import DecoderType, TuningConfig
from dptools.smt.moses_ini import (
    FeatureType,
    SystemConfig,
    build_default_config,
    format_config,
    read_config,
)
from dptools.smt.tables import train
from dptools.smt.tables.index import build_index, get_index_directory, open_current_index
from dptools.storage.manifest import ModelFormat

FORMAT = ModelFormat("translation system", 1, "`dp-smt tune` or `make translate`")
CONFIG_FILE = "moses.ini"


def build_system(
    table_directories: Sequence[Path], lm_path: Path, has_input_feature: bool
) -> SystemConfig:
    """Return an untuned system of the tables that `dp-smt train` wrote to `table_directories`."""
    for directory in table_directories:
        # Users may sort or prune a table. Its index is validated separately.
        train.FORMAT.open(directory, editable_patterns=["*"])
    return build_default_config(
        [directory / train.PHRASE_TABLE_FILE for directory in table_directories],
        [directory / train.REORDERING_TABLE_FILE for directory in table_directories],
        resolve_model_file(lm_path),
        has_input_feature,
    )


def save_system(
    config: SystemConfig, directory: Path, tuning_config: TuningConfig, bleu_history: list[float]
) -> None:
    """Write moses.ini, and a manifest with `tuning_config` and each iteration's dev BLEU."""
    with FORMAT.create(
        directory, asdict(tuning_config) | {"dev_bleu": bleu_history}, tuning_config.seed
    ) as staging_directory:
        (staging_directory / CONFIG_FILE).write_text(
            format_config(config, directory), encoding="utf-8"
        )


def load_system(path: Path) -> SystemConfig:
    """Read a tuned system's directory, or any moses.ini."""
    if path.is_file():
        return read_config(path)
    FORMAT.open(path, editable_patterns=[CONFIG_FILE])
    return read_config(path / CONFIG_FILE)


def read_default_decoder(path: Path) -> str:
    """Return the decoder that tuned the system at `path`; for a moses.ini, the built-in one."""
    stored_config = {} if path.is_file() else FORMAT.open(path, editable_patterns=[CONFIG_FILE])
    return stored_config.get("decoder", DecoderType.BUILT_IN)


def index_tables(config: SystemConfig) -> None:
    """Build the index of each of the system's tables whose index is missing or stale."""
    for feature in config.features:
        if feature.path and feature.type in (FeatureType.PHRASE_TABLE, FeatureType.REORDERING):
            table_path, score_count = feature.path, len(feature.weights)
            if not open_current_index(table_path, score_count):
                build_index(
                    table_path,
                    get_index_directory(table_path),
                    score_count,
                    feature.type == FeatureType.PHRASE_TABLE,
                )
