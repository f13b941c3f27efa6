"""The survey among sites that must not read each other: means and variances, to which every site adds.

A histogram will not do there, since most of its bins hold the cuts of a single site. Each quantity is taken to be
normal: in its logarithm if it is always positive, and else in its signed root. So a range is a number of standard
deviations, and no site's extreme.
"""

from collections.abc import Sequence

import numpy as np
import scipy  # it loads `special` on first use, so a command that only queues a run starts sooner

from fedwear_common.arrays import Array, Arrays, Shapes
from fedwear_common.history.history import History
from fedwear_common.history.scale import Scale
from fedwear_common.models.survey import CHANGES, Survey, category_shares, check_counts, growth_counts
from fedwear_common.models.tracking.calibration import MISSES
from fedwear_common.signals.features import feature_names
from fedwear_common.task.task import Inputs

MOMENTS = 6
"""A weight, and times that: whether all are positive, and two moments each of the signed root and the logarithm."""
MISS_MOMENTS = 3
SETTINGS_REACH, AMOUNTS_REACH, SENSORS_REACH = 1.75, 2.25, 3.0
"""Half a range, in standard deviations. Settings are spread about evenly, and signals have long tails."""
OUTLYING = 0.1
"""This share at each end of a site's signals is pulled in, since one spike would decide a variance."""
LARGEST_MISS = 5.0
"""In deviations. How far the worst misses lie beyond an interval says nothing about its width."""
_LARGEST = 1e12


def moments(values: Array, weight: float, *, outlying: float = 0.0) -> Array:
    """(MOMENTS, ...) from values of (rows, ...). The weight is the same however many are NaN, and 0 if all are."""
    if not len(values):
        return np.zeros((MOMENTS, *values.shape[1:]))
    is_known = ~np.isnan(values)
    is_held = is_known.any(axis=0)
    values = np.clip(np.where(is_held, values, 1), -_LARGEST, _LARGEST)
    is_positive = ~(values <= 0).any(axis=0)
    if outlying and values.size:
        values = np.clip(values, *_quantiles(values, [outlying, 1 - outlying]))
    root, log = np.sign(values) * np.sqrt(np.abs(values)), np.log(np.maximum(np.abs(values), 1 / _LARGEST))
    means = np.nanmean([root, root**2, log, log**2], axis=1)
    return weight * is_held * np.array([np.ones(is_held.shape), np.where(is_positive, 1, -1), *means])


def _quantiles(values: Array, shares: Sequence[float]) -> Array:
    """As `np.nanquantile` over the rows, which takes each of hundreds of columns on its own.

    >>> _quantiles(np.array([[1.0, 5.0], [2.0, np.nan], [4.0, 7.0]]), [0.25, 1.0]).tolist()
    [[1.5, 5.5], [4.0, 7.0]]
    """
    ordered, last = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0) - 1
    places = np.multiply.outer(shares, last)
    below, above = (np.take_along_axis(ordered, each(places).astype(int), axis=0) for each in (np.floor, np.ceil))
    return below + places % 1 * (above - below)


def scale_of(total: Array, reach: float, *, by_root: bool = False) -> Scale:
    """From the sum of `moments`. NaN for a quantity that nobody had."""
    is_positive, root, root_squared, log, log_squared = total[1:] / np.where(total[0] > 1e-6, total[0], np.nan)
    deviations = np.reshape(
        [-reach, scipy.special.ndtri(1 / 6), 0, scipy.special.ndtri(5 / 6), reach], (5, *(1,) * root.ndim)
    )
    roots = root + deviations * np.sqrt(np.maximum(root_squared - root**2, 0))
    from_roots = np.sign(roots) * roots**2
    if by_root:
        return Scale(*np.maximum(from_roots, 1e-3))
    from_roots[0] = np.minimum(from_roots[0], 0)
    from_logs = np.exp(log + deviations * np.sqrt(np.maximum(log_squared - log**2, 0)))
    return Scale(*np.where(is_positive > 1 - 1e-9, from_logs, from_roots))


def miss_moments(counts: Array) -> Array:
    """(..., MISS_MOMENTS) from the calibration's histograms of misses: their weight, sum, and sum of squares."""
    middles = np.minimum(np.sqrt(MISSES.edges[:-1] * MISSES.edges[1:]), LARGEST_MISS)
    return counts @ np.vander(middles, MISS_MOMENTS, increasing=True)


def miss_counts(total: Array) -> Array:
    """The histograms of gamma distributions with these `miss_moments`."""
    weight, misses, squares = np.moveaxis(total, -1, 0)[..., None]
    mean, mean_square = (np.maximum(each, 1e-9) / np.maximum(weight, 1e-9) for each in (misses, squares))
    variance = np.maximum(mean_square - mean**2, 1e-3 * mean**2)
    return weight * np.diff(scipy.special.gammainc(mean**2 / variance, MISSES.edges * mean / variance))


def moment_shapes(inputs: Inputs) -> Shapes:
    """What a site contributes."""
    signals = (len(inputs.channels), len(feature_names(inputs.band_edges_hz)))
    return {
        "counts": (2,),
        "wear": (MOMENTS,),
        "age": (MOMENTS,),
        "numbers": (MOMENTS, len(inputs.numbers)),
        "features": (MOMENTS, len(inputs.features)),
        "signals": (MOMENTS, *signals),
        "growth": (2, *signals),
        "categories": (sum(len(each.values) for each in inputs.categories),),
    }


def site_moments(histories: Sequence[History], cut_weight: float) -> Arrays:
    """A site's contribution, over its cuts with a reading. Faulty channels have been taken out."""
    if not histories:
        return {}
    measured = np.concatenate([history.measured for history in histories])
    weight = cut_weight * float(measured.sum())

    def rows(name: str) -> Array:
        return np.concatenate([getattr(history, name) for history in histories])[measured]

    ages = np.concatenate([history.age[history.measured & history.age_is_known] for history in histories])
    growth = CHANGES.quantile(np.sum([growth_counts(history) for history in histories], axis=0), 2 / 3)
    return {
        "counts": np.array([len(histories), sum(history.tool.readings for history in histories)], float),
        "wear": moments(rows("wear_um"), weight),
        "age": moments(ages, weight),
        "numbers": moments(rows("numbers"), weight),
        "features": moments(rows("features"), weight, outlying=OUTLYING),
        "signals": moments(rows("signals"), weight, outlying=OUTLYING),
        "growth": weight * np.array([~np.isnan(growth), np.nan_to_num(growth)]),
        "categories": cut_weight * np.nansum(rows("categories"), axis=0),
    }


def survey_of_moments(inputs: Inputs, total: Arrays) -> Survey:
    """From the sum of all sites' `site_moments`."""
    check_counts(total["counts"])
    growth_weight, growth = total["growth"]
    return Survey(
        wear_um=scale_of(total["wear"], AMOUNTS_REACH, by_root=True),
        age=scale_of(total["age"], AMOUNTS_REACH, by_root=True),
        numbers=scale_of(total["numbers"], SETTINGS_REACH),
        features=scale_of(total["features"], SENSORS_REACH),
        signals=scale_of(total["signals"], SENSORS_REACH),
        growth=growth / np.where(growth_weight > 1e-6, growth_weight, np.nan),
        categories=category_shares(inputs, total["categories"]),
        counts=total["counts"].round(),
    )
