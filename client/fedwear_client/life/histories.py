"""A site's tools as a life model reads them: their histories, with what NC programs and vibration add."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from fedwear_client.machining.evidence import Evidence, band_edges_for, gather_evidence
from fedwear_client.machining.parameters import programmed_values
from fedwear_client.machining.vibration.analysis import vibration_of
from fedwear_common.data.ages import Clock
from fedwear_common.data.site import CutNumbers, Site, Tool
from fedwear_common.history.history import History
from fedwear_common.models.estimate import Estimator
from fedwear_common.progress import Progress
from fedwear_common.settings import Settings
from fedwear_common.task.task import Detector

Gathered = Mapping[tuple[str, int], Evidence]
"""By the name of the tool and the number of the cut. A cut with nothing to read is left out."""
_NOTHING = Evidence()


class Spectra(Settings):
    """The vibration channels and the bands that a model learned from."""

    channels: tuple[str, ...] = ()
    band_edges_hz: tuple[float, ...] = ()

    @classmethod
    def of(cls, site: Site) -> "Spectra":
        """All that the site records."""
        edges_hz = band_edges_for(site)
        channels = vibration_of(site.channels) if edges_hz else ()
        return cls(channels=tuple(channel.name for channel in channels), band_edges_hz=edges_hz)

    def evidence(self, site: Site, progress: Progress, detector: Detector = "levels") -> Gathered:
        """From the programs, and from the recordings only if there are spectra to take."""

        def to_read(tool: Tool) -> Tool:
            if self.channels:
                return replace(tool, cuts=tuple(cut for cut in tool.cuts if cut.program or cut.recording))
            return replace(tool, cuts=tuple(replace(cut, recording=None) for cut in tool.cuts if cut.program))

        site = site.with_tools(map(to_read, site.tools))
        return gather_evidence(site, self.band_edges_hz, detector=detector, progress=progress)


def completed(site: Site, evidence: Gathered, parameters: Sequence[str]) -> Site:
    """The site with the parameters and cutting times that its table leaves to programs and vibration."""
    return site.with_tools(_completed(tool, site.numbering, evidence, parameters) for tool in site.tools)


def life_histories(
    site: Site, evidence: Gathered, estimators: Sequence[Estimator], spectra: Spectra, progress: Progress
) -> list[History]:
    """One for each tool that has cuts, in the terms of the first wear model, with those of the others inside it."""
    site = completed(site, evidence, [name for each in estimators for name in each.inputs.numbers])
    tools = zip(*(estimator.histories(site, progress) for estimator in estimators), strict=True)
    return [_with_evidence(first, others, evidence, spectra) for first, *others in tools]


def _evidence_of(tool: Tool, evidence: Gathered) -> list[Evidence]:
    return [evidence.get((tool.name, cut.number), _NOTHING) for cut in tool.cuts]


def _completed(tool: Tool, numbers: CutNumbers, evidence: Gathered, parameters: Sequence[str]) -> Tool:
    found = _evidence_of(tool, evidence)
    if all(each is _NOTHING for each in found):
        return tool
    durations_min = [each.programmed.cutting_time_min if each.programmed else each.recorded_min for each in found]
    if not any(durations_min):
        totals_min = [cut.cutting_time_min for cut in tool.cuts]
    else:
        totals_min = Clock(tool, numbers, durations_min).totals_min
    cuts, is_logged = [], False
    for cut, each, total_min in zip(tool.cuts, found, totals_min, strict=True):
        is_logged |= cut.cutting_time_min is not None
        if each.programmed:
            cut = replace(cut, parameters=programmed_values(each.programmed, parameters) | dict(cut.parameters))
        # Once a log has begun, it knows the pace better than a recording, which may be an excerpt.
        cuts.append(cut if is_logged else replace(cut, cutting_time_min=total_min))
    return replace(tool, cuts=tuple(cuts))


def _with_evidence(history: History, others: Sequence[History], evidence: Gathered, spectra: Spectra) -> History:
    found = _evidence_of(history.tool, evidence)
    densities = np.full((len(found), len(spectra.channels), max(len(spectra.band_edges_hz) - 1, 0)), np.nan)
    for row, each in enumerate(found):
        for column, channel in enumerate(spectra.channels):
            densities[row, column] = (each.spectra or {}).get(channel, np.nan)
    problems = tuple(each.problems for each in found)
    return with_volumes(
        replace(
            history,
            spectra=np.log(np.where(densities > 0, densities, np.nan)),
            removed_cm3=np.array([each.volume_mm3 for each in found], dtype=float) / 1000,
            program_problems=problems,
            others=tuple(replace(other, program_problems=problems) for other in others),
        )
    )


def with_volumes(history: History) -> History:
    """With the totals of what each cut removed.

    Cuts of unknown volume, and those before monitoring began, are taken to have gone at the rate of the others.
    """
    durations = np.cumsum(np.where(np.isnan(history.removed_cm3), 0, history.durations))
    removal_rate = np.nancumsum(history.removed_cm3) / np.where(durations > 0, durations, np.nan)
    volume_cm3 = np.where(history.age_is_known, removal_rate * history.age, np.nan)
    return replace(history, volume_cm3=volume_cm3, removal_rate=removal_rate)
