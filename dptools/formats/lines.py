"""Line-oriented text input, with decompression, encoding detection and validation."""

__lazy_modules__ = ["charset_normalizer", "isal", "xopen"]

import codecs
import contextlib
import io
import logging
import lzma
import re
import sys
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import charset_normalizer
from isal import isal_zlib
from xopen import xopen

from dptools.errors import UserError

logger = logging.getLogger(__name__)

type InputPath = str | Path
STDIN = "-"

MAX_RAW_CHARACTERS = 20_000
# Spaces, escapes and links make a derived line longer than the raw one.
MAX_DERIVED_CHARACTERS = 20 * MAX_RAW_CHARACTERS
# Some programs write a whole XML or JSON file on one line.
MAX_STRUCTURED_CHARACTERS = 50_000_000

_BLOCK_BYTES = 1 << 20
# A read that reaches corrupt compressed data returns nothing, so its size bounds the lost text.
_READ_BYTES = 1 << 13
_BATCH_LINES = 20_000
_FORBIDDEN_CHARACTER = re.compile("[\0\n\ud800-\udfff]")
# The UTF-32 LE mark starts with the UTF-16 LE mark, so it must be tested first.
_BOM_ENCODINGS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_LEGACY_ENCODINGS = ["gb18030", "cp950", "big5hkscs", "cp1252"]
# charset_normalizer tests a declared encoding first, and prefers it only if the text is plausible.
# Without a declaration, Big5 wins ties: English in GBK would be read with ＊ for each apostrophe.
_PREFERRED_ENCODING_DECLARATION = b"charset=gb18030\n"


def get_decompression_errors() -> tuple[type[Exception], ...]:
    """Return the exception types raised by reading a corrupt compressed file."""
    return EOFError, lzma.LZMAError, zlib.error, isal_zlib.error, OSError  # type: ignore[return-value]


def get_display_name(source: InputPath) -> str:
    """Return the name of `source` for use in messages."""
    return "standard input" if source == STDIN else str(source)


def _read_buffered_blocks(stream: Any) -> Iterator[bytes]:
    """Yield blocks of `stream`. Unlike `read`, yield the data before an error, to locate it."""
    block = bytearray()
    try:
        while chunk := stream.read1(min(_BLOCK_BYTES, _READ_BYTES)):
            block += chunk
            if len(block) >= _BLOCK_BYTES:
                yield bytes(block)
                block.clear()
    except get_decompression_errors():
        yield from filter(None, [bytes(block)])
        raise
    yield from filter(None, [bytes(block)])


def read_blocks(source: InputPath) -> Iterator[bytes]:
    """Yield a file's decompressed bytes, or a pipe's bytes as soon as they arrive."""
    with contextlib.ExitStack() as stack:
        stream: Any
        if source == STDIN:
            stream = sys.stdin.buffer
        elif Path(source).is_file():
            yield from _read_buffered_blocks(stack.enter_context(xopen(source, "rb", threads=0)))
            return
        else:
            stream = stack.enter_context(Path(source).open("rb"))
        yield from iter(lambda: stream.read1(_BLOCK_BYTES), b"")


def _is_utf8(block: bytes) -> bool:
    """Return whether `block` is UTF-8, allowing one error per two valid non-ASCII characters.

    Corrupt UTF-8 must fail at its line: decoding it as another encoding would corrupt every line.
    """
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(block)
    error_count = text.count("\ufffd") - block.count("\ufffd".encode())
    non_ascii_count = len(text) - len(text.encode("ascii", "ignore"))
    return 2 * error_count <= non_ascii_count - error_count


def _detect_legacy_encoding(block: bytes) -> str | None:
    """Return charset_normalizer's best match among _LEGACY_ENCODINGS, or None."""
    # The library decodes strictly, so a character truncated by the block boundary is removed.
    complete_lines = block[: block.rfind(b"\n") + 1] or block
    match = charset_normalizer.from_bytes(
        _PREFERRED_ENCODING_DECLARATION + complete_lines,
        cp_isolation=_LEGACY_ENCODINGS,
        # The default sample, 5 chunks of 512 bytes, often misses sparse non-ASCII characters.
        steps=200,
        chunk_size=128,
    ).best()
    return match.encoding if match else None


