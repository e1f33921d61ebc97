"""Tests of the trainer: resuming, failures, stopping criteria, precision and data parallelism."""

import itertools
import logging
import os
import sys
from dataclasses import replace

import pytest
import torch

from dptools.errors import UserError
from dptools.nn.device import DeviceContext
from dptools.seq2seq.presets import build_fine_tuning_config
from dptools.seq2seq.stored_model import StoredModel
from dptools.seq2seq.training import trainer as trainer_module
from dptools.seq2seq.training.step import TrainingStep
from dptools.seq2seq.training.validation import average_weights

FULL_VARIANT = "pro-words+labels+recall+adversarial"


def load_flat_weights(model_directory):
    weights = StoredModel.load(model_directory).weights
    return torch.cat([weights[name].flatten() for name in sorted(weights)])


def load_training_record(model_directory):
    return StoredModel.load(model_directory).training_record


def inject_failure(monkeypatch, failing_update, trigger_failure):
    """Call `trigger_failure` with the `TrainingStep` before it runs `failing_update`."""
    run_update = TrainingStep.run_update

    def run_patched_update(self, batches, update, planned_updates):
        if update == failing_update:
            trigger_failure(self)
        return run_update(self, batches, update, planned_updates)

    monkeypatch.setattr(TrainingStep, "run_update", run_patched_update)


def build_error_trigger(error):
    def raise_error(_step):
        raise error

    return raise_error


@pytest.mark.integration
def test_resumed_run_equals_uninterrupted_run(
    train_model, build_config, tmp_path, monkeypatch, caplog
):
    caplog.set_level(logging.INFO, "dptools")
    config = build_config(updates=30, variant=FULL_VARIANT, dropout=0.1, sampled_softmax_size=50)
    reference_directory, output_directory = train_model(config), tmp_path / "model"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        inject_failure(patch, 25, build_error_trigger(KeyboardInterrupt))
        train_model(config, output_directory=output_directory)
    assert not output_directory.exists()
    train_model(replace(config, updates=2, seed=2), output_directory=output_directory)
    assert "Starting a new run" in caplog.text and "seed from 1 to 2" in caplog.text
    caplog.clear()
    train_model(config, output_directory=output_directory)
    assert "Resuming after update 20." in caplog.text
    assert torch.equal(load_flat_weights(reference_directory), load_flat_weights(output_directory))
    assert {path.name[:6] for path in (tmp_path / "model.run").iterdir()} == {"events"}


@pytest.mark.integration
@pytest.mark.parametrize(
    ("trigger_failure", "message"),
    [
        (build_error_trigger(torch.OutOfMemoryError()), "Out of memory"),
        (lambda _: torch.empty(1 << 58), "Out of memory"),
        (lambda step: step._model.output_bias.data.fill_(torch.nan), "not finite"),
    ],
)
def test_failure_preserves_last_valid_checkpoint(
    train_model, build_config, tmp_path, monkeypatch, caplog, trigger_failure, message
):
    caplog.set_level(logging.INFO, "dptools")
    config, output_directory = build_config(updates=20, validation_count=2), tmp_path / "model"
    with monkeypatch.context() as patch, pytest.raises(UserError, match=f"{message}.*last valid"):
        inject_failure(patch, 12, trigger_failure)
        train_model(config, output_directory=output_directory)
    config = replace(config, learning_rate=0.001)
    train_model(config, output_directory=output_directory, accumulation_steps=2)
    assert "after update 10. Changed: learning_rate" in caplog.text
    assert load_flat_weights(output_directory).isfinite().all()


@pytest.mark.integration
def test_early_stopping_ends_run_when_dev_loss_plateaus(train_model, build_config, monkeypatch):
    losses = itertools.chain([3.0, 2.0], itertools.count(2.5))
    monkeypatch.setattr(trainer_module, "compute_dev_loss", lambda *_: next(losses))
    config = build_config(updates=200, validation_count=20, early_stopping_validations=2)
    assert load_training_record(train_model(config))["updates"] == 40


