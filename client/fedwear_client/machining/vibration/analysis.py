"""A recording's cutting operations and spectra, from one streamed pass, and the volume along the spindle's path."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fedwear_client.machining.stock import Cutter, Pass, ShapeError, Stock, sweep
from fedwear_client.machining.vibration.positions import LOWEST_RATE_HZ, Drives, Positions
from fedwear_client.machining.vibration.stft import Edges, FrameStore, Spectrogram, Stft, coarse_bands, sharpened
from fedwear_common.arrays import Array
from fedwear_common.data.recordings import read_blocks
from fedwear_common.data.site import Channel, Source
from fedwear_common.data.units import factor
from fedwear_common.errors import Problem, UserError
from fedwear_common.signals.air_cut import Levels
from fedwear_common.signals.edges import Detection, changing_power, find_cutting, without_idling
from fedwear_common.signals.faults import LARGEST_VALUE, Fault, find_fault

_BLOCK = 2**18
_FRAMES_IN_MEMORY_BYTES = 2**24
_FAULT_SAMPLES = 2**15
_USUAL = Detection()


@dataclass(frozen=True)
class Engagement:
    """One stretch of time in which the tool cuts. Times count from the start of the file.

    `density` is Welch's power spectral density, shape (channels, bins), in the square of each channel's unit per hertz.
    A channel that is faulty for most of the operation is NaN.
    """

    start_s: float
    end_s: float
    density: Array

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s


@dataclass(frozen=True)
class Analysis:
    """The cutting operations of a recording, and the path of the spindle if it was asked for and could be found.

    Where no air cut stands out, `has_edges` is false and the whole recording is the one operation.
    """

    frequencies_hz: Array
    hop_s: float
    operations: tuple[Engagement, ...]
    has_edges: bool
    positions: Positions | None

    @property
    def cutting_time_min(self) -> float:
        """The duration of all operations together."""
        return sum(operation.duration_s for operation in self.operations) / 60


def vibration_of(channels: Sequence[Channel]) -> tuple[Channel, ...]:
    """The channels of the kind `vibration`."""
    return tuple(channel for channel in channels if channel.kind == "vibration")


def axis_rows(channels: Sequence[Channel]) -> list[int] | None:
    """The channels of the accelerations in X, Y and Z: by their unit, and names like `acc_x`, `Ay` or `z axis`."""
    rows = []
    for axis in "xyz":
        named = re.compile(rf"{axis}$|(^|[\W_]){axis}[\W_]", re.IGNORECASE)
        found = [row for row, one in enumerate(channels) if named.search(one.name) and factor(one.unit, "mm/s2")]
        if len(found) != 1:
            return None
        rows += found
    return rows


def analyse(source: Source, detection: Detection | None = _USUAL, *, with_positions: bool = False) -> Analysis:
    """Find the operations in the vibration channels of `source`. Raises UserError if it has none, or is unreadable.

    Without a `detection`, the recording is of one cut, and its operations are those of air-cut removal.
    """
    channels = vibration_of(source.channels)
    if not channels:
        cause = "no channel is of the kind vibration"
        raise UserError(Problem(str(source.path), cause, "Check [channels] in site.toml."))
    stft, start_s = Stft(source.sample_rate_hz), source.start_s or 0.0
    axes, drives = axis_rows(channels), None
    if axes and with_positions and source.sample_rate_hz >= LOWEST_RATE_HZ:
        drives = Drives(source.sample_rate_hz, start_s)

    spectrogram, levels = Spectrogram(stft, len(channels)), Levels(source.sample_rate_hz)
    bands, length, frames = [], 0, 0
    with tempfile.SpooledTemporaryFile(_FRAMES_IN_MEMORY_BYTES) as file:
        store = FrameStore(file, len(channels), len(stft.frequencies_hz))
        for block in _blocks(source):
            samples = _vibration_in(block, source)
            length += samples.shape[1]
            density = spectrogram.push(samples)
            frames += density.shape[1]
            if detection:
                bands.append(coarse_bands(stft, density))
            else:
                levels.push(block)
            density[[_is_faulty(signal) for signal in samples]] = np.nan
            store.append(density)
            if axes and drives:
                drives.push(np.array([samples[row] * (factor(channels[row].unit, "mm/s2") or 1) for row in axes]))
        if frames == 0:
            cause = f"the recording has under {2 * stft.hop} samples"
            raise UserError(Problem(str(source.path), cause, "Check the export, start_s and end_s."))
        if detection:
            power = changing_power(np.concatenate(bands), stft.hop_s, detection)
            runs = find_cutting(power, stft.hop_s, detection)
            found = [sharpened(power, span) for span in without_idling(power, runs, stft.hop_s, detection)]
        else:
            edge_at = {0: 0, length: frames}
            ends = ((stretch.start, stretch.stop) for stretch in levels.cutting())
            found = [(edge_at.get(a, a / stft.hop - 0.5), edge_at.get(b, b / stft.hop - 0.5)) for a, b in ends]

        def time_s(frame: float) -> float:
            ends: dict[float, int] = {0: 0, frames: length}  # the outer edges are the recording's own
            samples = ends.get(frame, (frame + 0.5) * stft.hop)
            return start_s + samples / source.sample_rate_hz

        operations = []
        for first, last in found or [(0, frames)]:
            operations.append(Engagement(time_s(first), time_s(last), store.mean(*_within((first, last), frames))))
    positions = drives.positions() if drives else None
    return Analysis(stft.frequencies_hz, stft.hop_s, tuple(operations), bool(found), positions)


def _blocks(source: Source) -> Iterator[Array]:
    # A file without a header is matched to the channels by their order, so all are read.
    return (block.samples for block in read_blocks(source, _BLOCK) if block.samples.size)


def _vibration_in(block: Array, source: Source) -> Array:
    samples = block[[channel.kind == "vibration" for channel in source.channels]]
    samples[np.abs(samples) > LARGEST_VALUE] = np.nan
    return samples


def _is_faulty(signal: Array) -> bool:
    """Whether a block is faulty, judged from a sample and the extremes, which takes a fraction of the time."""
    odd_step = len(signal) // _FAULT_SAMPLES | 1
    sample = np.append(signal[::odd_step], [np.fmin.reduce(signal), np.fmax.reduce(signal)])
    return find_fault(sample) in (Fault.ABSURD, Fault.FLAT, Fault.CLIPPED)


def _within(span: Edges, frames: int) -> tuple[int, int]:
    """The whole frames of a span, less those on its edges, which are partly air."""
    first, last = round(span[0]), min(round(span[1]), frames)
    has_room = last - first > 2
    if has_room and first > 0:
        first += 1
    if has_room and last < frames:
        last -= 1
    return first, last


_MOST_DRIFT = np.array([0.25, 0.25, 0.05])  # of the tool's diameter sideways, and of the depth in Z
_ENTRY_S = 0.1
_SLOWEST_ENTRY_MM_S = 0.5
_POINTS_PER_DIAMETER = 10
_CORNER_S = 0.3  # a change of velocity counts as the path that it would cover in this time


def volumes_from_positions(analysis: Analysis, cutter: Cutter | None) -> list[float] | None:
    """The cubic millimetres of each operation, in solid material whose top is where the tool first touches it.

    None where the tool's shape is unknown; where it came from the side, so that the top is unknown; where the path may
    have drifted too far; and where the spindle did not move in both X and Y.
    """
    positions = analysis.positions
    if cutter is None or positions is None or not analysis.has_edges:
        return None
    touch_s = analysis.operations[0].start_s
    above_mm, top_mm = np.interp([touch_s - _ENTRY_S, touch_s], positions.time_s, positions.mm[2])
    if above_mm - top_mm < _SLOWEST_ENTRY_MM_S * _ENTRY_S:
        return None
    paths = [_path(positions, operation, cutter) for operation in analysis.operations]
    points = np.concatenate(paths)
    scale_mm = np.array([cutter.diameter_mm, cutter.diameter_mm, top_mm - points[:, 2].min()])
    if np.any(positions.drift_mm > _MOST_DRIFT * scale_mm):
        return None
    if np.any(np.ptp(points[:, :2], axis=0) < 3 * positions.drift_mm[:2] + cutter.diameter_mm / 10):
        return None  # the table may carry this axis, and a sensor on the spindle does not feel that
    try:
        removals = sweep(Stock.below(float(top_mm)), [[Pass(cutter, [path]) for path in paths]])
    except ShapeError:
        return None
    return [removal.volume_mm3 for removal in removals]


def _path(positions: Positions, operation: Engagement, cutter: Cutter) -> Array:
    """Shape (points, 3): a point for each tenth of the tool's diameter along the path, and more in its corners."""
    first, last = np.searchsorted(positions.time_s, [operation.start_s, operation.end_s])
    points = positions.mm[:, max(first - 1, 0) : last + 1].T
    travel_mm = np.diff(points, axis=0, prepend=points[:1])
    turns_mm_s = np.diff(travel_mm, axis=0, prepend=travel_mm[:1]) / (positions.time_s[1] - positions.time_s[0])
    steps_mm = np.linalg.norm(travel_mm, axis=1) + _CORNER_S * np.linalg.norm(turns_mm_s, axis=1)
    _, kept = np.unique(np.cumsum(steps_mm) // (cutter.diameter_mm / _POINTS_PER_DIAMETER), return_index=True)
    return points[[*kept, -1]]
