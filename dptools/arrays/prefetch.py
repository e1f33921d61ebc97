"""Software prefetching: a cache miss in a large table costs 100 times the work on its row."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from dptools.arrays.types import Array, IntArray
from dptools.runtime.jit import Kernel, inline_kernel

# The number of loop iterations between a prefetch and the access.
PREFETCH_DISTANCE = 24


def _prefetch_address(_: Any, address: Any) -> Any:
    """Return the signature and code generator of a numba intrinsic for llvm.prefetch."""

    def generate_code(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        pointer_type, int32 = ir.IntType(8).as_pointer(), ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [pointer_type, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer_type], function_type)
        # The flags select a read (0), all cache levels (3) and the data cache (1).
        builder.call(
            function, [builder.inttoptr(arguments[0], pointer_type), int32(0), int32(3), int32(1)]
        )

    return types.void(types.int64), generate_code


_prefetch: Kernel = intrinsic(_prefetch_address)


@inline_kernel
def prefetch_row(table: Array, row: int) -> None:
    """Prefetch table[row]. This is only a hint, so an out-of-range `row` is safe."""
    _prefetch(types.int64(table.ctypes.data) + types.int64(row) * table.strides[0])


@inline_kernel
def prefetch_ahead(table: Array, rows: IntArray, index: int) -> None:
    """Prefetch the row that a loop over `rows` reads PREFETCH_DISTANCE iterations after `index`."""
    prefetch_row(table, rows[min(index + PREFETCH_DISTANCE, len(rows) - 1)])
