"""What can be chosen about a simulated shop."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Design:
    """One design and seed always give the same shop. A tool does not change when sites or tools are added."""

    sites: int = 3
    tools: int = 6
    """At each site."""
    cuts_per_life: int = 14
    """Of an average tool under its site's usual conditions."""
    sensors: Literal["recordings", "features", "none"] = "recordings"
    sample_rate_hz: float = 2000.0
    recording_s: float = 3.0
    photo_size: int = 0
    """The side, in pixels, of the crop in a photo of the edge after each cut. Zero takes no photos."""
    reading_share: float = 0.35
    """The chance that a cut has a reading. A tool's last cut always has one."""
    reading_noise_um: float = 8.0
    life_scatter: float = 0.2
    """The standard deviation of the logarithm of life, between tools under equal conditions."""
    half_worn_share: float = 0.15
    faults: int = 4
    """How many recordings are faulty."""
    wear_limit_um: float = 300.0
    seed: int = 0

    def __post_init__(self) -> None:
        if min(self.sites, self.tools, self.cuts_per_life) < 1:
            raise ValueError("a shop needs at least one site, one tool and one cut per life")
        if self.sample_rate_hz * self.recording_s < 100:
            raise ValueError("a recording needs at least 100 samples")


TINY = Design(tools=3, cuts_per_life=6, sample_rate_hz=1000.0, recording_s=4.0, reading_share=0.8, faults=0)
"""Written in a fraction of a second, with cuts long enough for one window of a network."""
