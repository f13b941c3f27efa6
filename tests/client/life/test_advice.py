"""The rule of advice, for any forecast."""

from hypothesis import given
from hypothesis import strategies as st

from fedwear_client.life.advice import ACTIONS, advise
from fedwear_client.life.forecast import Forecast
from fedwear_common.data.site import Cut, Tool
from fedwear_common.intervals import Interval


@st.composite
def forecasts(draw):
    low, value, high = sorted(draw(st.lists(st.floats(0, 6), min_size=3, max_size=3)))
    caveat = draw(st.sampled_from(["", "It is unlike the others."]))
    wear_um, cuts = Interval(150, 120, 180), Interval(value, low, high)
    return Forecast("T", 2, 300, wear_um, None, cuts, "ok", None, (), caveat=caveat)


def advice(forecast, *cuts):
    return advise(Tool("T", cuts), 300, forecast)


@given(forecasts() | st.just("There is no model yet."), st.floats(285, 900))
def test_a_flank_reading_at_the_limit_means_change_whatever_the_forecast(forecast, wear_um):
    assert advice(forecast, Cut(1), Cut(2, wear_um=wear_um)).action == "change"
    assert advice(forecast, Cut(1, wear_um=wear_um), Cut(2)).action == "change"


@given(forecasts(), st.floats(5, 900))
def test_a_reading_of_a_built_up_edge_is_as_good_as_none(forecast, wear_um):
    assert advice(forecast, Cut(1), Cut(2, wear_um=wear_um, wear_type="adhesion")) == advice(forecast, Cut(1), Cut(2))


@given(forecasts())
def test_a_reading_that_bears_the_forecast_out_never_worsens_the_advice(forecast):
    before, after = advice(forecast, Cut(1), Cut(2)), advice(forecast, Cut(1), Cut(2, wear_um=150))
    assert after.action != "measure"
    assert after.stops_tool == before.stops_tool
    assert before.stops_tool or ACTIONS.index(after.action) >= ACTIONS.index(before.action)


@given(forecasts())
def test_an_unmeasured_tool_continues_only_if_even_the_low_end_covers_a_cut(forecast):
    is_safe = forecast.cuts.low >= 1 and not forecast.caveat
    assert (advice(forecast, Cut(1), Cut(2)).action == "continue") == is_safe
