"""A recording's cutting operations, their spectra and the path of the spindle, in one streamed pass over the file."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fedwear_client.machining.vibration.edges import Detection, Edges, coarse_bands, find_cutting
from fedwear_client.machining.vibration.positions import LOWEST_RATE_HZ, Drives, Positions
from fedwear_client.machining.vibration.stft import FrameStore, Spectrogram, Stft
from fedwear_common.arrays import Array
from fedwear_common.data.recordings import read_blocks
from fedwear_common.data.site import Channel, Source
from fedwear_common.data.units import factor
from fedwear_common.errors import Problem, UserError
from fedwear_common.signals.faults import LARGEST_VALUE, Fault, find_fault

_BLOCK = 2**18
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

    channels: tuple[Channel, ...]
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
        rows.append([row for row, one in enumerate(channels) if named.search(one.name) and factor(one.unit, "mm/s2")])
    return [found[0] for found in rows] if all(len(found) == 1 for found in rows) else None


def analyse(source: Source, detection: Detection = _USUAL, *, with_positions: bool = False) -> Analysis:
    """Find the operations in the vibration channels of `source`. Raises UserError if it has none, or is unreadable."""
    channels = vibration_of(source.channels)
    if not channels:
        cause = "no channel is of the kind vibration"
        raise UserError(Problem(str(source.path), cause, "Check [channels] in site.toml."))
    stft, start_s = Stft(source.sample_rate_hz), source.start_s or 0.0
    axes, drives = axis_rows(channels), None
    if axes and with_positions and source.sample_rate_hz >= LOWEST_RATE_HZ:
        drives = Drives(source.sample_rate_hz, start_s)

    spectrogram, bands, length = Spectrogram(stft, len(channels)), [], 0
    with FrameStore(len(channels), len(stft.frequencies_hz)) as store:
        for samples in _blocks(source):
            length += samples.shape[1]
            density = spectrogram.push(samples)
            bands.append(coarse_bands(stft, density))
            density[[_is_faulty(signal) for signal in samples]] = np.nan
            store.append(density)
            if axes and drives:
                drives.push(np.array([samples[row] * (factor(channels[row].unit, "mm/s2") or 1) for row in axes]))
        frames = sum(map(len, bands))
        if frames == 0:
            cause = f"the recording has under {2 * stft.hop} samples"
            raise UserError(Problem(str(source.path), cause, "Check the export, start_s and end_s."))
        found = find_cutting(np.concatenate(bands), stft.hop_s, detection)
        spans = found or [(0, frames)]
        densities = [store.mean(*_within(span, frames)) for span in spans]

    def time_s(frame: float) -> float:
        ends: dict[float, int] = {0: 0, frames: length}  # the outer edges are the recording's own
        samples = ends.get(frame, (frame + 0.5) * stft.hop)
        return start_s + samples / source.sample_rate_hz

    operations = (
        Engagement(time_s(first), time_s(last), density)
        for (first, last), density in zip(spans, densities, strict=True)
    )
    positions = drives.positions() if drives else None
    return Analysis(channels, stft.frequencies_hz, stft.hop_s, tuple(operations), bool(found), positions)


def _blocks(source: Source) -> Iterator[Array]:
    # A file without a header is matched to the channels by their order, so all are read.
    rows = [row for row, channel in enumerate(source.channels) if channel.kind == "vibration"]
    for block in read_blocks(source, _BLOCK):
        samples = block.samples[rows]
        samples[np.abs(samples) > LARGEST_VALUE] = np.nan
        if samples.size:
            yield samples


def _is_faulty(signal: Array) -> bool:
    """Whether a block is faulty, judged from a sample and the extremes, which takes a fraction of the time."""
    odd_step = len(signal) // _FAULT_SAMPLES | 1
    sample = np.append(signal[::odd_step], [np.fmin.reduce(signal), np.fmax.reduce(signal)])
    return find_fault(sample) in (Fault.ABSURD, Fault.FLAT, Fault.CLIPPED)


def _within(span: Edges, frames: int) -> tuple[int, int]:
    """The whole frames of a span, less those on its edges, which are partly air."""
    first, last = round(span[0]), round(span[1])
    has_room = last - first > 2
    if has_room and first > 0:
        first += 1
    if has_room and last < frames:
        last -= 1
    return first, last
