"""The readings that a rule may choose from."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedwear_common.arrays import Array
from fedwear_common.data.site import Site, Tool


@dataclass(frozen=True)
class Pool:
    """The readings of a site's training tools, numbered tool after tool. A choice is a mask over them."""

    site: Site

    @cached_property
    def tools(self) -> list[Tool]:
        return [tool for tool in self.site.tools if tool.readings and tool.split not in ("validation", "test")]

    @cached_property
    def owners(self) -> Array:
        """(readings,): each one's place in `tools`."""
        return np.repeat(np.arange(len(self.tools)), [tool.readings for tool in self.tools])

    def __len__(self) -> int:
        return len(self.owners)

    def budget(self, share: float) -> int:
        """No tool goes without a reading: a site's policy counts the tools that have one."""
        return max(round(share * len(self)), len(self.tools))

    def at_random(self, share: float, rng: np.random.Generator) -> Array:
        order = rng.permutation(len(self))
        _, firsts = np.unique(self.owners[order], return_index=True)
        chosen = np.zeros(len(self), dtype=bool)
        chosen[order[firsts]] = True
        chosen[np.delete(order, firsts)[: self.budget(share) - len(firsts)]] = True
        return chosen

    def keeping(self, chosen: Array) -> Site:
        """The site as if only these readings had been taken. Its other cuts stay, for their ages and recordings."""
        is_kept, thinned = iter(chosen.tolist()), {}
        for tool in self.tools:
            cuts = (cut if cut.wear_um is None or next(is_kept) else replace(cut, wear_um=None) for cut in tool.cuts)
            thinned[tool.name] = replace(tool, cuts=tuple(cuts))
        return self.site.with_tools(thinned.get(tool.name, tool) for tool in self.site.tools)
