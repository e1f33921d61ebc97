"""Random access to the lines of a parallel corpus that may not fit in memory."""

import contextlib
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

lazy import numpy as np

from dptools.datasets.checks import count_nonempty_sides
from dptools.formats.lines import encode_lines

# One list of lines per file, all of the same length.
type ParallelBatch = list[list[str]]
# A batch, after the 1-based line number of each row in the input files.
type NumberedBatch = tuple[Sequence[int], ParallelBatch]

_BATCH_LINES = 20_000


def number_batches(batches: Iterable[ParallelBatch]) -> Iterator[NumberedBatch]:
    """Yield consecutive batches with their line numbers."""
    start = 1
    for batch in batches:
        yield range(start, start + len(batch[0])), batch
        start += len(batch[0])


class SpooledCorpus:
    """A copy of `batches`, which are read from `paths`, in temporary files that `stack` closes."""

    def __init__(
        self, paths: Sequence[Path], batches: Iterable[ParallelBatch], stack: contextlib.ExitStack
    ) -> None:
        self.paths = paths
        self._streams = [stack.enter_context(tempfile.TemporaryFile()) for _ in paths]  # noqa: SIM115
        side_counts, offsets = [np.zeros(0, np.int8)], [[np.zeros(1, np.int64)] for _ in paths]
        for batch in batches:
            side_counts.append(np.array(count_nonempty_sides(*batch[:2]), np.int8))
            for stream, file_offsets, lines in zip(self._streams, offsets, batch, strict=True):
                data = encode_lines(lines)
                line_ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1
                file_offsets.append(stream.tell() + line_ends)
                stream.write(data)
        # The result of count_nonempty_sides, with shape (lines,).
        self.side_counts = np.concatenate(side_counts)
        # For each file, the byte offsets of its lines, with shape (lines + 1,).
        self._offsets = [np.concatenate(file_offsets) for file_offsets in offsets]

    def list_batch_ranges(self) -> list[range]:
        """Return consecutive ranges of line indices that cover the corpus."""
        indices = range(len(self.side_counts))
        return [indices[start : start + _BATCH_LINES] for start in indices[::_BATCH_LINES]]

    def read_range(self, line_range: range) -> ParallelBatch:
        """Return the lines with the 0-based indices in `line_range`."""
        batch = []
        for stream, offsets in zip(self._streams, self._offsets, strict=True):
            start, end = offsets[[line_range.start, line_range.stop]].tolist()
            stream.seek(start)
            batch.append(stream.read(end - start).decode().split("\n")[:-1])
        return batch
