"""A site's tools under a shared basis: what they add to the sums, and what the site's own effects add to the result."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedwear_common.arrays import Array, Arrays
from fedwear_common.history.history import History
from fedwear_common.models.columns import Group
from fedwear_common.models.linear.basis import Basis, Designs
from fedwear_common.models.linear.effects import EffectVariances, SiteGram, has_own_categories, machine_of, setup_of
from fedwear_common.models.linear.pace import Pace, pace_gram, pace_shape
from fedwear_common.task.task import Inputs

PACE_GRAM = "pace gram"
OWN_GROUPS: dict[Group, float] = {
    **dict.fromkeys(("constant", "root of age", "log of age", "root of paced age"), 1.0),
    **dict.fromkeys(("ramps", "paced ramps"), 0.2),
}
"""The columns of an effect, each with its share of the effect's prior variance."""
OWN_VARIANCE = 1.0
USUAL_OFFSET = 0.15
"""In the logarithm of wear: how far a tool lies from the regression for the pace."""
CLOSE_OFFSETS, MOST_AGREEMENT = 0.075, 10.0
"""Where the offsets of a site's tools scatter less, its effect's variance grows in step, up to so many times."""
MOST_SETUPS = 32
"""So many of the most frequent have an effect of their own. Tools of other setups have that of their machine."""
WEIGHT_SPREAD = 0.1
KEPT_VALUES = 2**23
"""The Gram matrices of single tools are kept up to so many values in all. Those of any further tools are made again."""


def secret_weight(history: History, member: str) -> float:
    """What a tool counts for one member of the committee, among sites that must not read each other.

    Members skip cuts that lack their input. With equal weights, the difference of two members' sums would be those
    cuts, which may be one site's. The weight is drawn from the tool's blurred values, which nobody else knows.
    """
    drawn = hashlib.sha256(member.encode() + history.age.tobytes() + history.wear_um[history.measured].tobytes())
    return 1 + WEIGHT_SPREAD * (int.from_bytes(drawn.digest()[:6]) / 2**47 - 1)


def evident_variances(
    inputs: Inputs, histories: Sequence[History], pace: Pace | None, least_offset: float = USUAL_OFFSET
) -> EffectVariances:
    """Those that a site has reason to assume: from categories of its own, or from wear that is clearly unlike.

    Effects that are not there cost accuracy, since they hide what the differences between sites would teach. Those that
    are there may be the larger, the better the site's own tools agree.
    """
    has_categories = has_own_categories(inputs, histories)
    grams = [gram for gram in (pace_gram(inputs, history) for history in histories) if gram[0, 0] > 0]
    if pace is None or not pace.regression.size or not grams:
        return EffectVariances(OWN_VARIANCE, OWN_VARIANCE) if has_categories else EffectVariances()
    offsets = np.array([(gram[0, -1] - gram[0, :-1] @ pace.regression) / gram[0, 0] for gram in grams])
    standard_error = np.sqrt(len(offsets) * offsets.var() + USUAL_OFFSET**2) / len(offsets)
    is_unlike = abs(offsets.mean()) > max(3 * standard_error, least_offset)
    agreement = CLOSE_OFFSETS**2 / max(offsets.var(ddof=1), 1e-9) if len(offsets) > 1 else 1.0
    variance = OWN_VARIANCE * float(np.clip(agreement, 1, MOST_AGREEMENT))
    return EffectVariances(variance if has_categories or is_unlike else 0.0, OWN_VARIANCE * has_categories)


def setups_of(inputs: Inputs, histories: Sequence[History], variances: EffectVariances) -> list[str]:
    """Each tool's. Without effects of setups, all have the same."""
    if not variances.setup:
        return [""] * len(histories)
    setups = [setup_of(inputs, history.tool) for history in histories]
    frequent = dict(Counter(setups).most_common(MOST_SETUPS))
    return [setup if setup in frequent else machine_of(h.tool) for setup, h in zip(setups, histories, strict=True)]


def site_pace_gram(inputs: Inputs, histories: Sequence[History], variances: EffectVariances) -> SiteGram:
    """The regression for the pace, in which an effect is an offset."""
    shares = np.zeros(pace_shape(inputs)[0] - 1)
    shares[0] = 1.0
    tools = zip(setups_of(inputs, histories, variances), histories, strict=True)
    fitted = ((setup, pace_gram(inputs, each)) for setup, each in tools if each.tool.split != "validation")
    return SiteGram.of(shares, variances, fitted)


