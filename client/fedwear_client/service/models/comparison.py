"""Comparing models tool by tool, with each other and with a fixed counter, and saying in a sentence which is better."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field
from scipy.special import stdtrit

from fedwear_client.life.budget import LEAST_GAIN
from fedwear_client.life.scores import Changes, Errors, Replay, fixed_counter
from fedwear_common.intervals import Interval
from fedwear_common.settings import Settings

FEWEST_PAIRS = 3
CONFIDENCE = 0.9
"""A difference counts where its two-sided interval of this level, by a paired t-test over tools, excludes zero."""

Unit = Literal["min", "cuts", "parts"]
Outcome = Literal["better", "worse", "alike", "mixed", "unknown"]


class ToolScore(Settings):
    """One tool's replay. `life` is None where it is censored, and `changed_at` if the tool was never called for.

    `ages` are those after each cut, and `is_flattered` says that the model may have learned from this tool.
    `groups` are numbers that it shares with the tools on the same job, and with those of the same type.
    """

    tool: str
    readings: int
    limit_um: float
    wear_error_um: float | None = None
    life: float | None = None
    life_error: float | None = None
    changed_at: float | None = None
    ages: tuple[float, ...] = ()
    is_flattered: bool = False
    groups: tuple[int, ...] = ()

    def with_life(self, replay: Replay) -> "ToolScore":
        """With what a replay says about the tool's life, if that is known."""
        errors = Errors.of(replay.left.value - replay.actual)
        if errors is None:
            return self
        values = {"life": replay.life, "life_error": errors.mae, "changed_at": replay.age_at_first(replay.stops)}
        return self.model_copy(update=values | {"ages": tuple(replay.age.tolist())})


class ToolScores(Settings):
    """One model's scores, tool by tool."""

    unit: Unit
    tools: tuple[ToolScore, ...]

    def only(self, names: set[str]) -> "ToolScores":
        """Those of these tools."""
        return ToolScores(unit=self.unit, tools=tuple(each for each in self.tools if each.tool in names))


class Trial(Settings):
    """The scores of several models, by number, on one state of the site's data, which `data` names."""

    format: Literal[1] = 1
    time: datetime
    data: str
    scores: dict[int, ToolScores]
    failures: dict[int, str] = Field(default_factory=dict)


@dataclass(frozen=True)
class Standing:
    """A row of the comparison, with means over tools. Of the `worn` ones, `late` would have cut past their limit."""

    name: str
    unit: Unit
    tools: int
    worn: int
    flattered: int
    wear_error_um: float | None
    life_error: float | None
    late: int
    life_used: float | None


class ModelVerdict(NamedTuple):
    """A model's row and those of its rivals, all on the same tools, and the verdict on it."""

    standings: tuple[Standing, ...] = ()
    outcome: Outcome = "unknown"
    verdict: str = ""


def compare(scores: Mapping[int, ToolScores], number: int, in_use: int | None) -> ModelVerdict:
    """A model against the one in use, or against a fixed counter if there is no other."""
    own, rival = scores[number], scores.get(in_use) if in_use is not None and in_use != number else None
    sides = [own, rival] if rival else [own]
    names = set.intersection(*({each.tool for each in side.tools} for side in sides))
    unseen = names - {each.tool for side in sides for each in side.tools if each.is_flattered}
    own, *others = (side.only(unseen if len(unseen) >= FEWEST_PAIRS else names) for side in sides)
    if not own.tools:
        return ModelVerdict(verdict=f"Model {number} cannot be judged yet, as too few tools are left to try it on.")

    rows = {f"Model {number}": own} | {f"Model {in_use}, in use": each for each in others}
    counters = _counters(own)
    standings = tuple(_standing(name, each) for name, each in (rows | counters).items())
    flattered = [name.removesuffix(", in use").lower() for name, row in rows.items() if _standing(name, row).flattered]
    if flattered:
        verdict = f"There is no fair verdict, as {' and '.join(flattered)} may have learned from these very tools."
        return ModelVerdict(standings, "unknown", verdict)
    if others:
        return ModelVerdict(standings, *_verdict(f"Model {number}", own, f"model {in_use}", others[0]))
    counter = next(iter(counters.values()), own.only(set()))
    return ModelVerdict(standings, *_verdict(f"Model {number}", own, "a fixed counter", counter))


