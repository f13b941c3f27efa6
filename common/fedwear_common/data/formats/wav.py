"""WAV. Its channels have no names, and whole-number samples are scaled so that full range is ±1."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import soundfile

from fedwear_common.data.formats.reader import BLOCK_VALUES, Contents, Samples, Signal


@contextmanager
def open_file(path: Path) -> Iterator[Contents]:
    """The channels of a file, at the sample rate that it states."""
    with soundfile.SoundFile(path) as file:

        def blocks(indices: Sequence[int], start: int) -> Iterator[Samples]:
            file.seek(min(start, file.frames))
            while len(frames := file.read(BLOCK_VALUES // file.channels, dtype="float64", always_2d=True)):
                yield frames.T[list(indices)]

        yield Contents((Signal(None, None, float(file.samplerate)),) * file.channels, blocks)
