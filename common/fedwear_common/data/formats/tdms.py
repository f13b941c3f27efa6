"""National Instruments' TDMS, scaled as the file says. A file that was cut short gives what it has."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from nptdms import TdmsChannel, TdmsFile
from nptdms.log import log_manager

from fedwear_common.data import limits
from fedwear_common.data.formats.reader import Contents, Series, contents_of, signal_named, stated_rate_hz

log_manager.set_level(logging.CRITICAL)  # it would print about every interrupted recording


@contextmanager
def open_file(path: Path) -> Iterator[Contents]:
    """The channels of numbers and times, of all groups."""
    # Given an open file, the library ignores a .tdms_index beside it, which is stale after an interruption.
    with path.open("rb") as stream, TdmsFile.open(stream) as file:
        channels = [each for group in file.groups() for each in group.channels() if len(each)]
        limits.refuse_expansion(path, 8 * sum(map(len, channels)))
        rate_hz = stated_rate_hz(file.properties)
        yield contents_of([_series(each, rate_hz) for each in channels if each.dtype.kind in "iufM"])


def _series(channel: TdmsChannel, file_rate_hz: float | None) -> Series:
    properties = channel.properties
    step_s = float(properties.get("wf_increment", 1))  # 1 is LabVIEW's default for data without timing
    rate_hz = stated_rate_hz(properties) or file_rate_hz
    if step_s > 0 and step_s != 1:
        rate_hz = 1 / step_s
    unit = properties.get("unit_string") or properties.get("NI_UnitDescription") or ""
    signal = signal_named(channel.name, str(unit), rate_hz, channel.group_name)
    if channel.dtype.kind == "M":
        first, second = channel[0], np.timedelta64(1, "s")
        return Series(replace(signal, is_clock=True), len(channel), lambda a, b: (channel[a:b] - first) / second)
    return Series(signal, len(channel), lambda start, stop: channel[start:stop])
