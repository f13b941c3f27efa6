from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedwear.shop.sensors import FAULTS, spoil
from fedwear_common.data.folder.loading import load_site
from fedwear_common.data.recordings import read_recording
from fedwear_common.history.history import histories
from fedwear_common.models.inputs import with_inputs
from fedwear_common.models.model import Card
from fedwear_common.signals.air_cut import Levels, cutting_in
from fedwear_common.signals.inspection import own_signals
from fedwear_common.signals.summary import Reader
from fedwear_common.task.files import load_task
from fedwear_common.task.task import Signals, Task

LENGTH = 40_000
WHOLE = [slice(0, LENGTH)]
SENSORS = {
    "vibration": lambda load, noise, tooth: 9.81 + noise * (1 + 20 * load),
    "vibration under a hum": lambda load, noise, tooth: 40 * np.sin(np.arange(LENGTH) / 9) + noise * (1 + 30 * load),
    "envelope": lambda load, noise, tooth: 10 + 30 * load + noise * (1 + load),
    "force against its offset": lambda load, noise, tooth: 500 - 200 * load * (1 + tooth) + noise,
    "direct current": lambda load, noise, tooth: 100 + 40 * load + noise,
    "alternating current": lambda load, noise, tooth: (10 + 150 * load) * tooth + noise,
    "clipped current": lambda load, noise, tooth: np.minimum(100 + 90 * load + noise, 150),
}
RATES_HZ = st.sampled_from([10, 250, 1637, 5000])
SEEDS = st.integers(0, 1000)


def during(start, stop):
    return ((np.arange(LENGTH) >= start) & (np.arange(LENGTH) < stop)).astype(float)


def sensed(sensors, load, seed=0):
    random, tooth = np.random.default_rng(seed), np.sin(0.9 * np.arange(LENGTH))
    return np.array([SENSORS[name](load, random.standard_normal(LENGTH), tooth) for name in sensors])


def edges(stretches):
    return [edge for stretch in stretches for edge in (stretch.start, stretch.stop)]


@given(
    st.lists(st.sampled_from(list(SENSORS)), min_size=1, max_size=4),
    st.sampled_from([(7013, LENGTH), (0, 31_007), (5003, 36_011), (21_001, 33_003)]),
    RATES_HZ,
    st.sampled_from([1e-9, -1.0, 1e6]),
    SEEDS,
)
def test_the_edges_are_found_in_any_sensor_rate_and_unit(sensors, cut, rate_hz, unit, seed):
    samples = unit * sensed(sensors, during(*cut), seed)
    frame = max(32, 0.02 * rate_hz)
    assert edges(cutting_in(samples, rate_hz)) == pytest.approx(cut, abs=2 * frame)


@given(st.lists(st.sampled_from(list(SENSORS)), min_size=1, max_size=4), RATES_HZ, SEEDS)
def test_a_recording_without_air_stays_whole(sensors, rate_hz, seed):
    assert cutting_in(sensed(sensors, np.ones(LENGTH), seed), rate_hz) == WHOLE


@pytest.mark.parametrize(
    "samples",
    [
        pytest.param(sensed(["vibration"] * 2, 1 + 4 * during(9000, 20_000)), id="a rough stretch"),
        pytest.param(
            sensed(["vibration"] * 3, np.ones(LENGTH)) * (1 + np.outer([50, 0, 0], during(5000, 35_000))),
            id="one sensor rattles",
        ),
        pytest.param(sensed(["direct current"], np.linspace(1, 3, LENGTH)), id="drift"),
        pytest.param(sensed(["direct current"], np.arange(LENGTH) // 3000 % 2), id="an axis along a contour"),
        pytest.param(sensed(["vibration"], 1 - during(9000, 12_000)), id="a pause"),
        pytest.param(np.where(during(0, 36_000), sensed(["vibration"], 1), np.nan), id="an empty end"),
        pytest.param(np.zeros((2, LENGTH)), id="flat"),
        pytest.param(np.full((2, LENGTH), np.inf), id="infinite"),
    ],
)
def test_what_is_no_air_cut_removes_nothing(samples):
    assert cutting_in(samples, 1000) == WHOLE


@pytest.mark.parametrize("length", [0, 1, 40, 300])
def test_a_very_short_recording_stays_whole(length):
    assert cutting_in(sensed(["vibration"], during(100, 200))[:, :length], 1000) == [slice(0, length)]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_channel_does_not_move_the_edges(fault):
    samples = sensed(["force against its offset", "envelope", "vibration", "vibration"], during(6400, 32_000))
    assert cutting_in(spoil(samples, fault), 1000) == [slice(6400, 32_000)]


def test_a_spindle_that_starts_and_idles_is_not_cutting():
    samples = sensed(["vibration"], 0.3 * during(3200, 38_400) + 5 * during(9600, 32_000))
    assert cutting_in(samples, 1000) == [slice(9600, 32_000)]


def test_each_pass_is_a_stretch():
    samples = sensed(["vibration"], during(3200, 16_000) + during(22_400, 35_200))
    assert cutting_in(samples, 1000) == [slice(3200, 16_000), slice(22_400, 35_200)]


@given(st.lists(st.integers(0, LENGTH), max_size=5), RATES_HZ)
def test_blocks_give_what_the_whole_gives(splits, rate_hz):
    samples, levels = sensed(["vibration", "envelope"], during(5003, 36_011)), Levels(rate_hz)
    for block in np.split(samples, sorted(splits), axis=1):
        levels.push(block)
    assert levels.cutting() == cutting_in(samples, rate_hz)


def test_a_card_of_format_1_and_the_papers_preset_mean_the_papers_detector():
    assert Card.model_validate_json('{"format": 1, "task": {}}').task.signals.detector == "paper"
    assert Card.model_validate_json(Card(task=Task()).model_dump_json()).task.signals.detector == "levels"
    assert "detector" not in Card(format=1, task=Task()).model_dump_json()
    assert load_task("paper-sensor").signals.detector == "paper"


def test_nasas_cuts_start_where_the_spindles_current_leaves_idle(data):
    site = load_site(data / "nasa")
    reader, errors_s = Reader.of(own_signals(site), air_cut_removal=True), []
    for _, cut in site.cuts():
        if cut.recording.path.stem in ("c02_r01", "c12_r01"):  # corrupt
            continue
        samples = read_recording(cut.recording).samples
        contact = np.argmax(samples[1] > np.median(samples[1, :200]) + 0.3)
        start = cutting_in(samples, 250)[0].start
        assert len(reader.signals(cut.recording).T) <= samples.shape[1] - start < samples.shape[1]
        errors_s.append(abs(start - contact) / 250)
    assert np.percentile(errors_s, 95) < 0.4
    assert max(errors_s) < 1.5


def test_ages_from_nasas_recordings_follow_the_tasks_detector(data):
    site = load_site(data / "nasa")
    tool = replace(site.tools[0], cuts=tuple(replace(cut, cutting_time_min=None) for cut in site.tools[0].cuts))
    site = site.with_tools([tool])
    tasks = (with_inputs(Task(signals=Signals(detector=name)), site) for name in ("levels", "paper"))
    levels_s, paper_s = (60 * np.diff(histories(task, site)[0].age) for task in tasks)
    assert paper_s == pytest.approx(36)
    assert ((levels_s > 25) & (levels_s < 34)).all()


def test_nuaas_recordings_have_no_air_and_stay_whole(data):
    for _, cut in load_site(data / "nuaa").cuts():
        samples = read_recording(cut.recording).samples
        assert cutting_in(samples, 300) == [slice(0, samples.shape[1])], cut.recording.path.name