def as_trained(own: ToolScores, number: int, rival: ToolScores | None, rival_number: int | None) -> ModelVerdict:
    """The scores that an earlier release stored with a model. Its rival's may be on other readings."""
    rows = {f"Model {number}": own} | ({f"Model {rival_number}, then in use": rival} if rival else {}) | _counters(own)
    standings = tuple(_standing(name, each) for name, each in rows.items() if own.tools)
    return ModelVerdict(
        standings, verdict="These are its scores from when it was trained. It has not been tried since."
    )


def _counters(own: ToolScores) -> dict[str, ToolScores]:
    """Two counters, set from the other tools of the job: at their mean life, and at the life that 19 in 20 outlast."""
    worn = [each for each in own.tools if each.life]
    if len(worn) < 2:
        return {}
    usual = [fixed_counter(_peers_lives(each, worn)) for each in worn]
    settings = {
        "Fixed counter at the mean life": usual,
        "Cautious fixed counter": [replace(each, value=each.low) for each in usual],
    }
    return {name: ToolScores(unit=own.unit, tools=tuple(map(_counted, worn, each))) for name, each in settings.items()}


def _peers_lives(own: ToolScore, worn: Sequence[ToolScore]) -> list[float]:
    """Of the narrowest group that has two other tools, or else of all."""
    others = [each for each in worn if each is not own]
    groups = ([each for each in others if group in each.groups] for group in own.groups)
    return [each.life or 0 for each in next((peers for peers in groups if len(peers) >= 2), others)]


def _counted(own: ToolScore, counter: Interval) -> ToolScore:
    bare = ToolScore(tool=own.tool, readings=own.readings, limit_um=own.limit_um)
    return bare.with_life(Replay.of_counter(np.array(own.ages), own.life, counter))


def _standing(name: str, scores: ToolScores) -> Standing:
    worn = [(each.life, each.changed_at) for each in scores.tools if each.life]
    changes = Changes.of(worn) if worn else None
    return Standing(
        name=name,
        unit=scores.unit,
        tools=len(scores.tools),
        worn=len(worn),
        flattered=sum(each.is_flattered for each in scores.tools),
        wear_error_um=_mean([each.wear_error_um for each in scores.tools]),
        life_error=_mean([each.life_error for each in scores.tools]),
        late=round(changes.late * len(worn)) if changes else 0,
        life_used=1 - changes.wasted if changes else None,
    )


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None


class _Difference(NamedTuple):
    """Two sides' mean errors on the same tools. `sign` is -1 where the first is surely lower, and 0 if neither is."""

    text: str
    tools: int
    sign: int


def _difference(
    own: ToolScores, rival: ToolScores, error_of: Callable[[ToolScore], float | None], what: str, unit: str
) -> _Difference | None:
    theirs = {each.tool: error_of(each) for each in rival.tools}
    both = ((error_of(each), theirs.get(each.tool)) for each in own.tools)
    pairs = [(first, second) for first, second in both if first is not None and second is not None]
    if len(pairs) < FEWEST_PAIRS:
        return None
    first, second = np.mean(pairs, axis=0).tolist()
    scatter = statistics.stdev(a - b for a, b in pairs) / math.sqrt(len(pairs))
    margin = max(stdtrit(len(pairs) - 1, (1 + CONFIDENCE) / 2) * scatter, LEAST_GAIN * max(first, second))
    sign = int(math.copysign(1, first - second)) if abs(first - second) > margin else 0
    digits = 0 if unit == "µm" or min(first, second) >= 9.95 else 1
    return _Difference(f"{what} by {first:,.{digits}f} against {second:,.{digits}f} {unit}", len(pairs), sign)


def _verdict(name: str, own: ToolScores, rival_name: str, rival: ToolScores) -> tuple[Outcome, str]:
    life = _difference(own, rival, lambda each: each.life_error, "the life left", own.unit)
    wear = _difference(own, rival, lambda each: each.wear_error_um, "the wear", "µm")
    differences = [each for each in (life if own.unit == rival.unit else None, wear) if each]
    if not differences:
        return "unknown", f"{name} cannot be judged against {rival_name} until {FEWEST_PAIRS} tools have worn out."
    signs = {each.sign for each in differences} - {0}
    evidence = f"it misses {' and '.join(each.text for each in differences)}"
    if len(signs) == 2:
        return "mixed", f"{name} is better than {rival_name} in one way and worse in another: {evidence}."
    if not signs:
        tools = max(each.tools for each in differences)
        return "alike", f"{name} and {rival_name} cannot be told apart on these {tools} tools: {evidence}."
    outcome: Outcome = "better" if signs == {-1} else "worse"
    return outcome, f"{name} is {outcome} than {rival_name}: {evidence}."
