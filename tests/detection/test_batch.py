"""Line concatenation in a DocumentBatch."""

import numpy as np

from dptools.detection.batch import DocumentBatch, build_input_corpus
from dptools.formats.tokens import TokenizedCorpus


def test_concatenate_lines_preserves_token_count_and_document_boundaries():
    corpus = build_input_corpus(
        TokenizedCorpus.from_lines(["好 ▁ 走", "来 ?", "去", "", "吃", "喝"] * 20)
    )
    is_punctuation = np.array([not word[-1].isalnum() for word in corpus.words])
    batch = DocumentBatch.from_lines(corpus.lines)
    concatenated = batch.concatenate_lines(
        np.ones(120, bool), corpus.vocabulary, is_punctuation, np.random.default_rng(1)
    )
    lines = TokenizedCorpus(concatenated.lines, corpus.vocabulary).to_lines()
    assert len(concatenated.lines.values) == len(batch.lines.values)
    assert lines.count("<end>") == 20
    assert any(line.startswith(("好 , 走 , 来 ? ▁ 去", "吃 , 喝 ,")) for line in lines)
