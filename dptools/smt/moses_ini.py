"""Reading and writing moses.ini, which lists a system's models, features and weights."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path

import numpy as np

from dptools.arrays.types import Float64Array
from dptools.errors import UserError
from dptools.formats.lines import read_lines
from dptools.smt.config import MAX_DISTORTION_LIMIT
from dptools.smt.tables.score import ORIENTATION_SCORE_COUNT, PHRASE_SCORE_COUNT

# The line number and the text of each line of a section.
type _Section = list[tuple[int, str]]


class FeatureType(StrEnum):
    """The supported feature functions, by their names in moses.ini."""

    PHRASE_TABLE = "PhraseDictionaryMemory"
    REORDERING = "LexicalReordering"
    LM = "KENLM"
    DISTORTION = "Distortion"
    WORD_PENALTY = "WordPenalty"
    PHRASE_PENALTY = "PhrasePenalty"
    OOV_PENALTY = "UnknownWordPenalty"
    INPUT = "InputFeature"


# A confusion network alternative has a log probability, and an indicator of an inserted word.
INPUT_SCORE_COUNT = 2

_TABLE_TYPES = FeatureType.PHRASE_TABLE, FeatureType.REORDERING
_FACTOR_ARGUMENTS = {"input-factor": "0", "output-factor": "0"}
# For each feature type: Moses's default weights, and the arguments with only one supported value.
_FEATURE_DEFAULTS: dict[str, tuple[tuple[float, ...], dict[str, str]]] = {
    FeatureType.OOV_PENALTY: ((1.0,), {}),
    FeatureType.WORD_PENALTY: ((-1.0,), {}),
    FeatureType.PHRASE_PENALTY: ((0.2,), {}),
    FeatureType.PHRASE_TABLE: ((0.2,) * PHRASE_SCORE_COUNT, _FACTOR_ARGUMENTS),
    FeatureType.REORDERING: (
        (0.3,) * ORIENTATION_SCORE_COUNT,
        {"type": "wbe-msd-bidirectional-fe-allff", **_FACTOR_ARGUMENTS},
    ),
    FeatureType.DISTORTION: ((0.3,), {}),
    FeatureType.LM: ((0.5,), {"factor": "0"}),
    FeatureType.INPUT: (
        (0.5, 0.0),
        {"num-input-features": str(INPUT_SCORE_COUNT), "real-word-count": "0"},
    ),
}
# Arguments that may have any value.
_FREE_ARGUMENTS = {"name", "path", "num-features", "table-limit", "order", "lazyken", "load"}
# Sections that have no effect on the model, or that configure only Moses's own search.
_IGNORED_SECTION_PATTERN = re.compile(
    r"threads|v|verbose|search-algorithm|s|stack|cube-pruning-.*|beam-threshold|inputtype"
)


@dataclass(frozen=True)
class Feature:
    """A feature function of the log-linear model, with one weight for each of its scores."""

    type: FeatureType
    name: str
    weights: tuple[float, ...]
    path: Path | None = None
    # The maximum number of translation options for each source phrase; 0 is unlimited.
    table_limit: int = 20


@dataclass(frozen=True)
class SystemConfig:
    """The contents of a moses.ini. The order of `features` defines the weight vector's layout."""

    features: Sequence[Feature]
    distortion_limit: int = 6
    _weight_offsets: dict[str, int] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        starts = np.cumsum([0, *(len(feature.weights) for feature in self.features)]).tolist()
        offsets = {
            feature.name: start for feature, start in zip(self.features, starts, strict=False)
        }
        object.__setattr__(self, "_weight_offsets", offsets)

    @property
    def weights(self) -> Float64Array:
        """The concatenated weights of all features, of shape (weight_count,)."""
        return np.array([weight for feature in self.features for weight in feature.weights])

    @property
    def padded_weights(self) -> Float64Array:
        """`weights` followed by zeros, the weights of the feature types that the system lacks."""
        return np.append(self.weights, np.zeros(INPUT_SCORE_COUNT))

    def get_weight_slice(self, feature: Feature) -> slice:
        """Return the slice of the weight vector that belongs to `feature`."""
        start = self._weight_offsets[feature.name]
        return slice(start, start + len(feature.weights))

    def get_features(self, feature_type: FeatureType) -> list[Feature]:
        """Return the features of one type, in order."""
        return [feature for feature in self.features if feature.type == feature_type]

    def get_weight_index(self, feature_type: FeatureType) -> int:
        """Return the index of the first weight of the only feature of `feature_type`.

        If the system has none, return the index at which `padded_weights` has its padding.
        """
        features = self.get_features(feature_type)
        return self.get_weight_slice(features[0]).start if features else len(self.weights)

    def replace_weights(self, weights: Float64Array) -> SystemConfig:
        """Return a copy whose weight vector is `weights`."""
        features = [
            replace(feature, weights=tuple(weights[self.get_weight_slice(feature)].tolist()))
            for feature in self.features
        ]
        return SystemConfig(features, self.distortion_limit)

    def copy_weights_from(self, other: SystemConfig) -> SystemConfig:
        """Return a copy with the weights of `other` for features of the same name and size."""
        other_weights = {
            (feature.name, len(feature.weights)): feature.weights for feature in other.features
        }
        weights = [
            other_weights.get((feature.name, len(feature.weights)), feature.weights)
            for feature in self.features
        ]
        return self.replace_weights(np.concatenate(weights))


