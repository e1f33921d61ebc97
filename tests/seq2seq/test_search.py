"""Tests of beam search and of batched decoding."""

import itertools

import numpy as np
import pytest
import torch

from dptools.arrays.ragged import Ragged
from dptools.seq2seq.data.packing import BatchPacker
from dptools.seq2seq.data.subwords import EOS_ID, FIRST_PRONOUN_ID
from dptools.seq2seq.data.windows import Window
from dptools.seq2seq.model.backbones import DecoderCache
from dptools.seq2seq.model.seq2seq_model import Seq2SeqModel
from dptools.seq2seq.search import run_beam_search
from dptools.seq2seq.window_decoder import WindowDecoder

VOCABULARY_SIZE = 9
SOURCE_LINES = [[4, 5, 6, 7, 8], [8], [6, 6, 4]]
COPY_OVERRIDES = {"monolingual": True, "copy": True}
ARCHITECTURES = [
    {},
    COPY_OVERRIDES,
    {"backbone": "recurrent"},
    {"backbone": "recurrent", **COPY_OVERRIDES},
]
EMPTY_CACHE = DecoderCache([], [])


def build_model(config, vocabulary_sizes=(VOCABULARY_SIZE, VOCABULARY_SIZE)):
    torch.manual_seed(3)
    model = Seq2SeqModel(config, vocabulary_sizes)
    # At full scale, the tied embedding makes an untrained model repeat one token.
    model.backbone.target_embedding.weight.data *= 0.2
    return model


def pack_example(model, source_ids, target_ids):
    packer = BatchPacker(model.config, np.zeros(VOCABULARY_SIZE, bool))
    source, target = Ragged.from_lists([source_ids]), Ragged.from_lists([target_ids])
    return packer.pack_batch(source, target, np.array([0, 1]))


def compute_uncached_log_probs(model, line, prefix):
    """Return the next token's log probabilities from the teacher-forced training code."""
    batch = pack_example(model, line, prefix)
    # Compute the loss at the last position only, once per vocabulary entry.
    target = batch.target._replace(flat_indices=batch.target.flat_indices[-1:])
    losses = [
        model(batch._replace(target=target, output_ids=torch.tensor([token_id]))).words
        for token_id in range(VOCABULARY_SIZE)
    ]
    return -torch.stack(losses)


def run_cached_search(model, lines, max_lengths):
    batches = [pack_example(model, line, []) for line in lines]
    memory, source_ids = (
        torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
        for rows in (
            [model.backbone.encode(batch)[0][0] for batch in batches],
            [batch.source.token_ids[0] for batch in batches],
        )
    )
    cache = model.init_cache(memory, source_ids)
    return run_beam_search(model.decode_step, cache, torch.tensor(max_lengths), model.config)


@pytest.mark.parametrize("overrides", ARCHITECTURES)
@torch.no_grad()
def test_batched_cached_search_equals_unbatched_uncached_search(build_config, overrides):
    model = build_model(build_config(beam_size=2, decoder_layers=2, **overrides))

    def run_uncached_search(line, max_length):
        def decode_step(token_ids, position, cache):
            prefixes = torch.cat([*cache.per_hypothesis, token_ids.view(-1, 1)], dim=1)
            log_probs = [
                compute_uncached_log_probs(model, line, prefix[1:]) for prefix in prefixes.tolist()
            ]
            return torch.stack(log_probs).unsqueeze(0), DecoderCache([], [prefixes])

        limit = torch.tensor([max_length])
        return run_beam_search(decode_step, EMPTY_CACHE, limit, model.config)[0]

    max_lengths = [5, 2, 4]
    expected = list(map(run_uncached_search, SOURCE_LINES, max_lengths, strict=True))
    assert run_cached_search(model, SOURCE_LINES, max_lengths) == expected
    assert max(map(len, expected)) > 2


@torch.no_grad()
def test_beam_search_with_large_beam_equals_exhaustive_search(build_config):
    model = build_model(build_config(beam_size=30, length_penalty_alpha=0.0))

    def score_hypothesis(token_ids):
        return -model(pack_example(model, SOURCE_LINES[0], token_ids)).words

    vocabulary = range(FIRST_PRONOUN_ID, VOCABULARY_SIZE)
    hypotheses = [*itertools.product(vocabulary), *itertools.product(vocabulary, repeat=2)]
    expected = list(max(hypotheses, key=score_hypothesis))
    assert run_cached_search(model, SOURCE_LINES[:1], [2]) == [expected]


@pytest.mark.parametrize(("ngram_size", "expected"), [(0, [70] * 6), (2, [70, 70, 130, 70, 5, 70])])
def test_beam_search_blocks_repeated_ngrams(build_config, ngram_size, expected):
    log_probs = torch.full((150,), -9.0)
    log_probs[[70, 130, 5, EOS_ID]] = torch.tensor([-0.1, -1, -2, -8])

    def decode_step(token_ids, position, cache):
        return log_probs.repeat(*token_ids.shape, 1), cache

    config = build_config(beam_size=1, no_repeat_ngram_size=ngram_size)
    assert run_beam_search(decode_step, EMPTY_CACHE, torch.tensor([6]), config) == [expected]


@pytest.mark.parametrize(("alpha", "expected"), [(0.0, [70]), (1.0, [70, 70, 70])])
def test_length_penalty_lets_longer_hypothesis_outscore_finished_one(build_config, alpha, expected):
    """One token scores -1.5 over 2 steps, and three tokens score -2.2 over 4 steps."""
    token_and_eos_log_probs = [(-1, -9), (-1, -0.5), (-0.1, -9), (-9, -0.1)]

    def decode_step(token_ids, position, cache):
        log_probs = torch.full((*token_ids.shape, 150), -20.0)
        log_probs[..., 70], log_probs[..., EOS_ID] = token_and_eos_log_probs[position]
        return log_probs, cache

    config = build_config(beam_size=1, length_penalty_alpha=alpha)
    assert run_beam_search(decode_step, EMPTY_CACHE, torch.tensor([3]), config) == [expected]


def test_window_decoder_preserves_line_order(build_config, dataset, cpu_device):
    model = build_model(build_config(beam_size=2), dataset.vocabularies.sizes)
    windows = [Window([np.arange(300, 301 + index % 5) - index % 3], 0) for index in range(70)]
    decoder = WindowDecoder(model, dataset.vocabularies, cpu_device)
    outputs = decoder.generate_outputs(windows)
    assert outputs[:6] == [decoder.generate_outputs([window])[0] for window in windows[:6]]
    assert outputs[15:] == outputs[:-15] and len(set(outputs)) > 3
