"""Execution of an external command that replaces a line-by-line pipeline stage."""

import tempfile
from collections.abc import Iterator, Mapping
from enum import StrEnum
from pathlib import Path

from dptools.errors import UserError
from dptools.formats.lines import MAX_DERIVED_CHARACTERS, read_parallel
from dptools.runtime.subprocesses import run_shell_command
lazy from dptools.datasets.ingest import check_marked_text
lazy from dptools.formats.escapes import escape_text, unescape_text


class OutputType(StrEnum):
    """The format that an external stage writes."""

    TEXT = "text"
    TOKENS = "tokens"
    MARKS = "marks"


def run_external_stage(
    command: str, input_paths: Mapping[str, Path], output_type: OutputType
) -> Iterator[list[str]]:
    """Run a shell command, and yield its validated output in batches of lines.

    The output must have as many lines as `input_paths["source"]`. Tokens are escaped, and marked
    text must equal the source once its marks are removed.
    """
    with tempfile.TemporaryDirectory(prefix="dptools-") as temporary_directory:
        output_path, line_count = Path(temporary_directory, "output"), 0
        build_command_error = run_shell_command(command, input_paths, output_path)
        try:
            for source_lines, output_lines in read_parallel(
                [input_paths["source"], output_path], None, MAX_DERIVED_CHARACTERS
            ):
                if output_type == OutputType.MARKS:
                    check_marked_text(output_path, line_count, output_lines, source_lines)
                line_count += len(output_lines)
                if output_type == OutputType.TOKENS:
                    yield [escape_text(unescape_text(line)) for line in output_lines]
                else:
                    yield output_lines
        except UserError as error:
            raise build_command_error(error) from None
