"""A binary max-heap for kernels, in the first `size` elements of two parallel arrays.

With heapq, kernels take much longer to compile and to run.
"""

import numpy as np

from dptools.arrays.types import Float64Array, Int64Array
from dptools.runtime.jit import inline_kernel


@inline_kernel
def sift_down(priorities: Float64Array, items: Int64Array, size: int, index: int) -> None:
    """Restore the heap property after the priority at `index` has decreased."""
    priority, item = priorities[index], items[index]
    while 2 * index + 1 < size:
        child = 2 * index + 1
        child += child + 1 < size and priorities[child + 1] > priorities[child]
        if priorities[child] <= priority:
            break
        priorities[index], items[index] = priorities[child], items[child]
        index = child
    priorities[index], items[index] = priority, item


@inline_kernel
def build_heap(priorities: Float64Array, items: Int64Array, size: int) -> None:
    """Heapify the first `size` elements in place."""
    for index in range(size // 2 - 1, -1, -1):
        sift_down(priorities, items, size, index)


@inline_kernel
def push_item(
    priorities: Float64Array, items: Int64Array, size: int, priority: float, item: int
) -> int:
    """Insert `item`, and return the new size."""
    index = size
    while index and priorities[(index - 1) // 2] < priority:
        priorities[index], items[index] = priorities[(index - 1) // 2], items[(index - 1) // 2]
        index = (index - 1) // 2
    priorities[index], items[index] = priority, item
    return size + 1


@inline_kernel
def remove_max(priorities: Float64Array, items: Int64Array, size: int) -> int:
    """Remove the root, and return the new size."""
    priorities[0], items[0] = priorities[size - 1], items[size - 1]
    sift_down(priorities, items, size - 1, np.int64(0))
    return size - 1
