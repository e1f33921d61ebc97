"""Array type aliases, by dtype. Docstrings give the shapes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# For functions that accept any dtype.
type Array = NDArray[Any]
# For indices and counts of any integer width, and for values of either floating-point width.
type IntArray = NDArray[np.integer[Any]]
type FloatArray = NDArray[np.floating[Any]]

type BoolArray = NDArray[np.bool_]
type Int32Array = NDArray[np.int32]
type Int64Array = NDArray[np.int64]
type UInt8Array = NDArray[np.uint8]
type UInt32Array = NDArray[np.uint32]
type UInt64Array = NDArray[np.uint64]
type Float32Array = NDArray[np.float32]
type Float64Array = NDArray[np.float64]
