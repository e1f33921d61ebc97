"""Execution of external programs."""

import os
import re
import shlex
import shutil
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from dptools.errors import UserError

_MAX_LOG_LINES = 8


def build_program_error(program: str, cause: str, log: str, hint: str) -> UserError:
    """Build an error from the program name, the cause, the end of its log, and a hint."""
    last_lines = "".join(f"\n  {line[-200:]}" for line in log.splitlines()[-_MAX_LOG_LINES:])
    log_excerpt = f" Its last output:{last_lines}" if last_lines else ""
    return UserError(f"{program} {cause}.{log_excerpt}\n{hint}")


def describe_exit(status: int) -> str:
    """Describe a subprocess return code, which is negative for a signal."""
    if status < 0:
        return f"was killed by {signal.Signals(-status).name}"
    return f"exited with status {status}"


def run_program(
    command: Sequence[str | Path],
    output_path: Path,
    hint: str,
    name: str = "",
    input_path: Path = Path(os.devnull),
) -> str:
    """Run a program with standard output redirected to a file, and return its standard error.

    On failure, raise a UserError that calls the program `name` and ends with `hint`.
    """
    program = str(command[0])
    if not shutil.which(program):
        raise build_program_error(program, "was not found on PATH", "", hint)
    with input_path.open("rb") as stdin, output_path.open("wb") as stdout:
        result = subprocess.run(
            command, stdin=stdin, stdout=stdout, stderr=subprocess.PIPE, check=False
        )
    log = result.stderr.decode(errors="replace")
    if result.returncode:
        raise build_program_error(name or program, describe_exit(result.returncode), log, hint)
    return log


def run_shell_command(
    command: str, files: Mapping[str, Path], output_path: Path
) -> Callable[[UserError], UserError]:
    """Run a user's shell command, in which {name} expands to the path `files[name]`.

    `files["source"]` is also its standard input. The returned function converts a validation error
    in the output into an error that names the command and quotes its log.
    """
    hint, name = "Fix the command, or install what it runs.", f"`{command}`"
    expanded_command = re.sub(
        rf"\{{({'|'.join(files)})\}}", lambda match: shlex.quote(str(files[match[1]])), command
    )
    shell_arguments = ["bash", "-o", "pipefail", "-c", expanded_command]
    log = run_program(shell_arguments, output_path, hint, name, files["source"])

    def build_output_error(error: UserError) -> UserError:
        detail = str(error).replace(f"{output_path.parent}/", "its ").rstrip(".")
        return build_program_error(name, f"produced invalid output: {detail}", log, hint)

    return build_output_error
