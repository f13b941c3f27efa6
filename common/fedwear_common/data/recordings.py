"""Reading a cut's recording."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fedwear_common.data.site import Source
from fedwear_common.errors import Problem, UserError


@dataclass(frozen=True)
class Recording:
    """`samples` has the shape (channels, samples). A channel named in `missing` is all NaN."""

    samples: NDArray[np.float64]
    sample_rate_hz: float
    missing: tuple[str, ...] = ()


def read_recording(source: Source) -> Recording:
    import pyarrow.csv
    import pyarrow.parquet

    try:
        parquet = source.path.suffix == ".parquet"
        table = pyarrow.parquet.ParquetFile(source.path).read() if parquet else pyarrow.csv.read_csv(source.path)
        samples = np.full((len(source.channels), table.num_rows), np.nan)
        missing = []
        for row, channel in zip(samples, source.channels, strict=True):
            if (column := channel.column or channel.name) in table.column_names:
                row[:] = table[column].to_numpy()
            else:
                missing.append(channel.name)
    except (OSError, ValueError) as error:
        raise UserError(Problem(str(source.path), f"cannot be read: {error}", "Export it again.")) from error
    rate = source.sample_rate_hz
    end = None if source.end_s is None else round(source.end_s * rate)
    return Recording(samples[:, round((source.start_s or 0) * rate) : end], rate, tuple(missing))


def read_blocks(source: Source, samples_per_block: int) -> Iterator[Recording]:
    whole = read_recording(source)
    for start in range(0, whole.samples.shape[1], samples_per_block):
        yield Recording(whole.samples[:, start : start + samples_per_block], whole.sample_rate_hz, whole.missing)
