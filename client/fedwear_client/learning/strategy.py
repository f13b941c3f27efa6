"""A site's local strategy: which readings it trains on, and where it starts."""

from typing import Literal

from pydantic import Field

from fedwear_common.settings import Settings

Name = Literal["plain", "random", "active", "transfer", "random-transfer", "active-transfer"]
Rule = Literal["variance", "uncertainty", "paper"]


class LocalStrategy(Settings):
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
        if self.strategy.startswith("active"):
            return self.rule
        return "random" if self.strategy.startswith("random") else "all"

    @property
    def transfers(self) -> bool:
        return self.strategy.endswith("transfer")

    def transferring(self) -> "LocalStrategy":
        """With the same readings, starting from a model."""
        name = "transfer" if self.strategy == "plain" else f"{self.strategy}-transfer"
        return self if self.transfers else self.model_copy(update={"strategy": name})


PLAIN = LocalStrategy()
TRANSFER = LocalStrategy(strategy="transfer")
