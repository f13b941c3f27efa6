"""Reading a cut's recording, whole or in blocks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fedwear_common.data import limits
from fedwear_common.data.formats.catalogue import open_recording
from fedwear_common.data.formats.reader import Samples, Signal, UnreadableError
from fedwear_common.data.layout import ConflictError, Layout, layout_of, rate_conflict, start_of
from fedwear_common.data.site import Source
from fedwear_common.data.timing import timing_of

__all__ = ["ConflictError", "Recording", "read_blocks", "read_recording", "verified_layout"]


@dataclass(frozen=True)
class Recording:
    """`samples` is (channels, samples), in the order and units of the source's channels.

    A channel that the file lacks is all NaN, and named in `missing`.
    """

    samples: Samples
    sample_rate_hz: float
    missing: tuple[str, ...] = ()


def read_recording(source: Source) -> Recording:
    """Raises UserError for a file that cannot be read, and ConflictError for one that contradicts site.toml."""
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
    """Raises as `read_recording` would for what the file says about itself, but reads no more of it than that takes."""
    with open_recording(source.path) as contents:
        layout = layout_of(source.path, contents)
        layout.check(source, layout.locate(source.channels))
        if layout.time is not None:
            _check_times(source, layout.signals[layout.time], start_of(contents, layout.time))
        return layout


def _joined(pieces: list[Recording]) -> Recording:
    if len(pieces) == 1:
        return pieces[0]
    return replace(pieces[0], samples=np.concatenate([each.samples for each in pieces], axis=1))


def _pieces(source: Source) -> Iterator[Recording]:
    """At least one piece, each as large as the format's reader likes."""
    rate_hz = source.sample_rate_hz
    position = start = round((source.start_s or 0) * rate_hz)
    end = None if source.end_s is None else round(source.end_s * rate_hz)
    with open_recording(source.path) as contents:
        layout = layout_of(source.path, contents)
        indices = layout.locate(source.channels)
        layout.check(source, indices)
        missing = tuple(each.name for each, index in zip(source.channels, indices, strict=True) if index is None)
        wanted = sorted({index for index in (*indices, layout.time) if index is not None})
        for block in contents.blocks(wanted, start):
            if layout.time is not None:
                _check_times(source, layout.signals[layout.time], block[wanted.index(layout.time)])
            block = block if end is None else block[:, : max(0, end - position)]
            yield Recording(block if indices == wanted else _arranged(block, wanted, indices), rate_hz, missing)
            position += block.shape[1]
            if end is not None and position >= end:
                return
        if position == start and start:
            raise UnreadableError(f"ends before start_s, {source.start_s:g} s", "Count start_s from its first sample.")
        if position == start:
            raise UnreadableError("has no samples")


def _arranged(block: Samples, signals: list[int], indices: list[int | None]) -> Samples:
    samples = np.empty((len(indices), block.shape[1]))
    for row, index in zip(samples, indices, strict=True):
        row[:] = np.nan if index is None else block[signals.index(index)]
    return samples


def _check_times(source: Source, signal: Signal, times: Samples) -> None:
    timing = timing_of(signal, times)
    if timing and not timing.fits(source.sample_rate_hz):
        found_hz = timing.sample_rate_hz or timing.rate / (timing.unit_s or 1)
        raise ConflictError(rate_conflict(source, f"its time column gives {found_hz:.6g} Hz"))
