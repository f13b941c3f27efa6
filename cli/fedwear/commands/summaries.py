"""What the commands that train, estimate and forecast tell the user afterwards."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from fedwear_client.learning.personalisation import Choice
from fedwear_client.life.counters import JobCounter
from fedwear_client.life.explain import Explanation
from fedwear_client.life.model import Importance, LifeCard
from fedwear_client.life.projection import Forecast
from fedwear_client.life.suggestions import Suggestion
from fedwear_common.data.site import Site
from fedwear_common.models.estimate import FEWEST_TOOLS, Estimate
from fedwear_common.models.model import Model


def model_summary(model: Model, site: Site, folder: Path) -> Iterator[str]:
    card, noise = model.card, model.task.privacy.noise
    data = f"{site.name} (simulated data)" if site.simulated else site.name
    counts = "" if card.tools is None else f": {card.readings} readings of {card.tools} tools"
    yield f"Trained {card.task.model} on {data}{counts}."
    if noise is not None:
        yield f"Differential privacy is on: epsilon {noise.epsilon:g}, delta {noise.delta:g} at each site."
    if card.held_out_mae_um is not None:
        yield (
            f"Mean error on held-out tools: {card.held_out_mae_um:.0f} µm. They also chose the model's settings; "
            "`fedwear benchmark` gives an independent figure."
        )
    if card.tools is not None and card.tools < FEWEST_TOOLS:
        yield f"With under {FEWEST_TOOLS} tools, every estimate has the status too-few-readings."
    yield f"Saved in {folder}"


def choice_summary(choice: Choice, site: Site, folder: Path) -> Iterator[str]:
    if site.simulated:
        yield f"{site.name} holds simulated data."
    yield choice.reason
    if choice.chosen != "shared":
        yield "No mask or noise hides this site's data in it: keep it here."
    yield f"Saved in {folder}"


def suggestion_summary(suggestions: Sequence[Suggestion], count: int, cut_word: str) -> Iterator[str]:
    if not suggestions:
        yield "No tool is in service: each has an end_reason, or no cut yet."
        return
    due = sum(each.is_due for each in suggestions)
    yield f"Tools in service: {len(suggestions)}. Worth stopping for a reading now: {due or 'none'}."
    for rank, each in enumerate(suggestions[:count], start=1):
        wear = f"{each.wear_um:.0f} µm ({each.low_um:.0f} to {each.high_um:.0f})"
        advice = "measure now" if each.is_due else "can wait"
        if each.action == "change":
            advice = "change it"
        yield f"{rank}. {each.tool}: {advice}. After {cut_word} {each.cut}, about {wear}."
        yield f"   {each.reason}"
    yield "Enter a reading in cuts.csv, and the tool's next estimates use it. No training is needed."


def fault_summary(cuts: Sequence[Estimate | Forecast], files: str, *, most: int, remedy: str) -> Iterator[str]:
    """The first `most` faults that were found in these kinds of `files`, and how to see the others."""
    problems = list(dict.fromkeys(problem for each in cuts for problem in each.problems))
    if problems:
        yield f"Faults in {files}, worked around ({len(problems)}):"
    yield from (f"  {problem}" for problem in problems[:most])
    if len(problems) > most:
        yield f"  and {len(problems) - most} more; {remedy}."


def statuses(cuts: Sequence[Estimate | Forecast]) -> str:
    """How many cuts have each status, the commonest first."""
    return ", ".join(f"{count} {status}" for status, count in Counter(each.status for each in cuts).most_common())


MOST_SHOWN = 20
MOST_REASONS = 8
LEAST_EFFECT_UM = 0.5


def card_summary(card: LifeCard, cut_unit: str) -> Iterator[str]:
    data = f"{card.site} (simulated data)" if card.simulated else card.site
    yield f"Trained the tool-life model on {data}: {card.tools} tools, {card.lives} lives, {card.readings} readings."
    yield f"Tried {card.pipelines_tried} pipelines. Wear is estimated by:"
    yield from (f"  {share:4.0%}  {name}" for name, share in card.members)
    if card.importance:
        yield f"It relies on (± the spread between members): {_shares(card.group_importance)}."
        yield f"Most of all on {_shares(card.importance[:5])}."
    if card.held_out_mae is not None:
        unit = "min" if card.unit == "min" else cut_unit
        yield (
            f"Mean error on held-out tools, without their readings: {card.held_out_mae:.1f} {unit}. "
            "They also chose the model's settings; `fedwear life evaluate` gives an independent figure."
        )
    yield from card.notes


def counters_summary(counters: Sequence[JobCounter], site: Site) -> Iterator[str]:
    if site.simulated:
        yield f"{site.name} holds simulated data."
    for each in counters:
        lives, digits = "", "g" if each.unit == "min" else ".0f"
        if each.median_life:
            median, low, high = (format(life, digits) for life in (each.median_life, each.low_life, each.high_life))
            lives = f"The median life is {median} ({low} to {high}). "
        yield f"{each.name}: change at {each.change_at:g} {each.unit}."
        yield f"  {lives}Tools behind it: {each.lives_behind}."
        yield f"  {each.effect}"
    yield f"A tool that runs to its end counts as {site.costs.late_change:g} further tools ([costs] in site.toml)."


def tools_summary(forecasts: Sequence[Forecast]) -> Iterator[str]:
    """Tools as they are now, those with the least life left first, and worn ones in one line."""
    working = sorted((each for each in forecasts if each.left.value > 0), key=lambda each: each.left.value)
    yield from (f"{each.tool}, after {each.cut_word} {each.cut}: {outlook(each)}" for each in working[:MOST_SHOWN])
    if len(working) > MOST_SHOWN:
        yield f"and {len(working) - MOST_SHOWN} more tools with longer to go."
    if worn := [each.tool for each in forecasts if each.left.value <= 0]:
        more = f" and {len(worn) - MOST_SHOWN} more" if len(worn) > MOST_SHOWN else ""
        yield f"At or past the limit: {', '.join(worn[:MOST_SHOWN])}{more}."


def outlook(forecast: Forecast) -> str:
    left, unit, limit = forecast.left, "min" if forecast.minutes else forecast.cut_unit, f"{forecast.limit_um:g} µm"
    if forecast.status == "beyond-horizon":
        words = f"it will not reach {limit} within {left.value:.0f} {unit}, which is as far as the model looks."
    else:
        status = "" if forecast.status == "ok" else f" [{forecast.status}]"
        words = f"{left.value:.1f} {unit} left ({left.low:.1f} to {left.high:.1f}) until {limit}{status}."
    return words + (f" Finishes the plan: {forecast.finishes}." if forecast.finishes else "")


def explanation_summary(explanation: Explanation, cut_word: str) -> Iterator[str]:
    yield f"{explanation.tool}, after {cut_word} {explanation.cut}: about {explanation.wear_um:.0f} µm of wear."
    yield f"  {explanation.typical_um:5.0f} µm  a typical {cut_word}"
    told = [each for each in explanation.reasons if abs(each.effect_um) >= LEAST_EFFECT_UM][:MOST_REASONS]
    yield from (f"  {each.effect_um:+5.0f} µm  {each.text}" for each in told)
    if rest_um := round(sum(each.effect_um for each in explanation.reasons[len(told) :])):
        yield f"  {rest_um:+5} µm  all else"


def _shares(ranking: Sequence[Importance]) -> str:
    return ", ".join(f"{each.name} {each.share:z.0%} ± {each.spread:.0%}" for each in ranking)
