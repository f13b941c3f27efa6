import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import quad

from fedwear.shop.mechanics import END_MILL, STEEL, MillingJob, load, share_of_limit

JOB = MillingJob(END_MILL, STEEL, speed_m_min=180, feed_per_tooth_mm=0.1, depth_mm=2.0)
TURN_RAD = 2 * np.pi * (np.arange(3600) + 0.5) / 3600


def test_wear_runs_in_steadies_and_accelerates():
    wear = np.array([share_of_limit(used) for used in np.linspace(0, 1, 21)])
    rate = np.diff(wear)
    assert (wear[0], wear[-1]) == pytest.approx((0, 1))
    assert rate.min() > 0
    assert min(rate[0], rate[-1]) > 2 * rate[7]


def test_speed_and_life_keep_taylors_constant():
    faster = replace(JOB, speed_m_min=230)
    assert 230 * faster.taylor_life_min**0.3 == pytest.approx(180 * JOB.taylor_life_min**0.3)


def test_a_sharp_tools_mean_force_is_kienzles_integral():
    per_tooth, _ = quad(lambda angle: 1700 * 2.0 * (0.1 * math.sin(angle)) ** 0.75, 0, math.pi / 2)
    assert load(JOB, 0, TURN_RAD).tangential_n.mean() == pytest.approx(3 * per_tooth / (2 * math.pi), rel=1e-3)


def test_force_grows_in_proportion_to_the_wear_land():
    sharp, half, worn = (load(JOB, wear_um, TURN_RAD).tangential_n.mean() for wear_um in (0, 150, 300))
    assert worn - half == pytest.approx(half - sharp)
    assert worn > 1.05 * sharp
