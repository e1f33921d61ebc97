"""Word vocabularies, and the encoding of lines as flat token ids with an EOS token per line.

A token also represents the gap (insertion point) before it, so the EOS token represents the gap
after a line's last word.
"""

import numpy as np

from dptools.arrays.ragged import Ragged
from dptools.arrays.types import IntArray
from dptools.formats.tokens import TokenizedCorpus, Vocabulary

SPECIAL_TOKENS = ("<unknown>", "<end>", "<outside>")
UNK_ID, EOS_ID, PAD_ID = range(3)


def append_eos(lines: Ragged) -> Ragged:
    """Return `lines` with EOS_ID appended to every row."""
    rows = np.arange(lines.row_count)
    return lines.insert_values(rows, lines.lengths, np.full(lines.row_count, EOS_ID))


def build_vocabulary(corpus: TokenizedCorpus, max_size: int) -> Vocabulary:
    """Return the special tokens followed by the `max_size` most frequent words of `corpus`.

    Singletons are excluded, so that the embedding of UNK_ID is trained too.
    """
    counts = np.bincount(corpus.lines.values)
    word_ids = np.argsort(-counts, kind="stable")[: min(max_size, np.count_nonzero(counts > 1))]
    return Vocabulary([*SPECIAL_TOKENS, *(corpus.words[word_id] for word_id in word_ids.tolist())])


def look_up_word_ids(vocabulary: Vocabulary, words: list[str]) -> IntArray:
    """Return the id of each word, or UNK_ID if it is out of vocabulary: [words]."""
    return np.maximum(vocabulary.find(words), UNK_ID)


def encode_corpus(corpus: TokenizedCorpus, vocabulary: Vocabulary) -> Ragged:
    """Return the lines of `corpus` as ids in `vocabulary`, with EOS appended."""
    return append_eos(corpus.lines.map_values(look_up_word_ids(vocabulary, corpus.words)))
