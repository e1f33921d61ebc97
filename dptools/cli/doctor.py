"""`dptools doctor`: report the state of the environment."""

import platform
import shutil
from importlib import metadata

import click
lazy from tabulate import tabulate

from dptools.errors import UserError
from dptools.nn.config import AUTO_DEVICE
from dptools.runtime.threads import get_thread_count
lazy from dptools.nn.device import DeviceContext, Workload, list_gpu_names
lazy from dptools.smt.moses import find_moses_home

# Each maps a dependency to the feature that requires it.
_PROGRAMS = {
    "make": "the pipeline",
    "bash": "the pipeline",
    "git": "CORPUS=tvsub",
    "fast_align": "ALIGNER=fast_align",
    "eflomal-align": "ALIGN_COMMAND",
    "lmplz": "LM_COMMAND",
    "perl": "DECODER=moses",
}
_PACKAGES = {
    "torch": "detection and the neural models",
    "kenlm": "KenLM's trie files",
    "transformers": "a pretrained DETECTOR",
}
_MISSING = "not found"


def _get_package_version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return _MISSING


def _describe_moses_home() -> str:
    try:
        return str(find_moses_home())
    except UserError:
        return _MISSING


@click.command()
def command() -> None:
    """List the available external programs, optional packages and devices."""
    rows = [
        ("Python", platform.python_version(), ""),
        *((name, shutil.which(name) or _MISSING, feature) for name, feature in _PROGRAMS.items()),
        ("Moses", _describe_moses_home(), "DECODER=moses"),
        *((name, _get_package_version(name), feature) for name, feature in _PACKAGES.items()),
        ("CPU cores", str(get_thread_count()), ""),
        ("GPUs", ", ".join(list_gpu_names()) or _MISSING, ""),
        ("Neural device", str(DeviceContext.select(AUTO_DEVICE, Workload.SEQ2SEQ)), ""),
    ]
    click.echo(tabulate(rows, ["", "Found", "Needed for"], disable_numparse=True))
