import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedwear_common.protocol.roster import Member, PrivateKeys
from fedwear_common.protocol.secure_sum import Encoding, OutOfRangeError, SumError, mask
from tests.lab import looks_random

KEYS = {name: PrivateKeys.generate() for name in "abcd"}
MEMBERS = [Member(name=name, keys=keys.public) for name, keys in KEYS.items()]


def masked(encoding, name, arrays, request="one"):
    words = encoding.encode(arrays)
    peers = [member for member in MEMBERS if member.name != name]
    mask(words, encoding, site=name, keys=KEYS[name], peers=peers, request=request)
    return words


def summed(encoding, contributions):
    total = encoding.zeros()
    for words in contributions:
        encoding.add(total, words)
    return total


@given(st.lists(st.floats(-1e18, 1e18), min_size=4, max_size=4), st.lists(st.floats(-1e6, 1e6), min_size=4, max_size=4))
def test_the_masked_sum_is_the_exact_sum(statistics, updates):
    encoding = Encoding({"gram": (), "update/w": (1,)}, 4)
    shares = zip(KEYS, statistics, updates, strict=True)
    words = (masked(encoding, name, {"gram": np.array(x), "update/w": np.array([w])}) for name, x, w in shares)
    total = encoding.decode(summed(encoding, words), 4)
    assert total["gram"] == pytest.approx(math.fsum(statistics), rel=1e-15, abs=4 * 2.0**-64)
    assert total["update/w"][0] == pytest.approx(math.fsum(updates), rel=1e-15, abs=4 * 2.0**-29)


def test_a_hundred_large_sites_lose_nothing_of_a_small_entry():
    encoding = Encoding({"gram": (3,)}, 100)
    total = encoding.decode(summed(encoding, [encoding.encode({"gram": np.array([1e13, -1e-9, 0.1])})] * 100), 100)
    np.testing.assert_allclose(total["gram"], [1e15, -1e-7, 10], rtol=1e-9)


@pytest.mark.parametrize("name", ["gram", "update/w"])
@pytest.mark.parametrize("sign", [1, -1])
def test_values_just_within_the_bound_do_not_overflow(name, sign):
    encoding = Encoding({name: ()}, 7)
    value = sign * np.nextafter(encoding.bound(name), 0)
    total = encoding.decode(summed(encoding, [encoding.encode({name: np.array(value)})] * 7), 7)
    assert total[name] == pytest.approx(7 * value)


@pytest.mark.parametrize("name", ["gram", "update/w"])
@pytest.mark.parametrize("times", [1, -1, np.inf, np.nan])
def test_a_value_past_the_bound_is_an_error_and_not_a_clip(name, times):
    encoding = Encoding({name: (2,)}, 3)
    with pytest.raises(OutOfRangeError, match=name):
        encoding.encode({name: np.array([0, times * encoding.bound(name)])})


@pytest.mark.parametrize("arrays", [{"other": np.zeros(2)}, {"gram": np.zeros(1)}, {"gram": np.zeros((2, 1))}])
def test_only_the_arrays_of_the_step_can_be_encoded(arrays):
    with pytest.raises(ValueError, match="not in the shapes"):
        Encoding({"gram": (2,)}, 3).encode(arrays)


def test_anything_short_of_the_whole_sum_is_noise():
    encoding = Encoding({"gram": (4000,), "update/w": (4000,)}, 4)
    words = [masked(encoding, name, {}) for name in KEYS]
    assert not looks_random(encoding.encode({}).tobytes())
    for count in (1, 2, 3):
        assert looks_random(summed(encoding, words[:count]).tobytes())
    assert looks_random((words[0] - masked(encoding, "a", {}, request="two")).tobytes())


def test_the_check_value_shows_a_missing_site_and_one_that_was_asked_something_else():
    encoding = Encoding({"gram": (2,)}, 4)
    words = [masked(encoding, name, {}) for name in "abc"]
    with pytest.raises(SumError):
        encoding.decode(summed(encoding, words), 3)
    with pytest.raises(SumError):
        encoding.decode(summed(encoding, [*words, masked(encoding, "d", {}, request="two")]), 4)
