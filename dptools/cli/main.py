"""The entry point of `dptools`. Invoked as dp-NAME, it runs `dptools NAME`."""

import atexit
import gc
import logging
import os
import signal
import sys
from pathlib import Path

import click
from safetensors import SafetensorError

from dptools.cli.group import LazyGroup
from dptools.errors import UserError
from dptools.runtime.logging import StderrHandler
from dptools.runtime.memory import describe_out_of_memory, enforce_memory_limit, is_out_of_memory

# The headings of `dptools --help`, each with its most frequently used commands first.
HELP_SECTIONS = {
    "Use a model": ("translate", "restore", "annotate", "summarize", "answer", "pack"),
    "Train": ("init", "import", "prepare", "align", "lm", "detect", "smt", "neural", "placer"),
    "Evaluate": ("eval", "report", "results", "rival"),
    "Pipeline support": (
        "doctor",
        "stale",
        "corpus",
        "table",
        "truecase",
        "detokenize",
        "symmetrize",
        "unmark",
        "relink",
        "compile",
        "install-kenlm",
    ),
}
COMMANDS = tuple(name for names in HELP_SECTIONS.values() for name in names)
# Only the Makefile calls these, so --help omits them and they have no dp-NAME launcher.
INTERNAL_COMMANDS = ("lock", "plan", "step", "accepts", "outside")
_ALL_COMMANDS = COMMANDS + INTERNAL_COMMANDS
_PREFIX = "dp-"
_STDOUT_DESCRIPTOR = 1


@click.group(cls=LazyGroup, package="dptools.cli", names=_ALL_COMMANDS, help_sections=HELP_SECTIONS)
@click.version_option(package_name="dropped-pronoun-tools")
def dptools() -> None:
    """Restore the pronouns that Chinese drops, and use them to improve machine translation."""


def _raise_default_sigint(*_: object) -> None:
    """Terminate the process with the default action of SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.raise_signal(signal.SIGINT)


def _handle_signal(signal_number: int, _frame: object) -> None:
    """Unwind the stack on SIGINT or SIGTERM, and exit with the status 128 + `signal_number`."""
    # A SIGTERM forwarded by `dptools step` must not abort the cleanup, but a second SIGINT may.
    # Both handlers are callables: Python prints a traceback for a pending signal without one.
    signal.signal(signal.SIGTERM, lambda *_: None)
    signal.signal(signal.SIGINT, _raise_default_sigint)
    # Unwinding removes partial outputs. SystemExit propagates through click and numba.
    raise SystemExit(128 + signal_number)


def _run_command(program_name: str) -> int:
    """Run a command and return its exit status. Expected errors print without a traceback."""
    command = (
        dptools.load_command(program_name.removeprefix(_PREFIX))
        if program_name.startswith(_PREFIX)
        else dptools
    )
    try:
        try:
            enforce_memory_limit()
            with command.make_context(
                program_name, sys.argv[1:], help_option_names=["-h", "--help"]
            ) as context:
                command.invoke(context)
        except click.exceptions.Exit as exit_request:
            return exit_request.exit_code
        finally:
            sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except BrokenPipeError:
        _discard_stdout()
        return 128 + signal.SIGPIPE
    except (UserError, SafetensorError) as error:
        click.echo(f"{program_name}: {error}", err=True)
    except OSError as error:
        _discard_stdout()
        location = f"{error.filename}: " if error.filename else ""
        click.echo(f"{program_name}: {location}{error.strerror or error}", err=True)
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        click.echo(f"{program_name}: {describe_out_of_memory()}", err=True)
    else:
        return 0
    return 1


def _discard_stdout() -> None:
    """Redirect standard output to the null device, so that the flush at exit cannot fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _reopen_stdout() -> None:
    """Make every incomplete write to standard output raise OSError."""
    if sys.stdout is None:
        # The descriptor is closed. A read-only one keeps other files from getting its number.
        os.dup2(os.open(os.devnull, os.O_RDONLY), _STDOUT_DESCRIPTOR)
    # With PYTHONUNBUFFERED, sys.stdout.buffer is a raw stream, which reports a short write only by
    # its return value. A buffered stream writes the remainder, or raises.
    sys.stdout = open(  # noqa: SIM115
        _STDOUT_DESCRIPTOR, "w", encoding="utf-8", errors="surrogateescape", closefd=False
    )


def _exit_without_finalization(exit_statuses: list[int]) -> None:
    """End the process if the command returned a status. Finalizing torch takes over 0.5 seconds."""
    if exit_statuses:
        sys.stderr.flush()
        os._exit(exit_statuses[0])


def main() -> None:
    """Configure the process, and run the command that `sys.argv` names."""
    # Importing torch and numba allocates 500,000 long-lived objects. At the default threshold,
    # garbage collection over them takes much of a short command's time.
    gc.set_threshold(1_000_000)
    exit_statuses: list[int] = []
    # Handlers run in reverse order, so this one follows those that the libraries register.
    atexit.register(_exit_without_finalization, exit_statuses)
    _reopen_stdout()
    # huggingface_hub's telemetry would make a request in addition to the download of an encoder.
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    logger = logging.getLogger("dptools")
    logger.setLevel(logging.INFO)
    logger.addHandler(StderrHandler())
    # A library that configures the root logger would otherwise print each message again.
    logger.propagate = False
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, _handle_signal)
    program_name = Path(sys.argv[0]).name
    if program_name not in [_PREFIX + command for command in _ALL_COMMANDS]:
        program_name = "dptools"
    try:
        exit_statuses.append(_run_command(program_name))
        sys.exit(exit_statuses[0])
    except SystemExit as exit_request:
        if exit_request.code == 128 + signal.SIGINT:
            # A shell aborts its loop only if the signal terminated the command.
            _raise_default_sigint()
        raise
