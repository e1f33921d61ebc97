"""Build the kenlm package from its source distribution, and install it.

The release ships a python/kenlm.cpp from an old Cython, which does not compile against Python 3.14
or later. Regenerating that file from python/kenlm.pyx is the only change that the build needs.
"""

import importlib.util
import logging
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path

from dptools.errors import UserError
from dptools.lm.config import MAX_ORDER
from dptools.runtime.subprocesses import build_program_error, describe_exit

logger = logging.getLogger(__name__)

# Pinned because kernels call into this release's C++ objects: see kenlm_model.py.
KENLM_VERSION = "0.3.0"
_KENLM_REQUIREMENT = f"kenlm=={KENLM_VERSION}"
_CYTHON_REQUIREMENT = "Cython>=3.2"
_PIP = "-m", "pip", "--disable-pip-version-check"
_CHECK_SCRIPT = "from dptools.lm.kenlm_model import import_kenlm; import_kenlm('The model')"
_INDEX_HINT = "Check that pip can reach its package index: see `pip config list`."
_BUILD_HINT = (
    "The build needs a C++ compiler, make and this interpreter's development headers (Python.h)."
)


def _run_python(arguments: Sequence[str | Path], **environment: str) -> tuple[int, str]:
    """Run this interpreter. Return its exit status, and its stdout and stderr interleaved."""
    result = subprocess.run(
        # -P: a kenlm/ or pip/ directory in the working directory must not shadow the package.
        [sys.executable, "-P", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | environment,
        check=False,
    )
    return result.returncode, result.stdout.decode(errors="replace")


def _run_step(
    description: str, arguments: Sequence[str | Path], hint: str, **environment: str
) -> None:
    """Run one installation step. On failure, save its output and raise UserError."""
    logger.info(f"{description}.")
    status, output = _run_python(arguments, **environment)
    if status:
        # pip ends its output with a summary, so the compiler's diagnostics need the full log.
        with tempfile.NamedTemporaryFile(
            "w", encoding="utf-8", prefix="dptools-kenlm-", suffix=".log", delete=False
        ) as log:
            log.write(output)
        cause = f"failed: the process {describe_exit(status)}"
        raise build_program_error(description, cause, output, f"{hint} The full log is {log.name}")


def _check_prerequisites() -> None:
    if not importlib.util.find_spec("pip"):
        raise UserError(
            f"pip is not installed for {sys.executable}. "
            f"Run: {shlex.quote(sys.executable)} -m ensurepip"
        )
    # setuptools selects the compiler in this order.
    commands = os.environ.get("CXX", ""), sysconfig.get_config_var("CXX") or "", "c++"
    compiler = next(command for command in commands if command.strip()).split()[0]
    if not shutil.which(compiler):
        raise UserError(
            f"Building kenlm needs a C++ compiler, and {compiler} was not found. Install one "
            "(`apt install g++` or `xcode-select --install`), or set CXX to its path."
        )


def _download_source(build_directory: Path) -> Path:
    """Download and extract the source distribution. Return its root directory."""
    options = "--no-deps", "--no-binary", "kenlm", "--dest", build_directory
    _run_step(
        f"Downloading the source distribution of kenlm {KENLM_VERSION}",
        [*_PIP, "download", *options, _KENLM_REQUIREMENT],
        _INDEX_HINT,
    )
    source_directory = build_directory / f"kenlm-{KENLM_VERSION}"
    with tarfile.open(f"{source_directory}.tar.gz") as archive:
        archive.extractall(build_directory, filter="data")
    return source_directory


def _regenerate_bindings(source_directory: Path, cython_directory: Path) -> None:
    # --no-user overrides `user = true` in pip's configuration, which conflicts with --target.
    _run_step(
        "Installing Cython into a temporary directory",
        [*_PIP, "install", "--no-user", "--target", cython_directory, _CYTHON_REQUIREMENT],
        _INDEX_HINT,
    )
    _run_step(
        "Regenerating kenlm.cpp",
        ["-m", "cython", "-3", "--cplus", source_directory / "python" / "kenlm.pyx"],
        "To select another Cython release, set PIP_CONSTRAINT to a constraints file.",
        PYTHONPATH=str(cython_directory),
    )


def _install_source(source_directory: Path, wheel_directory: Path) -> None:
    _run_step(
        "Compiling kenlm",
        [*_PIP, "wheel", "--no-deps", "--wheel-dir", wheel_directory, source_directory],
        _BUILD_HINT,
        # kenlm's setup.py reads MAX_ORDER, which determines the size of kenlm.State.
        MAX_ORDER=str(MAX_ORDER),
    )
    # Installing by path would make `pip freeze` print the temporary directory, not the version.
    options = "--force-reinstall", "--no-index", "--only-binary", "kenlm"
    _run_step(
        f"Installing kenlm into {sys.prefix}",
        [*_PIP, "install", *options, "--find-links", wheel_directory, _KENLM_REQUIREMENT],
        "Use a virtual environment that you have write permission for.",
    )


def is_kenlm_installed() -> bool:
    """Return whether a compatible kenlm is importable.

    The check runs in a subprocess, because a process cannot reload a replaced extension module.
    """
    status, _ = _run_python(["-c", _CHECK_SCRIPT])
    return status == 0


def install_kenlm() -> None:
    """Install kenlm into the running interpreter's environment, unless a compatible one exists."""
    if is_kenlm_installed():
        logger.info("A compatible kenlm is already installed.")
        return
    _check_prerequisites()
    with tempfile.TemporaryDirectory(prefix="dptools-") as temporary_directory:
        build_directory = Path(temporary_directory)
        source_directory = _download_source(build_directory)
        _regenerate_bindings(source_directory, build_directory / "cython")
        _install_source(source_directory, build_directory / "wheels")
    _run_step(
        "Checking the installed module",
        ["-c", _CHECK_SCRIPT],
        "Check that no other kenlm module precedes it on sys.path, such as one in PYTHONPATH.",
    )
    logger.info(f"Installed kenlm {KENLM_VERSION}.")
