import tracemalloc

import numpy as np
import pandas as pd
import pytest

from fedwear_common.data.site import Channel, Source
from fedwear_common.signals import summary
from fedwear_common.signals.faults import Fault
from fedwear_common.signals.summary import Reader
from fedwear_common.task.task import ChannelInput, Inputs

INPUTS = Inputs(
    sample_rate_hz=1000, band_edges_hz=(0, 100, 500), channels=[ChannelInput(name="F", kind="force", unit="N")]
)
READER = Reader.of(INPUTS, air_cut_removal=True)


def write(path, *, amplitude=100.0, rate_hz=1000, unit="N", seconds=8):
    time = np.arange(seconds * rate_hz) / rate_hz
    pd.DataFrame({"F": amplitude * (2 + np.sin(2 * np.pi * 31 * time) + np.sin(2 * np.pi * 173 * time))}).to_parquet(
        path
    )
    return Source(path, (Channel("F", "force", unit),), rate_hz)


def test_another_unit_and_a_faster_rate_give_the_same_features(tmp_path):
    sources = [write(tmp_path / "a.parquet"), write(tmp_path / "b.parquet", amplitude=0.1, unit="kN", rate_hz=2500)]
    found = READER.summarise(sources)
    np.testing.assert_allclose(found.features[1], found.features[0], rtol=0.01)
    assert found.duration_s.tolist() == [8, 8]


def test_a_bad_file_is_named_and_does_not_stop_the_rest(tmp_path):
    broken, good = write(tmp_path / "broken.parquet"), write(tmp_path / "good.parquet")
    broken.path.write_bytes(b"PAR1 nonsense")
    found = READER.summarise([broken, None, write(tmp_path / "slow.parquet", rate_hz=500), good])
    assert "broken.parquet" in found.unreadable[0][0].place
    assert "500 Hz" in found.unreadable[2][0].cause
    assert found.faults[:, 0].tolist() == [Fault.ABSENT] * 3 + [Fault.NONE]


def test_a_file_is_read_again_only_when_it_or_a_setting_changes(tmp_path, monkeypatch):
    reads, read = [], summary.read_recording
    monkeypatch.setattr(summary, "read_recording", lambda source: reads.append(source) or read(source))
    source = write(tmp_path / "a.parquet")
    first = READER.summarise([source]).levels
    summary._summary.cache_clear()
    assert READER.summarise([source]).levels == first
    assert len(reads) == 1
    Reader.of(INPUTS, air_cut_removal=False).summarise([source])
    assert len(reads) == 2
    assert READER.summarise([write(source.path, amplitude=200)]).levels == pytest.approx(2 * first)


def test_fewer_channels_of_a_file_need_no_second_reading(tmp_path, monkeypatch):
    reads, read = [], summary.read_recording
    monkeypatch.setattr(summary, "read_recording", lambda source: reads.append(source) or read(source))
    source, twin = write(tmp_path / "a.parquet", rate_hz=2500), write(tmp_path / "b.parquet", rate_hz=2500)
    more = INPUTS.model_copy(update={"channels": (ChannelInput(name="G", kind="force"), *INPUTS.channels)})

    Reader.of(more, air_cut_removal=True).summarise([source])
    found = READER.summarise([source, twin])

    assert reads == [source, twin]
    np.testing.assert_array_equal(found.features[0], found.features[1])


def test_a_damaged_or_unwritable_cache_changes_no_result(tmp_path, monkeypatch):
    source = write(tmp_path / "a.parquet")
    monkeypatch.setenv("FEDWEAR_CACHE", str(tmp_path / "cache"))
    expected = READER.signals(source).copy()
    (entry,) = (tmp_path / "cache").rglob("*.npy")
    entry.write_bytes(entry.read_bytes()[:200])
    np.testing.assert_array_equal(READER.signals(source), expected)
    monkeypatch.setenv("FEDWEAR_CACHE", str(source.path / "not a folder"))
    np.testing.assert_array_equal(READER.signals(source), expected)


def test_no_recording_stays_in_memory(tmp_path):
    sources = [write(tmp_path / f"{n}.parquet", seconds=50) for n in range(21)]
    READER.summarise(sources[:1])
    tracemalloc.start()
    kept = READER.summarise(sources[1:])
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(kept.levels) == 20
    assert held < 50_000 * 8
