"""Run all checks of the neural trainer that require a GPU, in under ten minutes.

    python -m benchmarks.gpu WORK/neural/data

This requires only the prepared dataset and the training dependencies. With --device cpu, it
measures the CPU instead.
"""

import logging
import tempfile
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path

import click
import torch

from dptools.cli.options import build_enum_option
from dptools.nn.config import DeviceConfig, DeviceType
from dptools.nn.device import DeviceContext, Workload
from dptools.runtime.logging import StderrHandler
from dptools.runtime.threads import map_in_threads
from dptools.seq2seq.config import Seq2SeqConfig
from dptools.seq2seq.data.dataset import PreparedDataset
from dptools.seq2seq.model.seq2seq_model import Seq2SeqModel
from dptools.seq2seq.presets import PRESETS, Preset, build_dataset_config
from dptools.seq2seq.stored_model import StoredModel
from dptools.seq2seq.training.checkpoint import TrainState
from dptools.seq2seq.training.optimizer import OptimizerGroup
from dptools.seq2seq.training.step import TrainingStep
from dptools.seq2seq.training.trainer import Trainer
from dptools.seq2seq.training.validation import compute_dev_bleu, compute_dev_loss

WARMUP_UPDATES = 3
# Tolerances relative to the dev loss on a CPU in fp32.
FP32_TOLERANCE, BF16_TOLERANCE = 0.001, 0.02


def measure_throughput(
    dataset: PreparedDataset,
    config: Seq2SeqConfig,
    device: DeviceContext,
    update_count: int,
    compile_layers: bool,
) -> str:
    """Time `update_count` updates, and describe the throughput, peak memory and warmup time."""
    is_cuda = device.is_cuda
    model = Seq2SeqModel(config, dataset.vocabularies.sizes, training=True).to(device.device)
    step = TrainingStep(model, OptimizerGroup(model, set(), device), dataset, device, 1)
    step.set_dropout(not config.dropout_start_epoch)
    if compile_layers:
        step.compile_layers()
    prefetched = map_in_threads(step.prepare_batches, step.iterate_batches([1], TrainState(0)))

    def time_updates(count: int) -> tuple[int, float]:
        start_time, token_count = time.perf_counter(), 0
        for batches in islice(prefetched, count):
            step.run_update(batches, 1000, 1000)
            token_count += batches.target_token_count
        if is_cuda:
            torch.cuda.set_sync_debug_mode("default")
            torch.cuda.synchronize()
        return token_count, time.perf_counter() - start_time

    _, warmup_seconds = time_updates(WARMUP_UPDATES)
    if is_cuda:
        torch.cuda.reset_peak_memory_stats()
        # Any host-device synchronization inside an update now raises an error.
        torch.cuda.set_sync_debug_mode("error")
    token_count, seconds = time_updates(update_count)
    memory = f", peak {torch.cuda.max_memory_allocated() / 1e9:.1f} GB" if is_cuda else ""
    return f"{token_count / seconds:,.0f} target tokens/s{memory}; warmup {warmup_seconds:.0f} s"


def check_cpu_agreement(
    stored_model: StoredModel, dataset: PreparedDataset, device: DeviceContext
) -> None:
    """Compare the dev loss on `device`, in fp32 and in its own precision, with the CPU's."""
    cpu_device = DeviceContext(torch.device("cpu"), bf16=False)
    expected_loss = compute_dev_loss(stored_model.build_model(), dataset, cpu_device)
    print(f"CPU, fp32: dev loss {expected_loss:.4f}")
    for context in {replace(device, bf16=False), device}:
        model = stored_model.build_model().to(context.device)
        loss, start_time = compute_dev_loss(model, dataset, context), time.perf_counter()
        bleu = compute_dev_bleu(model, dataset, context)
        lines_per_second = dataset.dev.source.row_count / (time.perf_counter() - start_time)
        print(f"{context}: dev loss {loss:.4f}, BLEU {bleu:.2f}, {lines_per_second:,.0f} lines/s")
        tolerance = BF16_TOLERANCE if context.bf16 else FP32_TOLERANCE
        if abs(loss / expected_loss - 1) > tolerance:
            raise click.ClickException(
                f"{context}: dev loss {loss:.4f} differs from the CPU's {expected_loss:.4f} "
                f"by more than {tolerance:.1%}."
            )


@click.command(context_settings={"show_default": True})
@click.argument("dataset_directory", type=Path)
@build_enum_option("--device", choices=DeviceType, default=DeviceType.CUDA)
@build_enum_option("--preset", choices=list(PRESETS))
@click.option("--updates", "update_count", default=30, help="Updates per throughput measurement.")
@click.option("--minutes", default=3.0, help="The duration of the training run. 0 skips it.")
@click.option("--compile/--no-compile", "compile_layers", default=True)
def main(
    dataset_directory: Path,
    device: DeviceType,
    preset: Preset | None,
    update_count: int,
    minutes: float,
    compile_layers: bool,
) -> None:
    """Measure training throughput, then train briefly and compare the dev loss with the CPU's."""
    logger = logging.getLogger("dptools")
    logger.setLevel(logging.INFO)
    logger.addHandler(StderrHandler())
    dataset = PreparedDataset(dataset_directory)
    context = DeviceContext.select(DeviceConfig(device), Workload.SEQ2SEQ)
    config = build_dataset_config(preset, dataset.metadata, context.is_cuda)
    print(f"{context}; torch {torch.__version__}")
    for variant in ("sentence", "pro-words", "pro-words+recall", "pro-words+adversarial"):
        variant_config = replace(config, variant=variant)
        summary = measure_throughput(dataset, variant_config, context, update_count, False)
        print(f"{variant}: {summary}", flush=True)
    if compile_layers:
        summary = measure_throughput(dataset, config, context, update_count, True)
        print(f"sentence, compiled: {summary}", flush=True)
    if not minutes:
        return
    with tempfile.TemporaryDirectory() as temporary_directory:
        model_directory = Path(temporary_directory, "model")
        config = replace(config, variant="pro-words", minutes=minutes)
        Trainer(dataset, config, None, model_directory, context).train_model()
        stored_model = StoredModel.load(model_directory)
        record = stored_model.training_record
        print(f"{minutes} minutes: {record['updates']} updates, dev BLEU {record['dev_bleu']:.2f}")
        check_cpu_agreement(stored_model, dataset, context)


if __name__ == "__main__":
    main()