def _select_encoding(block: bytes, source: InputPath) -> str:
    """Return the encoding of `source`, given its first non-ASCII block."""
    for byte_order_mark, bom_encoding in _BOM_ENCODINGS.items():
        if block.startswith(byte_order_mark):
            return bom_encoding
    if _is_utf8(block) or not (encoding := _detect_legacy_encoding(block)):
        # If no encoding matches, the UTF-8 decoder reports the first invalid line.
        return "utf-8"
    logger.warning(
        "Reading %s as %s. --encoding overrides the detected encoding.",
        get_display_name(source),
        encoding,
    )
    return encoding


def _report_missing_script(source: InputPath, encoding: str, is_guessed: bool) -> None:
    """Report that `source` has no Chinese. This is an error only if `encoding` was a guess."""
    message = (
        f"{get_display_name(source)} contains no Chinese when read as {encoding}. "
        "If it should, specify its encoding with --encoding, such as gb18030 or big5."
    )
    if is_guessed:
        raise UserError(f"{message} Otherwise, specify --encoding {encoding}.")
    logger.warning(message)


def _decode_blocks(
    source: InputPath, encoding: str | None, script: re.Pattern[str] | None
) -> Iterator[str]:
    """Yield decoded text. Without `encoding`, detect it from the first non-ASCII block."""
    decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
    is_guessed, has_text = False, False
    for block in chain(read_blocks(source), [b""]):
        if decoder is None and not block.isascii():
            encoding = _select_encoding(block, source)
            is_guessed = not encoding.startswith("utf")
            decoder = codecs.getincrementaldecoder(encoding)()
        try:
            text = decoder.decode(block, final=not block) if decoder else block.decode()
        except UnicodeDecodeError as error:
            # Yield the text before the error, so that the caller reports the correct line number.
            yield error.object[: error.start].decode(error.encoding, errors="replace")
            raise
        if script:
            has_text = has_text or bool(text.strip())
            script = None if script.search(text) else script
        yield text
    if script and has_text:
        _report_missing_script(source, encoding or "utf-8", is_guessed)


class _MixedTerminatorError(Exception):
    """A line feed follows lines that end in a carriage return."""


def _convert_carriage_returns(chunks: Iterator[str], max_characters: int) -> Iterator[str]:
    """Replace each carriage return with a line feed, if the text has no line feed.

    The decision needs at most one line of `max_characters`, so memory use is bounded.
    """
    head, window = "", max_characters + len("\ufeff\r\n")
    try:
        for chunk in chunks:
            head += chunk
            if "\n" in chunk or len(head) >= window:
                break
    except UnicodeError:
        yield head.replace("\r", "\n")
        raise
    if "\n" in head[:window] or "\r" not in head[:window]:
        yield from chain([head], chunks)
        return
    for chunk in chain([head], chunks):
        text, line_feed, _ = chunk.partition("\n")
        yield text.replace("\r", "\n")
        if line_feed:
            raise _MixedTerminatorError


def read_batches(
    source: InputPath,
    encoding: str | None = None,
    max_characters: int = MAX_RAW_CHARACTERS,
    script: re.Pattern[str] | None = None,
) -> Iterator[list[str]]:
    """Yield batches of lines without terminators.

    A line feed ends a line, and so does a carriage return in a file without any line feed.
    `script` matches a Chinese character. An input without a match is reported, because its
    encoding may be wrong.
    """
    line_count, partial_line = 0, ""

    def build_error(offset: int, cause: str) -> UserError:
        return UserError(f"{get_display_name(source)}, line {line_count + offset + 1}: {cause}")

    def strip_lines(lines: list[str]) -> list[str]:
        # Files joined with cat have a byte order mark in the middle too.
        return [line.rstrip("\r").removeprefix("\ufeff") for line in lines]

    try:
        chunks = _decode_blocks(source, encoding, script)
        for chunk in _convert_carriage_returns(chunks, max_characters):
            text = partial_line + chunk
            if "\0" in text:
                raise build_error(
                    text.count("\n", 0, text.index("\0")),
                    "a NUL byte, so this is not text. For UTF-16 without a byte order mark, "
                    "specify --encoding utf-16-le.",
                )
            lines = text.split("\n")
            if "\r" in text or "\ufeff" in text:
                lines[:-1] = strip_lines(lines[:-1])
            if max(map(len, lines)) > max_characters:
                offset = next(i for i, line in enumerate(lines) if len(line) > max_characters)
                raise build_error(
                    offset, f"longer than the limit of {max_characters:,} characters. Split it."
                )
            partial_line = lines.pop()
            if lines:
                line_count += len(lines)
                yield lines
    except _MixedTerminatorError:
        raise build_error(
            0, r"a \n, but the previous lines end in \r. Convert all line terminators to \n."
        ) from None
    except UnicodeError as error:
        failed_encoding = getattr(error, "encoding", encoding)
        raise build_error(
            0, f"not {failed_encoding} text. Fix the line, or specify --encoding."
        ) from None
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise UserError(f"{source}: {error.strerror}") from None
    except get_decompression_errors() as error:
        raise build_error(0, f"the file is truncated or corrupt ({error}).") from None
    if partial_line.removeprefix("\ufeff"):
        yield strip_lines([partial_line])


