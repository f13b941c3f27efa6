"""Adapting `features`: the shared model is the prior, and the site gets a correction of its own.

Each member's coefficients are shared ones, fitted to everybody's Gram matrices, plus a random effect of the site and
one of each of its machines. Effects change the level, pace and shape of wear, and stay at the site. Gram matrices add
up, so a tool can be taken out of the shared model again, and the site can test on unseen tools which effects it has.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fedwear_client.learning.adaptation import Adaptation, HeldOutCurve, adapted, mae_um, rescaled, rescaled_alike
from fedwear_common.arrays import Array, Arrays, add_up, prefixed, soft_weights
from fedwear_common.data.site import Site
from fedwear_common.history.history import History, training_histories
from fedwear_common.models.columns import Group
from fedwear_common.models.features import COEFFICIENTS, MACHINE, machine_prefix
from fedwear_common.models.linear.basis import Basis, Designs
from fedwear_common.models.linear.regression import Regression, Widths
from fedwear_common.models.linear.tool_types import blended, parts_of, prefix_of
from fedwear_common.models.model import Model
from fedwear_common.models.privacy.private_features import MEMBER
from fedwear_common.models.survey import Survey
from fedwear_common.progress import Progress

OWN_GROUPS: dict[Group, float] = {
    **dict.fromkeys(("constant", "root of age", "log of age", "root of paced age"), 1.0),
    **dict.fromkeys(("ramps", "paced ramps"), 0.1),
}
"""The columns of an effect, each with its share of the effect's prior variance."""
FREEDOM = 0.03
"""The prior variance of the site's effect, for each unit of squared distance between its work and everybody's."""
FOREIGN = 1.0
"""That variance at a site whose sensors or categories the model has never met, and so cannot place."""
SHARPNESS = 2.0
LEAST_ODDS = 0.2
"""An effect that validation leaves less likely than this is turned off."""
NOISY_WORTH = 5.0
"""A model trained under noise has no Gram matrix. Its coefficients count like those from about two tools."""


class Effects(NamedTuple):
    """One idea of how a site differs in ways that no input shows: two further variances, and its prior odds."""

    site: float
    machine: float
    odds: float


EFFECTS = (Effects(0, 0, 0.9), Effects(1, 0, 0.1), Effects(0, 1, 0.1))
Coefficients = dict[str, list[Array]]
"""Each member's, under the prefix of a machine or of the site as a whole."""


@dataclass(frozen=True)
class Prior:
    """What a model knows of one member: its Gram matrix, and the weights of its penalties."""

    member: Regression
    widths: Widths
    gram: Array
    weights: Array  # (candidates,)

    @cached_property
    def _variances(self) -> Array:
        return np.array([OWN_GROUPS.get(group, 0.0) for group in self.member.groups(self.widths)])

    def effect(self, own: Array, variance: float) -> Array:
        """(columns, columns + 1): the most probable effect for data with this Gram matrix, given any coefficients b.

        It is `effect[:, -1] - effect[:, :-1] @ b`.
        """
        free = np.flatnonzero(self._variances)
        variances, found = variance * self._variances[free, None], np.zeros_like(own[:-1])
        found[free] = np.linalg.solve(variances * own[np.ix_(free, free)] + np.eye(len(free)), variances * own[free])
        return found

    def corrected(self, coefficients: Array, own: Array, variance: float) -> Array:
        """The coefficients with the effect of this data added."""
        effect = self.effect(own, variance)
        return coefficients + effect[:, -1] - effect[:, :-1] @ coefficients

    def fit(self, others: Array, own: Array, variance: float) -> Array:
        """The site's coefficients. With no `variance`, they are those of the pooled data."""
        without_effect = own - own[:, :-1] @ self.effect(own, variance)
        return self.corrected(self.weights @ self.member.solve(others + without_effect, self.widths), own, variance)


