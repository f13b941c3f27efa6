"""A batch's inputs to the layers of `sensor-cnn`, as `SensorGradient` takes them: read, centred and scaled."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch

from fedwear_common.arrays import Array
from fedwear_common.models.networks.sensor_cnn import FOLD, LEAST_DEVIATION, Windows
from fedwear_common.task.task import Training

MOST_HELD_BYTES = 2**26

Selection = Sequence[tuple[Windows, Array]]
"""Some cuts, each with the numbers of the windows that are wanted of it."""


class LayerInputs(NamedTuple):
    """A row for each window. `folded` goes into the convolutions, and the others into the head."""

    folded: Array
    levels: Array
    context: Array
    has_signals: Array


def read_inputs(selection: Selection) -> LayerInputs:
    """Read the windows straight into one array, and do with them what `SignalEncoder` does before its layers."""
    bags, counts = [bag for bag, _ in selection], [len(parts) for _, parts in selection]
    raw = np.empty((sum(counts), bags[0].size, bags[0].channels), np.float32)
    for (bag, parts), end in zip(selection, accumulate(counts), strict=True):
        bag.read_into(raw[end - len(parts) : end], parts)
    sound, per_deviation, per_rms = np.concatenate([bag.scaling for bag in bags]).repeat(counts, axis=0).swapaxes(0, 1)
    context = np.concatenate([bag.context for bag in bags]).repeat(counts, axis=0)

    rows = raw.shape[1] // FOLD
    folded = raw[:, : rows * FOLD].reshape(len(raw), rows, -1)
    mean = _sum_by_channel(np.ones(rows, np.float32) @ folded, raw) / (rows * FOLD)
    shift, scale = (np.concatenate([each[:, None]] * FOLD, axis=2) for each in (-mean * per_deviation, per_deviation))
    in_place = torch.from_numpy(folded)
    torch.addcmul(torch.from_numpy(shift), in_place, torch.from_numpy(scale), out=in_place)

    long_rows = folded.reshape(len(raw), -1, folded.shape[2] * np.gcd(rows, 16))  # on which einsum is twice as fast
    deviation = np.sqrt(_sum_by_channel(np.einsum("wij,wij->wj", long_rows, long_rows), raw) / (rows * FOLD - 1))
    levels = np.concatenate([np.log(deviation + LEAST_DEVIATION) * sound, np.arcsinh(mean * per_rms)], axis=1)
    return LayerInputs(folded, levels, context, sound.max(axis=1, keepdims=True))


def _sum_by_channel(sums: Array, raw: Array) -> Array:
    """From a row for each window, in which the channels of `raw` repeat, to (windows, channels)."""
    windows, _, channels = raw.shape
    repeats = sums.reshape(windows, -1, channels)
    return np.ones(repeats.shape[1], np.float32) @ repeats


def is_worth_holding(bags: Sequence[Windows], training: Training) -> bool:
    """Whether a round uses each window at least twice on average, and all of them fit into `MOST_HELD_BYTES`."""
    windows = sum(map(len, bags))
    per_epoch = windows if training.windows_per_cut == "all" else len(bags) * training.windows_per_cut
    if not 0 < 2 * windows <= training.epochs * per_epoch:
        return False
    return windows * bags[0].size * bags[0].channels * np.float32().itemsize <= MOST_HELD_BYTES


class HeldInputs:
    """Those of all windows of some cuts, read once."""

    def __init__(self, bags: Sequence[Windows]) -> None:
        self._all = read_inputs([(bag, np.arange(len(bag))) for bag in bags])
        self._first_row = dict(zip(map(id, bags), accumulate(map(len, bags), initial=0), strict=False))

    def __call__(self, selection: Selection) -> LayerInputs:
        """The same as `read_inputs`."""
        rows = np.array([self._first_row[id(bag)] + part for bag, parts in selection for part in parts.tolist()])
        return LayerInputs(*(each.take(rows, axis=0) for each in self._all))
