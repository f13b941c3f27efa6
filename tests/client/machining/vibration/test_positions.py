import numpy as np
import pytest

from fedwear_client.machining.vibration.analysis import axis_rows
from fedwear_client.machining.vibration.positions import Drives
from fedwear_common.data.site import Channel

RATE_HZ = 2000


def stroke(time_s, start_s, end_s, speed_mm_s):
    """The acceleration and position of a steady feed, whose velocity changes along Gaussians."""
    acceleration = sum(
        sign * speed_mm_s * np.exp(-(((time_s - at_s) / 0.02) ** 2) / 2) / (0.02 * np.sqrt(2 * np.pi))
        for sign, at_s in ((1, start_s), (-1, end_s))
    )
    return np.array([acceleration, speed_mm_s * (np.clip(time_s, start_s, end_s) - start_s)])


def integrate(accelerations, noise_mm_s2, seed=0):
    time_s = np.arange(accelerations.shape[1]) / RATE_HZ
    measured = accelerations + [[30], [-20], [9810]] + 0.05 * time_s
    measured += np.random.default_rng(seed).normal(0, noise_mm_s2, measured.shape)
    drives = Drives(RATE_HZ)
    for block in np.array_split(measured, 7, axis=1):
        drives.push(block)
    return drives.positions()


def test_a_steady_feed_is_not_taken_for_a_standstill():
    time_s = np.arange(12 * RATE_HZ) / RATE_HZ
    strokes = [stroke(time_s, 3, 6, 20) + stroke(time_s, 7, 8, -90), stroke(time_s, 3, 6, 1), stroke(time_s, 1, 2, -5)]
    accelerations, truth = np.swapaxes(strokes, 0, 1)
    positions = integrate(accelerations, noise_mm_s2=2)
    assert positions.mm[:, -1] == pytest.approx([-30, 3, -5], abs=0.3)
    assert positions.mm[0] == pytest.approx(np.interp(positions.time_s, time_s, truth[0]), abs=1)


def test_the_stated_drift_is_the_drift_found():
    time_s = np.arange(10 * RATE_HZ) / RATE_HZ
    accelerations = np.array([stroke(time_s, 1, 9, 30)[0], 0 * time_s, 0 * time_s])
    runs = [integrate(accelerations, noise_mm_s2=8, seed=seed) for seed in range(30)]
    errors = [(run.mm[0, -1] - 240) / run.drift_mm[0] for run in runs]
    assert 0.6 < np.sqrt(np.mean(np.square(errors))) < 1.5


def test_a_long_run_without_a_standstill_is_lost():
    time_s = np.arange(120 * RATE_HZ) / RATE_HZ
    positions = integrate(np.array([stroke(time_s, 1, 119, 30)[0], 0 * time_s, 0 * time_s]), noise_mm_s2=20)
    assert np.isinf(positions.drift_mm).tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("names", "unit", "rows"),
    [(["Az", "Ax", "Ay"], "g", [1, 2, 0]), (["x axis", "y axis", "z axis"], "m/s2", [0, 1, 2]), ("xyz", "V", None)],
)
def test_axes_are_found_by_name_and_unit(names, unit, rows):
    assert axis_rows([Channel(name, "vibration", unit) for name in names]) == rows