@dataclass(frozen=True)
class Committee:
    """A model's members with their weights. Its Gram matrices go by the names that they have in a model."""

    basis: Basis
    priors: Sequence[Prior]
    weights: Array

    @classmethod
    def of(cls, model: Model) -> "Committee":
        """That of a `features` model, with or without noise."""
        basis, arrays = Basis.of(model.task.given_inputs, model.arrays), model.arrays
        if model.task.privacy.noise:
            member = replace(MEMBER, priors=dict.fromkeys(MEMBER.priors, (0.0,)))
            rows = np.column_stack([np.eye(len(arrays["coefficients"])), arrays["coefficients"]])
            prior = Prior(member, basis.widths, NOISY_WORTH * rows.T @ rows, np.ones(1))
            return cls(replace(basis, members=(member,)), [prior], np.ones(1))
        priors = [Prior(each, basis.widths, arrays[each.key], arrays[f"priors/{each.name}"]) for each in basis.members]
        return cls(basis, priors, arrays["members"])

    @property
    def grams(self) -> Arrays:
        """Each member's, summed over all that the model learned from."""
        return {prior.member.key: prior.gram for prior in self.priors}

    def total(self, grams: Iterable[Arrays]) -> Arrays:
        """These Gram matrices together."""
        return add_up({key: gram.shape for key, gram in self.grams.items()}, grams)

    def holds(self, part: Arrays) -> bool:
        """Whether `part` can be among what was summed. Foreign tools would leave a negative variance somewhere."""
        rests = _less(self.grams, part).items()
        return all(np.linalg.eigvalsh(rest)[0] > -1e-7 * np.trace(part[key]) - 1e-9 for key, rest in rests)

    def fit(self, others: Arrays, machines: Mapping[str, Arrays], variance: float, effects: Effects) -> Coefficients:
        """For the site, and for each of its machines. `machines` holds the Gram matrices of their tools."""
        own = self.total(machines.values())
        site = [p.fit(others[p.member.key], own[p.member.key], variance + effects.site) for p in self.priors]
        found = {COEFFICIENTS: site}
        for machine, grams in machines.items():
            members = zip(self.priors, site, strict=True)
            found[machine] = [p.corrected(each, grams[p.member.key], effects.machine) for p, each in members]
        return found

    def trial(self, tool: Designs, coefficients: list[Array]) -> HeldOutCurve:
        """A held-out tool's curve under these coefficients."""
        return HeldOutCurve(tool.history, tool.curve(coefficients, self.weights).full)


def adapt_linear(shared: Model, site: Site, contributed: Site | None, progress: Progress) -> Adaptation:
    """Adapt the common model, and that of each tool type which the site has.

    Without word of what the site `contributed`, it is all of its tools if the model can hold them, or else none.
    """
    inputs, tools = shared.task.given_inputs, training_histories(shared.task, site, progress)
    inside = tools if contributed is None else training_histories(shared.task, contributed, progress)
    common = Survey.from_arrays(shared.arrays)
    whole = _adapt(shared, common, site.name, tools, inside)
    arrays, before, after = dict(whole.model.arrays), dict(whole.before), dict(whole.after)
    for prefix, part in parts_of(shared).items():
        own, given = ([each for each in some if prefix_of(inputs, each.tool) == prefix] for some in (tools, inside))
        surveyed = rescaled_alike(Survey.from_arrays(part.arrays), common, Survey.from_arrays(whole.model.arrays))
        arrays |= prefixed(prefix, surveyed.to_arrays())
        if own:
            of_type = _adapt(part, surveyed, site.name, own, given)
            arrays = {key: each for key, each in arrays.items() if not key.startswith(prefix)}
            arrays |= prefixed(prefix, of_type.model.arrays)
            for curves, own_curves in ((before, of_type.before), (after, of_type.after)):
                for name, curve in own_curves.items():
                    curves[name] = replace(curve, roots=blended(part, curve.history, curve.roots, curves[name].roots))
    card = whole.model.card.model_copy(update={"held_out_mae_um": round(mae_um(after), 2) if after else None})
    return Adaptation(Model(card, arrays), before, after)


