"""Air-cut removal, as in "Federated Learning for Distributed CNC Tool Wear Prediction", section 3.2.

It serves that paper's presets and the models of release 0.1. It needs raw signals that start with 2,000 samples of air.
"""

from collections.abc import Sequence

import numpy as np
import pywt

from fedwear_common.arrays import Array
from fedwear_common.data.site import ChannelKind

WAVELET = "db4"
BASELINE_COEFFICIENTS = 1000
THRESHOLD = 10
FEWEST_ACTIVE_SAMPLES = 1000
MARGIN = 0.05

# The paper does not name its two channels. These kinds answer to cutting in the finest wavelet band, best first.
_PREFERRED: tuple[ChannelKind, ...] = ("vibration", "acoustic", "force", "moment", "current", "power", "other")


def active_cut(samples: Array, kinds: Sequence[ChannelKind]) -> slice:
    """Where the tool cuts in (channels, samples): what two channels agree on, or else the whole recording."""
    whole = slice(0, samples.shape[1])
    intervals = [active_interval(samples[channel]) for channel in _watched(kinds)]
    start = max((interval.start for interval in intervals), default=0)
    stop = min((interval.stop for interval in intervals), default=0)
    return slice(start, stop) if start < stop else whole


def active_interval(signal: Array) -> slice:
    """From the first to the last sample whose finest detail stands out from the recording's start, with a margin.

    A sample is active where (|d| - mean) / sd > THRESHOLD. Here d is its finest wavelet coefficient, and the mean and
    the standard deviation are those of the first BASELINE_COEFFICIENTS values of |d|.
    """
    # Of the paper's level-4 decomposition only D1 is used, and the first level alone gives the same D1.
    activity = np.abs(pywt.dwt(signal, WAVELET)[1])
    baseline = activity[:BASELINE_COEFFICIENTS]
    scores = (activity - baseline.mean()) / (baseline.std() + 1e-9)
    active = np.flatnonzero(np.repeat(scores > THRESHOLD, 2)[: len(signal)])
    if len(active) < FEWEST_ACTIVE_SAMPLES:
        return slice(0, len(signal))
    start, stop = int(active[0]), int(active[-1]) + 1
    margin = round(MARGIN * (stop - start))
    return slice(max(start - margin, 0), min(stop + margin, len(signal)))


def _watched(kinds: Sequence[ChannelKind]) -> list[int]:
    """Two channels, of different kinds where there are any."""
    return sorted(range(len(kinds)), key=lambda i: (kinds[:i].count(kinds[i]), _PREFERRED.index(kinds[i])))[:2]
