"""The inputs of APT and AZPT: source tokens with their pronouns, aligned to translations."""

from collections.abc import Sequence
from typing import NamedTuple

from dptools.arrays.ragged import Ragged
from dptools.errors import UserError
from dptools.formats.escapes import escape_text, unescape_text
from dptools.formats.lines import InputPath, get_display_name
from dptools.formats.pharaoh import read_corpus_links
from dptools.formats.tokens import TokenizedCorpus
from dptools.text.chinese import normalize_text, segment_marked_line
from dptools.text.inventory import INVENTORY
from dptools.text.marks import Mark, MarkedLine, render_line


class SourceSentence(NamedTuple):
    """A tokenized source sentence, with each zero pronoun inserted as an ordinary word."""

    words: list[str]
    # Each label's position is its index in `words`.
    zero_pronouns: list[Mark]

    @classmethod
    def from_words(cls, words: Sequence[str], labels: Sequence[Mark]) -> SourceSentence:
        """Insert each label before the word at its position. `labels` must be sorted."""
        sentence = cls(list(words), [])
        for inserted_count, label in enumerate(labels):
            sentence.words.insert(label.position + inserted_count, normalize_text(label.pronoun))
            sentence.zero_pronouns.append(label._replace(position=label.position + inserted_count))
        return sentence

    @classmethod
    def from_raw_line(cls, line: MarkedLine) -> SourceSentence:
        """Segment a raw line into words, and insert its labels."""
        words, marks = segment_marked_line(render_line(*line))
        pairs = zip(line.marks, marks, strict=True)
        return cls.from_words(
            words, [label._replace(position=mark.position) for label, mark in pairs]
        )

    @classmethod
    def from_tokenized_line(cls, line: MarkedLine) -> SourceSentence:
        """Split a tokenized line at whitespace, and insert its labels."""
        labels = [
            label._replace(position=len(line.text[: label.position].split()))
            for label in line.marks
        ]
        return cls.from_words([normalize_text(word) or word for word in line.text.split()], labels)

    @property
    def pronoun_positions(self) -> list[int]:
        """The indices in `words` of the overt pronouns and the zero pronouns."""
        return [i for i, word in enumerate(self.words) if word in INVENTORY.ids_by_form]


class AlignedTranslation(NamedTuple):
    """A lowercased translation and its word alignment to the source."""

    words: list[str]
    # The sorted target positions of each source position that has a link.
    links: dict[int, list[int]]

    @classmethod
    def from_tokens(cls, tokens: str, links: Sequence[Sequence[int]]) -> AlignedTranslation:
        """Build a translation from a line of escaped tokens and its (source, target) links."""
        translation = cls(unescape_text(tokens).lower().split(), {})
        for i, j in sorted(map(tuple, links)):
            translation.links.setdefault(i, []).append(j)
        return translation


def build_source_corpus(source: Sequence[SourceSentence]) -> TokenizedCorpus:
    """Convert source sentences to a corpus with exactly one token per word."""
    return TokenizedCorpus.from_lines(
        [
            escape_text(" ".join("".join(word.split()) for word in sentence.words))
            for sentence in source
        ]
    )


def build_translations(target: TokenizedCorpus, links: Ragged) -> list[AlignedTranslation]:
    """Pair each line of `target` with its row of `links`, which has shape (link_count, 2)."""
    return [
        AlignedTranslation.from_tokens(tokens, links.get_row(row).tolist())
        for row, tokens in enumerate(target.to_lines())
    ]


def parse_tokenized_source(lines: Sequence[MarkedLine], path: InputPath) -> list[SourceSentence]:
    """Convert a source for external links, which can index a mark only if it is a whole token."""
    sentences = list(map(SourceSentence.from_tokenized_line, lines))
    for line_number, (line, sentence) in enumerate(zip(lines, sentences, strict=True), 1):
        if len(render_line(*line).split()) != len(sentence.words):
            raise UserError(
                f"{get_display_name(path)}, line {line_number}: with --links, each mark must be "
                "a token. Surround it with spaces, or pass --model for raw text."
            )
    return sentences


def read_aligned_translations(
    source: Sequence[SourceSentence], target_lines: Sequence[str], links_path: InputPath
) -> list[AlignedTranslation]:
    """Pair the tokenized `target_lines` with the Pharaoh links in `links_path`."""
    target = TokenizedCorpus.from_lines([" ".join(line.split()) for line in target_lines])
    return build_translations(
        target, read_corpus_links(links_path, build_source_corpus(source), target)
    )
