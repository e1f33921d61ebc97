"""Device, precision and schedule options. Importing this module does not import torch."""

from dataclasses import dataclass
from enum import StrEnum


class DeviceType(StrEnum):
    """The values of `--device`."""

    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


class Precision(StrEnum):
    """The values of `--precision`. Weights and optimizer state are fp32 under all of them."""

    AUTO = "auto"
    BF16 = "bf16"
    FP32 = "fp32"


@dataclass(frozen=True)
class DeviceConfig:
    """The requested device and precision, which `DeviceContext.select` resolves for each model."""

    device: DeviceType = DeviceType.AUTO
    precision: Precision = Precision.AUTO


AUTO_DEVICE = DeviceConfig()


class ScheduleType(StrEnum):
    """The learning rate schedule after warmup."""

    LINEAR = "linear"
    INVERSE_SQRT = "inverse-root"
    CONSTANT = "constant"


@dataclass(frozen=True)
class ScheduleConfig:
    """A learning rate schedule. The default is linear decay to zero, without warmup."""

    schedule_type: ScheduleType = ScheduleType.LINEAR
    # The length of the linear warmup, which is limited to a tenth of the run.
    warmup_updates: int = 1
    # If nonzero, the warmup takes this fraction of the run instead.
    warmup_fraction: float = 0.0
    # The linear schedule decays over this final fraction of the run.
    decay_fraction: float = 1.0
