import numpy as np
import pytest

from fedwear.evaluation.evidence import range_of_mean


@pytest.mark.parametrize("tools", [6, 16])
def test_the_range_holds_the_true_mean_nine_times_in_ten(tools):
    random = np.random.default_rng(1)
    held = []
    for _ in range(500):
        cuts = random.integers(5, 15, size=tools)
        low, high = range_of_mean(cuts * random.normal(3.0, 10.0, size=tools), cuts)
        held.append(low <= 3.0 <= high)
    assert np.mean(held) == pytest.approx(0.9, abs=0.04)


def test_many_cuts_do_not_make_up_for_few_tools():
    assert range_of_mean([5000, 5100, 4900, 5000], [1000] * 4) is None
