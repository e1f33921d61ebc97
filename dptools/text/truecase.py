"""Truecasing: conversion of each word to its most frequent case in non-initial position."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from dptools.arrays.ragged import Ragged
from dptools.arrays.types import BoolArray
from dptools.errors import UserError
from dptools.formats.lines import InputPath, get_display_name, read_derived_batches
from dptools.formats.tokens import TokenizedCorpus, Vocabulary
from dptools.text.english import tokenize_line
from dptools.text.languages import TARGET, load_language_config

# A casing with at least this fraction of a word's occurrences is a distinct word, such as a name,
# and is preserved in non-initial position.
_MIN_PRESERVED_FRACTION = 0.1
_COUNT_PATTERN = re.compile(r"\((\d+)(?:/\d+)?\)")
_FIELD_PATTERN = re.compile(r"\S+", re.ASCII)
_WORD_CHARACTER_PATTERN = re.compile(r"\w")
_ENTITY_PATTERN = re.compile(r"&[#\w]+;")


def _compute_sentence_start_mask(corpus: TokenizedCorpus) -> BoolArray:
    """Flag the first non-punctuation token of each line and sentence. Shape: (tokens,)."""
    is_word = np.array(
        [
            bool(_WORD_CHARACTER_PATTERN.search(_ENTITY_PATTERN.sub("", word)))
            for word in corpus.words
        ],
        bool,
    )
    is_end = np.zeros(len(is_word), bool)
    end_ids = corpus.vocabulary.find(load_language_config(TARGET)["sentence_ends"])
    is_end[end_ids[end_ids >= 0]] = True
    tokens = corpus.lines.values
    word_indices = np.flatnonzero(is_word[tokens])
    # The ids are non-decreasing: they increase at each sentence end and at each new line.
    sentence_ids = (np.cumsum(is_end[tokens], dtype=np.int32) + corpus.lines.row_ids)[word_indices]
    is_start = np.zeros(len(tokens), bool)
    is_start[word_indices[np.diff(sentence_ids, prepend=-1) > 0]] = True
    return is_start


def train_truecaser(corpus: TokenizedCorpus) -> Iterator[str]:
    """Yield the lines of a model in the format of Moses's train-truecaser.perl."""
    non_initial_tokens = corpus.lines.values[~_compute_sentence_start_mask(corpus)]
    counts = np.bincount(non_initial_tokens, minlength=len(corpus.words)).tolist()
    casings = defaultdict(list)
    for word, count in zip(corpus.words, counts, strict=True):
        if count and word.lower() != word.upper():
            # Negated counts sort by descending frequency, then alphabetically.
            casings[word.lower()].append((-count, word))
    for forms in casings.values():
        (count, best_form), *other_forms = sorted(forms)
        total = -sum(count for count, _ in forms)
        yield " ".join(
            [
                f"{best_form} ({-count}/{total})",
                *(f"{form} ({-form_count})" for form_count, form in other_forms),
            ]
        )


class Truecaser:
    """A truecasing model, loaded from a file in Moses's format."""

    def __init__(self, model_path: InputPath) -> None:
        self._best_forms: dict[str, str] = {}
        self._preserved_forms: set[str] = set()
        lines = (line for batch in read_derived_batches(model_path) for line in batch)
        for line_number, line in enumerate(lines, 1):
            fields = _FIELD_PATTERN.findall(line)
            matches = [_COUNT_PATTERN.fullmatch(field) for field in fields[1::2]]
            if len(fields) % 2 or not matches or not all(matches):
                raise UserError(
                    f"{get_display_name(model_path)}, line {line_number}: not a truecasing model: "
                    "expected pairs of WORD (COUNT). Train one with `dp-truecase learn`."
                )
            self._best_forms[fields[0].lower()] = fields[0]
            if len(fields) > 2:
                counts = [int(match[1]) for match in matches if match]
                min_count = _MIN_PRESERVED_FRACTION * sum(counts)
                self._preserved_forms.update(
                    form
                    for form, count in zip(fields[::2], counts, strict=True)
                    if count >= min_count
                )

    def truecase_raw_lines(self, lines: Sequence[str]) -> TokenizedCorpus:
        """Tokenize and truecase raw English lines."""
        return self.truecase_corpus(
            TokenizedCorpus.from_lines([tokenize_line(line) for line in lines])
        )

    def truecase_corpus(self, corpus: TokenizedCorpus) -> TokenizedCorpus:
        """Return a truecased copy of `corpus`. Out-of-vocabulary words keep their case."""
        vocabulary = Vocabulary(corpus.words)
        best_ids = vocabulary.add(
            [self._best_forms.get(word.lower(), word) for word in corpus.words]
        )
        is_preserved = np.array([word in self._preserved_forms for word in corpus.words], bool)
        tokens = corpus.lines.values
        keeps_case = is_preserved[tokens] & ~_compute_sentence_start_mask(corpus)
        return TokenizedCorpus(
            Ragged(np.where(keeps_case, tokens, best_ids[tokens]), corpus.lines.offsets), vocabulary
        )
