"""A site's local strategy: which of its pool of readings it trains on, and where it starts."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import Field

from fedwear_common.arrays import Array
from fedwear_common.data.site import Site, Tool
from fedwear_common.settings import Settings

Name = Literal["plain", "random", "active", "transfer", "random-transfer", "active-transfer"]
Rule = Literal["variance", "uncertainty", "paper"]


class LocalStrategy(Settings):
    """Which of its readings a site trains on, and whether it adapts a model or starts from scratch."""

    strategy: Name = Field(
        default="plain",
        description="`plain` trains on all readings, `active` and `random` on a share of them. `transfer`, alone or "
        "as in `active-transfer`, also adapts each delivered model to this site. The choice of readings is frozen with "
        "the snapshot.",
    )
    share: float = Field(default=0.3, gt=0, le=1, description="That share. Each tool keeps at least one reading.")
    rule: Rule = Field(
        default="variance", description="How `active` chooses: `variance`, or by force-mlp: `uncertainty`, `paper`."
    )
    freeze: bool = Field(default=False, description="Adapt only the last two layers of a network.")
    seed: int = Field(default=0, ge=0, lt=2**32, description="Decides what is chosen at random.")

    @property
    def readings(self) -> Literal["all", "random"] | Rule:
        """How the readings are chosen."""
        if self.strategy.startswith("active"):
            return self.rule
        return "random" if self.strategy.startswith("random") else "all"

    @property
    def transfers(self) -> bool:
        """Whether it starts from a model."""
        return self.strategy.endswith("transfer")

    def transferring(self) -> "LocalStrategy":
        """With the same readings, starting from a model."""
        name = "transfer" if self.strategy == "plain" else f"{self.strategy}-transfer"
        return self if self.transfers else self.model_copy(update={"strategy": name})


PLAIN = LocalStrategy()
TRANSFER = LocalStrategy(strategy="transfer")


@dataclass(frozen=True)
class Pool:
    """The readings of a site's training tools, numbered tool after tool. A choice is a mask over them."""

    site: Site

    @cached_property
    def tools(self) -> list[Tool]:
        """Those that have a reading and are trained on."""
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
        """One reading of each tool, and the rest of the budget drawn from all."""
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
