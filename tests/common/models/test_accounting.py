"""The accountant against Opacus's, with which release 0.1.0 kept its ledgers and calibrated its noise."""

import math

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from opacus.accountants import RDPAccountant

from fedwear_common.models.privacy.accounting import calibrated, epsilon
from fedwear_common.models.trainer import Release
from fedwear_common.task.task import Noise

pytestmark = pytest.mark.filterwarnings("ignore:Optimal order")

MULTIPLIERS = st.floats(-1, 2.5).map(lambda power: 10**power)
RELEASES = st.builds(Release, MULTIPLIERS, st.sampled_from([0.25, 1.0]) | st.floats(1e-3, 0.999), st.integers(1, 2000))
DELTAS = st.integers(-12, -2).map(lambda power: 10.0**power)


def by_opacus(releases, delta):
    accountant = RDPAccountant()
    accountant.history = [(each.noise_multiplier, each.sample_rate, each.steps) for each in releases]
    return accountant.get_epsilon(delta)


@given(st.lists(RELEASES, min_size=1, max_size=2), DELTAS)
@example([Release(2.0, 0.5, 200)], 1e-5)
@example([Release(2.0, 0.0, 200)], 1e-5)
def test_epsilon_is_that_of_opacus(releases, delta):
    assert epsilon(releases, delta) == pytest.approx(by_opacus(releases, delta), rel=1e-9, abs=1e-9)


def test_nothing_costs_nothing_and_a_release_without_noise_costs_everything():
    assert (epsilon([], 1e-5), epsilon([Release(0.0, 0.25)], 1e-5)) == (0, math.inf)


@pytest.mark.parametrize("plan", [[Release(1.0), Release(2.0)], [Release(1.0, 0.25, 320), Release(0.45)]])
@pytest.mark.parametrize(("target", "delta"), [(0.5, 1e-12), (3, 1e-5), (100, 1e-2)])
def test_calibrated_noise_is_enough_and_hardly_more(plan, target, delta):
    releases = calibrated(Noise(epsilon=target, delta=delta), plan)
    with_less = [Release(each.noise_multiplier / 1.002, each.sample_rate, each.steps) for each in releases]
    assert by_opacus(releases, delta) <= target < by_opacus(with_less, delta)
