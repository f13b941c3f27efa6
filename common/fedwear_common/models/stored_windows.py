"""Reading single windows of a cached recording."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from fedwear_common.protocol.contribution import Array
from fedwear_common.signals.windows import windows


class StoredWindows:
    """The windows of some `channels` of the float32 (channels, samples) that `signals` maps from the cache.

    Mapping a file again for each use costs more than the network does, and a map that is kept holds a file
    descriptor and every page that it has touched. So this notes where the samples lie, and reads just those.
    """

    def __init__(self, signals: Callable[[], Array], channels: list[int], *, size: int, stride: int) -> None:
        self._signals, self._channels, self._size, self._stride = signals, channels, size, stride
        samples = signals()
        if not isinstance(samples, np.memmap):  # it has only now been stored
            samples = signals()
        self._count, self._length = len(windows(samples, size=size, stride=stride)), samples.shape[1]
        self._file = (str(samples.filename), samples.offset) if isinstance(samples, np.memmap) else None

    def __len__(self) -> int:
        return self._count

    def read(self, parts: Array, *, out: Array) -> None:
        """Fill those channels of `out`, which is (parts, all channels, size)."""
        if self._file and self._length >= self._size:
            with suppress(FileNotFoundError):  # the cache may be deleted at any time
                self._read_file(*self._file, parts, out)
                return
        taken = windows(self._signals(), size=self._size, stride=self._stride)[parts]
        out[:, self._channels] = taken[:, self._channels]

    def _read_file(self, name: str, offset: int, parts: Array, out: Array) -> None:
        with open(name, "rb", buffering=0) as file:  # noqa: PTH123 (a Path costs as much as the reading)
            for row, part in enumerate(parts.tolist()):
                for channel in self._channels:
                    file.seek(offset + out.itemsize * (channel * self._length + part * self._stride))
                    file.readinto(out[row, channel])
