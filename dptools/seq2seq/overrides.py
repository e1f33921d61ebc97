"""Parsing, validation and application of `--set NAME=VALUE` overrides.

Assignments and error messages use the stored setting names. Override dicts use the field names.
"""

import math
from collections.abc import Iterable
from dataclasses import fields, replace
from enum import StrEnum
from typing import Any

from dptools.errors import UserError
from dptools.seq2seq.config import UNLIMITED, Seq2SeqConfig
from dptools.seq2seq.variants import Variant
from dptools.storage.stored_names import SEQ2SEQ_SETTINGS

# All other numeric fields must be positive.
_NONNEGATIVE_FIELDS = {
    *("minutes", "seed", "batch_examples", "weight_decay", "dropout", "dropout_start_epoch"),
    *("label_smoothing", "sampled_softmax_size", "label_weight", "adversarial_weight"),
    *("adversarial_start_fraction", "length_penalty_alpha", "no_repeat_ngram_size"),
}
_MAX_VALUES = {
    "source_vocabulary": 60_000,
    "target_vocabulary": 60_000,
    "max_tokens": 2000,
    "beam_size": 100,
    "dropout": 0.9,
    "label_smoothing": 0.9,
    "adversarial_start_fraction": 1,
}


def _parse_value(name: str, text: str, field_type: Any) -> Any:
    try:
        return {"true": True, "false": False}[text] if field_type is bool else field_type(text)
    except (ValueError, KeyError):
        if field_type is bool:
            expected = "true or false"
        elif issubclass(field_type, StrEnum):
            expected = f"one of {', '.join(field_type)}"
        else:
            expected = f"a value of type {field_type.__name__}"
        raise UserError(f"{name}={text} is invalid: expected {expected}.") from None


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse `NAME=VALUE` strings into values of the fields' types, keyed by field name."""
    field_types: dict[str, Any] = SEQ2SEQ_SETTINGS.encode_keys(
        {field.name: field.type for field in fields(Seq2SeqConfig)}
    )
    overrides: dict[str, Any] = {}
    for assignment in assignments:
        name, _, text = assignment.partition("=")
        if name not in field_types:
            raise UserError(f"{name} is not a setting. Use one of: {', '.join(field_types)}.")
        overrides[name] = _parse_value(name, text, field_types[name])
    return SEQ2SEQ_SETTINGS.decode_keys(overrides)


def _validate_range(name: str, value: float) -> None:
    allows_zero, max_value = name in _NONNEGATIVE_FIELDS, _MAX_VALUES.get(name, math.inf)
    if not (math.isfinite(value) and 0 <= value <= max_value and (value or allows_zero)):
        lower_bound = "[0" if allows_zero else "(0"
        upper_bound = f"{max_value}]" if name in _MAX_VALUES else "inf)"
        raise UserError(
            f"{SEQ2SEQ_SETTINGS.encode_name(name)}={value} is outside {lower_bound}, {upper_bound}."
        )


def validate_overrides(overrides: dict[str, Any]) -> None:
    """Raise `UserError` for a numeric value outside the range of its field."""
    for name, value in overrides.items():
        if type(value) in (int, float):
            _validate_range(name, value)


def expand_budget_overrides(overrides: dict[str, Any]) -> dict[str, Any]:
    """Add overrides so that an explicit `updates` or `minutes` replaces the preset's budget."""
    if "updates" in overrides:
        return {"minutes": 0.0, "epochs": UNLIMITED} | overrides
    return {"updates": UNLIMITED} | overrides if overrides.get("minutes") else overrides


def apply_overrides(config: Seq2SeqConfig, overrides: dict[str, Any]) -> Seq2SeqConfig:
    """Return `config` with `overrides` applied, or raise `UserError` if the result is invalid."""
    validate_overrides(overrides)
    config = replace(config, **overrides)
    Variant.parse(config.variant)
    if config.d_model % (2 * config.heads):
        raise UserError(
            f"width={config.d_model} must be a multiple of 2 * heads, and heads={config.heads}."
        )
    if config.copy and (config.sampled_softmax_size or not config.monolingual):
        raise UserError(
            "copy=true requires monolingual=true and sampled_words=0, but "
            f"monolingual={str(config.monolingual).lower()} and "
            f"sampled_words={config.sampled_softmax_size}."
        )
    return config
