"""Adapting `features`: the shared coefficients are the prior, and the site adds its own random effects.

Those of the site and of each of its setups change the level, pace and shape of wear, and never leave. Which effects the
site has is tried on its own tools, each held out in turn.

A site that contributed has kept the sums of the others. It fits the shared coefficients again, with its exact data in
place of the blurred copy that it sent, and so can also leave a tool out of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fedwear_client.learning.adaptation import (
    Adaptation,
    HeldOutCurve,
    adapted,
    mae_um,
    rescaled,
    rescaled_alike,
    validating,
)
from fedwear_common.arrays import Array, Arrays, prefixed, soft_weights, under
from fedwear_common.history.history import History
from fedwear_common.models.features import ADAPTED_SCATTER, averaged, coefficients_of, fit_to, stored
from fedwear_common.models.linear.basis import Basis, Designs
from fedwear_common.models.linear.effects import MACHINE, EffectVariances
from fedwear_common.models.linear.site_fit import OWN_VARIANCE, SiteFit, SiteSums, evident_variances, setups_of
from fedwear_common.models.linear.tool_types import blended, parts_of, prefix_of
from fedwear_common.models.model import Model
from fedwear_common.models.privacy.private_features import MEMBER
from fedwear_common.models.survey import Survey
from fedwear_common.models.tracking.calibration import Calibration

FREEDOM = 0.03
"""The prior variance of the site's effect, for each unit of squared distance between its work and everybody's."""
FOREIGN = 1.0
"""That variance at a site whose sensors or categories the model has never met, and so cannot place."""
UNEXPECTED_VARIANCE = 0.1
"""That of the effect which is tried where nothing points to one."""
CLEAR_OFFSET = 0.3
"""In the logarithm of wear. A smaller offset can come from the other sites' blur."""
CLEAR_MISS = 2.0
"""In standard deviations of held-out tools around the model."""
LIKELY = 0.9
"""The prior odds that a site has effects of its own if `evident_variances` says so, and else that it has none."""
SHARPNESS = 2.0
LEAST_ODDS = 0.2
"""An effect that validation leaves less likely than this is turned off."""


class Idea(NamedTuple):
    """One idea of how a site differs in ways that no input shows, and its prior odds."""

    variances: EffectVariances
    odds: float


@dataclass(frozen=True)
class SharedFit:
    """A committee's basis, with each member's coefficients and weight, and what the site `kept` of its training."""

    basis: Basis
    coefficients: Sequence[Array]
    weights: Array
    kept: Arrays

    @classmethod
    def of(cls, model: Model, kept: Arrays) -> "SharedFit":
        """That of a `features` model, with or without noise."""
        basis = Basis.of(model.task.given_inputs, model.arrays)
        if model.task.privacy.noise:
            return cls(replace(basis, members=(MEMBER,)), [model.arrays["coefficients"]], np.ones(1), {})
        return cls(basis, coefficients_of(basis, model.arrays), model.arrays["members"], kept)

    def refitted(self, own: SiteSums) -> "SharedFit":
        """To the other sites' sums and these, if the site has kept those."""
        if not self.kept:
            return self
        basis, candidates = fit_to(self.basis, own.added_to(self.kept))
        return replace(self, basis=basis, coefficients=averaged(basis, self.kept, candidates))

    def corrected(self, own: SiteSums, setup: str | None) -> "SharedFit":
        """With the effects of the site and of this setup."""
        return replace(self, basis=own.paced(self.basis, setup), coefficients=own.corrected(self.coefficients, setup))

    def trial(self, tool: Designs) -> HeldOutCurve:
        """A held-out tool's curve."""
        return HeldOutCurve(tool.history, tool.under(self.basis).curve(self.coefficients, self.weights).full)


def is_kept_for(shared: Model, kept: Arrays) -> bool:
    """Whether what a site's learner kept is of the run that trained this model."""
    own, theirs = kept.get("pace/regression"), shared.arrays.get("pace/regression")
    return own is not None and theirs is not None and own.shape == theirs.shape and np.allclose(own, theirs, atol=1e-9)


