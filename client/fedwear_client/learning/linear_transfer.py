"""Adapting `features`: the shared model is the prior, and the site gets a correction of its own.

Each member's coefficients are shared ones, fitted to everybody's Gram matrices, plus the site's own level and pace of
wear, which a penalty holds near zero. Gram matrices add up, so a tool can be taken out of the shared model again, and
the site can test all this on tools that neither model has seen.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fedwear_client.learning.adaptation import Adaptation, HeldOutCurve, adapted_model, mae_um, rescaled
from fedwear_common.arrays import Array, Arrays, add_up, prefixed, soft_weights
from fedwear_common.data.site import Site
from fedwear_common.history.history import History, training_histories
from fedwear_common.models.columns import Group, columns, widths
from fedwear_common.models.features import COEFFICIENTS, Designs
from fedwear_common.models.linear.committee import Regression, members_for, solve
from fedwear_common.models.model import Model
from fedwear_common.models.privacy.private_features import MEMBER
from fedwear_common.models.survey import Survey
from fedwear_common.progress import Progress
from fedwear_common.task.task import Inputs

OWN_GROUPS: tuple[Group, ...] = ("constant", "root of age", "log of age")
FREEDOM = 0.2
"""The prior variance of the correction, for each unit of squared distance between the site's work and everybody's."""
LOOSER, ODDS = np.array([0.0, 1.0]), np.array([0.95, 0.05])
"""That variance is also tried with this much added, for a site that differs in ways which no input shows."""
NOISY_WORTH = 5.0
"""A model trained under noise has no Gram matrix. Its coefficients count like those from about two tools."""


@dataclass(frozen=True)
class Prior:
    """What a model knows of one member: its Gram matrix, and the penalties that it averages over."""

    member: Regression
    gram: Array
    penalties: Array  # (candidates, columns)
    weights: Array  # (candidates,)
    free: Array  # the columns of the site's correction

    @property
    def key(self) -> str:
        """The name of its Gram matrix in a model."""
        return f"gram/{self.member.name}"

    def fit(self, others: Array, own: Array, variance: float) -> Array:
        """The site's coefficients. With no `variance`, they are those of the pooled data."""
        free = self.free
        # The best correction to any shared coefficients, and what of the site's data it leaves for them to explain.
        correction = np.linalg.solve(variance * own[np.ix_(free, free)] + np.eye(len(free)), variance * own[free])
        coefficients = self.weights @ solve(others + own - own[:, free] @ correction, self.penalties)
        coefficients[free] += correction[:, -1] - correction[:, :-1] @ coefficients
        return coefficients


@dataclass(frozen=True)
class Committee:
    """A model's members with their weights. Its Gram matrices go by the names that they have in a model."""

    priors: Sequence[Prior]
    weights: Array

    @classmethod
    def of(cls, model: Model) -> "Committee":
        """That of a `features` model, with or without noise."""
        sizes, arrays = widths(model.task.given_inputs), model.arrays

        def free(member: Regression) -> Array:
            return np.flatnonzero(
                np.repeat([g in OWN_GROUPS for g in member.priors], [sizes[g] for g in member.priors])
            )

        if model.task.privacy.noise:
            rows = np.column_stack([np.eye(MEMBER.width(sizes)), arrays["coefficients"]])
            prior = Prior(MEMBER, NOISY_WORTH * rows.T @ rows, np.zeros((1, len(rows))), np.ones(1), free(MEMBER))
            return cls([prior], np.ones(1))
        priors = [
            Prior(each, arrays[f"gram/{each.name}"], each.penalties(sizes), arrays[f"priors/{each.name}"], free(each))
            for each in members_for(sizes)
        ]
        return cls(priors, arrays["members"])

    @property
    def grams(self) -> Arrays:
        """Each member's, summed over all that the model learned from."""
        return {prior.key: prior.gram for prior in self.priors}

    def rows(self, inputs: Inputs, surveyed: Survey, tools: Iterable[History]) -> dict[str, Designs]:
        """Each tool's design matrices, by its name."""
        members = [prior.member for prior in self.priors]
        return {history.tool.name: Designs.of(inputs, surveyed, history, members) for history in tools}

    def total(self, tools: Iterable[Designs]) -> Arrays:
        """The Gram matrices of these tools together."""
        return add_up({key: gram.shape for key, gram in self.grams.items()}, (tool.grams() for tool in tools))

    def holds(self, part: Arrays) -> bool:
        """Whether `part` can be among what was summed. Foreign tools would leave a negative variance somewhere."""
        rests = _less(self.grams, part).items()
        return all(np.linalg.eigvalsh(rest)[0] > -1e-7 * np.trace(part[key]) - 1e-9 for key, rest in rests)

    def fit(self, others: Arrays, own: Arrays, variance: float) -> list[Array]:
        """Each member's coefficients for the site."""
        return [prior.fit(others[prior.key], own[prior.key], variance) for prior in self.priors]

    def trial(self, tool: Designs, coefficients: Sequence[Array]) -> HeldOutCurve:
        """A held-out tool's curve under these coefficients."""
        return HeldOutCurve(tool.history, tool.curve(coefficients, self.weights).full)


