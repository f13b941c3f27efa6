"""Time, spectral and wavelet features of one channel. All are positive, so that their logarithms can grow."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pywt

from fedwear_common.arrays import Array
from fedwear_common.signals.paper_detector import WAVELET

AMPLITUDES = ("deviation", "rms", "peak-to-peak")
"""In the channel's unit. The first is the level by which a channel is judged dead."""
WAVELET_LEVELS = 4
BLOCKS = 16
SHORTEST_BLOCK = 128
SMALLEST_SHARE = 1e-6


def feature_names(band_edges_hz: Sequence[float]) -> tuple[str, ...]:
    """The amplitudes, then the features of shape, which a sensor's gain does not change."""
    bands = (f"{low:g} to {high:g} Hz" for low, high in pairwise(band_edges_hz))
    details = (f"wavelet detail {level + 1}" for level in range(WAVELET_LEVELS))
    return (*AMPLITUDES, "kurtosis", *bands, *details)


def features(signal: Array, sample_rate_hz: float, band_edges_hz: Sequence[float]) -> Array:
    """Each feature's median over blocks of the signal, which ignores entry, exit and the odd spike.

    Blocks that hold one value throughout, as an idle drive reports, say nothing about the cut and are skipped.
    """
    count = int(np.clip(len(signal) // SHORTEST_BLOCK, 1, BLOCKS))
    blocks = signal[: len(signal) // count * count].reshape(count, -1)
    moving = np.ptp(blocks, axis=1) > 0
    blocks = blocks[moving] if moving.any() else signal[None]

    centred = blocks - blocks.mean(axis=1, keepdims=True)
    squares = centred**2
    variance = np.maximum(squares.mean(axis=1), 1e-100)
    shares = np.column_stack([_band_shares(centred, sample_rate_hz, band_edges_hz), _detail_shares(centred)])
    per_block = np.column_stack(
        [
            np.sqrt(variance),
            np.sqrt((blocks**2).mean(axis=1)),
            np.ptp(blocks, axis=1),
            (squares**2).mean(axis=1) / variance**2,
            np.sqrt(np.maximum(shares, SMALLEST_SHARE)),
        ]
    )
    return np.maximum(np.median(per_block, axis=0), 1e-50)


def _band_shares(blocks: Array, sample_rate_hz: float, edges_hz: Sequence[float]) -> Array:
    """(blocks, bands): each band's share of the power."""
    power = np.abs(np.fft.rfft(blocks * np.hanning(blocks.shape[1]))) ** 2
    frequencies = np.fft.rfftfreq(blocks.shape[1], 1 / sample_rate_hz)
    bands = np.searchsorted(edges_hz, frequencies, side="left") - 1
    in_band = bands[:, None] == np.arange(max(len(edges_hz) - 1, 0))
    return power @ in_band / np.maximum(power.sum(axis=1, keepdims=True), 1e-100)


def _detail_shares(blocks: Array) -> Array:
    """(blocks, levels): each wavelet level's share of the energy, finest first."""
    approximation, energies = blocks, []
    for _ in range(WAVELET_LEVELS):
        approximation, detail = pywt.dwt(approximation, WAVELET, mode="periodization")
        energies.append((detail**2).sum(axis=1))
    return np.column_stack(energies) / np.maximum((blocks**2).sum(axis=1, keepdims=True), 1e-100)
