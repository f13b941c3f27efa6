"""Reading single windows of a cached recording."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fedwear_common.arrays import Array


def windows(samples: Array, *, size: int, stride: int) -> Array:
    """(channels, samples) as (windows, channels, size). Only a cut shorter than one window is copied, mirrored.

    >>> windows(np.arange(6)[None], size=4, stride=2)[:, 0].tolist()
    [[0, 1, 2, 3], [2, 3, 4, 5]]
    """
    if samples.shape[1] < size:
        samples = np.pad(samples, ((0, 0), (0, size - samples.shape[1])), mode="symmetric")
    return sliding_window_view(samples, size, axis=1)[:, ::stride].swapaxes(0, 1)


class StoredWindows:
    """The windows of the float32 (channels, samples) that `signals` maps from the cache, in Fortran order.

    Mapping a file again for each use costs more than the network does, and a map that is kept holds a file
    descriptor and every page that it has touched. So this notes where the samples lie, and reads just those.
    """

    def __init__(self, signals: Callable[[], Array], *, size: int, stride: int) -> None:
        self._signals, self._size, self._stride = signals, size, stride
        samples = signals()
        if not isinstance(samples, np.memmap):  # it has only now been stored
            samples = signals()
        self._count, self._channels = len(windows(samples, size=size, stride=stride)), len(samples)
        self._file = None
        if isinstance(samples, np.memmap) and samples.shape[1] >= size:
            self._file = (str(samples.filename), samples.offset)

    def __len__(self) -> int:
        return self._count

    def read(self, parts: Array) -> Array:
        """A new array of (parts, size, channels)."""
        if self._file:
            with suppress(FileNotFoundError):  # the cache may be deleted at any time
                return self._read_file(*self._file, parts)
        return windows(self._signals(), size=self._size, stride=self._stride)[parts].swapaxes(1, 2).copy()

    def _read_file(self, name: str, offset: int, parts: Array) -> Array:
        taken = np.empty((len(parts), self._size, self._channels), np.float32)
        with open(name, "rb", buffering=0) as file:  # noqa: PTH123 (a Path costs as much as the reading)
            for row, part in enumerate(parts.tolist()):
                file.seek(offset + part * self._stride * taken.strides[1])
                file.readinto(taken[row])
        return taken
