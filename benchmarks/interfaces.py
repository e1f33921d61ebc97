"""Cold-start times of the trained models through each interface, on raw.zh and raw.en."""

import sys
from pathlib import Path

from measure import measure_command, print_heading, print_row, quote_arguments, run_shell

from dptools.cli.main import COMMANDS
from dptools.workspace.layout import ANSWER, NEURAL, SUMMARIZE, Workspace

_MAX_MARKED_LINES, _MAX_TRANSLATED_LINES, _MAX_GENERATED_LINES = 50_000, 1000, 100
# For each command line: the equivalent Python call, and the maximum number of input lines.
_FEATURES = {
    "annotate": ("annotate(zh, en)", _MAX_MARKED_LINES),
    "restore": ("restore(zh)", _MAX_MARKED_LINES),
    "translate": ("translate(zh)", _MAX_TRANSLATED_LINES),
    "translate --pronouns none": ("translate(zh, 'none')", _MAX_TRANSLATED_LINES),
    f"translate --engine {NEURAL}": (f"translate(zh, engine='{NEURAL}')", _MAX_TRANSLATED_LINES),
    SUMMARIZE: (f"{SUMMARIZE}(zh)", _MAX_GENERATED_LINES),
    ANSWER: (f"{ANSWER}(zh)", _MAX_GENERATED_LINES),
}
_PYTHON_SCRIPT = (
    "import dptools, sys; zh, en = (open(name, encoding='utf-8', newline='\\n') for name in "
    "('input.zh', 'input.en')); dptools.load(sys.argv[1]).{}"
)


def time_models(workspace: Workspace, corpus_name: str) -> None:
    """Time each feature on a file, on a pipe and through the Python API."""
    print_heading(
        f"Seconds on {corpus_name}", "Command", "Lines", "File", "Pipe", "Python", "Peak GB"
    )
    for command_line, (call, max_lines) in _FEATURES.items():
        if any(
            task in command_line and not workspace.list_variants(task)
            for task in (NEURAL, SUMMARIZE, ANSWER)
        ):
            continue
        run_shell(f"head -n {max_lines} raw.zh > input.zh; head -n {max_lines} raw.en > input.en")
        command = f"dp-{command_line} --model {quote_arguments(workspace.root)}"
        target_argument = "input.en" * (command_line == "annotate")
        invocations = (
            f"{command} input.zh {target_argument}",
            f"cat input.zh | {command} - {target_argument}",
            quote_arguments(sys.executable, "-c", _PYTHON_SCRIPT.format(call), workspace.root),
        )
        # The first invocation has the coldest page cache.
        costs = [measure_command(invocation) for invocation in invocations]
        line_count = Path("input.zh").read_bytes().count(b"\n")
        peak_gigabytes = max(cost.gigabytes for cost in costs)
        print_row(
            f"dp-{command_line}",
            line_count,
            *(f"{cost.seconds:.1f}" for cost in costs),
            f"{peak_gigabytes:.1f}",
        )


def time_help() -> None:
    """Time --help of `dptools` and of the slowest command."""
    print_heading("Help", "Command", "Seconds")
    seconds = {f"dp-{name}": measure_command(f"dp-{name} --help").seconds for name in COMMANDS}
    slowest = max(seconds, key=seconds.__getitem__)
    print_row(f"{slowest} --help, the slowest", f"{seconds[slowest]:.2f}")
    print_row("dptools --help", f"{measure_command('dptools --help').seconds:.2f}")
