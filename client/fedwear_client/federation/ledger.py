"""The privacy ledger: every noisy contribution that ever left the site, composed by Rényi differential privacy."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from fedwear_client.federation.database import Database
from fedwear_client.federation.policy import Policy
from fedwear_client.federation.refusal import RefusalError
from fedwear_common.arrays import Array
from fedwear_common.models.trainer import Release
from fedwear_common.task.task import Noise

_ROUNDING = 1e-9
"""A run that was calibrated to the whole budget must fit into it."""


@dataclass(frozen=True)
class Ledger:
    database: Database

    def releases(self) -> list[Release]:
        """The charges so far, with those of the same mechanism merged."""
        query = "SELECT noise_multiplier, sample_rate, sum(steps) FROM charges GROUP BY 1, 2 ORDER BY 1, 2"
        return [Release(*row) for row in self.database.execute(query)]

    def spent(self, delta: float) -> float:
        return epsilon(self.releases(), delta)

    def check_run(self, noise: Noise, policy: Policy) -> None:
        """Refuse a run that would stop half way, by taking all of it as one Gaussian mechanism."""
        self.check(_as_one_release(noise.epsilon, noise.delta), policy)

    def check(self, release: Release, policy: Policy) -> float:
        """What would be spent after `release`, provided that the budget allows it."""
        after = epsilon([*self.releases(), release], policy.budget_delta)
        if not after <= policy.budget_epsilon + _ROUNDING:
            reason = (
                f"This would take its epsilon from {self.spent(policy.budget_delta):.2f} to {after:.2f}, past "
                f"`budget_epsilon = {policy.budget_epsilon:g}` in its policy.toml. Lower the task's epsilon."
            )
            raise RefusalError("budget-epsilon", reason)
        return after

    def charge(self, release: Release, policy: Policy) -> float:
        """Call this inside a transaction. Returns the epsilon spent in all."""
        after = self.check(release, policy)
        charge = (float(release.noise_multiplier), float(release.sample_rate), int(release.steps))
        self.database.execute("INSERT INTO charges VALUES (?, ?, ?)", charge)
        return after


def epsilon(releases: Sequence[Release], delta: float) -> float:
    """What Opacus's RDP accountant gives at its default orders. Opacus loads torch, so it waits until it is needed."""
    if not releases:
        return 0.0
    from opacus.accountants import RDPAccountant
    from opacus.accountants.analysis.rdp import get_privacy_spent

    total = sum(each.steps * _divergences(each.noise_multiplier, each.sample_rate) for each in releases)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that more orders might give a lower figure
        return float(get_privacy_spent(orders=RDPAccountant.DEFAULT_ALPHAS, rdp=total, delta=delta)[0])


@lru_cache(maxsize=1024)
def _divergences(noise_multiplier: float, sample_rate: float) -> Array:
    from opacus.accountants import RDPAccountant
    from opacus.accountants.analysis.rdp import compute_rdp

    return compute_rdp(q=sample_rate, noise_multiplier=noise_multiplier, steps=1, orders=RDPAccountant.DEFAULT_ALPHAS)


@lru_cache(maxsize=64)
def _as_one_release(target: float, delta: float) -> Release:
    low, high = 1e-3, 1e6
    for _ in range(30):
        middle = (low * high) ** 0.5
        low, high = (middle, high) if epsilon([Release(middle)], delta) > target else (low, middle)
    return Release(high)