@pytest.mark.integration
def test_fine_tuning_disables_early_stopping(train_model, build_config, monkeypatch):
    monkeypatch.setattr(trainer_module, "compute_dev_loss", lambda *_: 1.0)
    config = build_fine_tuning_config(
        build_config(fine_tuning_updates=40, validation_count=4, early_stopping_validations=1)
    )
    assert load_training_record(train_model(config))["updates"] == 40


@pytest.mark.integration
def test_adversarial_model_is_selected_from_adversarial_phase(
    train_model, build_config, monkeypatch
):
    validated_biases = []

    def compute_increasing_loss(model, *_):
        validated_biases.append(model.output_bias.detach().clone())
        return float(len(validated_biases))

    monkeypatch.setattr(trainer_module, "compute_dev_loss", compute_increasing_loss)
    config = build_config(
        variant="pro+adversarial", updates=60, validation_count=6, early_stopping_validations=1
    )
    stored_model = StoredModel.load(train_model(config))
    assert stored_model.training_record["updates"] == 50
    assert torch.equal(stored_model.weights["output_bias"], validated_biases[3])


@pytest.mark.integration
def test_time_budget_ends_run(train_model, build_config, monkeypatch):
    clock = itertools.count(0, 5)
    monkeypatch.setattr(trainer_module, "time", type("Clock", (), {"monotonic": clock.__next__}))
    record = load_training_record(train_model(build_config(updates=10_000, minutes=0.25)))
    assert (record["updates"], record["seconds"]) == (30, 15)


def test_average_weights_returns_elementwise_mean():
    snapshots = [{"weight": torch.tensor([1.0, 2])}, {"weight": torch.tensor([3.0, 6])}]
    assert average_weights(snapshots)["weight"].tolist() == [2, 4]


@pytest.mark.integration
def test_bf16_dev_loss_is_close_to_fp32(train_model, build_config):
    config = build_config(updates=3, variant=FULL_VARIANT)
    devices = DeviceContext(bf16=False), DeviceContext(bf16=True)
    fp32_loss, bf16_loss = (
        load_training_record(train_model(config, device=device))["dev_loss"] for device in devices
    )
    assert fp32_loss != bf16_loss and bf16_loss == pytest.approx(fp32_loss, rel=0.03)


@pytest.mark.integration
def test_incompatible_initial_model_is_rejected(
    train_model, build_config, sentence_model_directory
):
    with pytest.raises(UserError, match="incompatible with these settings"):
        train_model(build_config(d_model=64), sentence_model_directory)


def test_two_ranks_match_one_rank_with_minimal_dependencies(
    run, train_model, build_config, dataset_directory, write
):
    config = build_config(updates=6, variant=FULL_VARIANT, sampled_softmax_size=50)
    blocked_modules = [
        *("numba", "kenlm", "rjieba", "opencc", "xopen", "isal", "charset_normalizer"),
        *("sacremoses", "tqdm", "tensorboardX"),
    ]
    sitecustomize_path = write(
        "site/sitecustomize.py",
        f"import sys\nsys.modules |= dict.fromkeys({blocked_modules})\n"
        # Python 3.12 ignores __lazy_modules__.
        "sys.set_lazy_imports_filter(lambda importer, *_: not importer.startswith('dptools'))",
    )
    overrides = (
        "width=32 filter_size=64 encoder_layers=1 batch_tokens=256 dropout=0 sampled_words=50"
    )
    output_directory = sitecustomize_path.parent / "model"
    result = run(
        *(sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2, "--standalone"),
        *("--local-addr", "127.0.0.1", "--no-python", "dp-neural", "train", dataset_directory),
        *("--variant", FULL_VARIANT, "--updates", 6, "--set", overrides, "--accumulate", 2),
        *("--device", "cpu", "--precision", "fp32", "-o", output_directory),
        env={"PYTHONPATH": os.fspath(sitecustomize_path.parent)},
    )
    # Only rank 0 logs.
    assert result.stderr.count("2 x CPU") == 1
    expected = load_flat_weights(train_model(config))
    # Adam amplifies rounding errors in near-zero gradients, so only the mean difference is small.
    assert (load_flat_weights(output_directory) - expected).abs().mean() < 1e-5
    shorter_run_weights = load_flat_weights(train_model(replace(config, updates=5)))
    assert (shorter_run_weights - expected).abs().mean() > 1e-4
