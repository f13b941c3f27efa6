"""A recording as a task wants it: its channels, units and sample rate, with faults marked and air cuts removed."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from fedwear_common.arrays import Array
from fedwear_common.data.recordings import read_recording
from fedwear_common.data.site import Source
from fedwear_common.data.timing import RATE_TOLERANCE
from fedwear_common.data.units import factor
from fedwear_common.errors import Problem, UserError
from fedwear_common.signals.air_cut import active_cut
from fedwear_common.signals.faults import FEWEST_SAMPLES, Fault, bridge_gaps, find_fault, is_sound
from fedwear_common.task.inputs import Inputs


@dataclass(frozen=True)
class ActiveCut:
    """`samples` is (the task's channels, samples), NaN where a channel is left out; `faults` says why."""

    samples: Array
    faults: Array
    duration_s: float


def conform(source: Source, inputs: Inputs, *, air_cut_removal: bool) -> ActiveCut:
    """Read a recording. Raises UserError if the file as a whole is of no use."""
    recording = read_recording(source)
    rows = {channel.name: row for row, channel in enumerate(source.channels)}
    samples = np.full((len(inputs.channels), recording.samples.shape[1]), np.nan)
    faults = np.full(len(inputs.channels), Fault.ABSENT)
    for index, wanted in enumerate(inputs.channels):
        if (row := rows.get(wanted.name)) is None:
            continue
        signal = recording.samples[row] * unit_factor(source.channels[row].unit, wanted.unit)
        faults[index] = Fault.MISSING if wanted.name in recording.missing else find_fault(signal)
        if is_sound(faults[index]):
            samples[index] = bridge_gaps(signal)

    sound = is_sound(faults)
    if air_cut_removal and sound.any():
        kinds = [channel.kind for channel, kept in zip(inputs.channels, sound, strict=True) if kept]
        samples = samples[:, active_cut(samples[sound], kinds)]
    duration_s = samples.shape[1] / recording.sample_rate_hz
    samples = _resample(samples, recording.sample_rate_hz, inputs.sample_rate_hz or recording.sample_rate_hz, source)
    if samples.shape[1] < FEWEST_SAMPLES:
        faults[sound] = Fault.SHORT
    return ActiveCut(samples, faults, duration_s)


def unit_factor(own: str | None, wanted: str | None) -> float:
    """NaN where one unit cannot be had from the other. A channel without a unit is taken as it is."""
    return 1.0 if own is None or wanted is None or own == wanted else factor(own, wanted) or np.nan


def _resample(samples: Array, own_hz: float, wanted_hz: float, source: Source) -> Array:
    if abs(own_hz / wanted_hz - 1) <= RATE_TOLERANCE or samples.shape[1] < FEWEST_SAMPLES:
        return samples
    if own_hz < wanted_hz:
        cause = f"sampled at {own_hz:g} Hz, but the model needs {wanted_hz:g} Hz"
        raise UserError(Problem(str(source.path), cause, "Record faster, or train a model at the lower rate."))
    from scipy.signal import resample_poly

    ratio = Fraction(own_hz / wanted_hz).limit_denominator(100)
    return resample_poly(samples, ratio.denominator, ratio.numerator, axis=1, padtype="mean")
