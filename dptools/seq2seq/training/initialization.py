"""Model initialization, from scratch or from a trained model."""

import numpy as np
import torch

from dptools.errors import UserError
from dptools.seq2seq.config import Seq2SeqConfig
from dptools.seq2seq.data.dataset import PreparedDataset
from dptools.seq2seq.data.subwords import EOS_ID
from dptools.seq2seq.model.seq2seq_model import Seq2SeqModel
from dptools.seq2seq.stored_model import StoredModel
from dptools.seq2seq.variants import VariantAddition

_UNIGRAM_SAMPLE_TOKENS = 1_000_000


def initialize_model(
    config: Seq2SeqConfig, dataset: PreparedDataset, init_from: StoredModel | None
) -> Seq2SeqModel:
    """Return a model in training mode. Weights that `init_from` lacks are randomly initialized."""
    torch.manual_seed(config.seed)
    model = Seq2SeqModel(config, dataset.vocabularies.sizes, training=True)
    if (
        VariantAddition.LABELS in config.parsed_variant.additions
        and not dataset.metadata["labelled"]
    ):
        raise UserError(
            f"The variant {config.variant} requires data from `dp-neural prepare --labels`."
        )
    if init_from is None:
        # Unigram log probabilities as the output bias save the updates that would learn them.
        token_ids = dataset.train.target.values[:_UNIGRAM_SAMPLE_TOKENS]
        counts = 1.0 + np.bincount(token_ids, minlength=dataset.vocabularies.sizes[1])
        counts[EOS_ID] += dataset.train.target.offsets.searchsorted(len(token_ids))
        model.output_bias.data.copy_(torch.from_numpy(np.log(counts / counts.sum())))
        return model
    if init_from.vocabularies.serialized_models != dataset.vocabularies.serialized_models:
        raise UserError(
            "The --start model and the data have different vocabularies. "
            "Use the data that the model was trained on."
        )
    state_dict = model.state_dict()
    for name, weight in init_from.weights.items():
        if name not in state_dict or state_dict[name].shape != weight.shape:
            expected = tuple(state_dict[name].shape) if name in state_dict else "no such tensor"
            raise UserError(
                f"The --start model is incompatible with these settings: {name} has shape "
                f"{tuple(weight.shape)}, expected {expected}. Keep the model's architecture."
            )
    model.load_state_dict(init_from.weights, strict=False)
    return model
