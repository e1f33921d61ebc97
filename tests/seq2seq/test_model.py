"""Tests of the model's modules, their gradients and the optimizer step."""

import numpy as np
import pytest
import torch

from dptools.arrays.ragged import Ragged, compute_offsets
from dptools.nn.device import DeviceContext
from dptools.nn.muon import orthogonalize_matrices
from dptools.seq2seq.data.packing import BatchPacker, move_to_device
from dptools.seq2seq.data.subwords import encode_mark_ids
from dptools.seq2seq.model.context import PronounRecovery
from dptools.seq2seq.model.discriminator import Discriminator, FeatureExtractor
from dptools.seq2seq.model.seq2seq_model import Seq2SeqModel
from dptools.seq2seq.training.optimizer import OptimizerGroup

VOCABULARY_SIZE = 60
MARK_ID = int(encode_mark_ids(2, 3))
WINDOW = [[40, 41, 42], [MARK_ID, 43, MARK_ID], [44, 45]]
OTHER_WINDOW = [[46, MARK_ID, 47, 48, 49, 50], [51]]
CONTEXT_VARIANTS = ["words", "pro", "pro-words", "pro-words+labels+recall"]


def build_random_model(config, training=False):
    """Return a model with noise added to all weights, so zero-initialized ones have an effect."""
    torch.manual_seed(1)
    model = Seq2SeqModel(config, (VOCABULARY_SIZE, VOCABULARY_SIZE), training)
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return model


def pack_windows(config, windows):
    lines = [line for window in windows for line in window]
    target = Ragged.from_lists([[10 + token_id % 7 for token_id in line] for line in lines])
    window_offsets = compute_offsets([len(window) for window in windows])
    packer = BatchPacker(config, np.zeros(VOCABULARY_SIZE, bool))
    return packer.pack_batch(Ragged.from_lists(lines), target, window_offsets)


@torch.no_grad()
def compute_decoder_states(model, windows, line_index):
    batch = pack_windows(model.config, windows)
    states = model.backbone.decode(model.backbone.encode(batch)[0], batch)
    return states[batch.target.segment_ids == line_index]


@pytest.mark.parametrize("variant", CONTEXT_VARIANTS)
@pytest.mark.parametrize("neighbor_index", [0, 2])
def test_decoder_states_depend_on_neighboring_sentence(build_config, variant, neighbor_index):
    model = build_random_model(build_config(variant=variant))
    modified_window = [*WINDOW]
    modified_window[neighbor_index] = [52, 53]
    original_states = compute_decoder_states(model, [WINDOW], 1)
    modified_states = compute_decoder_states(model, [modified_window], 1)
    assert (original_states - modified_states).abs().max() > 1e-4


@pytest.mark.parametrize("variant", ["sentence", "restored", *CONTEXT_VARIANTS])
@pytest.mark.parametrize("backbone", ["transformer", "recurrent"])
def test_decoder_states_are_batch_invariant(build_config, variant, backbone):
    model = build_random_model(build_config(variant=variant, backbone=backbone))
    expected = compute_decoder_states(model, [WINDOW], 1)
    actual = compute_decoder_states(model, [OTHER_WINDOW, WINDOW, 9 * OTHER_WINDOW], 3)
    assert torch.allclose(expected, actual, atol=1e-5)


def test_pro_variant_ignores_context_for_lines_without_placeholders(build_config):
    model = build_random_model(build_config(variant="pro"))
    expected = compute_decoder_states(model, [WINDOW[:1]], 0)
    assert torch.allclose(expected, compute_decoder_states(model, [WINDOW], 0), atol=1e-5)


def test_pronoun_recovery_scales_argmax_embedding_by_its_probability():
    torch.manual_seed(1)
    recovery = PronounRecovery(8)
    recovered, log_probs = recovery(torch.randn(5, 8))
    assert log_probs.shape == (5, 31)
    assert torch.allclose(log_probs.exp().sum(dim=1), torch.ones(5))
    for vector, row in zip(recovered, log_probs, strict=True):
        assert torch.allclose(vector, row.max().exp() * recovery.pronouns(row.argmax()))


def test_token_loss_backpropagates_to_pronoun_recovery(build_config):
    model = build_random_model(build_config(variant="pro"), training=True)
    model(pack_windows(model.config, [WINDOW])).words.backward()
    assert all(parameter.grad.any() for parameter in model.backbone.context.recovery.parameters())


def test_feature_extractor_matches_known_values():
    extractor = FeatureExtractor(1)
    extractor.convolution.weight.data = torch.tensor([[1.0, 10, 100, 1000]])
    extractor.convolution.bias.data.zero_()
    embeddings, segment_ids = torch.tensor([[1.0], [2], [-3]]), torch.tensor([0, 0, 1])
    features = extractor(embeddings, segment_ids, torch.tensor([2, 1]))
    assert features.flatten().tolist() == pytest.approx([(21 + 2) / 2, -0.03])


def test_adversarial_losses_have_disjoint_gradients():
    discriminator, outputs = Discriminator(4), torch.randn(3, 4, requires_grad=True)
    inputs = [
        outputs,
        discriminator.output_extractor.convolution.weight,
        discriminator.reference_extractor.convolution.weight,
        discriminator.scorer[0].weight,
    ]
    segment_ids, lengths = torch.tensor([0, 0, 1]), torch.tensor([2, 1])
    has_gradient = [
        [gradient is not None for gradient in torch.autograd.grad(loss, inputs, allow_unused=True)]
        for loss in discriminator(outputs, torch.randn(3, 4), segment_ids, lengths)
    ]
    assert has_gradient == [[True, True, False, False], [False, False, True, True]]


@pytest.mark.parametrize(
    "overrides", [{}, {"backbone": "recurrent", "monolingual": True, "copy": True}]
)
def test_forward_and_backward_do_not_synchronize_with_device(build_config, overrides):
    """Tensors on the meta device have no data, so any read by the host raises an error."""
    config = build_config(variant="pro-words+labels+recall+adversarial", **overrides)
    model = Seq2SeqModel(config, (VOCABULARY_SIZE, VOCABULARY_SIZE), training=True).to("meta")
    sum(model(move_to_device(pack_windows(config, [WINDOW]), torch.device("meta")))).backward()
    assert all(parameter.grad.is_meta for parameter in model.parameters())


def test_muon_update_has_near_uniform_singular_values(build_config):
    torch.manual_seed(1)
    singular_values = torch.linalg.svdvals(
        orthogonalize_matrices(torch.randn(2, 24, 8) * torch.arange(1, 9))
    )
    assert singular_values.min() > 0.6 and singular_values.max() < 1.3
    model = build_random_model(build_config(), training=True)
    model(pack_windows(model.config, [WINDOW])).words.backward()
    weight = model.backbone.layers[0].self_attention.query.weight
    initial_weight = weight.clone()
    # Update 1 of 20 is halfway through a warmup of two updates.
    OptimizerGroup(model, set(), DeviceContext()).step(1, 20)
    update_norm = torch.linalg.matrix_norm(weight - initial_weight, 2)
    assert update_norm.item() == pytest.approx(0.5 * model.config.learning_rate, rel=0.35)