def adapt_linear(shared: Model, site: str, tools: Sequence[History], kept: Arrays) -> Adaptation:
    """Adapt the common model, and that of each tool type which the site has.

    `kept` is what the site's learner kept of its training. It is ignored if it is of another model.
    """
    inputs, common = shared.task.given_inputs, Survey.from_arrays(shared.arrays)
    kept = kept if is_kept_for(shared, kept) else {}
    tried = {history.tool.name for history in validating(tools)}
    whole = _adapt(shared, common, site, tools, tried, kept)
    arrays, before, after = dict(whole.model.arrays), dict(whole.before), dict(whole.after)
    for prefix, part in parts_of(shared).items():
        own = [each for each in tools if prefix_of(inputs, each.tool) == prefix]
        surveyed = rescaled_alike(Survey.from_arrays(part.arrays), common, Survey.from_arrays(whole.model.arrays))
        arrays = {key: each for key, each in arrays.items() if not key.startswith(prefix + MACHINE)}
        arrays |= prefixed(prefix, surveyed.to_arrays())
        if own:
            of_type = _adapt(part, surveyed, site, own, tried, under(prefix, kept))
            arrays |= prefixed(prefix, of_type.model.arrays)
            for curves, own_curves in ((before, of_type.before), (after, of_type.after)):
                for name, curve in own_curves.items():
                    curves[name] = replace(curve, roots=blended(part, curve.history, curve.roots, curves[name].roots))
    card = whole.model.card.model_copy(update={"held_out_mae_um": round(mae_um(after), 2) if after else None})
    return Adaptation(Model(card, arrays), before, after)


def _adapt(
    shared: Model, surveyed: Survey, site: str, tools: Sequence[History], tried: set[str], kept: Arrays
) -> Adaptation:
    source, is_noisy = SharedFit.of(shared, kept), shared.task.privacy.noise is not None
    surveyed = rescaled(surveyed, source.basis.inputs, tools, contributed=bool(kept))
    here = replace(source, basis=replace(source.basis, survey=surveyed))
    ideas = _ideas(source.basis, here.basis, tools, evident_variance(shared, tools), has_setups=not is_noisy)
    fits = [SiteFit(here.basis, tools, idea.variances) for idea in ideas]

    before: dict[str, HeldOutCurve] = {}
    trials: list[dict[str, HeldOutCurve]] = [{} for _ in ideas]
    for place, history in enumerate(tools):
        if (name := history.tool.name) not in tried:
            continue
        rests = [fit.without(place) for fit in fits]
        unseen = [here.refitted(rest) for rest in rests]
        if np.isnan(unseen[0].coefficients[0]).any():  # the only tool of its type
            continue
        as_it_came = unseen[0] if kept else source
        before[name] = as_it_came.trial(Designs.of(as_it_came.basis, history))
        for found, fit, rest, without in zip(trials, fits, rests, unseen, strict=True):
            found[name] = without.corrected(rest, fit.setups[place]).trial(fit.designs[place])
    odds = np.array([idea.odds for idea in ideas])
    if before:
        odds *= soft_weights(np.array([mae_um(each) for each in trials]), SHARPNESS * np.sqrt(len(before)))
    odds = np.where(odds < LEAST_ODDS * odds.sum(), 0, odds)
    odds /= odds.sum()
    after = {name: replace(trials[0][name], roots=odds @ [each[name].roots for each in trials]) for name in before}

    final = [_Adapted(here.refitted(fit.sums), fit, share) for fit, share in zip(fits, odds, strict=True) if share]
    arrays = _weighted(final, None)
    if is_noisy:
        arrays = dict(zip(["coefficients"], arrays.values(), strict=True))
    for setup in {setup for each in final for setup in each.fit.setups if setup}:
        arrays |= prefixed(f"{setup}/", _weighted(final, setup))
    counts = [len(tools), sum(history.tool.readings for history in tools)] - kept.get("counts", np.zeros(2))
    start = Adaptation(_without_setups(_as_at_a_site(shared) if len(after) > 1 else shared), before, after)
    return adapted(start, site=site, task=shared.task, surveyed=surveyed, arrays=arrays, added=np.maximum(counts, 0))


