"""Checks of every command's path arguments, derived from its click parameters."""

__lazy_modules__ = ["dptools.datasets.prefixes"]

import contextlib
import functools
import os
import stat
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import click

from dptools.datasets.prefixes import list_prefix_files
from dptools.errors import UserError
from dptools.storage.manifest import MANIFEST_FILENAME, list_model_files
from dptools.workspace.layout import PIPELINE_DIRECTORIES

# A path parameter with one of these names is an output. Every other one is an input.
_OUTPUT_PARAMETERS = ("output", "output_directory")
_STDIN_DESCRIPTOR, _STDOUT_DESCRIPTOR = 0, 1


def _get_file_id(path: Path | int) -> tuple[int, int] | None:
    """Return the device and inode of a regular file or directory, given its path or descriptor."""
    with contextlib.suppress(OSError):
        status = os.stat(path)  # noqa: PTH116
        if stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode):
            return status.st_dev, status.st_ino
    return None


def _list_stored_paths(directory: Path) -> Iterator[Path]:
    """Yield the files and subdirectories that make up a stored model or a work directory."""
    if (directory / MANIFEST_FILENAME).is_file():
        for name in list_model_files(directory):
            yield from (directory / path for path in (Path(name), *Path(name).parents))
        return
    for name in PIPELINE_DIRECTORIES:
        for parent, _, filenames in (directory / name).walk(follow_symlinks=True):
            yield from (parent / filename for filename in ("", *filenames))


def _find_same_input(output: Path | int, inputs: Iterable[Path]) -> str | None:
    """Return the name of the input, possibly standard input, that is the same file as `output`."""
    if not (output_id := _get_file_id(output)):
        return None
    if output_id == _get_file_id(_STDIN_DESCRIPTOR):
        return "standard input"
    return next((str(path) for path in inputs if _get_file_id(path) == output_id), None)


def check_output_path(output: Path, inputs: Sequence[Path]) -> None:
    """Raise UserError if writing `output` would replace an input, or a file of a stored model."""
    if not _get_file_id(output):
        return

    def build_error(cause: str) -> UserError:
        return UserError(f"{output} {cause}. Specify another output path.")

    if name := _find_same_input(output, inputs):
        raise build_error(f"is an input and would be overwritten: it is read as {name}")
    resolved_output = output.resolve()
    for path in inputs:
        if path.resolve().is_relative_to(resolved_output):
            raise build_error(f"contains the input {path}, which would be deleted")
        if path.is_dir() and _find_same_input(output, _list_stored_paths(path)):
            raise build_error(f"is part of the input {path} and would be overwritten")
    # A command also reads models that no argument names, such as the tables of a system.
    if resolved_output.name in list_model_files(resolved_output.parent):
        raise build_error(f"is part of the model in {resolved_output.parent}")


def _check_outputs(context: click.Context) -> None:
    """Raise UserError if an output of the parsed command would overwrite one of its inputs."""
    inputs: list[Path] = []
    outputs: list[Path] = []
    for parameter in context.command.params:
        value = context.params.get(parameter.name or "")
        if not (value and isinstance(parameter.type, click.Path)):
            continue
        values = value if isinstance(value, tuple) else [value]
        paths = [Path(path) for path in values if str(path) != "-"]
        if parameter.name not in _OUTPUT_PARAMETERS:
            inputs += paths
        elif parameter.metavar == "PREFIX":
            outputs += [path for prefix in paths for _, path in list_prefix_files(prefix)]
        else:
            outputs += paths
    for output in outputs:
        check_output_path(output, inputs)
    if name := _find_same_input(_STDOUT_DESCRIPTOR, inputs):
        raise UserError(f"Standard output is the same file as {name}. Redirect it to another file.")


def _check_repeated_options(context: click.Context, arguments: list[str]) -> None:
    """Raise UsageError if `arguments` repeats a single-valued path option: click keeps the last."""
    *_, occurrences = context.command.make_parser(context).parse_args(arguments)
    for parameter, count in Counter(occurrences).items():
        if count > 1 and isinstance(parameter.type, click.Path) and not parameter.multiple:
            raise click.UsageError(
                f"{parameter.opts[-1]} takes one path, but was given {count} times.", context
            )


# The cache prevents a second wrapper around a command that is loaded again.
@functools.cache
def add_path_checks(command: click.Command) -> click.Command:
    """Make `command`, or each subcommand of a group, check its paths after parsing. Return it."""
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            add_path_checks(subcommand)
        return command
    parse_arguments = command.parse_args

    def parse_and_check(ctx: click.Context, args: list[str]) -> list[str]:
        # The parser consumes its list.
        remaining_arguments = parse_arguments(ctx, args.copy())
        if not ctx.resilient_parsing:
            _check_repeated_options(ctx, args)
            _check_outputs(ctx)
        return remaining_arguments

    command.parse_args = parse_and_check  # type: ignore[method-assign]
    return command
