"""The short-time Fourier transform of a signal that arrives in blocks, a store for its frames, and their edges."""

from dataclasses import dataclass
from typing import IO

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from fedwear_common.arrays import Array
from fedwear_common.signals.edges import HOP_S, Span

HIGHEST_HZ = 6000.0  # the range of the paper's spectra (its table 1)
_SHORTEST_HOP = 32

Edges = tuple[float, float]
"""A span to fractions of a frame. The edge `k` lies midway between the centres of frames `k - 1` and `k`."""


@dataclass(frozen=True)
class Stft:
    """The layout of a short-time Fourier transform: Hann windows that overlap by half.

    They last 40 ms, so that the bins are 25 Hz apart, or 64 samples if that is longer.

    >>> stft = Stft(sample_rate_hz=10_000)
    >>> stft.hop, stft.frequencies_hz[:3]
    (200, array([ 0., 25., 50.]))
    """

    sample_rate_hz: float

    @property
    def hop(self) -> int:
        """The samples from one frame to the next, which is half a window."""
        return max(round(HOP_S * self.sample_rate_hz), _SHORTEST_HOP)

    @property
    def hop_s(self) -> float:
        return self.hop / self.sample_rate_hz

    @property
    def frequencies_hz(self) -> Array:
        """The centres of the bins, up to 6 kHz or the Nyquist frequency."""
        frequencies = np.arange(self.hop + 1) * self.sample_rate_hz / (2 * self.hop)
        return frequencies[frequencies <= HIGHEST_HZ]


class Spectrogram:
    """Turns blocks of samples into frames of power density, whose mean is Welch's estimate.

    Frame `k` covers the time from `k` to `k + 2` hops.
    """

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


_BANDS = 16
_DRIVES_BELOW_HZ = 75.0  # the accelerations of the axes are no sign of cutting
_PLATEAU_FRAMES = 8
_FIRST_SHARE = 0.04


def coarse_bands(stft: Stft, density: Array) -> Array:
    """What is kept of (channels, frames, bins) for finding edges: the power in a few bands, shape (frames, bands)."""
    frequencies = stft.frequencies_hz
    lowest = int(np.searchsorted(frequencies, min(_DRIVES_BELOW_HZ, frequencies[-1] / 8)))
    starts = np.unique(np.linspace(lowest, len(frequencies), _BANDS + 1)[:-1].astype(int))
    return np.add.reduceat(np.nansum(density, axis=0), starts, axis=1).astype(np.float32)


def sharpened(power: Array, span: Span) -> Edges:
    """How much of a window a cut fills shows in the power of that frame, which places an edge within the hop."""
    first, last = span
    if last - first < _PLATEAU_FRAMES:
        return span
    late = early = 0.0
    if first >= 2:
        late = _delay(power[first - 2 : first + _PLATEAU_FRAMES])
    if last + 2 <= len(power):
        early = _delay(power[last - _PLATEAU_FRAMES : last + 2][::-1])
    return first + late, last - early


def _delay(rising: Array) -> float:
    """From two quiet frames and some loud ones: by how many hops the edge comes later than between the two kinds."""
    plateau = np.median(rising[4:]) - rising[0]
    if plateau <= 0:
        return 0.0
    shares = (rising - rising[0]) / plateau
    frame = int(np.argmax(shares >= _FIRST_SHARE))
    # The share of a Hann window's energy in its last part. Near 1, chance decides more than the edge does.
    hops = np.linspace(0, 1.4, 29)
    energy = hops / 2 - 2 * np.sin(np.pi * hops) / (3 * np.pi) + np.sin(2 * np.pi * hops) / (12 * np.pi)
    return frame - 0.5 - float(np.interp(shares[frame], energy, hops))


_FRAMES_PER_READ = 1024
_LEAST_SOUND_SHARE = 0.5


class FrameStore:
    """Frames that wait, in a file, until the operations that they are averaged over are known."""

    def __init__(self, file: IO[bytes], channels: int, bins: int) -> None:
        self._file, self._shape = file, (channels, bins)
        self._frame_bytes = channels * bins * np.dtype(np.float32).itemsize

    def append(self, density: Array) -> None:
        """Add frames of shape (channels, frames, bins), NaN where a channel is faulty."""
        self._file.write(density.swapaxes(0, 1).astype(np.float32).tobytes())

    def mean(self, first: int, last: int) -> Array:
        """The mean of frames, shape (channels, bins). A channel that is faulty in most of them is NaN."""
        sums, counts = np.zeros(self._shape), np.zeros(self._shape)
        self._file.seek(first * self._frame_bytes)
        for start in range(first, last, _FRAMES_PER_READ):
            content = self._file.read(min(_FRAMES_PER_READ, last - start) * self._frame_bytes)
            frames = np.frombuffer(content, np.float32).reshape(-1, *self._shape)
            sums += np.nansum(frames, axis=0, dtype=np.float64)
            counts += np.isfinite(frames).sum(axis=0)
        return np.where(counts > _LEAST_SOUND_SHARE * (last - first), sums / np.maximum(counts, 1), np.nan)
