"""How far to believe the ensemble and the LSTM, judged on tools that neither they nor the wear law have seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from fedwear_client.life.budget import is_promising
from fedwear_client.life.course import Beliefs, Course, Trust
from fedwear_common.arrays import Array, soft_weights, thinned
from fedwear_common.data.folds import as_shown
from fedwear_common.history.history import History, root_of, wear_of
from fedwear_common.models.estimate import FEWEST_TOOLS
from fedwear_common.models.life.belief import LEVELS
from fedwear_common.models.life.fit import HeldOutPace, relevance

ERROR_FACTORS = (0.5, 1.0, 2.0)
"""On the error of the estimates. Much of it may be one that the law makes too, or an offset that lasts."""
LSTM_SHARES = (0.0, 0.3, 0.6)
LEAST_LSTM_SHARE = 0.1
LEAST_SLOPE = 0.1
"""Of a trend, over the mean slope of wear in a usual life."""
SHARPNESS = 5.0
MOST_CUTS = 6
"""Of each tool that are scored."""


@dataclass(frozen=True)
class HeldOutTool:
    """A tool with its readings hidden, its life, and its course under what was fitted without it."""

    history: History
    life: float
    course: Course

    @classmethod
    def of(cls, history: History, life: float, course: Course, pace: HeldOutPace) -> "HeldOutTool":
        """`course` is that under the law of all tools, which `pace` corrects."""
        history = history.with_cuts(as_shown(history.tool, None).cuts)
        paced = replace(course, gains=pace.factor * course.gains, scatters=np.full(len(history), pace.scatter))
        return cls(history, life, replace(paced, lstm_log_factors=course.lstm_log_factors - np.log(pace.factor)))

    def misses(self, trust: Trust) -> Array:
        """(cuts, levels): the true life left less its forecast quantiles."""
        history, gains = self.history, self.course.gains
        rows = np.flatnonzero(history.age < self.life)
        rows = rows[thinned(len(rows), MOST_CUTS)]
        beliefs = map(Beliefs(self.course, history, trust).before, rows.tolist())
        lefts = np.array([each.life_left().quantiles() for each in beliefs]) * history.age[-1] / gains.sum()
        return (self.life - history.age[rows])[:, None] - lefts

    def loss(self, trust: Trust) -> float:
        """The quantile loss as a share of its life, so that an interval which is too narrow counts too."""
        misses = self.misses(trust) / self.life
        return float(np.maximum(LEVELS * misses, (LEVELS - 1) * misses).mean())

    def with_trend(self) -> "HeldOutTool":
        """With a stand-in for the LSTM: wear goes straight on as the estimates did in the later half of the cuts."""
        course, halfway = self.course, np.arange(len(self.history)) // 2
        exposures, wears_um, limit_um = np.cumsum(course.gains), wear_of(course.estimates), self.history.limit_um
        spans, limit = exposures - exposures[halfway], course.shape.exposure_at(limit_um)
        slopes = (wears_um - wears_um[halfway]) / np.where(spans > 0, spans, np.nan)
        lives = exposures + np.maximum(limit_um - wears_um, 0) / np.maximum(slopes, LEAST_SLOPE * limit_um / limit)
        return replace(self, course=replace(course, lstm_log_factors=np.nan_to_num(np.log(limit / lives))))


def trend_helps(tools: Sequence[HeldOutTool], trust: Trust) -> bool:
    """Whether the way that a tool's estimates have risen improves its forecast. That is what an LSTM would read."""
    if len(tools) < FEWEST_TOOLS:
        return False
    trusting = replace(trust, lstm_share=np.array(LSTM_SHARES[-1]))
    with_trend = np.array([tool.with_trend().loss(trusting) for tool in tools])
    return is_promising(with_trend, np.array([tool.loss(trust) for tool in tools]))


def estimate_sd(tools: Sequence[tuple[History, Array]], assumed: float) -> float:
    """The error of held-out estimates of the root of wear, mostly near the limit. `assumed` counts as one reading."""
    squares, weights = [assumed**2], [1.0]
    for history, estimates in tools:
        roots, weight = root_of(history.flank_um), relevance(history)
        weight = weight * np.nan_to_num(np.minimum(history.flank_um / history.limit_um, 1)) ** 2
        if not weight.any() and history.known_life():
            roots[-1], weight[-1] = root_of(np.array(history.limit_um)), 1
        is_known = (weight > 0) & ~np.isnan(estimates)
        squares += ((estimates - roots)[is_known] ** 2).tolist()
        weights += weight[is_known].tolist()
    return float(np.sqrt(np.average(squares, weights=weights)))


def validate(tools: Sequence[HeldOutTool], assumed: Trust, *, has_lstm: bool) -> tuple[Trust, float | None]:
    """The trust that suits these tools, and the mean error of their life left under it.

    Settings are scored by their loss, and averaged softly.
    """
    if len(tools) < FEWEST_TOOLS:
        return assumed, None
    has_signals = any(not np.isnan(tool.course.estimates).all() for tool in tools)
    factors, shares = np.transpose(
        [*product(ERROR_FACTORS if has_signals else [1.0], LSTM_SHARES[: 3 if has_lstm else 1])]
    )

    def trust_of(factor: float, share: float) -> Trust:
        return replace(assumed, estimate_sd=assumed.estimate_sd * factor, lstm_share=np.array(share))

    def loss(trust: Trust) -> float:
        return float(np.mean([tool.loss(trust) for tool in tools]))

    trust = assumed
    if len(factors) > 1:
        weights = soft_weights(np.array([*map(loss, map(trust_of, factors, shares))]), SHARPNESS * np.sqrt(len(tools)))
        share = float(weights @ shares)
        trust = trust_of(np.exp(weights @ np.log(factors)), share if share >= LEAST_LSTM_SHARE else 0.0)
    return trust, float(np.mean([np.abs(tool.misses(trust)[:, 0]).mean() for tool in tools]))
