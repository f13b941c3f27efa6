"""A cut's recording: its sample rate as the file states it, and the samples of the site's channels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from fedwear_common.data import limits
from fedwear_common.data.formats.catalogue import open_recording
from fedwear_common.data.formats.reader import Contents, Samples, Signal, UnreadableError
from fedwear_common.data.layout import LONGEST_DELAY_S, ConflictError, Layout, is_same_rate, layout_of, rate_conflict
from fedwear_common.data.site import Channel, Source
from fedwear_common.data.timing import HeldSignals, start_of, timing_of


def describe(path: Path, channels: tuple[Channel, ...] = ()) -> tuple[Layout, float | None]:
    """A file's layout, and the rate of the fastest of these channels (or of all), if it or a time column states it."""
    with open_recording(path) as contents:
        layout = layout_of(path, contents)
        indices = [index for index in (layout.locate(channels) if channels else layout.measured) if index is not None]
        if fastest_hz := max((layout.signals[index].sample_rate_hz or 0 for index in indices), default=0):
            return layout, float(f"{fastest_hz:.9g}")
        time = next((time for time in map(layout.time_of, indices) if time is not None), None)
        if time is None:
            return layout, None
        timing = timing_of(layout.signals[time], start_of(contents, time))
        return layout, timing.sample_rate_hz if timing else None


@dataclass(frozen=True)
class Recording:
    """The samples of a cut, or of a block of it.

    `samples` is (channels, samples), in the order and units of the source's channels.

    A channel that the file lacks is all NaN, and named in `missing`. One that was sampled more slowly holds each
    of its values until its next.
    """

    samples: Samples
    sample_rate_hz: float
    missing: tuple[str, ...] = ()


def read_recording(source: Source) -> Recording:
    """A cut's whole recording.

    Raises UserError for a file that cannot be read, and ConflictError for one that contradicts site.toml.
    """
    pieces, size = [], 0
    for piece in _pieces(source):
        pieces.append(piece)
        size += piece.samples.nbytes
        limits.refuse_above(limits.IN_MEMORY_BYTES, size, "bytes of samples in one cut", source.path)
    return _joined(pieces)


def read_blocks(source: Source, samples_per_block: int) -> Iterator[Recording]:
    """The same samples as `read_recording` gives, in blocks of which only the last may be shorter."""
    if samples_per_block < 1:
        raise ValueError("a block needs at least one sample")
    held: list[Recording] = []
    count = 0
    for piece in _pieces(source):
        held.append(piece)
        count += piece.samples.shape[1]
        if count >= samples_per_block:
            samples, count = _joined(held).samples, count % samples_per_block
            end = samples.shape[1] - count
            for start in range(0, end, samples_per_block):
                yield replace(piece, samples=samples[:, start : start + samples_per_block])
            held = [replace(piece, samples=samples[:, end:])]
    if count:
        yield _joined(held)


def verified_layout(source: Source) -> Layout:
    """A file's layout, checked against site.toml as `read_recording` would, with as little reading as that takes."""
    with open_recording(source.path) as contents:
        layout, indices = _located(source, contents)
        leader = _clocks(layout, indices, source.sample_rate_hz)[0]
        if leader.time is not None:
            _check_times(source, layout.signals[leader.time], start_of(contents, leader.time))
        return layout


def _located(source: Source, contents: Contents) -> tuple[Layout, list[int | None]]:
    """The file's layout, checked against site.toml, and the place in it of each of the source's channels."""
    layout = layout_of(source.path, contents)
    indices = layout.locate(source.channels)
    layout.check(source, indices)
    return layout, indices


def _joined(pieces: list[Recording]) -> Recording:
    if len(pieces) == 1:
        return pieces[0]
    return replace(pieces[0], samples=np.concatenate([each.samples for each in pieces], axis=1))


@dataclass(frozen=True)
class _Clock:
    """Signals that were sampled together, and their time column if that has to agree with the site's rate."""

    rate_hz: float
    start_s: float | None
    time: int | None
    indices: list[int]


