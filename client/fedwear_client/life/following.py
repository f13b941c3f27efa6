"""Following one tool as its cuts come in, so that a new cut costs the same however long the tool has lived.

A cut that is added, or a change to the latest one, is worked out from where the earlier cuts left off. Any other change
starts again from the first cut, and so does a change to a recording that could not be read. Both ways give the same
forecast, as long as the files of the earlier cuts that were read stay as they are.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from fedwear_client.life.forecast import NO_PLAN, Checkpoints, Forecaster
from fedwear_client.life.histories import with_volumes
from fedwear_client.life.plan import Plan
from fedwear_client.life.projection import Outlook
from fedwear_common.cache import cache_key
from fedwear_common.data.ages import RECENT_CUTS
from fedwear_common.data.site import Site, Tool
from fedwear_common.errors import UserError
from fedwear_common.history.history import History

OVERLAP = RECENT_CUTS + 1
"""So many earlier cuts are read again with the new ones, since a cut without a time lasts as long as they did."""


@dataclass(frozen=True, eq=False)
class FollowedTool:
    """A tool of a site under one model, with what has been worked out about its cuts."""

    forecaster: Forecaster
    site: Site
    tool: Tool
    history: History
    checkpoints: Checkpoints = field(default_factory=dict)
    unreadable_files: set[str] = field(init=False)  # the `cache_key` that each had

    def __post_init__(self) -> None:
        object.__setattr__(self, "unreadable_files", self._unreadable_files_now())

    @classmethod
    def of(
        cls, forecaster: Forecaster, site: Site, tool: Tool, earlier: "FollowedTool | None" = None
    ) -> "FollowedTool":
        """A tool that has cuts. `earlier` is any earlier state of it, and is used only as far as it still holds."""
        if earlier and earlier.forecaster is forecaster and earlier.site is site and earlier._leads_to(tool):
            history = earlier._continued(tool)
            if history is not None:
                return cls(forecaster, site, tool, history, dict(earlier.checkpoints))
        (history,) = forecaster.histories(site.with_tools([tool]))
        return cls(forecaster, site, tool, history)

    def now(self, plan: Plan = NO_PLAN) -> Outlook:
        """After the last cut, with every reading."""
        return self.forecaster.now(self.history, plan, self.checkpoints)

    def _leads_to(self, tool: Tool) -> bool:
        """Whether nothing has changed before the latest cut. Time that went unrecorded is no part of any cut."""
        if self.unreadable_files != self._unreadable_files_now():
            return False
        kept = len(self.tool.cuts) - 1
        has_same_facts = replace(self.tool, cuts=(), missed_min=tool.missed_min) == replace(tool, cuts=())
        return has_same_facts and OVERLAP <= kept < len(tool.cuts) and tool.cuts[:kept] == self.tool.cuts[:kept]

    def _unreadable_files_now(self) -> set[str]:
        """Such a recording may only have been half copied, or on a share that was away."""
        recordings = (view.tool.cuts[row].recording for view in self.history.views for row in view.unreadable)
        return {cache_key(each.path) for each in recordings if each}

    def _continued(self, tool: Tool) -> History | None:
        """None where the ages of the latest cuts cannot be told without all the earlier ones."""
        kept = len(self.tool.cuts) - 1
        last_kept, latest = tool.cuts[kept - 1], (self.tool.cuts[-1], *tool.cuts[kept:])
        if last_kept.cutting_time_min is None and any(cut.cutting_time_min is not None for cut in latest):
            return None
        try:
            recent_tool = replace(tool, cuts=tool.cuts[kept - OVERLAP :])
            (recent,) = self.forecaster.histories(self.site.with_tools([recent_tool]))
        except UserError:
            return None

        views = []
        for known, view in zip(self.history.views, recent.views, strict=True):
            offsets = known.age[kept - OVERLAP : kept] - view.age[:OVERLAP]
            if np.ptp(offsets) > 1e-9:
                return None
            views.append(replace(view, age=view.age + offsets[-1]))
        later = replace(views[0], others=tuple(views[1:])).rows(np.arange(OVERLAP, len(recent)))
        return with_volumes(self.history.followed_by(later, kept))
