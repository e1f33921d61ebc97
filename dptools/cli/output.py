"""Writing a command's output to a file or to standard output."""

__lazy_modules__ = ["xopen"]

import contextlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, Literal

from xopen import xopen

from dptools.formats.lines import encode_lines
from dptools.storage.atomic import open_atomic_file

_COMPRESSION_FORMATS: dict[str, Literal["gz", "xz", "bz2", "zst"]] = {
    ".gz": "gz",
    ".xz": "xz",
    ".bz2": "bz2",
    ".zst": "zst",
}


@contextlib.contextmanager
def open_output(path: Path | None) -> Iterator[BinaryIO]:
    """Open `path` for an atomic write, or yield standard output if it is None or "-".

    A suffix such as .gz or .xz selects compression.
    """
    if path is None or str(path) == "-":
        yield sys.stdout.buffer
    elif compression := _COMPRESSION_FORMATS.get(path.suffix.lower()):
        with (
            open_atomic_file(path) as stream,
            xopen(stream, "wb", threads=0, format=compression) as compressor,
        ):
            yield compressor
    else:
        with open_atomic_file(path) as stream:
            yield stream


def write_batches(batches: Iterable[Sequence[str]], path: Path | None) -> None:
    """Write batches of lines, flushing each so that a downstream command can read it at once."""
    with open_output(path) as stream:
        for lines in batches:
            stream.write(encode_lines(lines))
            stream.flush()