def adapt_linear(shared: Model, site: Site, contributed: Site | None, progress: Progress) -> Adaptation:
    """Without word of what the site `contributed`, it is all of its tools if the model can hold them, or else none."""
    task, source, committee = shared.task, Survey.from_arrays(shared.arrays), Committee.of(shared)
    inputs, tools = task.given_inputs, training_histories(task, site, progress)
    surveyed = rescaled(source, inputs, tools)
    as_shared, as_own = committee.rows(inputs, source, tools), committee.rows(inputs, surveyed, tools)

    inside = as_shared
    if contributed is not None:
        inside = committee.rows(inputs, source, training_histories(task, contributed, progress))
    if task.privacy.noise or not committee.holds(committee.total(inside.values())):
        inside = {}
    others, own = _less(committee.grams, committee.total(inside.values())), committee.total(as_own.values())
    variances = FREEDOM * _distance(inputs, surveyed, as_own.values()) + LOOSER

    before: dict[str, HeldOutCurve] = {}
    tried: list[dict[str, HeldOutCurve]] = [{} for _ in variances]
    for name, tool in as_own.items():
        rest = _less(committee.grams, inside[name].grams() if name in inside else {})
        unseen = committee.fit(rest, committee.total([]), 0.0)
        if not np.isnan(unseen[0]).any():  # else it is the only tool
            before[name] = committee.trial(as_shared[name], unseen)
            for trials, variance in zip(tried, variances, strict=True):
                trials[name] = committee.trial(tool, committee.fit(others, _less(own, tool.grams()), variance))

    odds = ODDS * soft_weights(np.array([mae_um(each) for each in tried]), len(before)) if before else ODDS
    odds = odds / odds.sum()
    after = {name: HeldOutCurve(as_own[name].history, odds @ [each[name].roots for each in tried]) for name in before}
    fits = zip(*(committee.fit(others, own, variance) for variance in variances), strict=True)
    coefficients = {
        prior.member.name: odds @ np.array(each) for prior, each in zip(committee.priors, fits, strict=True)
    }
    if task.privacy.noise:
        arrays = {"coefficients": coefficients[MEMBER.name]}
    else:
        arrays = prefixed(COEFFICIENTS, coefficients) | {key: others[key] + own[key] for key in own}
    new = [history for history in tools if history.tool.name not in inside]
    model = adapted_model(shared, site=site.name, task=task, surveyed=surveyed, arrays=arrays, trials=after, new=new)
    return Adaptation(model, before, after)


def _less(whole: Arrays, part: Arrays) -> Arrays:
    return {key: gram - part.get(key, 0) for key, gram in whole.items()}


def _distance(inputs: Inputs, surveyed: Survey, tools: Iterable[Designs]) -> float:
    """Squared, between the site's usual conditions and those of the model's training.

    It is the mean product over pairs of different tools, so that a few tools lying apart by chance do not count.
    """
    histories = [tool.history for tool in tools]
    sums = np.array([columns(inputs, surveyed, each)["conditions"][each.measured].sum(axis=0) for each in histories])
    counts = np.array([each.tool.readings for each in histories])
    products, pairs = np.sum(sums.sum(axis=0) ** 2) - np.sum(sums**2), counts.sum() ** 2 - np.sum(counts**2)
    return max(float(products / max(pairs, 1)), 0.0)
