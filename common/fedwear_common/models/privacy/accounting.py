"""What noisy releases cost in privacy, by Rényi differential privacy (RDP), and the noise that a budget calls for.

The figures are those of Opacus's RDP accountant at its default orders, which cannot be imported without torch.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy.special import binom, log_ndtr

from fedwear_common.arrays import Array
from fedwear_common.models.trainer import Release
from fedwear_common.task.task import Noise

ORDERS = np.concatenate([1 + np.arange(1, 100) / 10, np.arange(12, 64)])
"""The orders of the Rényi divergence that are tried. Other orders would change the epsilon of existing ledgers."""

_NEGLIGIBLE = 1e-14
"""A series ends once its terms are this small a share of the largest."""


def epsilon(releases: Sequence[Release], delta: float) -> float:
    """The epsilon of all these releases together.

    Divergences of one order a add up, to R(a). Theorem 21 of Balle et al., "Hypothesis Testing Interpretations and
    Rényi Differential Privacy" (2020), then gives

        epsilon = min over a of  R(a) + ln(1 - 1/a) - ln(a * delta) / (a - 1)

    >>> round(epsilon([Release(noise_multiplier=4.0, steps=2)], delta=1e-5), 3)
    1.478
    """
    if not releases:
        return 0.0
    total = sum(each.steps * _divergences(each.noise_multiplier, each.sample_rate) for each in releases)
    return float(np.min(total + np.log1p(-1 / ORDERS) - np.log(ORDERS * delta) / (ORDERS - 1)))


def calibrated(noise: Noise, plan: Sequence[Release], *, tolerance: float = 0.002) -> list[Release]:
    """The releases of a whole run, their noise scaled alike until together they cost just under the task's epsilon.

    The noise is never less than that needs, and at most a share `tolerance` more. Each party of a run works it out
    for itself, so another search or another default would set them at odds with parties of an earlier version.

    >>> (release,) = calibrated(Noise(epsilon=3), [Release(1.0)])
    >>> round(release.noise_multiplier, 1)
    1.5
    """
    too_little, enough = 1e-2, 1e5
    while enough / too_little > 1 + tolerance:
        middle = (too_little * enough) ** 0.5
        if epsilon(_scaled(plan, middle), noise.delta) > noise.epsilon:
            too_little = middle
        else:
            enough = middle
    return _scaled(plan, enough)


def _scaled(plan: Sequence[Release], factor: float) -> list[Release]:
    return [replace(each, noise_multiplier=each.noise_multiplier * factor) for each in plan]


@lru_cache(maxsize=1024)
def _divergences(noise_multiplier: float, sample_rate: float) -> Array:
    """The Rényi divergence of one step of the sampled Gaussian mechanism, at each of the orders."""
    if noise_multiplier == 0:
        return np.full(len(ORDERS), np.inf)
    if sample_rate == 0:
        return np.zeros(len(ORDERS))
    if sample_rate == 1:
        return ORDERS / (2 * noise_multiplier**2)
    return np.array([_log_moment(order, noise_multiplier, sample_rate) for order in ORDERS]) / (ORDERS - 1)


def _log_moment(order: float, sigma: float, rate: float) -> float:
    """ln A, where A = E[(1 - rate + rate * exp((2z - 1) / (2 sigma²))) ** order] for z ~ N(0, sigma²).

    This follows Mironov, Talwar and Zhang, "Rényi Differential Privacy of the Sampled Gaussian Mechanism" (2019).
    The power is expanded in a binomial series on each side of the z at which its two summands are equal. Beyond
    `order` the terms alternate in sign and shrink, so the last one taken bounds the error.
    """
    crossing = sigma**2 * np.log(1 / rate - 1) + 0.5

    def log_integrals(power: Array, side: int) -> Array:
        weight = power * np.log(rate) + (order - power) * np.log1p(-rate)
        return weight + (power**2 - power) / (2 * sigma**2) + log_ndtr(side * (power - crossing) / sigma)

    index = np.arange(128)
    while True:
        coefficients = binom(order, index)
        logs = np.logaddexp(log_integrals(index, side=-1), log_integrals(order - index, side=1))
        largest = logs[coefficients != 0].max()  # the series of a whole order is finite
        terms = coefficients * np.exp(np.minimum(logs - largest, 0))
        if not abs(terms[-1]) > _NEGLIGIBLE:
            return largest + np.log(terms.sum())
        index = np.arange(4 * len(index))
