"""The Muon optimizer (Jordan et al. 2024): orthogonalized momentum for hidden weight matrices."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
# The linear, cubic and quintic coefficients of each iteration.
_NEWTON_SCHULZ_COEFFICIENTS = 5 * [(3.4445, -4.7750, 2.0315)]


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Move the singular values of `matrices` [batch, rows, columns] close to 1 by Newton-Schulz."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    estimate = matrices.mT if is_tall else matrices
    estimate = estimate / (estimate.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for linear, cubic, quintic in _NEWTON_SCHULZ_COEFFICIENTS:
        gram = estimate @ estimate.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        estimate = torch.baddbmm(estimate, polynomial, estimate, beta=linear)
    return estimate.mT if is_tall else estimate


class Muon(torch.optim.Optimizer):
    """Muon with Nesterov momentum and decoupled weight decay, batched over equal-shaped matrices.

    torch.optim.Muon processes one matrix at a time, and always in bf16, which many CPUs emulate.
    """

    def __init__(self, param_groups: list[dict[str, Any]], weight_decay: float, bf16: bool) -> None:
        super().__init__(param_groups, {"lr": 0.0})
        self._weight_decay, self._dtype = weight_decay, torch.bfloat16 if bf16 else torch.float32

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> Any:
        """Update all parameters. `closure` is ignored."""
        for group in self.param_groups:
            weights_by_shape = defaultdict(list)
            for weight in group["params"]:
                weights_by_shape[weight.shape].append(weight)
            for (row_count, column_count), weights in weights_by_shape.items():
                gradients = torch.stack([weight.grad for weight in weights])
                # The state of a shape's first matrix holds the stacked momentum of all of them.
                state = self.state[weights[0]]
                if not state:
                    state["momentum"] = torch.zeros_like(gradients)
                nesterov_momentum = gradients.lerp_(
                    state["momentum"].lerp_(gradients, 1 - _MOMENTUM), _MOMENTUM
                )
                updates = orthogonalize_matrices(nesterov_momentum.to(self._dtype))
                updates = updates.to(nesterov_momentum.dtype).contiguous()
                torch._foreach_mul_(weights, 1 - group["lr"] * self._weight_decay)
                step_size = group["lr"] * max(row_count / column_count, 1) ** 0.5
                torch._foreach_add_(weights, updates.unbind(), alpha=-step_size)
