"""The three levels at a site: the like sites' model adapted to it, its own model, and the weights between them.

The own model reads all of the site's inputs, shared or not, and has the level of everyone as its prior. The weights
come from the site's held-out tools, so a shared model that does not suit the site drops out.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedwear_client.learning.adaptation import (
    Adaptation,
    HeldOutCurve,
    HeldOutCurves,
    mae_um,
    recalibrated,
    validating,
    widened,
)
from fedwear_client.learning.linear_transfer import adapt_linear, evident_variance
from fedwear_common.arrays import Array, Arrays, prefixed, soft_weights
from fedwear_common.data.folds import dealt
from fedwear_common.data.site import Site
from fedwear_common.history.history import History
from fedwear_common.history.scale import Scale
from fedwear_common.models.alone import run_alone
from fedwear_common.models.estimate import FEWEST_TOOLS, Estimator
from fedwear_common.models.inputs import MOST_VALUES, fitting, with_inputs
from fedwear_common.models.linear.blend import WEIGHTS, heaviest_level, narrowed, taken, values_of
from fedwear_common.models.linear.everyone import Everyone
from fedwear_common.models.linear.levels import LevelsTrainer, taught_histories
from fedwear_common.models.linear.like_sites import MINUTES, READINGS, equipment_keys
from fedwear_common.models.linear.tool_types import parts_of, prefix_of, tool_types
from fedwear_common.models.model import Gain, Level, Model
from fedwear_common.models.survey import SEEN, Survey
from fedwear_common.models.tracking.calibration import Calibration
from fedwear_common.progress import Progress, silent
from fedwear_common.signals.features import feature_names
from fedwear_common.task.task import CategoryInput, Inputs, Task

FOLDS = 4
OWN_SHARES = np.linspace(0, 1, 11)
"""The weights of the own model that are tried."""
SHARPNESS = 2.0
LEANING = 7.0
"""The logarithm of the prior odds of the shared model alone over the own one alone, where the site has just its inputs.
Where it has none of them, it is the reverse."""
UNLIKE_LEANING = 1.5
"""It is no more than this at a site that evidently differs from the others."""
FEW_TOOLS = 4
"""With so many held-out tools that prior counts twice, since they flatter a model more easily than many."""
LEAST_SHARE = 0.02
LIKE_SITES, OWN = "like sites/", "own/"


@dataclass(frozen=True)
class Stack:
    """The site's model and its own one, and the held-out curves of the shared model, of these two."""

    model: Model
    own: Model
    own_share: float
    shared_trials: HeldOutCurves
    trials: HeldOutCurves
    own_trials: HeldOutCurves


def stack(shared: Model, site: Site, kept: Arrays, progress: Progress = silent) -> Stack:
    """Weigh the levels at a site that has tools to learn from. `kept` is as for `adapt_linear`."""
    everyone, shared = Everyone.from_arrays(shared.arrays), heaviest_level(shared)
    theirs = shared.task.given_inputs
    own_task = _own_task(shared.task, site)
    task = own_task.model_copy(update={"inputs": _joined(own_task.given_inputs, theirs)})
    tools = taught_histories(task, site, everyone, progress)
    own_tools = [narrowed(each, task.given_inputs, own_task.given_inputs) for each in tools]
    own, own_trials = _own_model(own_task, own_tools, everyone), _own_trials(own_task, own_tools, everyone)
    if (theirs.age_unit, task.given_inputs.age_unit) == ("min", "cuts"):
        return Stack(_as_the_sites(own, site, everyone, own_trials, own_trials), own, 1.0, {}, own_trials, own_trials)

    like_tools = [narrowed(each, task.given_inputs, theirs) for each in tools]
    like = adapt_linear(shared, site.name, like_tools, kept)
    weighing = Weighing(like.after, own_trials, _leaning(own_task.given_inputs, shared, like_tools))
    kinds = {name: prefix_of(task.given_inputs, each.history.tool) for name, each in like.after.items()}
    trials: HeldOutCurves = {name: weighing.among(kinds, kinds[name]).held_out(name) for name in like.after}
    own_share = weighing.own_share()
    if own_share > 1 - LEAST_SHARE:
        model, trials = own, own_trials
    else:
        model = _blend(task, like, own, weighing, kinds, trials)
    return Stack(
        _as_the_sites(model, site, everyone, trials, own_trials), own, own_share, like.before, trials, own_trials
    )


