"""A recording's cutting operations, their spectra and the path of the spindle, in two streamed passes over the file."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedwear_client.life.vibration.edges import Detection, Span, coarse_bands, find_cutting
from fedwear_client.life.vibration.positions import LOWEST_RATE_HZ, Drives, Positions
from fedwear_client.life.vibration.stft import Array, Spectrogram, Stft
from fedwear_common.data.recordings import read_blocks
from fedwear_common.data.site import Channel, Source
from fedwear_common.data.units import factor
from fedwear_common.errors import Problem, UserError
from fedwear_common.signals.faults import LARGEST_VALUE, Fault, find_fault

_BLOCK = 2**18
_LEAST_SOUND_SHARE = 0.5
_USUAL = Detection()


@dataclass(frozen=True)
class Operation:
    """Times count from the start of the file.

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
    """Where no air cut stands out, `has_edges` is false and the whole recording is the one operation."""

    channels: tuple[Channel, ...]
    frequencies_hz: Array
    hop_s: float
    operations: tuple[Operation, ...]
    has_edges: bool
    positions: Positions | None

    @property
    def cutting_time_min(self) -> float:
        return sum(operation.duration_s for operation in self.operations) / 60


def vibration_of(channels: Sequence[Channel]) -> tuple[Channel, ...]:
    return tuple(channel for channel in channels if channel.kind == "vibration")


def axis_rows(channels: Sequence[Channel]) -> list[int] | None:
    """Which channels are the accelerations in X, Y and Z: those with such a unit, named as `acc_x`, `Ay` or `z axis`."""
    rows = []
    for axis in "xyz":
        named = re.compile(rf"{axis}$|(^|[\W_]){axis}[\W_]", re.IGNORECASE)
        rows.append([row for row, one in enumerate(channels) if named.search(one.name) and factor(one.unit, "mm/s2")])
    return [found[0] for found in rows] if all(len(found) == 1 for found in rows) else None


def analyse(source: Source, detection: Detection = _USUAL, *, with_positions: bool = False) -> Analysis:
    """Uses the vibration channels of `source`. Raises UserError if it has none, or cannot be read."""
    channels = vibration_of(source.channels)
    if not channels:
        raise UserError(
            Problem(str(source.path), "no channel is of the kind vibration", "Check [channels] in site.toml.")
        )
    stft, start_s = Stft(source.sample_rate_hz), source.start_s or 0.0
    axes = axis_rows(channels) if with_positions and source.sample_rate_hz >= LOWEST_RATE_HZ else None
    drives = Drives(source.sample_rate_hz) if axes else None

    spectrogram, bands, length = Spectrogram(stft, len(channels)), [], 0
    for samples in _blocks(source):
        length += samples.shape[1]
        bands.append(coarse_bands(stft, spectrogram.push(samples)))
        if axes and drives:
            drives.push(np.array([samples[row] * (factor(channels[row].unit, "mm/s2") or 1) for row in axes]))
    frames = sum(map(len, bands))
    if frames == 0:
        raise UserError(
            Problem(str(source.path), f"the recording has under {2 * stft.hop} samples", "Check the export.")
        )

    found = find_cutting(np.concatenate(bands), stft.hop_s, detection)
    spans = found or [(0, frames)]

    def time_s(frame: int) -> float:
        """An edge lies midway between the centres of two frames, unless it is the recording's own."""
        samples = 0 if frame == 0 else length if frame == frames else (frame + 0.5) * stft.hop
        return start_s + samples / source.sample_rate_hz

    operations = (
        Operation(time_s(first), time_s(last), density)
        for (first, last), density in zip(spans, _welch(source, stft, spans, frames), strict=True)
    )
    positions = drives.positions() if drives else None
    if positions:
        positions = replace(positions, time_s=positions.time_s + start_s)
    return Analysis(channels, stft.frequencies_hz, stft.hop_s, tuple(operations), bool(found), positions)


def _blocks(source: Source) -> Iterator[Array]:
    # A file without a header is matched to the channels by their order, so all are read.
    rows = [row for row, channel in enumerate(source.channels) if channel.kind == "vibration"]
    for block in read_blocks(source, _BLOCK):
        samples = block.samples[rows]
        samples[np.abs(samples) > LARGEST_VALUE] = np.nan
        if samples.size:
            yield samples


def _welch(source: Source, stft: Stft, spans: Sequence[Span], frames: int) -> Array:
    """The mean of the frames within each span, shape (spans, channels, bins)."""
    inner = np.array(spans)
    long_enough = inner[:, 1] - inner[:, 0] > 2
    inner[:, 0] += long_enough & (inner[:, 0] > 0)  # the frame on an edge is partly air
    inner[:, 1] -= long_enough & (inner[:, 1] < frames)
    channels = len(vibration_of(source.channels))
    sums, counts = np.zeros((len(spans), channels, len(stft.frequencies_hz))), np.zeros((len(spans), channels, 1))
    spectrogram, done = Spectrogram(stft, channels), 0
    for samples in _blocks(source):
        for signal in samples:
            if find_fault(signal) in (Fault.ABSURD, Fault.FLAT, Fault.CLIPPED):
                signal[:] = np.nan
        density = spectrogram.push(samples)
        for index in np.flatnonzero((inner[:, 0] < done + density.shape[1]) & (inner[:, 1] > done)):
            part = density[:, max(inner[index, 0] - done, 0) : inner[index, 1] - done]
            sums[index] += np.nansum(part, axis=1)
            counts[index] += np.isfinite(part[:, :, :1]).sum(axis=1)
        done += density.shape[1]
    is_sound = counts >= _LEAST_SOUND_SHARE * np.diff(inner)[:, :, None]
    return np.where(is_sound, sums / np.maximum(counts, 1), np.nan)
