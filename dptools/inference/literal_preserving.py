"""The wrapper that makes any translator preserve the literals of its input."""

import logging
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from dptools.errors import UserError
from dptools.inference.translator import PronounMode, Translator
from dptools.text.literals import SOURCE_LETTER_PATTERN
from dptools.text.stand_ins import DEFAULT_STAND_INS, MaskedLine, StandInGenerator

logger = logging.getLogger(__name__)

_RETRY_CONTEXT_LINES = 3
# Replaces a line without source text. Omitting the line would block a pipe until the next one
# arrives, and an empty line would end the document.
_FILLER_LINE = "."


@dataclass
class _PendingLine:
    """A line that was sent to the translator, with the inputs that preceded it in its document."""

    source: MaskedLine
    context: tuple[str, ...]
    output: str | None


class LiteralPreservingTranslator:
    """A Translator whose output has every literal of its input, whatever `translator` does.

    It masks the literals, verifies each translation, and retries with other stand-ins. If every
    attempt fails, it translates the line without its literals, and then inserts them.
    """

    def __init__(
        self,
        translator: Translator,
        stand_in_generators: Sequence[StandInGenerator] = DEFAULT_STAND_INS,
    ) -> None:
        """Wrap `translator`. Each of `stand_in_generators` supplies one attempt's stand-ins."""
        self._translator, self._stand_in_generators = translator, stand_in_generators

    def _mask_line(self, source: MaskedLine, attempt_index: int) -> str:
        return source.mask_literals(self._stand_in_generators[attempt_index], attempt_index)

    def translate_batches(
        self, batches: Iterable[list[str]], pronoun_mode: PronounMode
    ) -> Iterator[list[str]]:
        """Translate batches of raw lines, as Translator specifies."""
        pending: deque[_PendingLine] = deque()
        outputs = self._translator.translate_batches(
            self._mask_batches(batches, pending), pronoun_mode
        )
        return self._unmask_batches(outputs, pending, pronoun_mode)

    def _mask_batches(
        self, batches: Iterable[list[str]], pending: deque[_PendingLine]
    ) -> Iterator[list[str]]:
        """Yield the translator's input, and append each line to `pending`."""
        context: tuple[str, ...] = ()
        for lines in batches:
            inputs = []
            for source in map(MaskedLine, lines):
                is_copied = bool(source.text.strip()) and not source.has_source_text
                pending.append(_PendingLine(source, context, source.text if is_copied else None))
                line = _FILLER_LINE if is_copied else self._mask_line(source, 0)
                inputs.append(line)
                context = (*context, line)[-_RETRY_CONTEXT_LINES:] if line.strip() else ()
            yield inputs

    def _unmask_batches(
        self, batches: Iterable[list[str]], pending: deque[_PendingLine], pronoun_mode: PronounMode
    ) -> Iterator[list[str]]:
        """Yield the final translations, and log the counts of incomplete ones at the end."""
        counts: Counter[str] = Counter()
        for translations in batches:
            if len(translations) > len(pending):
                raise UserError("The translator returned more lines than it received.")
            lines = [pending.popleft() for _ in translations]
            for line, translation in zip(lines, translations, strict=True):
                if line.output is None:
                    line.output = line.source.unmask_literals(translation)
            counts["repaired"] += self._retry_failed_lines(lines, pronoun_mode)
            outputs = [line.output or "" for line in lines]
            letter_counts = [len(SOURCE_LETTER_PATTERN.findall(output)) for output in outputs]
            counts.update(
                total=len(lines),
                incomplete=sum(map(bool, letter_counts)),
                letters=sum(letter_counts),
            )
            yield outputs
        if pending:
            raise UserError(f"The translator returned no output for {len(pending):,} lines.")
        if counts["repaired"]:
            logger.warning(
                f"The model did not copy the literals of {counts['repaired']:,} of "
                f"{counts['total']:,} lines. They were inserted at estimated positions."
            )
        if counts["incomplete"]:
            logger.warning(
                f"{counts['letters']:,} Chinese characters are left untranslated, in "
                f"{counts['incomplete']:,} of {counts['total']:,} lines."
            )

    def _retry_failed_lines(self, lines: Sequence[_PendingLine], pronoun_mode: PronounMode) -> int:
        """Set the output of each line that has none. Return how many needed `insert_literals`."""
        for attempt_index in range(1, len(self._stand_in_generators) + 1):
            if not (lines := [line for line in lines if line.output is None]):
                return 0
            is_repair = attempt_index == len(self._stand_in_generators)
            inputs, indices = list[str](), []
            for line in lines:
                text = (
                    line.source.remove_literals()
                    if is_repair
                    else self._mask_line(line.source, attempt_index)
                )
                indices.append(len(inputs) + len(line.context))
                inputs += [*line.context, text, ""]
            outputs = list(
                chain.from_iterable(self._translator.translate_batches([inputs], pronoun_mode))
            )
            for line, index in zip(lines, indices, strict=True):
                complete = line.source.insert_literals if is_repair else line.source.unmask_literals
                line.output = complete(outputs[index])
        return len(lines)
