"""Kernels: functions that numba compiles on first use and caches on disk."""

import re
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

# Compiled code converts between Python and numpy scalars, which a signature cannot express.
type Kernel = Callable[..., Any]

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_IMPORT = re.compile(rb"(?m)^ *(?:lazy )?(?:from|import) dptools([\w.]*)(?: import (\([^)]*|.*))?")


@cache
def _find_imported_files(path: Path, package_directory: Path) -> frozenset[Path]:
    """Return the source files of the package that the module at `path` imports directly."""
    stems = []
    for module, names in _IMPORT.findall(path.read_bytes()):
        stem = package_directory.joinpath(*module.decode().split("."))
        stems += [stem, *(stem / name for name in re.findall(r"\w+", names.decode()))]
    files = (file for stem in stems for file in (stem.with_suffix(".py"), stem / "__init__.py"))
    return frozenset(filter(Path.is_file, files))


@cache
def compute_source_digest(path: Path, package_directory: Path = _PACKAGE_DIRECTORY) -> str:
    """Return a checksum of the module at `path` and of all that it imports from the package.

    numba inlines constants and kernels of other modules, but invalidates its cache only when the
    kernel's own file changes.
    """
    files, pending = set(), {path}
    while pending:
        files.add(file := pending.pop())
        pending |= _find_imported_files(file, package_directory) - files
    return f"{zlib.crc32(b''.join(file.read_bytes() for file in sorted(files))):08x}"


def _compile_kernel(function: Kernel, **options: Any) -> Kernel:
    """Wrap `function` with numba, using a cache directory keyed by its source digest."""
    config: Any = numba.config
    user_directory = config.CACHE_DIR
    digest = compute_source_digest(Path(function.__code__.co_filename))
    base_directory = user_directory or _PACKAGE_DIRECTORY / "__pycache__"
    config.CACHE_DIR = str(Path(base_directory, f"kernels-{digest}"))
    try:
        return numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function)
    finally:
        config.CACHE_DIR = user_directory


def kernel(function: Kernel) -> Kernel:
    """Decorate a function that is compiled on first use, cached on disk, and releases the GIL."""
    return _compile_kernel(function, _nrt=True, forceinline=False)


def inline_kernel(function: Kernel) -> Kernel:
    """Decorate an inner-loop kernel, which is inlined and can neither allocate nor return arrays.

    Reference counting is disabled: it costs two atomic operations per array argument and call.
    """
    return _compile_kernel(function, _nrt=False, forceinline=True)
