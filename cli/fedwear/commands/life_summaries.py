"""What the `fedwear life` commands tell the user."""

from collections.abc import Iterator, Sequence

from fedwear_client.life.explain import Explanation
from fedwear_client.life.forecast import Forecast
from fedwear_client.life.model import Importance, LifeCard

MOST_SHOWN = 20
MOST_REASONS = 8
MOST_PROBLEMS = 3
LEAST_EFFECT_UM = 0.5


def card_summary(card: LifeCard) -> Iterator[str]:
    data = f"{card.site} (simulated data)" if card.simulated else card.site
    yield f"Trained the tool-life model on {data}: {card.readings} readings of {card.tools} tools."
    yield f"Tried {card.pipelines_tried} pipelines. Wear is estimated by:"
    yield from (f"  {share:4.0%}  {name}" for name, share in card.members)
    if card.importance:
        yield f"It relies on (± the spread between members): {_shares(card.group_importance)}."
        yield f"Most of all on {_shares(card.importance[:5])}."
    if card.held_out_mae is not None:
        yield (
            f"Mean error on held-out tools, without their readings: {card.held_out_mae:.1f} {card.unit}. "
            "They also chose the model's settings; `fedwear life evaluate` gives an independent figure."
        )
    yield from card.notes


def tools_summary(forecasts: Sequence[Forecast]) -> Iterator[str]:
    """Tools as they are now, those with the least life left first, and worn ones in one line."""
    working = sorted((each for each in forecasts if each.left.value > 0), key=lambda each: each.left.value)
    yield from (f"{each.tool}, after cut {each.cut}: {outlook(each)}" for each in working[:MOST_SHOWN])
    if len(working) > MOST_SHOWN:
        yield f"and {len(working) - MOST_SHOWN} more tools with longer to go."
    if worn := [each.tool for each in forecasts if each.left.value <= 0]:
        more = f" and {len(worn) - MOST_SHOWN} more" if len(worn) > MOST_SHOWN else ""
        yield f"At or past the limit: {', '.join(worn[:MOST_SHOWN])}{more}."


def fault_summary(forecasts: Sequence[Forecast]) -> Iterator[str]:
    problems = list(dict.fromkeys(problem for each in forecasts for problem in each.problems))
    if problems:
        yield f"Faults in recordings or programs, worked around ({len(problems)}):"
    yield from (f"  {problem}" for problem in problems[:MOST_PROBLEMS])
    if len(problems) > MOST_PROBLEMS:
        yield f"  and {len(problems) - MOST_PROBLEMS} more; `fedwear check` and `fedwear nc` tell all."


def outlook(forecast: Forecast) -> str:
    left, unit, limit = forecast.left, "min" if forecast.minutes else "cuts", f"{forecast.limit_um:g} µm"
    if forecast.status == "beyond-horizon":
        words = f"it will not reach {limit} within {left.value:.0f} {unit}, which is as far as the model looks."
    else:
        status = "" if forecast.status == "ok" else f" [{forecast.status}]"
        words = f"{left.value:.1f} {unit} left ({left.low:.1f} to {left.high:.1f}) until {limit}{status}."
    return words + (f" Finishes the plan: {forecast.finishes}." if forecast.finishes else "")


def explanation_summary(explanation: Explanation) -> Iterator[str]:
    yield f"{explanation.tool}, after cut {explanation.cut}: about {explanation.wear_um:.0f} µm of wear."
    yield f"  {explanation.typical_um:5.0f} µm  a typical cut"
    told = [each for each in explanation.reasons if abs(each.effect_um) >= LEAST_EFFECT_UM][:MOST_REASONS]
    yield from (f"  {each.effect_um:+5.0f} µm  {each.text}" for each in told)
    if rest_um := round(sum(each.effect_um for each in explanation.reasons[len(told) :])):
        yield f"  {rest_um:+5} µm  all else"


def _shares(ranking: Sequence[Importance]) -> str:
    return ", ".join(f"{each.name} {each.share:z.0%} ± {each.spread:.0%}" for each in ranking)
