"""The short-time Fourier transform of a signal that arrives in blocks."""

from dataclasses import dataclass

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Array = NDArray[np.float64]

HIGHEST_HZ = 6000.0  # the range of the paper's spectra (its table 1)
_HOP_S = 0.02
_SHORTEST_HOP = 32


@dataclass(frozen=True)
class Stft:
    """Hann windows that overlap by half. They last 40 ms, so that the bins are 25 Hz apart, or 64 samples if longer."""

    sample_rate_hz: float

    @property
    def hop(self) -> int:
        return max(round(_HOP_S * self.sample_rate_hz), _SHORTEST_HOP)

    @property
    def hop_s(self) -> float:
        return self.hop / self.sample_rate_hz

    @property
    def frequencies_hz(self) -> Array:
        frequencies = np.arange(self.hop + 1) * self.sample_rate_hz / (2 * self.hop)
        return frequencies[frequencies <= HIGHEST_HZ]


class Spectrogram:
    """Frame `k` covers the time from `k` to `k + 2` hops. The mean of frames is Welch's estimate."""

    def __init__(self, stft: Stft, channels: int) -> None:
        self._hop, self._bins = stft.hop, len(stft.frequencies_hz)
        self._window = np.hanning(2 * stft.hop + 1)[:-1].astype(np.float32)
        window_energy = 0.75 * stft.hop
        self._scale = np.full(stft.hop + 1, 2 / (stft.sample_rate_hz * window_energy))
        self._scale[[0, -1]] /= 2  # these two bins have no negative twin
        self._waiting = np.empty((channels, 0))

    def push(self, samples: Array) -> Array:
        """The power density of the frames that (channels, samples) completes, shape (channels, frames, bins)."""
        signal = np.concatenate([self._waiting, samples], axis=1)
        count = max(signal.shape[1] // self._hop - 1, 0)
        self._waiting = signal[:, count * self._hop :].copy()
        if count == 0:
            return np.empty((len(signal), 0, self._bins))
        frames = sliding_window_view(signal, 2 * self._hop, axis=1)[:, :: self._hop]
        # Once gravity and offsets are gone, single precision is enough, and twice as fast.
        centred = np.subtract(frames, frames.mean(axis=2, keepdims=True), out=np.empty(frames.shape, np.float32))
        centred *= self._window
        spectra = scipy.fft.rfft(centred, overwrite_x=True)[:, :, : self._bins].astype(np.complex128)
        return (spectra.real**2 + spectra.imag**2) * self._scale[: self._bins]
