import pytest
from scipy import constants

from fedwear_common.data.names import natural_key
from fedwear_common.data.units import factor


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ("in", "μm", constants.inch / constants.micron),
        ("lbf", "KN", constants.lbf / 1000),
        ("g", "m/s²", constants.g),
        ("N·m", "in lbf", 1 / (constants.lbf * constants.inch)),
        ("MPa", "mPa", 1e9),
        ("Volts", "mV", 1000),
        ("counts", "counts", 1),
        (None, None, 1),
    ],
)
def test_converts_as_the_si_does(source, target, expected):
    assert factor(source, target) == pytest.approx(expected)


@pytest.mark.parametrize(("source", "target"), [("N", "V"), ("nm", "Nm"), ("MN", "mN"), ("counts", "V"), (None, "N")])
def test_does_not_convert_what_differs(source, target):
    assert factor(source, target) is None


def test_numbers_in_names_sort_by_value():
    assert sorted(["T10", "t2", "T02b", "10", "9"], key=natural_key) == ["9", "10", "t2", "T02b", "T10"]
