"""The entry point of `make bench`. See docs/benchmarks.md."""

import contextlib
import os
import platform
import re
import sys
import tempfile
from pathlib import Path

import click
import interfaces
import moses
import neural
import stages
from measure import Comparison, print_heading, print_row
from stages import TRAINING_PARTS, BenchmarkPart

from dptools.cli.options import build_enum_option
from dptools.datasets.prefixes import list_prefix_files
from dptools.formats.lines import encode_lines, read_lines
from dptools.runtime.threads import get_thread_count
from dptools.workspace.layout import Workspace
from dptools.workspace.records import read_step_records

_EXISTING_PATH = click.Path(exists=True, resolve_path=True)


def print_environment() -> None:
    """Print the processor, thread count, Python version and missing peer programs."""
    cpuinfo = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    processor = match[1] if match else platform.processor()
    print(f"{processor}, {get_thread_count()} threads, Python {platform.python_version()}.")
    missing = stages.list_missing_peers() + moses.list_missing_peers() + neural.list_missing_peers()
    print(f"Missing peers: {', '.join(missing) or 'none'}.")


def print_step_records(workspace: Workspace) -> None:
    """Print the time and peak memory that each Makefile step recorded."""
    print_heading("Recorded Make steps", "Step", "Seconds", "Peak GB")
    for record in read_step_records(workspace):
        print_row(record["target"], record["seconds"], f"{record['peak_bytes'] / 1e9:.1f}")


def resolve_corpus(workspace: Workspace, text: str) -> tuple[str, dict[str, Path], int | None]:
    """Parse PREFIX[:N] into a display name, the file of each language and a line limit."""
    prefix, max_lines = re.fullmatch(r"(.*?)(?::([0-9]+))?", text).groups()
    path = (
        workspace.get_corpus_directory("train") / "text"
        if prefix == "train"
        else Path(prefix).absolute()
    )
    if not {"zh", "en"} <= (files := dict(list_prefix_files(path))).keys():
        raise click.UsageError(f"{prefix}.zh or {prefix}.en does not exist.")
    return Path(text).name, files, int(max_lines) if max_lines else None


@click.command()
@click.argument("directory", type=_EXISTING_PATH)
@click.argument("texts", nargs=-1)
@build_enum_option(
    "--only", choices=BenchmarkPart, multiple=True, help="Run only this part. Repeatable."
)
@click.option(
    "--gold-links",
    type=_EXISTING_PATH,
    nargs=2,
    help="A file of `source ||| target` lines, and a file of their 1-based gold links.",
)
def main(
    directory: str,
    texts: tuple[str, ...],
    only: tuple[BenchmarkPart, ...],
    gold_links: tuple[str, str] | None,
) -> None:
    """Time each stage against its peers, and the models trained in DIRECTORY.

    Each of TEXTS is a prefix of raw parallel text, or `train` for the training corpus of DIRECTORY.
    The suffix :N selects its first N lines.
    """
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    workspace, parts = Workspace(Path(directory)), only or tuple(BenchmarkPart)
    corpora = [
        resolve_corpus(workspace, text) for text in texts or ("train:1", "train:1000", "train")
    ]
    print_environment()
    if BenchmarkPart.MAKE in parts:
        print_step_records(workspace)
    for name, files, max_lines in corpora:
        with (
            tempfile.TemporaryDirectory() as temporary_directory,
            contextlib.chdir(temporary_directory),
        ):
            for language in ("zh", "en"):
                Path(f"raw.{language}").write_bytes(
                    encode_lines(read_lines(files[language])[:max_lines])
                )
            if TRAINING_PARTS.intersection(parts):
                print_heading(f"Training on {name}", *Comparison.COLUMNS)
                stages.compare_stages(workspace, parts, gold_links)
            if BenchmarkPart.INTERFACES in parts:
                interfaces.time_models(workspace, name)
    if BenchmarkPart.INTERFACES in parts:
        interfaces.time_help()
    if BenchmarkPart.NEURAL in parts and workspace.list_variants("neural"):
        print("\n## Neural translation\n")
        with tempfile.TemporaryDirectory() as temporary_directory:
            neural.run_comparison(workspace.root, Path(temporary_directory))


if __name__ == "__main__":
    main()