@dataclass(frozen=True)
class Weighing:
    """The held-out curves of the two levels. With a single tool, the own model has none."""

    like: HeldOutCurves
    own: HeldOutCurves
    leaning: float

    @cached_property
    def _errors_um(self) -> dict[str, Array]:
        return {name: np.array([self._blended(name, share).error_um for share in OWN_SHARES]) for name in self.own}

    def own_share(self, without: str | None = None) -> float:
        """The posterior mean of the own model's weight. Picking the best on a handful of tools would follow luck."""
        errors_um = [each for name, each in self._errors_um.items() if name != without]
        odds = np.exp(-self.leaning * OWN_SHARES * (1 + FEW_TOOLS / max(len(errors_um), 1)))
        if errors_um:
            odds *= soft_weights(np.sum(errors_um, axis=0), SHARPNESS * len(errors_um))
        return float(odds @ OWN_SHARES / odds.sum())

    def held_out(self, name: str) -> HeldOutCurve:
        """A tool's curve under the weights that the other tools give."""
        return self._blended(name, self.own_share(without=name)) if self.own else self.like[name]

    def among(self, kinds: Mapping[str, str | None], kind: str | None) -> "Weighing":
        """That of one tool type, if it has enough tools for its own."""
        own = {name: curve for name, curve in self.own.items() if kinds[name] == kind}
        return replace(self, own=own) if kind and FEWEST_TOOLS <= len(own) < len(self.own) else self

    def _blended(self, name: str, share: float) -> HeldOutCurve:
        return replace(self.like[name], roots=(1 - share) * self.like[name].roots + share * self.own[name].roots)


def _leaning(own: Inputs, shared: Model, tools: Sequence[History]) -> float:
    """By the share of their sensors and parameters that the site and the model have in common."""
    theirs = shared.task.given_inputs
    own_keys, their_keys = (set(equipment_keys(each)) - {MINUTES, READINGS} for each in (own, theirs))
    likeness = len(own_keys & their_keys) / len(own_keys | their_keys) if own_keys | their_keys else 1.0
    leaning = LEANING * (2 * likeness - 1)
    return min(leaning, UNLIKE_LEANING) if evident_variance(shared, tools) else leaning


def _own_task(shared: Task, site: Site) -> Task:
    """With the site's own inputs. Channels that the shared model reads too are brought to its terms."""
    task = with_inputs(shared.for_one_site().model_copy(update={"inputs": None}), site)
    own, theirs = task.given_inputs, fitting(shared, site).given_inputs
    if theirs.channels:
        in_their_units = {channel.name: channel for channel in theirs.channels}
        channels = tuple(in_their_units.get(channel.name, channel) for channel in own.channels)
        terms = {"channels": channels, "sample_rate_hz": theirs.sample_rate_hz, "band_edges_hz": theirs.band_edges_hz}
        own = own.model_copy(update=terms if own.channels else {})
    return fitting(task.model_copy(update={"inputs": own}), site)


def _joined(own: Inputs, theirs: Inputs) -> Inputs:
    """The site's own inputs, and the conditions of others that it may come to work under."""
    values: dict[str, dict[str, str]] = {}
    for category in (*own.categories, *theirs.categories):
        for value in category.values:
            values.setdefault(category.name, {}).setdefault(value.casefold(), value)
    categories = (CategoryInput(name=name, values=tuple(each.values())[:MOST_VALUES]) for name, each in values.items())
    numbers = tuple(dict.fromkeys((*own.numbers, *theirs.numbers)))[:MOST_VALUES]
    return own.model_copy(update={"numbers": numbers, "categories": tuple(categories)[:16]})


def _own_model(task: Task, tools: Sequence[History], everyone: Everyone) -> Model:
    trainer = LevelsTrainer(task, everyone)
    return run_alone(trainer, trainer.learner_of(tools), trainer.start(), silent)


def _own_trials(task: Task, tools: Sequence[History], everyone: Everyone) -> HeldOutCurves:
    """Each tool's curve by a model that was trained anew without its fold. Empty where a fold leaves no tool.

    A fold leaves out one in `FOLDS` of the site's tools, so where only some are tried there are fewer folds.
    """
    tried = validating(tools)
    trials: dict[str, HeldOutCurve] = {}
    measured = max(sum(history.tool.readings > 0 for history in tools), len(tried))
    count = math.ceil(FOLDS * len(tried) / measured)
    folds = dict(zip((history.tool.name for history in tried), dealt(len(tried), count), strict=True))
    for fold in set(folds.values()):
        rest = [history for history in tools if folds.get(history.tool.name) != fold]
        if all(history.tool.split == "validation" for history in rest):
            return {}
        estimator = Estimator(_own_model(task, rest, everyone))
        tested = (history for history in tried if folds[history.tool.name] == fold)
        trials |= {each.tool.name: HeldOutCurve(each, estimator.predict(each).full) for each in tested}
    return trials


