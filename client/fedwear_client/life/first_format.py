"""The migration of a tool-life model of format 1, whose law was a polynomial and whose intervals were quantiles."""

import numpy as np

from fedwear_client.life.course import Trust
from fedwear_common.arrays import Array, Arrays
from fedwear_common.models.life.law import Jobs, WearLaw
from fedwear_common.models.life.shape import WearShape

_POWERS = np.array([0.0, 0.5, 1.0, 4.0])
_EXPOSURES = np.append(0, np.geomspace(1e-3, 100, 120))
_LIMIT_UM = 300.0
_INTERVAL_IN_SCALES = 4.0
"""The width of the 90% interval of Student's distribution."""


def from_first_format(arrays: Arrays) -> tuple[WearLaw, Trust]:
    """The same curve and exponents, the mean effect of the known jobs, and the scatter that its intervals stood for."""
    wears_um = _EXPOSURES[:, None] ** _POWERS @ arrays["curve/sizes_um/"]
    shape = WearShape(_EXPOSURES, wears_um, WearShape.assumed(_LIMIT_UM).diffusion)
    exponents, (low, high) = arrays["curve/exponents/"], arrays["blend/reach/"][0]
    intercept = _mean_job_effect(arrays["kin/jobs/"], arrays["kin/weights/"]) - np.log(arrays["curve/typical_age/"])
    any_job = Jobs(*np.array([[0], [0], [1], [(high - low) / _INTERVAL_IN_SCALES], [_LIMIT_UM], [0]]))
    law = WearLaw(
        shape=shape,
        coefficients=np.append(intercept, exponents),
        covariance=np.zeros((len(exponents) + 1,) * 2),
        job_sd=0.0,
        jobs=any_job,
        slowest=float(intercept) - 6,
        is_undecided=np.zeros(len(exponents), bool),
        ends_are_noticed=False,
    )
    return law, Trust(
        arrays["calibration/scatter/"], np.array(arrays["blend/lstm_share/"][0]), arrays["blend/horizon/"]
    )


def _mean_job_effect(jobs: Array, weights: Array) -> float:
    """Format 1 held a Gaussian process over the jobs' conditions, with this kernel."""
    if not len(jobs):
        return 0.0
    scaled = jobs / (jobs.std(axis=0) + 1e-3)
    distances = ((scaled[:, None] - scaled) ** 2).sum(axis=2)
    return float(np.mean((1 + 0.7 * np.exp(-distances / 2)) @ weights))
