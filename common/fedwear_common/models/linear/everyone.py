"""The level of everyone: what has no dimension, and so carries over between processes, units and sensors.

That is the shape of wear, wear over its limit against age over life, and how far the lives of one job scatter. By the
shape, a tool that was changed as worn teaches a wear model without any reading.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy  # it loads `special` on first use, so a command that only queues a run starts sooner

from fedwear_common.arrays import Array, Arrays, Shapes
from fedwear_common.history.history import History, conditions

SHARES_OF_LIFE = np.linspace(0, 1, 13) ** 1.5
"""Where the shape is kept: closer at first, where a new edge runs in."""
USUAL_LIMIT_UM = 300.0
"""The shape is kept as it is under this limit."""
LARGEST_FACTOR = 2.5
FEWEST_READINGS = 3
"""Before its limit. Fewer say too little about the shape of a tool's wear."""
ASSUMED_LIFE_SCATTER = 0.25
PRIOR_WEIGHT = 0.25
"""What was known before counts so much. A site with many tools counts as one."""

SHAPE, LIVES = "everyone/shape", "everyone/lives"
SHAPES: Shapes = {SHAPE: (len(SHARES_OF_LIFE) - 1,), LIVES: (2,)}
"""Each is a weight, followed by values times that weight."""
_SCATTER = "everyone/life scatter"


@dataclass(frozen=True)
class Everyone:
    """The shape of wear at `SHARES_OF_LIFE`, and the standard deviation of the logarithm of life within one job."""

    shares_of_limit: Array
    life_scatter: float

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Everyone":
        """What a model holds. One without this level assumes a shape halfway between a line and a root."""
        if SHAPE not in arrays:
            return cls((SHARES_OF_LIFE + np.sqrt(SHARES_OF_LIFE)) / 2, ASSUMED_LIFE_SCATTER)
        return cls(arrays[SHAPE], float(arrays[_SCATTER][0]))

    def to_arrays(self) -> dict[str, Array]:
        """As a model holds it."""
        return {SHAPE: self.shares_of_limit, _SCATTER: np.array([self.life_scatter])}

    def shape(self, share_of_life: Array | float, limit_um: float = USUAL_LIMIT_UM) -> Array:
        """Wear over its limit, at this age over life. Beyond the life it goes on as it ended.

        >>> (ASSUMED.shape(np.array([0.0, 0.125, 1.0]), limit_um=200) * 200).round().tolist()
        [0.0, 59.0, 200.0]
        """
        shares = _rising(_stretched(self.shares_of_limit, _run_in_factor(limit_um)))
        beyond = np.diff(shares)[-1] / np.diff(SHARES_OF_LIFE)[-1] * np.maximum(share_of_life - 1, 0)
        return np.interp(share_of_life, SHARES_OF_LIFE, shares) + beyond

    def updated(self, total: Arrays) -> "Everyone":
        """The weighted mean of this and of the sites whose `everyone_sums` were added up."""
        (shape_weight, *shapes), (lives_weight, variances) = total[SHAPE], total[LIVES]
        inner = (PRIOR_WEIGHT * self.shares_of_limit[1:-1] + shapes) / (PRIOR_WEIGHT + shape_weight)
        variance = (PRIOR_WEIGHT * self.life_scatter**2 + variances) / (PRIOR_WEIGHT + lives_weight)
        return Everyone(_rising(np.array([0, *inner, 1])), float(np.sqrt(max(variance, 0))))

    def filled(self, history: History) -> History:
        """A tool without readings, with the wear that the shape gives it if its last cut reached the limit.

        Where a log holds only the change of the tool, earlier cuts are put in.
        """
        if history.tool.readings:
            return history
        life = history.age[-1]
        if not (history.age_is_known and life > 0):
            is_last = np.arange(len(history)) == len(history) - 1
            return replace(history, wear_um=np.where(is_last, history.limit_um, np.nan))
        ages = SHARES_OF_LIFE[1:] * life
        if history.is_new and history.age[0] > life / 3:
            history = _with_earlier_cuts(history, ages[ages < 0.99 * history.age[0]])
        rows = np.minimum(np.searchsorted(history.age, ages), len(history) - 1)
        wear_um = np.full(len(history), np.nan)
        wear_um[rows] = history.limit_um * self.shape(history.age[rows] / life, history.limit_um)
        return replace(history, wear_um=wear_um)


ASSUMED = Everyone.from_arrays({})


def everyone_sums(histories: Sequence[History]) -> dict[str, Array]:
    """A site's contribution. Its weight levels off with its tools, so that no process drowns the others."""
    shapes = [shape for shape in map(_shape_of, histories) if shape is not None]
    shape_weight = len(shapes) / (len(shapes) + 1)
    mean_shape = np.mean(shapes, axis=0) if shapes else np.zeros(len(SHARES_OF_LIFE) - 2)

    differences = list(_differences_of_log_life(histories))
    lives_weight = len(differences) / (len(differences) + 3)
    # From the median, since one tool that broke in its first cut would decide a standard deviation.
    deviation = np.median(np.abs(differences)) / (scipy.special.ndtri(0.75) * np.sqrt(2)) if differences else 0.0
    return {SHAPE: shape_weight * np.append(1, mean_shape), LIVES: lives_weight * np.array([1, deviation**2])}


def _with_earlier_cuts(history: History, ages: Array) -> History:
    """They ran under the conditions of the first listed cut, and have no signals."""
    longer = history.rows(np.append(np.zeros(len(ages), int), np.arange(len(history))))
    longer.signals[: len(ages)] = longer.features[: len(ages)] = np.nan
    return replace(longer, age=np.append(ages, history.age))


def _shape_of(history: History) -> Array | None:
    life, (age, wear_um) = history.life(), history.flank_curve()
    if not (life and history.is_new and np.count_nonzero((age > 0) & (age < life)) >= FEWEST_READINGS):
        return None
    own = np.interp(SHARES_OF_LIFE * life, age, wear_um) / history.limit_um
    return _stretched(own, 1 / _run_in_factor(history.limit_um))[1:-1]


def _run_in_factor(limit_um: float) -> float:
    """A new edge runs in by so many µm whatever the limit, which is more of a low one than of a high one."""
    return float(np.clip(USUAL_LIMIT_UM / limit_um, 1 / LARGEST_FACTOR, LARGEST_FACTOR))


def _stretched(shares_of_limit: Array, factor: float) -> Array:
    """A shape whose departure from the straight line is so many times as large."""
    return SHARES_OF_LIFE + factor * (shares_of_limit - SHARES_OF_LIFE)


def _rising(shares_of_limit: Array) -> Array:
    return np.maximum.accumulate(np.clip(shares_of_limit, 0, 1))


def _differences_of_log_life(histories: Sequence[History]) -> Iterable[float]:
    """Between each tool and the next of the same job."""
    by_job = defaultdict(list)
    for history in histories:
        life = history.life() or (history.age[-1] if history.end in ("worn", "broken") else None)
        if life and history.age_is_known:
            tool = history.tool
            job = frozenset((cut.program, *sorted(conditions(tool, cut).items())) for cut in tool.cuts)
            by_job[job].append(np.log(life))
    for log_lives in by_job.values():
        yield from np.diff(log_lives).tolist()