def _blend(
    task: Task, like: Adaptation, own: Model, weighing: Weighing, kinds: Mapping[str, str | None], trials: HeldOutCurves
) -> Model:
    """Each tool type that either level tells apart gets its own weights, survey and calibration."""
    inputs, models = task.given_inputs, (like.model, own)
    arrays = prefixed(LIKE_SITES, like.model.arrays) | prefixed(OWN, own.arrays)
    parts = [_parts_by_type(model) for model in models]
    for name, prefix in {"": "", **tool_types(inputs)}.items():
        if prefix and not any(name in each for each in parts):
            continue
        share = weighing.among(kinds, prefix).own_share()
        speakers = [each.get(name, model) for each, model in zip(parts, models, strict=True)]
        leads = share > 0.5 or like.model.task.given_inputs.age_unit != inputs.age_unit
        heavier, lighter = speakers[::-1] if leads else speakers
        surveyed = _merged(_survey_under(inputs, heavier), _survey_under(inputs, lighter))
        # The site knows best how high its own signals usually are.
        signals = _merged(_survey_under(inputs, speakers[1]), surveyed).signals
        surveyed = replace(surveyed, signals=signals, counts=Survey.from_arrays(speakers[0].arrays).counts)
        before = weighing.own if leads else weighing.like
        names = [each for each in before if not prefix or kinds[each] == prefix]
        calibration = recalibrated(
            Calibration.from_arrays(heavier.arrays), {n: before[n] for n in names}, {n: trials[n] for n in names}
        )
        arrays |= prefixed(
            prefix, {**surveyed.to_arrays(), **calibration.to_arrays(), WEIGHTS: np.array([1 - share, share])}
        )
    levels = (Level(prefix=LIKE_SITES, task=like.model.task), Level(prefix=OWN, task=own.task))
    card = Survey.from_arrays(arrays).card(task, held_out_mae_um=None)
    return Model(card.model_copy(update={"levels": levels}), arrays)


def _parts_by_type(model: Model) -> dict[str, Model]:
    parts = parts_of(model)
    return {name: parts[prefix] for name, prefix in tool_types(model.task.given_inputs).items() if prefix in parts}


def _survey_under(inputs: Inputs, model: Model) -> Survey:
    """The model's survey in the columns of other inputs; NaN for those that it does not read."""
    own, surveyed = model.task.given_inputs, Survey.from_arrays(model.arrays)
    signals = np.concatenate([surveyed.signals.to_array(), surveyed.growth[None]])
    if own.band_edges_hz == inputs.band_edges_hz:
        signals = taken(signals, [each.name for each in own.channels], [each.name for each in inputs.channels])
    else:
        signals = np.full((len(signals), len(inputs.channels), len(feature_names(inputs.band_edges_hz))), np.nan)
    return replace(
        surveyed,
        age=surveyed.age if own.age_unit == inputs.age_unit else Scale(*np.full(5, np.nan)),
        numbers=Scale(*taken(surveyed.numbers.to_array(), own.numbers, inputs.numbers)),
        features=Scale(*taken(surveyed.features.to_array(), own.features, inputs.features)),
        signals=Scale(*signals[:-1]),
        growth=signals[-1],
        categories=taken(surveyed.categories[None], values_of(own), values_of(inputs))[0],
    )


def _merged(first: Survey, second: Survey) -> Survey:
    """What is usual in the first where it knows, and the ranges of both."""

    def scale(own: Scale, other: Scale) -> Scale:
        return widened(Scale(*np.where(np.isnan(own.median), other.to_array(), own.to_array())), other)

    shares = np.nan_to_num(np.where(np.isnan(first.categories), second.categories, first.categories))
    return replace(
        first,
        wear_um=scale(first.wear_um, second.wear_um),
        age=scale(first.age, second.age),
        numbers=scale(first.numbers, second.numbers),
        features=scale(first.features, second.features),
        signals=scale(first.signals, second.signals),
        growth=np.where(np.isnan(first.growth), second.growth, first.growth),
        categories=np.maximum(shares, SEEN * (second.categories > 0)),
    )


def _as_the_sites(model: Model, site: Site, everyone: Everyone, trials: HeldOutCurves, alone: HeldOutCurves) -> Model:
    """With the level of everyone, and with what joining gained on real readings."""
    measured = {name: each for name, each in trials.items() if each.history.tool.readings}
    error_um = round(mae_um(measured), 2) if measured else None
    gain = None
    if error_um is not None and alone:
        alone_um = round(mae_um({name: alone[name] for name in measured}), 2)
        gain = Gain(tools=len(measured), alone_um=alone_um, joined_um=error_um)
    card = model.card.model_copy(update={"adapted_to": site.name, "held_out_mae_um": error_um, "gain": gain})
    return Model(card, {**model.arrays, **everyone.to_arrays()})
