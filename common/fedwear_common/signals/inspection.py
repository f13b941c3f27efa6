"""Naming faulty recordings and channels for a person."""

from collections.abc import Sequence

import numpy as np

from fedwear_common.arrays import Array
from fedwear_common.data.site import Site, Source
from fedwear_common.errors import Problem
from fedwear_common.progress import Progress, silent
from fedwear_common.signals.faults import EXPLANATIONS, Fault, against_usual
from fedwear_common.signals.summary import Reader
from fedwear_common.task.task import ChannelInput, Inputs

BANDS = 4


def own_signals(site: Site) -> Inputs:
    """A site's channels as a task's: in its own units, at the rate of its slowest machine, in octave bands."""
    rates = {cut.recording.sample_rate_hz for _, cut in site.cuts() if cut.recording}
    if not rates or not site.channels:
        return Inputs()
    nyquist_hz = min(rates) / 2
    return Inputs(
        sample_rate_hz=min(rates),
        band_edges_hz=(0, *(nyquist_hz / 2**octave for octave in reversed(range(BANDS)))),
        channels=tuple(ChannelInput(name=each.name, kind=each.kind, unit=each.unit) for each in site.channels),
    )


def inspect(site: Site, *, progress: Progress = silent) -> list[Problem]:
    """Every unreadable recording and faulty channel, judged by the site's own usual levels."""
    inputs = own_signals(site)
    sources = [cut.recording for _, cut in site.cuts() if cut.recording]
    if not sources:
        return []
    summaries = Reader.of(inputs, air_cut_removal=True).summarise(sources, progress)
    usual = np.ma.median(np.ma.masked_invalid(summaries.levels), axis=0).filled(np.nan)
    faults = against_usual(summaries.faults, summaries.levels, usual)
    problems: list[Problem] = []
    for index, source in enumerate(sources):
        problems += summaries.unreadable.get(index) or describe(source, inputs.channels, faults[index])
    return list(dict.fromkeys(problems))


def describe(source: Source, channels: Sequence[ChannelInput], faults: Array) -> tuple[Problem, ...]:
    """One problem for each kind of fault in a recording, naming the channels as the site's files do."""
    place = str(source.path) if source.start_s is None else f"{source.path}, from {source.start_s:g} s"
    columns = {channel.name: channel.column or channel.name for channel in source.channels}
    problems = []
    for fault in map(Fault, np.unique(faults)):
        if fault in EXPLANATIONS:
            names = [columns[channels[index].name] for index in np.flatnonzero(faults == fault).tolist()]
            subject = f"channel {names[0]}" if len(names) == 1 else f"each of the channels {', '.join(names)}"
            cause, remedy = EXPLANATIONS[fault]
            problems.append(Problem(place, f"{subject} {cause}", remedy))
    return tuple(problems)