def build_default_config(
    phrase_tables: Sequence[Path],
    reordering_tables: Sequence[Path],
    lm_path: Path,
    has_input_feature: bool,
) -> SystemConfig:
    """Return a system with Moses's default weights. Confusion networks need the input feature."""

    def build_feature(
        feature_type: FeatureType, name: str = "", path: Path | None = None
    ) -> Feature:
        return Feature(
            feature_type, name or f"{feature_type}0", _FEATURE_DEFAULTS[feature_type][0], path
        )

    return SystemConfig(
        [
            *map(
                build_feature,
                (FeatureType.OOV_PENALTY, FeatureType.WORD_PENALTY, FeatureType.PHRASE_PENALTY),
            ),
            *(
                build_feature(FeatureType.PHRASE_TABLE, f"TranslationModel{index}", path)
                for index, path in enumerate(phrase_tables)
            ),
            *(
                build_feature(FeatureType.REORDERING, f"{FeatureType.REORDERING}{index}", path)
                for index, path in enumerate(reordering_tables)
            ),
            build_feature(FeatureType.DISTORTION),
            build_feature(FeatureType.LM, "LM0", lm_path),
            *([build_feature(FeatureType.INPUT)] if has_input_feature else []),
        ]
    )


def _format_mapping(table_count: int) -> list[str]:
    """Return [mapping] with one decoding path per table, so a phrase may come from any table."""
    return [f"{index} T {index}" for index in range(table_count)]


def format_config(config: SystemConfig, base_directory: Path | None) -> str:
    """Return the text of a moses.ini.

    If `base_directory`, the directory of the file, is set, model paths are relative to it, so that
    the file and the models can be moved together.
    """
    feature_lines = []
    for feature in config.features:
        arguments = {"name": feature.name, **_FEATURE_DEFAULTS[feature.type][1]}
        if feature.type in (*_TABLE_TYPES, FeatureType.INPUT):
            arguments["num-features"] = str(len(feature.weights))
        if feature.type == FeatureType.PHRASE_TABLE:
            arguments["table-limit"] = str(feature.table_limit)
        if feature.path:
            arguments["path"] = str(feature.path)
            if base_directory:
                arguments["path"] = os.path.relpath(
                    feature.path.resolve(), base_directory.resolve()
                )
            if re.search(r"[\s#]", arguments["path"]):
                raise UserError(
                    f"moses.ini cannot contain a path with a space or #: {arguments['path']}. "
                    f"Move or rename the model of {feature.name}."
                )
        feature_lines.append(" ".join([feature.type, *map("=".join, arguments.items())]))
    sections = {
        "input-factors": ["0"],
        "inputtype": ["1" if config.get_features(FeatureType.INPUT) else "0"],
        "mapping": _format_mapping(len(config.get_features(FeatureType.PHRASE_TABLE))),
        "distortion-limit": [str(config.distortion_limit)],
        "feature": feature_lines,
        "weight": [
            f"{feature.name}= {' '.join(f'{weight:.8g}' for weight in feature.weights)}"
            for feature in config.features
        ],
    }
    return "\n".join(f"[{name}]\n" + "\n".join(lines) + "\n" for name, lines in sections.items())


def _read_sections(path: Path) -> dict[str, _Section]:
    """Return each section's lines without comments. Looking up a missing section adds it, empty."""
    sections: dict[str, _Section] = defaultdict(list)
    name = ""
    for line_number, line in enumerate(read_lines(path), 1):
        line = " ".join(line.partition("#")[0].split())
        if match := re.fullmatch(r"\[(.*)\]", line):
            name = match[1]
            sections[name] += []
        elif line:
            sections[name].append((line_number, line))
    return sections


