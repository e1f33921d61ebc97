"""The device policy, on mocked hardware."""

import pytest
import torch

from dptools.errors import UserError
from dptools.nn.autocast import run_recurrent_layer
from dptools.nn.config import AUTO_DEVICE, DeviceConfig, DeviceType, Precision
from dptools.nn.device import DeviceContext, Workload


@pytest.fixture
def mock_hardware(monkeypatch):
    def set_hardware(has_gpu, has_bf16):
        monkeypatch.setattr("torch.cuda.is_available", lambda: has_gpu)
        monkeypatch.setattr("dptools.nn.device.has_native_bf16", lambda _device: has_bf16)

    return set_hardware


def describe_selection(config, workload):
    context = DeviceContext.select(config, workload)
    return f"{context.device.type} {'bf16' if context.bf16 else 'fp32'}"


@pytest.mark.parametrize(
    ("workload", "expected_on_bf16_cpu", "expected_with_gpu"),
    [
        (Workload.SEQ2SEQ, "cpu bf16", "cuda bf16"),
        (Workload.ENCODER_TAGGER, "cpu fp32", "cuda bf16"),
        (Workload.RANKER, "cpu fp32", "cuda fp32"),
        (Workload.GATED_TAGGER_TRAINING, "cpu bf16", "cpu bf16"),
        (Workload.SMALL_RECURRENT, "cpu fp32", "cpu fp32"),
    ],
)
def test_select_resolves_auto_by_workload(
    workload, expected_on_bf16_cpu, expected_with_gpu, mock_hardware
):
    mock_hardware(has_gpu=False, has_bf16=False)
    assert describe_selection(AUTO_DEVICE, workload) == "cpu fp32"
    mock_hardware(has_gpu=False, has_bf16=True)
    assert describe_selection(AUTO_DEVICE, workload) == expected_on_bf16_cpu
    mock_hardware(has_gpu=True, has_bf16=True)
    assert describe_selection(AUTO_DEVICE, workload) == expected_with_gpu


@pytest.mark.parametrize("workload", Workload)
def test_select_applies_explicit_values(workload, mock_hardware):
    for device in DeviceType.CPU, DeviceType.CUDA:
        for precision in Precision.BF16, Precision.FP32:
            mock_hardware(has_gpu=True, has_bf16=precision == Precision.FP32)
            config = DeviceConfig(device, precision)
            assert describe_selection(config, workload) == f"{device} {precision}"


@pytest.mark.parametrize("workload", Workload)
def test_select_rejects_cuda_without_gpu(workload, mock_hardware):
    mock_hardware(has_gpu=False, has_bf16=False)
    with pytest.raises(UserError, match="finds no CUDA device"):
        DeviceContext.select(DeviceConfig(DeviceType.CUDA), workload)


def test_run_recurrent_layer_supports_bf16_lstm_on_any_cpu():
    lstm, inputs = torch.nn.LSTM(4, 4), torch.randn(3, 2, 4)
    with DeviceContext(bf16=True).autocast():
        states, _ = run_recurrent_layer(lstm, inputs)
    assert states.dtype == torch.bfloat16
    torch.testing.assert_close(states.float(), lstm(inputs)[0], atol=0.02, rtol=0)
