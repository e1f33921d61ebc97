"""Control of torch's intra-op thread count when several Python threads call torch."""

import contextlib
from collections.abc import Iterator

import torch

from dptools.runtime.threads import get_thread_count


@contextlib.contextmanager
def partition_torch_threads(worker_count: int) -> Iterator[None]:
    """Divide the available threads among `worker_count` concurrent callers of torch.

    Intra-op parallelism does not pay for small matrix multiplications: synchronization dominates,
    and on a loaded machine it is many times slower than a single thread.
    """
    previous_thread_count = torch.get_num_threads()
    torch.set_num_threads(max(get_thread_count() // worker_count, 1))
    try:
        yield
    finally:
        torch.set_num_threads(previous_thread_count)