def _clocks(layout: Layout, indices: list[int | None], site_rate_hz: float) -> list[_Clock]:
    """The chosen signals by their clocks. The first clock has the site's rate, and the others follow it."""
    together: dict[tuple[float, float | None], list[int]] = {}
    chosen = sorted({index for index in indices if index is not None})
    fastest_hz = max(layout.signals[index].sample_rate_hz or 0 for index in chosen)
    if not is_same_rate(fastest_hz, site_rate_hz):  # the file lacks the site's fastest channel, or states no rate
        fastest_hz = site_rate_hz
    for index in chosen:
        signal = layout.signals[index]
        together.setdefault((signal.sample_rate_hz or fastest_hz, signal.start_s), []).append(index)
    if all(rate_hz != fastest_hz for rate_hz, _ in together):
        unused = next(i for i in layout.measured if is_same_rate(layout.signals[i].sample_rate_hz or 0, site_rate_hz))
        together[fastest_hz, layout.signals[unused].start_s] = [unused]
    clocks = [_Clock(rate_hz, start_s, layout.time_of(own[0]), own) for (rate_hz, start_s), own in together.items()]
    return sorted(clocks, key=lambda clock: (-clock.rate_hz, -len(clock.indices)))


def _follower(contents: Contents, clock: _Clock, leader: _Clock) -> HeldSignals:
    delay_s = 0.0 if clock.start_s is None or leader.start_s is None else clock.start_s - leader.start_s
    lag = round(delay_s * clock.rate_hz) if abs(delay_s) <= LONGEST_DELAY_S else 0
    return HeldSignals(partial(contents.blocks, clock.indices), len(clock.indices), clock.rate_hz / leader.rate_hz, lag)


def _pieces(source: Source) -> Iterator[Recording]:
    """At least one piece, each as large as the format's reader likes."""
    rate_hz = source.sample_rate_hz
    position = start = round((source.start_s or 0) * rate_hz)
    end = None if source.end_s is None else round(source.end_s * rate_hz)
    with open_recording(source.path) as contents:
        layout, indices = _located(source, contents)
        missing = tuple(each.name for each, index in zip(source.channels, indices, strict=True) if index is None)
        leader, *others = _clocks(layout, indices, rate_hz)
        followers = [_follower(contents, clock, leader) for clock in others]
        leading = sorted({index for index in (*leader.indices, leader.time) if index is not None})
        rows = [*leading, *(index for clock in others for index in clock.indices)]
        for block in contents.blocks(leading, start):
            if leader.time is not None:
                _check_times(source, layout.signals[leader.time], block[leading.index(leader.time)])
            if end is not None:
                block = block[:, : max(0, end - position)]
            if followers:
                block = np.vstack([block, *(each.held(position, block.shape[1]) for each in followers)])
            yield Recording(_arranged(block, rows, indices), rate_hz, missing)
            position += block.shape[1]
            if end is not None and position >= end:
                return
        if position == start and start:
            raise UnreadableError(f"ends before start_s, {source.start_s:g} s", "Count start_s from its first sample.")
        if position == start:
            raise UnreadableError("has no samples")


def _arranged(block: Samples, signals: list[int], indices: list[int | None]) -> Samples:
    """The block, whose rows are `signals`, with a row for each of `indices` instead."""
    if indices == signals:
        return block
    samples = np.empty((len(indices), block.shape[1]))
    for row, index in zip(samples, indices, strict=True):
        row[:] = np.nan if index is None else block[signals.index(index)]
    return samples


def _check_times(source: Source, signal: Signal, times: Samples) -> None:
    timing = timing_of(signal, times)
    if timing and not timing.fits(source.sample_rate_hz):
        found_hz = timing.sample_rate_hz or timing.rate / (timing.unit_s or 1)
        raise ConflictError(rate_conflict(source, f"its time column gives {found_hz:.6g} Hz"))
