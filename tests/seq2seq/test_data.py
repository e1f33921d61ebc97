"""Tests of text encoding, dataset preparation and context windows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dptools.seq2seq.data.dataset import PreparedDataset
from dptools.seq2seq.data.encoding import TextEncoder, assign_labels
from dptools.seq2seq.data.prepare import prepare_dataset
from dptools.seq2seq.data.subwords import (
    FIRST_MARK_ID,
    FIRST_PRONOUN_ID,
    NO_PRONOUN_LABEL,
    decode_mark_ids,
)
from dptools.seq2seq.data.windows import EpochBatchSampler, WindowSplitter
from dptools.seq2seq.overrides import apply_overrides
from dptools.seq2seq.presets import Preset, build_preset_config
from dptools.text.marks import Mark


def tokenize_source(dataset, line):
    """Return the subwords of `line`, with `*` for each mark."""
    token_ids = TextEncoder(dataset.vocabularies, False).encode_source([line]).values.tolist()
    return [
        "*" if token_id >= FIRST_MARK_ID else dataset.vocabularies.source.id_to_piece(token_id)
        for token_id in token_ids
    ]


def test_encode_source_preserves_mark_positions(dataset):
    fallback_bytes = ["<0xE7>", "<0x8C>", "<0xAB>"]
    expected = ["*", *fallback_bytes, "*", "▁", "我们", "▁", "*", "他", "*"]
    assert tokenize_source(dataset, " <zp>猫<你>  我们 <zp>他<它>") == expected
    assert dataset.vocabularies.source.piece_to_id("我们") == FIRST_PRONOUN_ID + 1


def test_encode_source_normalizes_script_width_and_escapes(dataset):
    expected = tokenize_source(dataset, "<你>买鱼,& 我们")
    assert tokenize_source(dataset, "<妳>買魚\u200b，&amp;　我們") == expected


def test_assign_labels_matches_nearest_unassigned_mark():
    marks = [Mark(0, "zp"), Mark(3, "zp"), Mark(6, "zp")]
    labels = assign_labels("说了，不想去", marks, "说 了 , <我> 不 想 <它> 去")
    assert labels == [NO_PRONOUN_LABEL, 0, 6]


def test_prepare_dataset_stores_predicted_and_gold_labels(write, tmp_path, caplog):
    source = ["<你>吃鱼", "", "我买茶", "没有译文", "鱼 " * 20, "<他>卖米"]
    target = ["you ate fish", "", "I bought tea", "", "fish", "she sold rice"]
    labels = [*source[:-1], "<她> 卖 米"]
    paths = [
        str(write(str(index), "\n".join(lines)))
        for index, lines in enumerate([source, target, labels])
    ]
    config = apply_overrides(build_preset_config(Preset.TINY), {"max_tokens": 18})
    prepare_dataset(paths, paths[:2], None, Preset.TINY, config, tmp_path / "data")
    assert "1 pairs with an empty side, and 1 longer than max_tokens=18" in caplog.text
    dataset = PreparedDataset(tmp_path / "data")
    assert dataset.train.is_document_start.tolist() == [True, True, False]
    target_ids = dataset.train.target.get_row(2).tolist()
    assert dataset.vocabularies.decode_target(target_ids) == "she sold rice"
    source_ids = dataset.train.source.values.astype(int)
    mark_ids = source_ids[source_ids >= FIRST_MARK_ID]
    assert np.array(decode_mark_ids(mark_ids)).tolist() == [[2, 4], [2, 5]]


@pytest.mark.parametrize("overrides", [{}, {"variant": "pro"}, {"batch_examples": 64}])
def test_epoch_sampler_covers_each_example_once_within_documents(dataset, build_config, overrides):
    batches = list(EpochBatchSampler(dataset.train, build_config(**overrides), [1]))
    assert sorted(np.concatenate([windows.values for windows in batches])) == list(range(800))
    for windows in batches:
        non_initial_examples = np.delete(windows.values, windows.offsets[:-1])
        assert not dataset.train.is_document_start[non_initial_examples].any()
    max_window_size = max(windows.lengths.max() for windows in batches)
    assert max_window_size == (2 if "variant" in overrides else 1)


@given(st.integers(1, 20), st.integers(0, 70))
def test_window_splitter_outputs_each_line_once(build_config, window_size, line_count):
    splitter = WindowSplitter(build_config(variant="words", window_lines=window_size))
    windows = [window for line in range(line_count) for window in splitter.add_line(line)]
    windows += splitter.end_document()
    output_lines = [line for lines, context_count in windows for line in lines[context_count:]]
    assert output_lines == list(range(line_count))
    for window in windows[1:]:
        assert window.context_line_count == window_size // 4 and len(window.lines) <= window_size
    assert all(np.diff(lines).tolist() == [1] * (len(lines) - 1) for lines, _ in windows)
