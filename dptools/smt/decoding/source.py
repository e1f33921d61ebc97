"""Conversion of source tokens, with their pronoun marks and alternatives, to decoder input."""

from typing import NamedTuple

import numpy as np

from dptools.arrays.ragged import Ragged, compute_offsets
from dptools.formats.escapes import unescape_text
from dptools.formats.tokens import TokenizedCorpus, Vocabulary
from dptools.smt.decoding.confusion_network import NO_WORD_ID, ConfusionNetwork
from dptools.smt.moses_ini import INPUT_SCORE_COUNT
from dptools.text.confusion_network import parse_alternatives
from dptools.text.insertions import convert_marks_to_words
from dptools.text.inventory import INVENTORY
from dptools.text.languages import PAUSE
from dptools.text.marks import MARK_SYNTAX, PLACEHOLDER
lazy from dptools.text.chinese import tokenize_line

# Tokens with these characters are markup or notation. They pass through unchanged, however the
# training subtitles translate them.
_PASS_THROUGH_CHARACTERS = frozenset("|[]<>&")
_MIN_PROBABILITY = 1e-3


class DecoderInput(NamedTuple):
    """A batch of lines to decode. The word ids of `network` index `words`."""

    network: ConfusionNetwork
    words: list[str]
    # Copied to the output even if a table has them.
    pass_through_words: frozenset[str] = frozenset()
    # Dropped instead of copied if they are OOVs.
    dropped_words: frozenset[str] = frozenset()


def _parse_column(token: str) -> list[tuple[str, float, int]]:
    """Return a token's alternatives as (word, probability, is_inserted). Epsilon is ""."""
    if not (probabilities := parse_alternatives(token)):
        return [(token, 1.0, 0)]
    return [
        *((word, probability, 1) for word, probability in probabilities.items()),
        ("", 1 - sum(probabilities.values()), 0),
    ]


def _tokenize_multiword_marks(tokens: TokenizedCorpus) -> TokenizedCorpus:
    """Replace each mark outside the pronoun inventory by the tokens of its text.

    A gold mark may contain two words, which no table has as one token.
    """
    marks = filter(None, map(MARK_SYNTAX.pattern.fullmatch, tokens.words))
    unknown_marks = [mark for mark in marks if mark[1] not in (PLACEHOLDER, *INVENTORY.ids_by_form)]
    if not unknown_marks:
        return tokens

    replacements = {mark[0]: tokenize_line(mark[1]) for mark in unknown_marks}
    return TokenizedCorpus.from_lines(
        [
            " ".join(replacements.get(word, word) for word in line.split())
            for line in tokens.to_lines()
        ]
    )


def build_decoder_input(tokens: TokenizedCorpus) -> DecoderInput:
    """Build a confusion network in which marks are plain words and alternatives share a column."""
    corpus = convert_marks_to_words(_tokenize_multiword_marks(tokens), keep_placeholders=False)
    token_columns = [_parse_column(token) for token in corpus.words]
    alternatives = [alternative for column in token_columns for alternative in column]
    vocabulary = Vocabulary([word for word, _, _ in alternatives if word])
    word_ids = vocabulary.find([word for word, _, _ in alternatives])
    scores = np.array(
        [
            (np.log(max(probability, _MIN_PROBABILITY)), is_inserted)
            for _, probability, is_inserted in alternatives
        ]
    )
    alternatives_by_token = Ragged(
        np.arange(len(alternatives)), compute_offsets([len(column) for column in token_columns])
    )

    # An insertion point has one column: of consecutive ambiguous columns, only the first is kept.
    is_ambiguous = alternatives_by_token.lengths[corpus.lines.values] > 1
    rows = corpus.lines.row_ids
    follows_ambiguous = np.append(False, is_ambiguous & (rows == np.roll(rows, -1)))[:-1]
    lines = corpus.lines.remove_values(is_ambiguous & follows_ambiguous)
    columns = alternatives_by_token.take(lines.values)
    network = ConfusionNetwork(
        lines.offsets,
        columns.map_values(np.where(word_ids < 0, NO_WORD_ID, word_ids).astype(np.int32)),
        scores.reshape(-1, INPUT_SCORE_COUNT)[columns.values],
    )
    pass_through_words = frozenset(
        word
        for word in vocabulary.words
        if _PASS_THROUGH_CHARACTERS.intersection(unescape_text(word))
    )
    return DecoderInput(
        network, vocabulary.words, pass_through_words, dropped_words=frozenset([PAUSE])
    )
