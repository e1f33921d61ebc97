"""Preparation of hypotheses and references for the metrics that are defined on raw text."""

import re
from collections.abc import Sequence

from dptools.text.languages import TARGET, load_language_config
lazy from dptools.text.english import detokenize_preserving_case

_NEGATION = load_language_config(TARGET)["treebank_negation"]
_CLITICS = "|".join([*load_language_config(TARGET)["clitics"], _NEGATION])
# Spaces around punctuation do not count: they change no score, as the metrics split there too.
_TOKENIZED_PATTERN = re.compile(
    rf"&(?:apos|quot|#91|#93|#124);| @-@ |(?<=\w) (?:{_CLITICS})(?!\S)", re.IGNORECASE
)
_RAW_PATTERN = re.compile(r"""\w['’]\w|"\w""")


def find_tokenized_line(lines: Sequence[str]) -> int | None:
    """Return the index of the first line with a Moses escape or a split contraction.

    Return None if such lines are no more frequent than lines with a raw apostrophe or quotation
    mark, since raw text may contain a stray entity.
    """
    indices, raw_line_count = [], 0
    for index, line in enumerate(lines):
        if _TOKENIZED_PATTERN.search(line):
            indices.append(index)
        elif _RAW_PATTERN.search(line):
            raw_line_count += 1
    return indices[0] if len(indices) > raw_line_count else None


def convert_to_raw_text(lines: Sequence[str]) -> Sequence[str]:
    """Return `lines`, detokenized if they are tokenized or escaped."""
    if find_tokenized_line(lines) is None:
        return lines
    return [
        detokenize_preserving_case(line.replace(f" {_NEGATION}", _NEGATION).replace(" @-@ ", "-"))
        for line in lines
    ]


def mask_missing_references(references: Sequence[Sequence[str]]) -> list[list[str | None]]:
    """Replace each blank reference by None, unless all references of its line are blank."""
    has_reference = [any(map(str.strip, lines)) for lines in zip(*references, strict=True)]
    return [
        [
            None if has_other and not line.strip() else line
            for line, has_other in zip(lines, has_reference, strict=True)
        ]
        for lines in references
    ]
