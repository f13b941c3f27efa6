"""Overlapping windows of a recording, as views."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fedwear_common.protocol.contribution import Array


def windows(samples: Array, *, size: int, stride: int) -> Array:
    """(channels, samples) as (windows, channels, size). Only a cut shorter than one window is copied, mirrored."""
    if samples.shape[1] < size:
        samples = np.pad(samples, ((0, 0), (0, size - samples.shape[1])), mode="symmetric")
    return sliding_window_view(samples, size, axis=1)[:, ::stride].swapaxes(0, 1)