def _adapt(
    shared: Model, surveyed: Survey, site: str, tools: Sequence[History], contributed: Sequence[History]
) -> Adaptation:
    task, committee = shared.task, Committee.of(shared)
    source = committee.basis
    basis = replace(source, survey=rescaled(surveyed, source.inputs, tools))
    inside = {each.tool.name: Designs.of(source, each).grams() for each in contributed}
    if task.privacy.noise or not committee.holds(committee.total(inside.values())):
        inside = {}
    others = _less(committee.grams, committee.total(inside.values()))
    own = [Designs.of(basis, history) for history in tools]
    grams, machines = [tool.grams() for tool in own], [machine_prefix(history) for history in tools]
    by_machine = {
        machine: committee.total(each for each, its in zip(grams, machines, strict=True) if its == machine)
        for machine in dict.fromkeys(machines)
    }
    variance = FOREIGN if _is_foreign(source.survey, basis.survey, tools) else FREEDOM * _distance(own)
    # A model trained under noise stores one set of coefficients, and so no effect of a machine.
    ideas = EFFECTS if len(by_machine) > 1 and not task.privacy.noise else EFFECTS[:-1]

    before: dict[str, HeldOutCurve] = {}
    tried: list[dict[str, HeldOutCurve]] = [{} for _ in ideas]
    for history, tool, its_grams, machine in zip(tools, own, grams, machines, strict=True):
        name = history.tool.name
        unseen = committee.fit(_less(committee.grams, inside.get(name, {})), {}, 0.0, EFFECTS[0])[COEFFICIENTS]
        if not np.isnan(unseen[0]).any():  # else it is the only tool
            before[name] = committee.trial(Designs.of(source, history), unseen)
            rest = by_machine | {machine: _less(by_machine[machine], its_grams)}
            for trials, idea in zip(tried, ideas, strict=True):
                trials[name] = committee.trial(tool, committee.fit(others, rest, variance, idea)[machine])
    odds = np.array([idea.odds for idea in ideas])
    if before:
        odds *= soft_weights(np.array([mae_um(each) for each in tried]), SHARPNESS * np.sqrt(len(before)))
    odds = np.where(odds < LEAST_ODDS * odds.sum(), 0, odds)
    odds /= odds.sum()
    after = {name: replace(tried[0][name], roots=odds @ [each[name].roots for each in tried]) for name in before}

    fits = [committee.fit(others, by_machine, variance, idea) for idea in ideas]
    arrays = {
        prefix + member.name: odds @ np.array([fit[prefix][place] for fit in fits])
        for prefix in (COEFFICIENTS, *by_machine)
        for place, member in enumerate(basis.members)
    }
    if task.privacy.noise:
        arrays = {"coefficients": arrays[COEFFICIENTS + MEMBER.name]}
    else:
        arrays |= committee.total([others, *grams])
    new = [history for history in tools if history.tool.name not in inside]
    start = Adaptation(_without_machines(shared), before, after)
    return adapted(start, site=site, task=task, surveyed=basis.survey, arrays=arrays, new=new)


def _without_machines(model: Model) -> Model:
    """Those of an earlier adaptation may be another site's, under the same names."""
    return replace(model, arrays={key: each for key, each in model.arrays.items() if not key.startswith(MACHINE)})


def _less(whole: Arrays, part: Arrays) -> Arrays:
    return {key: gram - part.get(key, 0) for key, gram in whole.items()}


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
    counts = np.array([tool.history.tool.readings for tool in tools])
    products, pairs = np.sum(sums.sum(axis=0) ** 2) - np.sum(sums**2), counts.sum() ** 2 - np.sum(counts**2)
    return max(float(products / max(pairs, 1)), 0.0)
