"""Contrastive pairs for the CRC ranker: a reference, and a copy with an incorrect pronoun."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from dptools.formats.escapes import unescape_text
from dptools.metrics.config import RankerConfig
from dptools.text.english import tokenize_line
from dptools.text.inventory import INVENTORY

type Words = tuple[str, ...]


class Candidate(NamedTuple):
    """A sentence to score, with the preceding reference lines as its context."""

    context: Words
    words: Words

    @property
    def pronoun_positions(self) -> list[int]:
        """The indices of the pronouns in `words`."""
        return [j for j, word in enumerate(self.words) if word in INVENTORY.english_persons]


class ContrastivePair(NamedTuple):
    """A reference sentence, and an incorrect substitute for its pronoun at `position`."""

    positive: Candidate
    position: int
    incorrect_pronoun: str

    @property
    def correct_pronoun(self) -> str:
        return self.positive.words[self.position]

    @property
    def negative(self) -> Candidate:
        """The reference sentence with the substitution applied."""
        words = list(self.positive.words)
        words[self.position] = self.incorrect_pronoun
        return self.positive._replace(words=tuple(words))


def tokenize_lowercase(line: str) -> Words:
    """Tokenize and lowercase `line`."""
    # Otherwise case and spacing would distinguish references from hypotheses, whatever the pronoun.
    return tuple(unescape_text(tokenize_line(line)).lower().split())


def build_candidate(lines: Sequence[str], row: int, context_lines: int) -> Candidate:
    """Return `lines[row]` with up to `context_lines` preceding lines of the same document."""
    context: Words = ()
    for line in reversed(lines[max(row - context_lines, 0) : row]):
        if not line.strip():
            break
        context = tokenize_lowercase(line) + context
    return Candidate(context, tokenize_lowercase(lines[row]))


def _find_substitutions(reference: Candidate, hypothesis: Words) -> Iterator[ContrastivePair]:
    """Yield a pair for each differing span that has exactly one pronoun on each side."""
    hypothesis_positions = reference._replace(words=hypothesis).pronoun_positions
    matcher = SequenceMatcher(None, reference.words, hypothesis, autojunk=False)
    for _, i1, i2, j1, j2 in matcher.get_opcodes():
        positions = [i for i in reference.pronoun_positions if i1 <= i < i2]
        substitutes = [hypothesis[j] for j in hypothesis_positions if j1 <= j < j2]
        # A pronoun that is equally frequent in both sentences was reordered, not substituted.
        if len(positions) == len(substitutes) == 1 and (
            hypothesis.count(substitutes[0]) > reference.words.count(substitutes[0])
            and hypothesis.count(word := reference.words[positions[0]])
            < reference.words.count(word)
        ):
            yield ContrastivePair(reference, positions[0], substitutes[0])


def extract_system_pairs(
    reference: Sequence[str], outputs: Sequence[Sequence[str]], context_lines: int
) -> list[ContrastivePair]:
    """Return one pair for each unique pronoun substitution in the system outputs."""
    pairs: list[ContrastivePair] = []
    for row in range(len(reference)):
        positive = build_candidate(reference, row, context_lines)
        for output in outputs:
            pairs += _find_substitutions(positive, tokenize_lowercase(output[row]))
    return list(dict.fromkeys(pairs))


def synthesize_pairs(
    system_pairs: Sequence[ContrastivePair], lines: Sequence[str], config: RankerConfig
) -> list[ContrastivePair]:
    """Build pairs from random monolingual `lines`, sampling substitutions from `system_pairs`."""
    substitutes = defaultdict(list)
    for pair in system_pairs:
        substitutes[pair.correct_pronoun].append(pair.incorrect_pronoun)
    rng = random.Random(config.seed)
    pairs: list[ContrastivePair] = []
    for row in rng.sample(range(len(lines)), len(lines)):
        if len(pairs) == config.synthetic_pair_count:
            break
        positive = build_candidate(lines, row, config.context_lines)
        if positions := [j for j in positive.pronoun_positions if positive.words[j] in substitutes]:
            position = rng.choice(positions)
            pairs.append(
                ContrastivePair(
                    positive, position, rng.choice(substitutes[positive.words[position]])
                )
            )
    return pairs
