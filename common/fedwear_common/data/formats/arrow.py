"""From Arrow's columns to NumPy's."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def floats(column: pa.Array) -> NDArray[np.float64]:
    """A column as floats, with NaN for null.

    Arrow's own `to_numpy` would import pandas, which takes longer than most files do.
    """
    if column.null_count or not (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
        return np.array(column.to_pylist(), dtype=np.float64)
    return np.from_dlpack(column).astype(np.float64, copy=False)
