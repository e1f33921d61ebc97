"""Tests of batch packing and vocabulary sampling."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dptools.arrays.ragged import Ragged
from dptools.seq2seq.data.packing import BatchPacker, assign_rows, sample_vocabulary
from dptools.seq2seq.data.subwords import (
    EOS_ID,
    FIRST_PRONOUN_ID,
    PLACEHOLDER_ID,
    UNKNOWN_LABEL,
    encode_mark_ids,
)
from dptools.seq2seq.model.layers import gather_vectors

PERIOD_ID = 59
IS_SENTENCE_END = np.arange(60) == PERIOD_ID
MARK_ID = int(encode_mark_ids(2, 3))


def pack_lines(config, lines, window_offsets):
    target = Ragged.from_lists([[10 + token_id % 7 for token_id in line] for line in lines])
    packer = BatchPacker(config, IS_SENTENCE_END)
    return packer.pack_batch(Ragged.from_lists(lines), target, np.array(window_offsets))


@pytest.mark.parametrize(
    ("variant", "expected"),
    [
        ("sentence", [7, 8]),
        ("words", [7, 8]),
        ("restored", [FIRST_PRONOUN_ID + 2, 7, 8]),
        ("pro", [PLACEHOLDER_ID, 7, PLACEHOLDER_ID, 8]),
    ],
)
def test_resolve_marks_depends_on_variant(build_config, variant, expected):
    line = [MARK_ID, 7, int(encode_mark_ids(UNKNOWN_LABEL, 0)), 8]
    packer = BatchPacker(build_config(variant=variant), IS_SENTENCE_END)
    source, _ = packer.resolve_marks(Ragged.from_lists([line]))
    assert source.values.tolist() == [*expected, EOS_ID]


def test_pack_batch_splits_monolingual_text_into_sentences(build_config):
    lines = [[40, PERIOD_ID, PERIOD_ID, MARK_ID, 41, PERIOD_ID], [42]]
    batch = pack_lines(build_config(variant="pro", monolingual=True), lines, [0, 1, 2])
    sentence_ids = batch.document.sentence_ids.flatten()[batch.source.flat_indices]
    assert sentence_ids.tolist() == [0, 0, 0, 1, 1, 1, 1, 2, 2]
    assert batch.document.window_sentence_ids.tolist() == [[0, 1], [2, 3]]


@given(st.lists(st.lists(st.integers(5, 50), min_size=1, max_size=70), min_size=1, max_size=30))
def test_pack_batch_preserves_every_token(build_config, lines):
    batch = pack_lines(build_config(), lines, [0, len(lines)])
    source_ids = gather_vectors(batch.source.token_ids.unsqueeze(2), batch.source.flat_indices)
    expected = [token_id for line in lines for token_id in (*line, EOS_ID)]
    assert source_ids.flatten().tolist() == expected
    for index in range(len(lines)):
        masks = [(side.segment_ids == index).any(dim=1) for side in (batch.source, batch.target)]
        assert torch.equal(*masks) and masks[0].sum() == 1


def test_assign_rows_limits_padding():
    rng = np.random.default_rng(1)
    source_lengths = 2 + rng.poisson(7, 450)
    target_lengths = 1 + rng.poisson(source_lengths)
    rows = assign_rows(source_lengths, target_lengths)
    for lengths in (source_lengths, target_lengths):
        row_lengths = np.bincount(rows, lengths)
        assert row_lengths.mean() > 0.85 * row_lengths.max()


def test_sample_vocabulary_gives_unbiased_denominator():
    rng = np.random.default_rng(1)
    scores = rng.uniform(size=200)
    samples = [sample_vocabulary(np.array([7, 9]), 200, 20, rng) for _ in range(300)]
    assert all({7, 9, EOS_ID} <= set(sample.token_ids.tolist()) for sample in samples)
    estimates = [sample.log_weights.exp().numpy() @ scores[sample.token_ids] for sample in samples]
    assert np.mean(estimates) == pytest.approx(scores.sum(), rel=0.02)
