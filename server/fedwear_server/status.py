"""Where a run stands."""

from typing import Literal

from fedwear_common.errors import Problem
from fedwear_common.settings import Settings
from fedwear_common.task.task import Privacy

Phase = Literal["queued", "preflight", "training", "paused", "delivering", "finished", "failed"]


class Status(Settings):
    """`problems` say why a run failed or, in one that did not, which sites refused it or its model."""

    format: Literal[1] = 1
    phase: Phase = "queued"
    privacy: Privacy = Privacy()
    exchanges: int = 0
    most_exchanges: int = 0
    participants: tuple[str, ...] = ()
    waiting_for: tuple[str, ...] = ()
    undelivered: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    problems: tuple[Problem, ...] = ()
    bytes_from_sites: int = 0
    bytes_to_sites: int = 0

    @property
    def is_over(self) -> bool:
        return self.phase in ("finished", "failed")

    def but(self, **changes: object) -> "Status":
        return self.model_copy(update=changes)

    def lines(self) -> list[str]:
        noise = self.privacy.noise
        lines = [
            f"{self.phase.capitalize()}: {self.exchanges} of at most {self.most_exchanges} exchanges done",
            f"Masking is {'on' if self.privacy.masked else 'off'}; noise is "
            + (f"on (epsilon {noise.epsilon:g}, delta {noise.delta:g})" if noise else "off"),
        ]
        named = {
            "Participants": self.participants,
            "Waiting for": self.waiting_for,
            "Left out by the sites' rule min_sites_per_input": self.left_out,
            "Still to get the model": self.undelivered,
        }
        lines += [f"{title}: {', '.join(names)}" for title, names in named.items() if names]
        return lines + list(map(str, self.problems))
