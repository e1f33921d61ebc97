"""Process-wide memory settings for training on a CPU, which the library itself never changes."""

import ctypes
import os
import platform
from collections.abc import Callable

# Parameters of mallopt, from glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def configure_cpu_memory(is_recurrent: bool) -> Callable[[], object] | None:
    """Configure glibc and oneDNN, and return a callback to call every few updates, if any.

    Call this before the first forward pass, when oneDNN reads its environment variables.
    """
    if is_recurrent:
        # By default, oneDNN caches megabytes of LSTM primitives per batch shape.
        os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "0")
        os.environ.setdefault("LRU_CACHE_CAPACITY", "1")
    if platform.libc_ver()[0] != "glibc":
        return None
    # By default, every update's tensors are returned to the OS and page-faulted in again.
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    # An LSTM's batch shapes vary widely, which fragments a heap that is never trimmed.
    return (lambda: libc.malloc_trim(0)) if is_recurrent else None
