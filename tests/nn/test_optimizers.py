"""Parameter grouping and learning rate schedules."""

import pytest
import torch
from torch import nn

from dptools.nn.config import ScheduleConfig, ScheduleType
from dptools.nn.device import DeviceContext
from dptools.nn.optimizers import (
    OptimizerConfig,
    build_optimizers,
    build_scheduler,
    compute_lr_scale,
)


def test_build_optimizers_groups_parameters_by_algorithm_and_learning_rate():
    model = nn.Sequential(nn.Linear(2, 2), nn.Embedding(3, 2, sparse=True), nn.Linear(2, 2))
    names = {parameter: name for name, parameter in model.named_parameters()}
    optimizers = build_optimizers(
        model,
        OptimizerConfig((0.9, 0.99), 0.02),
        DeviceContext(),
        get_peak_lr=lambda name: 0.5 if name.startswith("0.") else 1.0,
        muon_parameters=[model[0].weight],
    )
    groups = [
        (type(optimizer).__name__, group["lr"], [names[tensor] for tensor in group["params"]])
        for optimizer in optimizers
        for group in optimizer.param_groups
    ]
    assert groups == [
        ("Adam", 0.5, ["0.bias"]),
        ("Adam", 1.0, ["2.weight", "2.bias"]),
        ("SparseAdam", 1.0, ["1.weight"]),
        ("Muon", 0.5, ["0.weight"]),
    ]


@pytest.mark.parametrize(
    ("config", "expected_scales"),
    [
        (ScheduleConfig(), {1: 1, 501: 0.5}),
        (ScheduleConfig(warmup_fraction=0.03), {15: 0.5, 501: 0.5}),
        (ScheduleConfig(warmup_updates=10, decay_fraction=0.7), {5: 0.5, 10: 1, 301: 1, 651: 0.5}),
        (ScheduleConfig(ScheduleType.INVERSE_SQRT, 10), {5: 0.5, 40: 0.5}),
        (ScheduleConfig(ScheduleType.CONSTANT, 4000), {50: 0.5, 100: 1, 1000: 1}),
    ],
)
def test_compute_lr_scale_matches_known_values(config, expected_scales):
    scales = {update: compute_lr_scale(config, update, 1000) for update in expected_scales}
    assert scales == expected_scales


def test_scheduler_scales_peak_of_each_group_after_state_is_loaded():
    optimizer = torch.optim.SGD([{"params": [torch.zeros(1)], "lr": lr} for lr in (1.0, 4.0)])
    set_learning_rates = build_scheduler([optimizer], ScheduleConfig())
    set_learning_rates(4, 4)
    optimizer.load_state_dict(optimizer.state_dict())
    set_learning_rates(3, 4)
    assert [group["lr"] for group in optimizer.param_groups] == [0.5, 2.0]
