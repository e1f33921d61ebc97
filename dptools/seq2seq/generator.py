"""Streaming inference with a stored model, on raw lines that may contain marks."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dptools.arrays.types import IntArray
from dptools.errors import UserError
from dptools.formats.lines import split_batches
from dptools.nn.device import DeviceContext
from dptools.seq2seq.data.encoding import TextEncoder, expand_marks
from dptools.seq2seq.data.subwords import NO_PRONOUN_LABEL
from dptools.seq2seq.data.windows import Window, WindowSplitter
from dptools.seq2seq.stored_model import StoredModel
from dptools.seq2seq.window_decoder import WindowDecoder
from dptools.text.inventory import INVENTORY
from dptools.text.marks import MARK_SYNTAX, PLACEHOLDER, Mark, render_line
from dptools.text.script import ScriptTracker

logger = logging.getLogger(__name__)


class Seq2SeqGenerator:
    """Maps batches of raw lines to batches of output lines, preserving line count and order."""

    def __init__(
        self, model_directory: Path, device: DeviceContext, **search_overrides: Any
    ) -> None:
        stored = StoredModel.load(model_directory)
        self.config = stored.config = replace(stored.config, **search_overrides)
        vocabularies = stored.vocabularies
        self._decoder = WindowDecoder(stored.build_model().to(device.device), vocabularies, device)
        self._encoder = TextEncoder(vocabularies, self.config.monolingual)
        # Indexed by any 16-bit id, including those of marks.
        self._is_sentence_end = np.zeros(1 << 16, bool)
        self._is_sentence_end[: vocabularies.sizes[0]] = vocabularies.compute_sentence_end_mask()
        self._truncated_line_count = 0

    def _split_line(self, token_ids: IntArray) -> list[IntArray]:
        """Split a line into chunks of at most `max_tokens`, preferably at sentence boundaries."""
        max_tokens, chunks = self.config.max_tokens, []
        while len(token_ids) > max_tokens:
            ends = 1 + np.flatnonzero(self._is_sentence_end[token_ids[:max_tokens]])
            end = ends[-1] if len(ends) and ends[-1] > max_tokens // 3 else max_tokens
            chunks.append(token_ids[:end])
            token_ids = token_ids[end:]
        return [*chunks, token_ids] if len(token_ids) else chunks

    def _stream_results[Result](
        self,
        batches: Iterable[list[str]],
        process_windows: Callable[[Sequence[Window]], list[Result]],
        truncate: bool = False,
    ) -> Iterator[list[tuple[str, list[Result]]]]:
        """Yield each line with one result per chunk, as soon as its window is complete.

        With `truncate`, only the first chunk of each line is processed.
        """
        splitter = WindowSplitter(self.config)
        pending_lines: deque[tuple[str, int]] = deque()
        results: deque[Result] = deque()

        def complete_lines(windows: list[Window]) -> list[tuple[str, list[Result]]]:
            results.extend(process_windows(windows))
            completed = []
            while pending_lines and pending_lines[0][1] <= len(results):
                line, chunk_count = pending_lines.popleft()
                completed.append((line, [results.popleft() for _ in range(chunk_count)]))
            return completed

        for lines in split_batches(batches):
            source = self._encoder.encode_source([expand_marks(line) for line in lines])
            windows = []
            for row, line in enumerate(lines):
                chunks = self._split_line(source.get_row(row))
                if truncate and len(chunks) > 1:
                    chunks = chunks[:1]
                    self._truncated_line_count += 1
                pending_lines.append((line, len(chunks)))
                windows += [window for chunk in chunks for window in splitter.add_line(chunk)]
                windows += [] if chunks else splitter.end_document()
            yield complete_lines(windows)
        yield complete_lines(splitter.end_document())

    def generate(self, batches: Iterable[list[str]]) -> Iterator[list[str]]:
        """Yield the output lines. A pronoun mark is read as text, and the model resolves `<zp>`."""
        for completed in self._stream_results(
            batches, self._decoder.generate_outputs, self.config.monolingual
        ):
            yield [" ".join(outputs) for _, outputs in completed]
        if self._truncated_line_count:
            logger.warning(
                f"Truncated {self._truncated_line_count:,} lines to "
                f"max_tokens={self.config.max_tokens} subwords."
            )

    def recover_pronouns(self, batches: Iterable[list[str]]) -> Iterator[list[str]]:
        """Yield the input lines with each `<zp>` replaced by its predicted pronoun, or removed."""
        if not self.config.parsed_variant.recovers_pronouns:
            raise UserError(
                f"The variant {self.config.variant} predicts no pronouns. "
                "Use a model whose variant is based on pro or pro-words."
            )
        script_tracker = ScriptTracker()
        for completed in self._stream_results(batches, self._decoder.predict_labels):
            traditional_flags = script_tracker.detect_traditional([line for line, _ in completed])
            yield [
                _fill_placeholders(line, [label for chunk in chunks for label in chunk], flag)
                for (line, chunks), flag in zip(completed, traditional_flags, strict=True)
            ]


def _fill_placeholders(line: str, labels: list[int], is_traditional: bool) -> str:
    (text, marks), remaining_labels = MARK_SYNTAX.split(line), iter(labels)
    output_marks = []
    for mark in marks:
        if mark.pronoun != PLACEHOLDER:
            output_marks.append(mark)
        elif (label := next(remaining_labels, NO_PRONOUN_LABEL)) != NO_PRONOUN_LABEL:
            pronoun = INVENTORY.pronouns[label].text
            output_marks.append(
                Mark(
                    mark.position, INVENTORY.to_traditional(pronoun) if is_traditional else pronoun
                )
            )
    return render_line(text, output_marks)
