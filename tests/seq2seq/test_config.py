"""Tests of configuration overrides and variant names."""

import pytest

from dptools.errors import UserError
from dptools.seq2seq.overrides import apply_overrides, parse_overrides
from dptools.seq2seq.presets import Preset, build_preset_config
from dptools.seq2seq.variants import Variant


@pytest.mark.parametrize(
    "assignment",
    ["widht=3", "width=3.5", "width=0", "width=30", "dropout=nan", "optimizer=sgd", "copy=true"],
)
def test_invalid_override_error_names_the_setting(assignment):
    with pytest.raises(UserError, match=assignment.partition("=")[0]):
        apply_overrides(build_preset_config(Preset.CPU), parse_overrides([assignment]))


@pytest.mark.parametrize(
    ("assignment", "expected"),
    [
        ("dropout=1.2", "dropout=1.2 is outside [0, 0.9]."),
        ("beam=0", "beam=0 is outside (0, 100]."),
        ("passes=inf", "passes=inf is outside (0, inf)."),
    ],
)
def test_range_error_gives_stored_name_and_interval(assignment, expected):
    with pytest.raises(UserError) as error:
        apply_overrides(build_preset_config(Preset.CPU), parse_overrides([assignment]))
    assert str(error.value) == expected


@pytest.mark.parametrize("name", ["doc", "pro+gan", "words+labels", "sentence+recall"])
def test_variant_parse_rejects_invalid_name(name):
    with pytest.raises(UserError, match=name.partition("+")[0]):
        Variant.parse(name)