def evident_variance(shared: Model, tools: Sequence[History]) -> float:
    """That of the site's effect, if it has categories of its own or clearly unlike wear; else 0.

    An effect that a single tool suggests cannot be tried on another. That tool must therefore lie further from the
    model than held-out tools do by chance.
    """
    source, least_offset = SharedFit.of(shared, {}), CLEAR_OFFSET
    if len(tools) == 1:
        curve = source.trial(Designs.of(source.basis, tools[0]))
        if abs(curve.mean_error) < CLEAR_MISS * Calibration.from_arrays(shared.arrays).scatter:
            least_offset = np.inf
    return evident_variances(source.basis.inputs, tools, source.basis.pace, least_offset).site


def _ideas(source: Basis, basis: Basis, tools: Sequence[History], evident: float, *, has_setups: bool) -> list[Idea]:
    """A model trained under noise stores one set of coefficients, and so no effect of a setup."""
    is_foreign = _is_foreign(source.survey, basis.survey, tools)
    variance = FOREIGN if is_foreign else FREEDOM * _distance([Designs.of(basis, history) for history in tools])
    differs = LIKELY if evident else 1 - LIKELY
    ideas = [
        Idea(EffectVariances(variance, 0), 1 - differs),
        Idea(EffectVariances(variance + (evident or UNEXPECTED_VARIANCE), 0), differs),
    ]
    if has_setups and len(set(setups_of(basis.inputs, tools, EffectVariances(0, 1)))) > 1:
        ideas.append(Idea(EffectVariances(variance, OWN_VARIANCE), differs))
    return ideas


class _Adapted(NamedTuple):
    """The result under one idea, and that idea's weight."""

    shared: SharedFit
    fit: SiteFit
    share: float


def _weighted(results: Sequence[_Adapted], setup: str | None) -> dict[str, Array]:
    """The arrays of the site as a whole or of one setup, averaged over the ideas."""
    total: dict[str, Array] = {}
    for shared, fit, share in results:
        own = shared.corrected(fit.sums, setup)
        for name, values in stored(own.basis, own.coefficients).items():
            total[name] = total.get(name, 0) + share * values
    return total


def _as_at_a_site(model: Model) -> Model:
    """With the scatter that is left once a site knows its effects. As delivered, it holds those between sites too."""
    if ADAPTED_SCATTER not in model.arrays:
        return model
    calibration = replace(Calibration.from_arrays(model.arrays), scatter=float(model.arrays[ADAPTED_SCATTER][0]))
    return replace(model, arrays={**model.arrays, **calibration.to_arrays()})


def _without_setups(model: Model) -> Model:
    """Those of an earlier adaptation may be another site's, under the same names. A model of format 2 holds sums."""
    dropped = (MACHINE, "gram/", "priors/")
    return replace(model, arrays={key: each for key, each in model.arrays.items() if not key.startswith(dropped)})


def _is_foreign(source: Survey, own: Survey, tools: Sequence[History]) -> bool:
    medians = ((source.features.median, own.features.median), (source.signals.median, own.signals.median))
    is_rescaled = not all(np.array_equal(*pair, equal_nan=True) for pair in medians)
    is_unseen = (own.categories > 0) & (source.categories < 1e-9)
    return is_rescaled or bool(is_unseen.any()) or any(history.unlisted.any() for history in tools)


def _distance(tools: Sequence[Designs]) -> float:
    """Squared, between the site's usual conditions and those of the model's training.

    It is the mean product over pairs of different tools, so that a few tools lying apart by chance do not count.
    """
    sums = np.array([tool.columns["conditions"][tool.history.measured].sum(axis=0) for tool in tools])
    counts = np.array([tool.history.measured.sum() for tool in tools])
    products, pairs = np.sum(sums.sum(axis=0) ** 2) - np.sum(sums**2), counts.sum() ** 2 - np.sum(counts**2)
    return max(float(products / max(pairs, 1)), 0.0)
