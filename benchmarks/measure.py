"""Measurement of the wall time and peak memory of shell commands, and Markdown output."""

import json
import resource
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

_MAXRSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


class Cost(NamedTuple):
    """The resource usage of a command."""

    seconds: float
    gigabytes: float  # Peak RSS of the largest process, including mapped files.
    first_output_seconds: float  # Seconds until the first byte of output.

    def add_sequential(self, other: Cost) -> Cost:
        """Return the cost of running this command and `other` in sequence."""
        gigabytes = max(self.gigabytes, other.gigabytes)
        return Cost(self.seconds + other.seconds, gigabytes, self.first_output_seconds)


def quote_arguments(*arguments: object) -> str:
    """Quote `arguments` for the shell, and join them with spaces."""
    return shlex.join(map(str, arguments))


def run_shell(command: str) -> str:
    """Run `command` in bash, and return its standard output."""
    return subprocess.check_output(["bash", "-o", "pipefail", "-c", command], text=True)


def measure_command(command: str, output: str = "/dev/null") -> Cost:
    """Run `command` in bash with standard output to the file `output`, and return its cost."""
    # A child inherits its parent's peak RSS, so a minimal intermediate process starts the command.
    runner = [sys.executable, "-S", __file__, command, output]
    result = subprocess.run(runner, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(f"Command failed: {command}\n{result.stderr[-2000:]}")
    return Cost(*json.loads(result.stdout))


def compute_score(metric: str, arguments: str) -> float:
    """Run dp-eval with `arguments`, and return the value of `metric`."""
    scores = json.loads(run_shell(f"dp-eval {arguments} --json --resamples 100"))["scores"]
    return next(score["value"] for score in scores if score["metric"] == metric)


def print_row(*cells: object) -> None:
    """Print one row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_heading(title: str, *columns: str) -> None:
    """Print a Markdown heading and the header of its table."""
    print(f"\n## {title}\n")
    print_row(*columns)
    print("|---" * len(columns) + "|")


class Comparison:
    """Table rows for one task: dptools first, then each peer with its time relative to that."""

    COLUMNS = "Task", "Program", "Seconds", "Peak GB", "Time ratio", "Quality"

    def __init__(self, task: str) -> None:
        self._task, self._reference_seconds = task, 0.0

    def add_row(self, program: str, cost: Cost, quality: str = "") -> Cost:
        """Print the row of `program`, and return `cost`."""
        ratio = f"{cost.seconds / self._reference_seconds:.2f}" if self._reference_seconds else ""
        self._reference_seconds = self._reference_seconds or cost.seconds
        print_row(
            self._task, program, f"{cost.seconds:.2f}", f"{cost.gigabytes:.1f}", ratio, quality
        )
        return cost


def _run_and_print_cost(command: str, output: str) -> None:
    """Run `command` from the intermediate process, and print the fields of Cost as JSON."""
    start_time = time.perf_counter()
    arguments = ["bash", "-o", "pipefail", "-c", command]
    with (
        subprocess.Popen(arguments, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process,
        Path(output).open("wb") as stream,
    ):
        stream.write(process.stdout.read1())
        first_output_seconds = time.perf_counter() - start_time
        stream.writelines(iter(lambda: process.stdout.read1(1 << 20), b""))
    peak_gigabytes = (
        resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * _MAXRSS_UNIT_BYTES / 1e9
    )
    print(json.dumps([time.perf_counter() - start_time, peak_gigabytes, first_output_seconds]))
    sys.exit(process.returncode)


if __name__ == "__main__":
    _run_and_print_cost(*sys.argv[1:])
