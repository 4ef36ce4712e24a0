"""Type aliases for the arrays that cross module boundaries."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Float32Array = NDArray[np.float32]
Float64Array = NDArray[np.float64]
Int64Array = NDArray[np.int64]
StateDict = Mapping[str, NDArray[Any]]
Complex64Array = NDArray[np.complex64]

Array = Any
"""A NumPy array or a torch tensor."""
