"""A spectrogram that waits, on disk if it is long, until the operations that it is averaged over are known."""

import tempfile
from typing import Self

import numpy as np

from fedwear_client.machining.vibration.stft import Array

_IN_MEMORY_BYTES = 2**24
_FRAMES_PER_READ = 1024
_LEAST_SOUND_SHARE = 0.5


class FrameStore:
    def __init__(self, channels: int, bins: int) -> None:
        self._shape = (channels, bins)
        self._frame_bytes = channels * bins * np.dtype(np.float32).itemsize

    def __enter__(self) -> Self:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def append(self, density: Array) -> None:
        """Shape (channels, frames, bins), NaN where a channel is faulty."""
        self._file.write(density.swapaxes(0, 1).astype(np.float32).tobytes())

    def mean(self, first: int, last: int) -> Array:
        """Shape (channels, bins). A channel that is faulty in most of these frames is NaN."""
        sums, counts = np.zeros(self._shape), np.zeros(self._shape)
        self._file.seek(first * self._frame_bytes)
        for start in range(first, last, _FRAMES_PER_READ):
            content = self._file.read(min(_FRAMES_PER_READ, last - start) * self._frame_bytes)
            frames = np.frombuffer(content, np.float32).reshape(-1, *self._shape)
            sums += np.nansum(frames, axis=0, dtype=np.float64)
            counts += np.isfinite(frames).sum(axis=0)
        return np.where(counts > _LEAST_SOUND_SHARE * (last - first), sums / np.maximum(counts, 1), np.nan)
