"""Dev set metrics, and the weight snapshots that are selected by them."""

import torch
from sacrebleu.metrics import BLEU

from dptools.nn.checkpoint import StateDict
from dptools.nn.device import DeviceContext
from dptools.seq2seq.data.dataset import PreparedDataset
from dptools.seq2seq.data.packing import BatchPacker, move_to_device
from dptools.seq2seq.data.windows import EpochBatchSampler, WindowSplitter
from dptools.seq2seq.model.seq2seq_model import Seq2SeqModel
from dptools.seq2seq.window_decoder import WindowDecoder


def copy_inference_weights(model: Seq2SeqModel) -> StateDict:
    """Return a CPU copy of the weights, without the discriminator's."""
    return {
        name: tensor.to("cpu", copy=True)
        for name, tensor in model.state_dict().items()
        if not name.startswith("discriminator.")
    }


def average_weights(snapshots: list[StateDict]) -> StateDict:
    """Return the element-wise mean of `snapshots`."""
    return {
        name: torch.stack([snapshot[name] for snapshot in snapshots]).mean(dim=0)
        for name in snapshots[0]
    }


@torch.inference_mode()
def compute_dev_loss(model: Seq2SeqModel, dataset: PreparedDataset, device: DeviceContext) -> float:
    """Return the dev cross-entropy in nats per target token, under the full softmax."""
    packer = BatchPacker(model.config, dataset.vocabularies.compute_sentence_end_mask())
    dev, was_training = dataset.dev, model.training
    loss_sum = torch.zeros((), device=device.device)
    model.eval()
    for windows in EpochBatchSampler(dev, model.config, None):
        sides = dev.source.take(windows.values), dev.target.take(windows.values)
        batch = move_to_device(packer.pack_batch(*sides, windows.offsets), device.device)
        with device.autocast():
            loss_sum += model(batch).words
    model.train(was_training)
    return loss_sum.item() / (len(dev.target.values) + dev.target.row_count)


def compute_dev_bleu(model: Seq2SeqModel, dataset: PreparedDataset, device: DeviceContext) -> float:
    """Return case-insensitive dev BLEU, which is character-level for monolingual data."""
    splitter, dev, windows = WindowSplitter(model.config), dataset.dev, []
    for row in range(dev.source.row_count):
        windows += splitter.end_document() if dev.is_document_start[row] else []
        windows += splitter.add_line(dev.source.get_row(row))
    decoder = WindowDecoder(model.eval(), dataset.vocabularies, device)
    hypotheses = decoder.generate_outputs(windows + splitter.end_document())
    references = [
        dataset.vocabularies.decode_target(dev.target.get_row(row).tolist())
        for row in range(dev.target.row_count)
    ]
    metric = BLEU(lowercase=True, force=True, tokenize="char" if model.config.monolingual else None)
    return metric.corpus_score(hypotheses, [references]).score
