"""The per-command memory limit."""

import os
import re
import resource

from dptools.errors import UserError

MEMORY_LIMIT_VARIABLE = "DPTOOLS_MEMORY"
_SIZE_PATTERN = re.compile(r"([0-9]+(?:\.[0-9]+)?) *([MGT])B?", re.IGNORECASE)
_UNIT_BYTES = {"M": 10**6, "G": 10**9, "T": 10**12}
_MIN_LIMIT_BYTES = 10**9
_OUT_OF_MEMORY_PATTERN = re.compile("allocate|bad_alloc|can't start new thread")


def _read_configured_limit() -> int | None:
    """Return the limit in DPTOOLS_MEMORY in bytes, or None if it is unset."""
    if not (text := os.environ.get(MEMORY_LIMIT_VARIABLE, "").strip()):
        return None
    match = _SIZE_PATTERN.fullmatch(text)
    limit_bytes = int(float(match[1]) * _UNIT_BYTES[match[2].upper()]) if match else 0
    if limit_bytes < _MIN_LIMIT_BYTES:
        raise UserError(
            f"The memory limit {text!r} is not a size of 1G or more. "
            f"Set MEMORY in make, or {MEMORY_LIMIT_VARIABLE}, to a value such as 12G."
        )
    return limit_bytes


def get_memory_limit() -> int:
    """Return the configured limit in bytes, or else the size of physical memory."""
    return _read_configured_limit() or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def enforce_memory_limit() -> None:
    """Set RLIMIT_DATA, so that an allocation fails before the system kills a process."""
    if limit_bytes := _read_configured_limit():
        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_DATA)
        if soft_limit == resource.RLIM_INFINITY or limit_bytes < soft_limit:
            resource.setrlimit(resource.RLIMIT_DATA, (limit_bytes, hard_limit))


def is_out_of_memory(error: Exception) -> bool:
    """Detect allocation failures, for which torch and threading do not raise MemoryError."""
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY_PATTERN.search(str(error)))


def describe_out_of_memory() -> str:
    """Return the error message for an allocation failure."""
    if _read_configured_limit():
        return (
            f"the command needs more memory than the limit of {os.environ[MEMORY_LIMIT_VARIABLE]}. "
            f"Increase MEMORY in make, or {MEMORY_LIMIT_VARIABLE}, or use a smaller corpus."
        )
    return "out of memory. Use a smaller corpus or a larger machine."
