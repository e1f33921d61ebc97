"""One training update, independent of the world size and free of host-device synchronization."""

import contextlib
from collections.abc import Iterator
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from dptools.arrays.ragged import Ragged
from dptools.nn.device import DeviceContext
from dptools.seq2seq.data.dataset import PreparedDataset
from dptools.seq2seq.data.packing import Batch, BatchPacker, move_to_device, sample_vocabulary
from dptools.seq2seq.data.windows import EpochBatchSampler
from dptools.seq2seq.model.layers import DecoderLayer, EncoderLayer
from dptools.seq2seq.model.seq2seq_model import Losses, Seq2SeqModel
from dptools.seq2seq.training.checkpoint import TrainState
from dptools.seq2seq.training.optimizer import OptimizerGroup


class StepBatches(NamedTuple):
    """This rank's micro-batches for one update. The counts cover all ranks."""

    # (index among all ranks' micro-batches, batch, loss weight). The weight is 0 for a dummy
    # micro-batch, which only keeps this rank synchronized with the others.
    micro_batches: list[tuple[int, Batch, int]]
    target_token_count: int
    example_count: int
    epoch: int
    batch_index: int


class TrainingStep:
    """Builds micro-batches and runs updates, with gradient accumulation and data parallelism."""

    def __init__(
        self,
        model: Seq2SeqModel,
        optimizers: OptimizerGroup,
        dataset: PreparedDataset,
        device: DeviceContext,
        accumulation_steps: int,
    ) -> None:
        self._model, self._optimizers = model, optimizers
        self._dataset, self._device = dataset, device
        self._config, self._accumulation_steps = model.config, accumulation_steps
        self._packer = BatchPacker(self._config, dataset.vocabularies.compute_sentence_end_mask())
        self._ddp_model = DistributedDataParallel(model) if device.world_size > 1 else None

    def compile_layers(self) -> None:
        """Compile each Transformer layer separately, so that identical layers reuse one graph."""
        for module in self._model.modules():
            if isinstance(module, EncoderLayer | DecoderLayer):
                module.compile(dynamic=True)

    def set_dropout(self, enabled: bool) -> None:
        """Set the probability of every dropout module to `config.dropout`, or to 0."""
        for module in self._model.modules():
            if isinstance(module, nn.Dropout):
                module.p = enabled * self._config.dropout

    def iterate_batches(
        self, seed: list[int], state: TrainState
    ) -> Iterator[tuple[Ragged, list[int]]]:
        """Yield `(windows, [*seed, epoch, batch_index])` indefinitely, starting at `state`."""
        start_index = state.batch_index
        for epoch in count(state.epoch):
            sampler = EpochBatchSampler(self._dataset.train, self._config, [*seed, epoch])
            for batch_index in range(start_index, len(sampler)):
                yield sampler[batch_index], [*seed, epoch, batch_index]
            start_index = 0

    def prepare_batches(self, seeded_windows: tuple[Ragged, list[int]]) -> StepBatches:
        """Pack this rank's part of an item of `iterate_batches`, and copy it to the device."""
        (windows, seed), split, device = seeded_windows, self._dataset.train, self._device
        target = split.target.take(windows.values)
        sampled_vocabulary = sample_vocabulary(
            target.values,
            self._dataset.vocabularies.sizes[1],
            self._config.sampled_softmax_size,
            np.random.default_rng(seed),
        )
        micro_batch_count = device.world_size * self._accumulation_steps
        boundaries = np.linspace(0, windows.row_count, micro_batch_count + 1).astype(int)
        ranges = list(enumerate(pairwise(boundaries)))
        micro_batches = []
        for index, (start, end) in ranges[device.rank :: device.world_size]:
            shard = windows.slice_rows(start, max(end, start + 1))
            sides = split.source.take(shard.values), split.target.take(shard.values)
            batch = self._packer.pack_batch(*sides, shard.offsets, sampled_vocabulary)
            micro_batches.append((index, move_to_device(batch, device.device), int(end > start)))
        target_token_count = len(target.values) + target.row_count
        return StepBatches(micro_batches, target_token_count, target.row_count, *seed[-2:])

    def run_update(self, batches: StepBatches, update: int, planned_updates: int) -> Tensor:
        """Run one update, and return this rank's sum of each field of `Losses`, on the device."""
        config, loss_sums = self._config, []
        # The generator and discriminator losses start at the same update, because a discriminator
        # that starts earlier dominates the generator.
        is_adversarial = config.is_adversarial_update(update, planned_updates)
        for accumulated_count, (index, batch, weight) in enumerate(batches.micro_batches, 1):
            seed_sequence = np.random.SeedSequence([config.seed, update, index])
            torch.manual_seed(int(seed_sequence.generate_state(1)[0]))
            with contextlib.ExitStack() as stack:
                if self._ddp_model and accumulated_count < len(batches.micro_batches):
                    stack.enter_context(self._ddp_model.no_sync())
                with self._device.autocast():
                    losses: Losses = (self._ddp_model or self._model)(batch)
                task_loss = losses.words + config.label_weight * losses.labels
                loss = task_loss / batches.target_token_count
                adversarial_loss = (
                    config.adversarial_weight * losses.generator + losses.discriminator
                )
                loss = loss + is_adversarial * adversarial_loss / batches.example_count
                # DDP averages the gradients over the ranks. Scaling by world_size gives their sum.
                (loss * (weight * self._device.world_size)).backward()
            loss_sums.append(weight * torch.stack(losses).detach())
        self._optimizers.step(update, planned_updates)
        return torch.stack(loss_sums).sum(dim=0)
