"""Annotation of raw parallel text with a work directory's aligner and annotation model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from dptools.alignment.config import Symmetrization
from dptools.alignment.model import Aligner
from dptools.alignment.symmetrize import symmetrize_links
from dptools.annotation.model import AnnotationModel, Annotations
from dptools.annotation.roles import ROLES
from dptools.arrays.ragged import Ragged
from dptools.formats.escapes import unescape_text
from dptools.formats.tokens import TokenizedCorpus
from dptools.lm.query import LanguageModel
from dptools.lm.store import load_lm
from dptools.nn.config import DeviceConfig
from dptools.text.insertions import Insertions, convert_marks_to_words
from dptools.text.languages import SOURCE
from dptools.text.marks import MarkStyle, render_line
from dptools.text.raw_lines import PROBABILITY_DIGITS, RawLines
from dptools.text.truecase import Truecaser
from dptools.workspace.consistency import require_current_models
from dptools.workspace.layout import Workspace

# The number of candidates that JSONL output lists for each mark.
_MAX_JSONL_CANDIDATES = 4


@dataclass(frozen=True)
class AnnotatedBatch:
    """A batch of sentence pairs with their word alignment and projected pronouns."""

    source: RawLines
    target: TokenizedCorpus
    links: Ragged
    blocks: list[Annotations]

    @property
    def insertions(self) -> Insertions:
        """The projected pronouns of all blocks."""
        return Insertions.concatenate([block.insertions for block in self.blocks])

    @property
    def roles(self) -> list[str]:
        """The grammatical role of each insertion."""
        return [ROLES[role_id] for block in self.blocks for role_id in block.roles]

    def _iterate_mark_details(self, block: Annotations) -> Iterator[dict[str, Any]]:
        """Yield the JSONL fields of each mark: its English pronoun and top candidates."""
        candidates, offsets = block.candidates, block.candidates.compute_offsets()
        for mention_index, (row, position) in enumerate(
            zip(*(column.tolist() for column in block.mentions[:2]), strict=True)
        ):
            start, end = offsets[mention_index], offsets[mention_index + 1]
            ranking = start + np.argsort(-candidates.scores[start:end], kind="stable")
            yield {
                "english": self.target.words[self.target.lines.get_row(row)[position]],
                "english_position": position,
                "role": ROLES[block.roles[mention_index]],
                "candidates": [
                    {
                        "offset": self.source.get_character_offset(
                            row, candidates.positions[index]
                        ),
                        "pronoun": self.source.get_pronoun_text(row, candidates.pronouns[index]),
                        "score": round(float(np.exp(candidates.scores[index])), PROBABILITY_DIGITS),
                    }
                    for index in ranking[:_MAX_JSONL_CANDIDATES]
                ],
            }

    def render_lines(self, style: MarkStyle) -> list[str]:
        """Render the marked source lines in `style`. JSONL also has the tokens and links."""
        if style != MarkStyle.JSONL:
            return [
                render_line(*line, style) for line in self.source.apply_insertions(self.insertions)
            ]
        pairs = zip(self.source.tokens.to_lines(), self.target.to_lines(), strict=True)
        line_details = [
            {
                "source_tokens": unescape_text(source).split(),
                "target_tokens": unescape_text(target).split(),
                "links": self.links.get_row(row).tolist(),
            }
            for row, (source, target) in enumerate(pairs)
        ]
        mark_details = [
            details for block in self.blocks for details in self._iterate_mark_details(block)
        ]
        lines = zip(
            self.source.apply_insertions(self.insertions, mark_details), line_details, strict=True
        )
        return [render_line(*line, style, **details) for line, details in lines]


def _load_source_lm(workspace: Workspace) -> LanguageModel:
    directory = workspace.get_lm_directory(SOURCE)
    require_current_models(workspace, directory)
    return load_lm(directory)


class Annotator:
    """Projects the unaligned pronouns of translations onto their raw source lines."""

    def __init__(self, workspace: Workspace, device_config: DeviceConfig) -> None:
        require_current_models(
            workspace,
            workspace.aligner_directory,
            workspace.annotator_directory,
            workspace.truecaser_path,
        )
        self._aligner = Aligner.load(workspace.aligner_directory)
        self._model = AnnotationModel.load(workspace.annotator_directory, device_config)
        self._load_lm = cache(partial(_load_source_lm, workspace))
        self._truecaser = Truecaser(workspace.truecaser_path)

    def annotate_batch(self, source: RawLines, translations: Sequence[str]) -> AnnotatedBatch:
        """Align `source` with its raw `translations`, and project the pronouns."""
        source_words = convert_marks_to_words(source.tokens)
        target = self._truecaser.truecase_raw_lines(translations)
        links = symmetrize_links(
            *self._aligner.align(source_words, target), Symmetrization.INTERSECT
        )
        # A line without source text gets no mark, so its translation is hidden from the model.
        is_foreign = np.array([not source.has_source_text(row) for row in range(len(target))], bool)
        visible_target = TokenizedCorpus(target.lines.clear_rows(is_foreign), target.vocabulary)
        blocks = list(
            self._model.annotate(
                source_words, visible_target, links.clear_rows(is_foreign), self._load_lm
            )
        )
        return AnnotatedBatch(source, target, links, blocks)