def _build_line_error(path: Path, line_number: int, cause: str) -> UserError:
    return UserError(f"{path}, line {line_number}: {cause}.")


def _parse_weights(path: Path, lines: _Section) -> dict[str, tuple[float, ...]]:
    weights = {}
    for line_number, line in lines:
        name, _, values = line.partition("=")
        try:
            weights[name] = tuple(np.asarray_chkfinite(values.split(), float).tolist())
        except ValueError:
            cause = f"the weights of {name} are not finite numbers: {values.strip()}"
            raise _build_line_error(path, line_number, cause) from None
    return weights


def _parse_features(path: Path, sections: dict[str, _Section]) -> Iterator[Feature]:
    """Validate each line of [feature], and yield it with its weights from [weight]."""
    weights_by_name = _parse_weights(path, sections["weight"])
    type_counts: Counter[str] = Counter()
    for line_number, line in sections["feature"]:
        feature_type, *fields = line.split()
        if feature_type not in _FEATURE_DEFAULTS or (
            type_counts[feature_type] and feature_type not in _TABLE_TYPES
        ):
            cause = f"{'a second ' * type_counts[feature_type]}{feature_type} is not supported"
            raise _build_line_error(path, line_number, cause)
        arguments = dict(argument.partition("=")[::2] for argument in fields)
        default_weights, fixed_arguments = _FEATURE_DEFAULTS[feature_type]
        for key, value in arguments.items():
            if key not in _FREE_ARGUMENTS and fixed_arguments.get(key) != value:
                cause = f"{feature_type} with {key}={value} is not supported"
                raise _build_line_error(path, line_number, cause)
        name = arguments.get("name", f"{feature_type}{type_counts[feature_type]}")
        type_counts[feature_type] += 1
        expected_count = (
            arguments.get("num-features", "")
            if feature_type == FeatureType.PHRASE_TABLE
            else str(len(default_weights))
        )
        weights = weights_by_name.get(
            name, default_weights if feature_type == FeatureType.OOV_PENALTY else ()
        )
        if str(len(weights)) != expected_count:
            cause = f"{name} needs {expected_count or 'num-features'} weights, not {len(weights)}"
            raise _build_line_error(path, line_number, cause)
        table_limit = arguments.get("table-limit", str(Feature.table_limit))
        needs_path = feature_type in (*_TABLE_TYPES, FeatureType.LM)
        if needs_path != ("path" in arguments):
            cause = f"{name} {'requires a' if needs_path else 'takes no'} path argument"
            raise _build_line_error(path, line_number, cause)
        if not table_limit.isdecimal():
            cause = f"{name} has table-limit={table_limit}, which is not a non-negative integer"
            raise _build_line_error(path, line_number, cause)
        model_path = path.parent / arguments["path"] if "path" in arguments else None
        if model_path and not model_path.exists() and Path(f"{model_path}.gz").exists():
            model_path = Path(f"{model_path}.gz")
        yield Feature(FeatureType(feature_type), name, weights, model_path, int(table_limit))


def read_config(path: Path) -> SystemConfig:
    """Parse a moses.ini. An unsupported feature or section raises a UserError that names it."""
    sections = _read_sections(path)
    features = list(_parse_features(path, sections))
    type_counts = Counter(feature.type for feature in features)
    if not type_counts[FeatureType.PHRASE_TABLE] or not type_counts[FeatureType.LM]:
        raise UserError(f"{path} is not a moses.ini with a phrase table and a language model.")
    supported_values = {
        "input-factors": ["0"],
        "mapping": _format_mapping(type_counts[FeatureType.PHRASE_TABLE]),
    }
    supported_limits = [[str(limit)] for limit in range(MAX_DISTORTION_LIMIT + 1)]
    for name, lines in sections.items():
        values = ["0 T 0" if line == "T 0" else line for _, line in lines]
        if name in ("feature", "weight") or _IGNORED_SECTION_PATTERN.fullmatch(name):
            continue
        if values != supported_values.get(name) and not (
            name == "distortion-limit" and values in supported_limits
        ):
            raise UserError(f"{path}: [{name}] {', '.join(values)} is not supported.")
    # Moses's default is unlimited distortion.
    limit = sections["distortion-limit"]
    return SystemConfig(features, int(limit[0][1]) if limit else MAX_DISTORTION_LIMIT)
