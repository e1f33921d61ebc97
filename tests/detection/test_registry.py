"""The architecture registry, and the hooks that tagger classes override."""

import pytest

from dptools.detection.config import Architecture, build_detector_config
from dptools.detection.labels import LabelScheme
from dptools.detection.taggers.registry import TAGGER_CLASSES
from dptools.detection.train import select_token_budget
from dptools.nn.config import DeviceConfig


@pytest.mark.parametrize("architecture", Architecture)
def test_architecture_has_preset_tagger_class_and_label_scheme(architecture):
    assert build_detector_config(architecture).architecture == architecture
    assert TAGGER_CLASSES[architecture].label_scheme in LabelScheme


@pytest.mark.parametrize(
    ("name", "hardware", "options", "expected"),
    [
        ("gated", "cpu", {}, 20_000_000),
        ("gated", "cpu", {"precision": "bf16"}, 20_000_000),
        ("gated", "bf16 cpu", {}, 60_000_000),
        ("gated", "bf16 cpu", {"precision": "fp32"}, 20_000_000),
        ("gated", "gpu", {}, 20_000_000),
        ("gated", "gpu", {"device": "cuda"}, 60_000_000),
        ("context", "bf16 cpu", {}, 16_000_000),
        ("organization/encoder", "bf16 cpu", {}, 12_000),
        ("organization/encoder", "gpu", {}, 16_000_000),
        ("organization/encoder", "gpu", {"device": "cpu"}, 12_000),
    ],
)
def test_select_token_budget_depends_on_device(name, hardware, options, expected, monkeypatch):
    monkeypatch.setattr("dptools.nn.device.has_native_bf16", lambda _: hardware == "bf16 cpu")
    monkeypatch.setattr("torch.cuda.is_available", lambda: hardware == "gpu")
    assert select_token_budget(build_detector_config(name), DeviceConfig(**options)) == expected