@dataclass(frozen=True)
class SiteSums:
    """A site's Gram matrices, by their names in a contribution: that for the pace, and each member's."""

    pace: SiteGram
    members: Mapping[str, SiteGram]

    @property
    def shared(self) -> dict[str, Array]:
        """With the site's own effects integrated out."""
        return {PACE_GRAM: self.pace.shared} | {key: gram.shared for key, gram in self.members.items()}

    def added_to(self, others: Arrays) -> dict[str, Array]:
        """The sums over all sites, from those over the others."""
        return {name: others[name] + own for name, own in self.shared.items()}

    def paced(self, basis: Basis, setup: str | None) -> Basis:
        """A shared basis, at the pace of the site and of this setup."""
        return replace(basis, pace=_own_pace(basis.pace, self.pace, setup))

    def corrected(self, coefficients: Sequence[Array], setup: str | None) -> list[Array]:
        """Each member's, with the effects of the site and of this setup."""
        return [gram.corrected(each, setup) for gram, each in zip(self.members.values(), coefficients, strict=True)]


def _own_pace(pace: Pace | None, gram: SiteGram, setup: str | None) -> Pace | None:
    if pace is None or not pace.regression.size:
        return pace
    return pace.with_offset(gram.corrected(pace.regression, setup))


@dataclass(frozen=True)
class SiteFit:
    """Each tool runs along the shared curves at the pace of its own site and setup.

    A guarded fit is for sums that leave. It weighs its tools secretly, and does not screen them by the shared survey:
    that could drop all signals of a site with another gain, and leave a sum to too few others.
    """

    basis: Basis
    histories: Sequence[History]
    variances: EffectVariances
    is_guarded: bool = False

    @cached_property
    def setups(self) -> list[str]:
        """Each tool's."""
        return setups_of(self.basis.inputs, self.histories, self.variances)

    @cached_property
    def sums(self) -> SiteSums:
        """Over all tools but those that only validate."""
        by_setup: dict[str, dict[str, Array]] = {}
        for place, setup in enumerate(self.setups):
            total = by_setup.setdefault(setup, {})
            for key, gram in self._grams(place).items():
                total[key] = total.get(key, 0) + gram
        members = {}
        for member in self.basis.members:
            shares = np.array([OWN_GROUPS.get(group, 0.0) for group in member.groups(self.basis.widths)])
            grams = ((setup, total[member.key]) for setup, total in by_setup.items() if total)
            members[member.key] = SiteGram.of(shares, self.variances, grams)
        return SiteSums(self._pace_gram, members)

    @cached_property
    def designs(self) -> list[Designs]:
        """Each tool's."""
        paces = {setup: _own_pace(self.basis.pace, self._pace_gram, setup) for setup in set(self.setups)}
        tools = zip((replace(self.basis, pace=paces[setup]) for setup in self.setups), self.histories, strict=True)
        if self.is_guarded:
            return [Designs(basis, history, basis.columns(history)) for basis, history in tools]
        return [Designs.of(basis, history) for basis, history in tools]

    def paced_ages(self) -> Array:
        """Those of all readings that are fitted."""
        fitted = (tool for tool in self.designs if tool.history.tool.split != "validation")
        return np.concatenate([[], *(tool.columns["paced age"][tool.history.measured, 0] + 1 for tool in fitted)])

    def without(self, place: int) -> SiteSums:
        """The sums less one tool."""
        setup, grams = self.setups[place], self._grams(place)
        if not grams:
            return self.sums
        return SiteSums(
            self._pace_gram.without(setup, pace_gram(self.basis.inputs, self.histories[place])),
            {key: gram.without(setup, grams[key]) for key, gram in self.sums.members.items()},
        )

    @cached_property
    def _pace_gram(self) -> SiteGram:
        return site_pace_gram(self.basis.inputs, self.histories, self.variances)

    @cached_property
    def _first_grams(self) -> list[dict[str, Array]]:
        values = sum((len(member.groups(self.basis.widths)) + 1) ** 2 for member in self.basis.members)
        return [self._weighted_grams(tool) for tool in self.designs[: KEPT_VALUES // values]]

    def _grams(self, place: int) -> dict[str, Array]:
        kept = self._first_grams
        return kept[place] if place < len(kept) else self._weighted_grams(self.designs[place])

    def _weighted_grams(self, tool: Designs) -> dict[str, Array]:
        grams = replace(tool).grams()  # a copy, so that its wide matrices are not held for all tools at once
        if not self.is_guarded:
            return grams
        return {key: secret_weight(tool.history, key) * gram for key, gram in grams.items()}
