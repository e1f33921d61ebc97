"""Replacement of a line's literals by stand-ins, and their recovery from its translation."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, chain, count, islice, pairwise

from dptools.text.languages import TARGET, load_language_config
from dptools.text.literals import (
    SOURCE_LETTER_PATTERN,
    Literal,
    LiteralType,
    find_literals,
    has_source_text,
)
from dptools.text.marks import MARK_SYNTAX, format_mark
from dptools.text.numbers import correct_dollar_signs, count_numbers

# Returns an infinite sequence of distinct alphanumeric stand-ins, for numbers or for other text.
type StandInGenerator = Callable[[bool], Iterator[str]]

# Models know these tokens and their context, so they get a stand-in only after a failed attempt.
_UNMASKED_TYPES = (LiteralType.INTEGER, LiteralType.CONVERTED, LiteralType.WORD)
# At either end of a line, these are not part of the sentence, so no model reads them.
_MARGIN_TYPES = (LiteralType.TAG, LiteralType.EMOJI, LiteralType.LINE_LABEL)
# Reordering these would break the nesting of markup, or the binding of format arguments.
_ORDERED_TYPES = (LiteralType.TAG, LiteralType.POSITIONAL)
_NUMERIC_PATTERN = re.compile(r"\W{0,2}\d[^A-Za-z]*|%[\d.]*[dfiu]")
_TOKEN_PATTERN = re.compile(r"([A-Za-z0-9]+(?:(?<=\d)[.,:]\d+)*)")
_FINAL_PUNCTUATION = ".?!"


def generate_oov_stand_ins(_is_numeric: bool) -> Iterator[str]:
    """Yield tokens that are in no phrase table, which a phrase-based decoder therefore copies."""
    return (f"ZXQ{index}Q" for index in count())


def _generate_numbers() -> Iterator[str]:
    return map(str, chain((26, 31, 17, 28, 34, 47, 53, 62), count(71)))


def generate_initial_stand_ins(is_numeric: bool) -> Iterator[str]:
    """Yield initials or two-digit numbers: short tokens that parallel text usually copies."""
    initials = chain("JMKHLPWZ", (f"J{index}" for index in count(1)))
    return _generate_numbers() if is_numeric else initials


def generate_name_stand_ins(is_numeric: bool) -> Iterator[str]:
    """Yield common names or two-digit numbers, whose context a language model knows."""
    names = chain(load_language_config(TARGET)["stand_in_names"], generate_oov_stand_ins(False))
    return _generate_numbers() if is_numeric else names


# The stand-ins of each attempt.
DEFAULT_STAND_INS: Sequence[StandInGenerator] = (
    generate_initial_stand_ins,
    generate_name_stand_ins,
    generate_initial_stand_ins,
)
# Phrase tables add a period to an initial. A language model cannot order OOVs, so they are last.
PHRASE_BASED_STAND_INS = (generate_name_stand_ins, generate_oov_stand_ins)


def _join_parts(texts: Sequence[str], literals: Sequence[Literal]) -> str:
    """Interleave n + 1 `texts` with n `literals`, and attach each tag to the text it encloses."""
    parts = [texts[0]]
    for literal, text in zip(literals, texts[1:], strict=True):
        if literal.type == LiteralType.TAG:
            if literal.text[1] == "/":
                parts[-1] = parts[-1].rstrip()
            else:
                text = text.lstrip()
        parts += [literal.text, text]
    return "".join(parts)


def _has_repeated_sign(texts: Sequence[str], literals: Sequence[Literal]) -> bool:
    """Return whether the model gave a numeric stand-in a $ or % that its literal already has."""
    return any(
        (before.endswith("$") and not literal.text[0].isdigit())
        or (after.startswith("%") and not literal.text[-1].isdigit())
        for literal, (before, after) in zip(literals, pairwise(texts), strict=True)
    )


class MaskedLine:
    """A raw source line, which may have marks, and the state of its literals across attempts."""

    def __init__(self, line: str) -> None:
        self.text, self._marks = MARK_SYNTAX.split(line)
        literals = find_literals(self.text)
        self.has_source_text = has_source_text(self.text, literals)
        # The sentence is text[_start:_end], between the margins.
        self._start, self._end = 0, len(self.text)
        self._prefix = self._suffix = ""
        self._literals = self._split_margins(literals)
        self._masked = {
            literal for literal in self._literals if literal.type not in _UNMASKED_TYPES
        }
        self._literals_by_stand_in: dict[str, Literal] = {}

    def _split_margins(self, literals: list[Literal]) -> list[Literal]:
        """Move literals of _MARGIN_TYPES at both ends to the margins, and return the others."""
        first, last = 0, len(literals)
        for literal in literals:
            if literal.type not in _MARGIN_TYPES or self.text[self._start : literal.start].strip():
                break
            first, self._start = first + 1, literal.end
        for literal in reversed(literals[first:]):
            if literal.type not in _MARGIN_TYPES or self.text[literal.end : self._end].strip():
                break
            last, self._end = last - 1, literal.start
        if first:
            needs_space = literals[first - 1].type != LiteralType.TAG
            self._prefix = self.text[: self._start] + " " * needs_space
        if last < len(literals):
            is_emoji = literals[last].type == LiteralType.EMOJI
            self._suffix = " " * is_emoji + self.text[self._end :]
        return literals[first:last]

    def _render_source(self, replacements: Sequence[str]) -> str:
        """Return the sentence with its marks, and with one of `replacements` for each literal."""
        edits = [(mark.position, mark.position, format_mark(mark.pronoun)) for mark in self._marks]
        previous_end = None
        for literal, replacement in zip(self._literals, replacements, strict=True):
            # Without a space, two replacements could be read as one token.
            needs_space = previous_end is not None and not SOURCE_LETTER_PATTERN.search(
                self.text, previous_end, literal.start
            )
            edits.append((literal.start, literal.end, " " * needs_space + replacement))
            previous_end = literal.end
        parts, cursor = [], self._start
        for start, end, replacement in sorted(edits, key=lambda edit: edit[:2]):
            parts += [self.text[cursor : min(start, self._end)], replacement]
            cursor = max(cursor, end)
        return "".join([*parts, self.text[cursor : self._end]])

    def mask_literals(self, generate_stand_ins: StandInGenerator, attempt_index: int) -> str:
        """Return the input for a model. Each `attempt_index` starts at a different stand-in."""
        reserved = {literal.text for literal in self._literals}
        generators = [
            islice(generate_stand_ins(flag), attempt_index, None) for flag in (False, True)
        ]
        self._literals_by_stand_in, replacements = {}, []
        for literal in self._literals:
            replacement = self.text[literal.start : literal.end]
            if literal in self._masked:
                candidates = generators[bool(_NUMERIC_PATTERN.fullmatch(literal.text))]
                replacement = next(token for token in candidates if token not in reserved)
                reserved.add(replacement)
                self._literals_by_stand_in[replacement] = literal
            replacements.append(replacement)
        return self._render_source(replacements)

    def _find_altered_literals(self, translation: str, tokens: Counter[str]) -> set[Literal]:
        """Return the literals without a stand-in that `translation` drops, changes or repeats."""
        unmasked = [literal for literal in self._literals if literal not in self._masked]
        expected_counts = Counter(literal.text for literal in unmasked)
        digit_counts, word_counts = count_numbers(translation)

        def is_preserved(text: str, literal_type: LiteralType) -> bool:
            if literal_type == LiteralType.INTEGER:
                return 0 <= expected_counts[text] - digit_counts[text] <= word_counts[text]
            if literal_type == LiteralType.WORD:
                return tokens[text] == expected_counts[text]
            pattern = rf"(?<![\w.,]){re.escape(text)}(?![.,]?\w)"
            return len(re.findall(pattern, translation)) == expected_counts[text]

        return {literal for literal in unmasked if not is_preserved(literal.text, literal.type)}

    def unmask_literals(self, translation: str) -> str | None:
        """Return `translation` with its literals, or None unless it has each exactly once.

        After a failure, `mask_literals` also masks the literals that the model altered.
        """
        if not self._literals:
            return self._prefix + translation + self._suffix
        translation = correct_dollar_signs(self.text, translation)
        parts = _TOKEN_PATTERN.split(translation)
        tokens = Counter(parts[1::2])
        altered_literals = self._find_altered_literals(translation, tokens)
        self._masked |= altered_literals
        if altered_literals or any(tokens[token] != 1 for token in self._literals_by_stand_in):
            return None
        in_source_order = {
            literal_type: iter(
                [literal for literal in self._literals if literal.type == literal_type]
            )
            for literal_type in _ORDERED_TYPES
        }
        texts, literals = [""], []
        for part in parts:
            if literal := self._literals_by_stand_in.get(part):
                is_ordered = literal.type in _ORDERED_TYPES
                literals.append(next(in_source_order[literal.type]) if is_ordered else literal)
                texts.append("")
            else:
                texts[-1] += part
        if self._has_emptied_element(texts, literals) or _has_repeated_sign(texts, literals):
            return None
        return self._prefix + _join_parts(texts, literals) + self._suffix

    def _has_emptied_element(self, texts: Sequence[str], literals: Sequence[Literal]) -> bool:
        """Return whether two tags that had source text between them are now adjacent."""
        return any(
            first.type == second.type == LiteralType.TAG
            and not text.strip()
            and SOURCE_LETTER_PATTERN.search(self.text, first.end, second.start)
            for (first, second), text in zip(pairwise(literals), texts[1:], strict=False)
        )

    def remove_literals(self) -> str:
        """Return the input for a model that has failed to copy the stand-ins."""
        return self._render_source([""] * len(self._literals))

    def insert_literals(self, translation: str) -> str:
        """Insert each literal into a translation of `remove_literals`, at its relative position."""
        sentence = translation.rstrip(_FINAL_PUNCTUATION)
        words = sentence.split()
        starts = [self._start, *(literal.end for literal in self._literals)]
        ends = [*(literal.start for literal in self._literals), self._end]
        letter_counts = [
            len(SOURCE_LETTER_PATTERN.findall(self.text, start, end))
            for start, end in zip(starts, ends, strict=True)
        ]
        words_per_letter = len(words) / max(sum(letter_counts), 1)
        boundaries = [round(total * words_per_letter) for total in accumulate(letter_counts[:-1])]
        texts = [
            " ".join(["", *words[start:end], ""])
            for start, end in pairwise([0, *boundaries, len(words)])
        ]
        text = _join_parts(texts, self._literals).strip() + translation[len(sentence) :]
        return self._prefix + text + self._suffix
