"""`dptools compile`: fill the kernel cache by running the stages on the sample corpus."""

import contextlib
import tempfile
from importlib import resources
from pathlib import Path

import click

from dptools.text.languages import SOURCE, TARGET
lazy from dptools.cli.main import dptools

# Together, these commands call nearly every kernel, with the argument types of real runs.
_WARMUP_COMMANDS = f"""
prepare --lang {SOURCE} raw.{SOURCE} -o source
prepare --lang {TARGET} raw.{TARGET} -o target
align source target --save aligner --no-links
symmetrize aligner/forward.links aligner/reverse.links -o links
lm train target -o lm
annotate --links links --lm lm source target -o marked
relink marked target links --source source -o relinked
detect train marked --dev marked --tokens 1 -o detector
smt train source target links -o tables
smt tune source target --tables tables --lm lm --rounds 1 -o system
smt decode system source -o output
"""


@click.command()
def command() -> None:
    """Compile and cache the numba kernels ahead of their first use.

    This takes about a minute.
    """
    sample_directory = resources.files("dptools.pipelines") / "sample"
    with (
        tempfile.TemporaryDirectory(prefix="dptools-") as temporary_directory,
        contextlib.chdir(temporary_directory),
    ):
        for language in (SOURCE, TARGET):
            Path(f"raw.{language}").write_bytes(
                (sample_directory / f"train.{language}").read_bytes()
            )
        for line in _WARMUP_COMMANDS.strip().splitlines():
            dptools.main(line.split(), standalone_mode=False)
