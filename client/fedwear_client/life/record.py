"""All that is known of one tool, a row per cut: its history, and what its programs and vibration add."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from fedwear_client.machining.evidence import Evidence, band_edges_for, gather_evidence
from fedwear_client.machining.parameters import programmed_values
from fedwear_client.machining.vibration.analysis import vibration_of
from fedwear_common.arrays import Array
from fedwear_common.data.site import Cut, Site, Tool
from fedwear_common.errors import Problem
from fedwear_common.history.history import History
from fedwear_common.models.estimate import Estimator
from fedwear_common.progress import Progress
from fedwear_common.settings import Settings

Gathered = Mapping[tuple[str, int], Evidence]


class Spectra(Settings):
    """The vibration channels and the bands that a model learned from."""

    channels: tuple[str, ...] = ()
    band_edges_hz: tuple[float, ...] = ()

    @classmethod
    def of(cls, site: Site) -> "Spectra":
        edges_hz = band_edges_for(site)
        channels = vibration_of(site.channels) if edges_hz else ()
        return cls(channels=tuple(channel.name for channel in channels), band_edges_hz=edges_hz)

    def evidence(self, site: Site, progress: Progress) -> Gathered:
        """From the programs, and from the recordings only if there are spectra to take."""
        if not self.channels:
            site = site.with_tools(
                replace(t, cuts=tuple(replace(c, recording=None) for c in t.cuts)) for t in site.tools
            )
        return gather_evidence(site, self.band_edges_hz, progress=progress)


@dataclass(frozen=True)
class Record:
    """What is not known is NaN. No row depends on a later one."""

    histories: tuple[History, ...]  # as each wear model sees the tool; the first sets the terms for everything else
    spectra: Array  # (cuts, channels, bands), the logarithm of power density
    volume_cm3: Array  # (cuts,), removed since the tool was new
    removal_rate: Array  # (cuts,), that volume over the tool's age
    limit_um: float
    cut_problems: tuple[tuple[Problem, ...], ...]  # with each cut's program and vibration

    @property
    def problems(self) -> tuple[Problem, ...]:
        return tuple(problem for problems in self.cut_problems for problem in problems)

    @property
    def history(self) -> History:
        return self.histories[0]

    @property
    def tool(self) -> Tool:
        return self.history.tool

    def rows(self, index: Array) -> "Record":
        """Only these cuts, in this order."""
        return replace(
            self,
            histories=tuple(rows_of(history, index) for history in self.histories),
            spectra=self.spectra[index],
            volume_cm3=self.volume_cm3[index],
            removal_rate=self.removal_rate[index],
            cut_problems=tuple(self.cut_problems[row] for row in index),
        )


def rows_of(history: History, index: Array) -> History:
    values = {field.name: getattr(history, field.name) for field in fields(history)}
    arrays = {name: value[index] for name, value in values.items() if isinstance(value, np.ndarray)}
    tool = replace(history.tool, cuts=tuple(history.tool.cuts[row] for row in index))
    return replace(history, tool=tool, **arrays)  # type: ignore[arg-type]


def completed(site: Site, evidence: Gathered, parameters: Sequence[str]) -> Site:
    """The site with the parameters and cutting times that its table leaves to programs and vibration."""
    return site.with_tools(replace(tool, cuts=_completed_cuts(tool, evidence, parameters)) for tool in site.tools)


def _completed_cuts(tool: Tool, evidence: Gathered, parameters: Sequence[str]) -> tuple[Cut, ...]:
    cuts, is_logged = [], False
    total_min, duration_min = tool.prior_time_min or 0.0, None
    for cut in tool.cuts:
        found = evidence[tool.name, cut.number]
        if found.programmed:
            cut = replace(cut, parameters=programmed_values(found.programmed, parameters) | dict(cut.parameters))
        is_logged = is_logged or cut.cutting_time_min is not None
        duration_min = (found.programmed.cutting_time_min if found.programmed else found.recorded_min) or duration_min
        if duration_min and not is_logged:
            total_min += duration_min
            cut = replace(cut, cutting_time_min=total_min)
        cuts.append(cut)
    return tuple(cuts)


def records_of(
    site: Site, evidence: Gathered, estimators: Sequence[Estimator], spectra: Spectra, progress: Progress
) -> list[Record]:
    """One for each tool that has cuts."""
    site = completed(site, evidence, [name for each in estimators for name in each.model.task.given_inputs.numbers])
    tools = zip(*(estimator.histories(site, progress) for estimator in estimators), strict=True)
    return [_record(histories, evidence, spectra, site.limit_um(histories[0].tool)) for histories in tools]


def _record(histories: Sequence[History], evidence: Gathered, spectra: Spectra, limit_um: float) -> Record:
    history = histories[0]
    found = [evidence[history.tool.name, cut.number] for cut in history.tool.cuts]
    densities = np.full((len(found), len(spectra.channels), max(len(spectra.band_edges_hz) - 1, 0)), np.nan)
    for row, each in enumerate(found):
        for column, channel in enumerate(spectra.channels):
            densities[row, column] = (each.spectra or {}).get(channel, np.nan)

    # Cuts of unknown volume, and those before monitoring began, are taken to have gone at the rate of the others.
    volumes_cm3 = np.array([each.volume_mm3 for each in found], dtype=float) / 1000
    durations = np.cumsum(np.where(np.isnan(volumes_cm3), 0, cut_durations(history)))
    removal_rate = np.nancumsum(volumes_cm3) / np.where(durations > 0, durations, np.nan)
    return Record(
        histories=tuple(histories),
        spectra=np.log(np.where(densities > 0, densities, np.nan)),
        volume_cm3=removal_rate * (history.age if history.age_is_known else np.nan),
        removal_rate=removal_rate,
        limit_um=limit_um,
        cut_problems=tuple(each.problems for each in found),
    )


def cut_durations(history: History) -> Array:
    """(cuts,), in the unit of age. Where numbers are skipped, the time is shared with the cuts that are not listed."""
    numbers = np.array([cut.number for cut in history.tool.cuts])
    prior = history.tool.prior_time_min or 0.0
    start = prior if prior < history.age[0] else 0.0
    return np.diff(history.age, prepend=start) / np.maximum(np.diff(numbers, prepend=numbers[0] - 1), 1)
