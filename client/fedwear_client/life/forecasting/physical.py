"""The physical forecaster: place a tool on the wear curve by its estimate, and run it on to the limit."""

from itertools import product

import numpy as np

from fedwear_client.life.forecasting.course import Course, FutureCuts, convert
from fedwear_client.life.forecasting.curve import WearLaw
from fedwear_client.life.forecasting.kin import JobEffect
from fedwear_common.arrays import Array

PERSISTENCE, SCALE = np.array(list(product((0.0, 0.5, 1.0), (0.5, 0.7, 0.85, 1.0, 1.15, 1.35)))).T
"""How far a tool that has worn fast goes on doing so, and a factor on the life left. Validation weighs the pairs."""
ASSUMED = (PERSISTENCE == 0.5) * (SCALE == 1.0) * 1.0
HEAD_START = 0.5
"""This share of a life at the expected pace is added to a tool's past, so that its first cuts decide little."""


def remaining(
    curve: WearLaw, kin: JobEffect, course: Course, ahead: FutureCuts, wear_um: Array, limit_um: float
) -> Array:
    """(cuts, settings): the age left after each cut, from the wear estimated for it."""
    end, reached = curve.exposure_at(limit_um), curve.exposure_at(wear_um)[:, None]
    job_pace = kin.pace(course)[:, None]
    expected = job_pace * curve.exposure(course)[:, None] if course.age_is_known else reached
    own_pace = (reached + HEAD_START * end + 1e-9) / (expected + HEAD_START * end + 1e-9)
    needed = SCALE * np.maximum(end - reached, 0) / (job_pace * own_pace**PERSISTENCE)
    return convert(needed, curve.pace(ahead.conditions) * ahead.durations, ahead.durations)


def future_wear_um(
    curve: WearLaw, ahead: FutureCuts, wear_um: Array, left: Array, limit_um: float, ages: Array
) -> Array:
    """(paths, ages): from each `wear_um` along the curve, at the pace that reaches the limit after `left`.

    `ahead` is that of one cut. A path that starts at the limit goes on at the expected pace.
    """
    gains = curve.pace(ahead.conditions) * ahead.durations
    reached = curve.exposure_at(wear_um)
    to_go, gained = curve.exposure_at(limit_um) - reached, convert(left[None], ahead.durations, gains)[0]
    pace = np.where((to_go > 0) & (gained > 0), to_go / np.maximum(gained, 1e-9), 1.0)
    paths = curve.wear_um(reached[:, None] + pace[:, None] * convert(ages[None], ahead.durations, gains))
    return paths + np.minimum(wear_um[:, None] - paths[:, :1], 0) * np.maximum(1 - ages / (left[:, None] + 1e-9), 0)
