"""The optimizer step of the seq2seq model, and the optimizer state in its checkpoints."""

from torch import Tensor, nn

from dptools.nn.config import ScheduleConfig
from dptools.nn.device import DeviceContext
from dptools.nn.optimizers import (
    OptimizerConfig,
    build_optimizers,
    build_scheduler,
    get_optimizer_state,
    load_optimizer_state,
)
from dptools.seq2seq.config import OptimizerType
from dptools.seq2seq.model.seq2seq_model import Seq2SeqModel

# The linear schedule decays over this final fraction of the updates.
_DECAY_FRACTION = 0.7
_ADAM_BETAS, _ADAM_EPSILON = (0.9, 0.98), 1e-9
_MAX_GRADIENT_NORM = 1.0
_DISCRIMINATOR_PREFIX = "discriminator."
# Independent of `learning_rate`: the gradient from a sharp discriminator dominates the task's.
_DISCRIMINATOR_LEARNING_RATE = 0.0002


class OptimizerGroup:
    """Adam for all parameters, except for the backbone's weight matrices if Muon is configured.

    The learning rate of the parameters in `pretrained_names` is scaled by `fine_tuning_lr_scale`.
    """

    def __init__(
        self, model: Seq2SeqModel, pretrained_names: set[str], device: DeviceContext
    ) -> None:
        config = model.config
        muon_parameters = {
            module.weight
            for module in model.backbone.modules()
            if isinstance(module, nn.Linear)
            and module.out_features > 1
            and config.optimizer == OptimizerType.MUON
        }

        def get_peak_lr(name: str) -> float:
            if name.startswith(_DISCRIMINATOR_PREFIX):
                return _DISCRIMINATOR_LEARNING_RATE
            scale = config.fine_tuning_lr_scale if name in pretrained_names else 1.0
            return scale * config.learning_rate

        optimizer_config = OptimizerConfig(_ADAM_BETAS, config.weight_decay, _ADAM_EPSILON)
        self._optimizers = build_optimizers(
            model, optimizer_config, device, get_peak_lr, muon_parameters
        )
        schedule = ScheduleConfig(
            config.schedule, config.warmup_updates, decay_fraction=_DECAY_FRACTION
        )
        self._set_learning_rates = build_scheduler(self._optimizers, schedule)
        self._clipped_parameters = [
            parameter
            for name, parameter in model.named_parameters()
            if not name.startswith(_DISCRIMINATOR_PREFIX)
        ]

    def step(self, update: int, planned_updates: int) -> None:
        """Clip the gradients, apply them at the learning rate of `update`, and clear them."""
        nn.utils.clip_grad_norm_(self._clipped_parameters, _MAX_GRADIENT_NORM, foreach=True)
        self._set_learning_rates(update, planned_updates)
        for optimizer in self._optimizers:
            optimizer.step()
            optimizer.zero_grad()

    def state_dict(self) -> dict[str, Tensor]:
        """Return the state of all optimizers."""
        return get_optimizer_state(self._optimizers)

    def load_state_dict(self, state_dict: dict[str, Tensor]) -> None:
        """Restore the result of `state_dict`, and keep the current hyperparameters."""
        load_optimizer_state(self._optimizers, state_dict)