def read_lines(
    source: InputPath,
    encoding: str | None = None,
    max_characters: int = MAX_RAW_CHARACTERS,
    script: re.Pattern[str] | None = None,
) -> list[str]:
    """Return all lines of `source` without terminators."""
    return list(chain.from_iterable(read_batches(source, encoding, max_characters, script)))


def validate_lines(text: str | Iterable[str]) -> list[str]:
    """Validate in-memory text as `read_batches` does a file, and strip any line terminators."""
    if isinstance(text, str) and "\n" not in text:
        text = text.replace("\r", "\n")
    if not isinstance(text, Iterable):
        raise UserError(f"Expected a str or an iterable of lines, not {type(text).__name__}.")
    raw_lines = list(io.StringIO(text, newline="\n") if isinstance(text, str) else text)
    for line_number, line in enumerate(raw_lines, 1):
        if not isinstance(line, str):
            raise UserError(f"Line {line_number} has the type {type(line).__name__}, not str.")
    lines = [line.removesuffix("\n").rstrip("\r").removeprefix("\ufeff") for line in raw_lines]
    for line_number, line in enumerate(lines, 1):
        if len(line) > MAX_RAW_CHARACTERS:
            raise UserError(
                f"Line {line_number} exceeds the limit of {MAX_RAW_CHARACTERS:,} characters."
            )
        if match := _FORBIDDEN_CHARACTER.search(line):
            raise UserError(f"Line {line_number} contains the invalid character {match[0]!r}.")
    return lines


def read_derived_batches(source: InputPath) -> Iterator[list[str]]:
    """Yield batches of a stage's output, such as tokens or links, whose lines may be longer."""
    return read_batches(source, max_characters=MAX_DERIVED_CHARACTERS)


def split_batches(batches: Iterable[list[str]], batch_size: int = 2000) -> Iterator[list[str]]:
    """Split batches to at most `batch_size` lines, for work with a high cost per line."""
    for lines in batches:
        for start in range(0, len(lines), batch_size):
            yield lines[start : start + batch_size]


def split_carriage_return_lines(lines: Iterable[str]) -> Iterator[str]:
    """Split a single line at carriage returns, for formats that never consist of one line."""
    iterator = iter(lines)
    first_lines = list(islice(iterator, 2))
    return (
        iter(first_lines[0].split("\r")) if len(first_lines) == 1 else chain(first_lines, iterator)
    )


def encode_lines(lines: Sequence[str]) -> bytes:
    """Encode `lines` as UTF-8, each terminated by a line feed."""
    return ("\n".join(lines) + "\n").encode() if lines else b""


def require_equal_lengths(counts: Sequence[tuple[InputPath, int]]) -> None:
    """Raise a UserError unless all (source, line count) pairs have the same count."""
    if len({count for _, count in counts}) > 1:
        count_summary = ", ".join(f"{get_display_name(name)} has {count}" for name, count in counts)
        raise UserError(f"Parallel files must have the same number of lines, but {count_summary}.")


def read_parallel(
    sources: Sequence[InputPath],
    encoding: str | None = None,
    max_characters: int = MAX_RAW_CHARACTERS,
    script: re.Pattern[str] | None = None,
) -> Iterator[list[list[str]]]:
    """Validate all `sources` completely, then yield aligned batches, one list of lines per file.

    `script` applies to the first source.
    """
    with contextlib.ExitStack() as stack:
        # A pipe can be read only once, and a corpus may not fit in memory.
        spools = [stack.enter_context(tempfile.TemporaryFile()) for _ in sources]
        counts: list[tuple[InputPath, int]] = []
        for source, spool in zip(sources, spools, strict=True):
            count = 0
            for lines in read_batches(source, encoding, max_characters, None if counts else script):
                spool.write(encode_lines(lines))
                count += len(lines)
            counts.append((source, count))
            spool.seek(0)
        require_equal_lengths(counts)
        for _ in range(0, counts[0][1], _BATCH_LINES):
            yield [
                b"".join(islice(spool, _BATCH_LINES)).decode().split("\n")[:-1] for spool in spools
            ]
