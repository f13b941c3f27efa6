"""The blurred copy of a site, which it contributes in place of its exact values.

Each value is multiplied by exp(spread * z), where z is a standard normal number drawn from the site's secret and from
what the value is. The same value always gets the same z, so asking again tells nobody more.

For times and signals, half of the variance of z is common to the site. Otherwise the mean over many tools would give
away what they share, such as a fixed counter or the level of a signal.
"""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import NormalDist
from typing import Any

from fedwear_common.data.site import Cut, Site, Tool

SETTING_SPREAD = 0.10
MEASUREMENT_SPREAD = 0.03
"""Of a reading, a wear limit, a tool's times, and the level of each of its signals."""

_GEOMETRY = ("diameter_mm", "corner_radius_mm", "teeth")


@lru_cache(maxsize=2**14)
def _factor(secret: bytes, spread: float, *subject: str | int) -> float:
    drawn = hashlib.blake2b(json.dumps(subject).encode(), key=secret, digest_size=6).digest()
    uniform = (int.from_bytes(drawn) + 0.5) / 2**48
    return math.exp(spread * NormalDist().inv_cdf(uniform))


@dataclass(frozen=True, repr=False)
class Blur:
    """The factors by which one site's values are moved. Without a secret, all are one."""

    secret: bytes | None = None

    def setting(self, name: str, value: float, spread: float = SETTING_SPREAD) -> float:
        """A setting, moved.

        Values that agree in two digits share a factor. Otherwise a feed that a controller reports as 0.2499, 0.2501
        and so on would get many, and their mean would give it away.

        >>> blur = Blur(b"secret")
        >>> round(blur.setting("feed", 0.2499) / blur.setting("feed", 0.2501), 3)
        0.999
        """
        return value * self._factor(spread, "setting", name, f"{value:.1e}")

    def reading(self, tool: Tool, cut: Cut) -> float:
        """The factor of one reading."""
        return self._factor(MEASUREMENT_SPREAD, "reading", tool.name, cut.number)

    def age(self, tool: Tool) -> float:
        """The factor of all of a tool's times and counts of cuts, which so stay in order."""
        return self._partly_common(tool, "age")

    def signal(self, tool: Tool, *name: str) -> float:
        """The factor of one signal over a tool's life. How the signal grows with wear stays as it is."""
        return self._partly_common(tool, "signal", *name)

    def _partly_common(self, tool: Tool, *quantity: str) -> float:
        each = MEASUREMENT_SPREAD / math.sqrt(2)
        return self._factor(each, "site", *quantity) * self._factor(each, *quantity, tool.name)

    def _factor(self, spread: float, *subject: str | int) -> float:
        return _factor(self.secret, spread, *subject) if self.secret else 1.0


@dataclass(frozen=True)
class BlurredSite(Site):
    """A site whose tables are blurred. Its `blur` is applied to ages and recordings as they become histories."""

    blur: Blur = Blur()


def blur_of(site: Site) -> Blur:
    """What is still to be applied to the values that are derived from the site's tables and files."""
    return site.blur if isinstance(site, BlurredSite) else Blur()


def blurred(site: Site, secret: bytes) -> Site:
    """The copy of a site that its contributions are computed from."""
    blur = Blur(secret)
    tools = tuple(_blurred_tool(blur, tool, site.limit_um(tool)) for tool in site.tools)
    moved = replace(site, tools=tools, wear_limit_um=_blurred_limit(blur, site.wear_limit_um))
    return BlurredSite(**vars(moved), blur=blur)


def _blurred_limit(blur: Blur, limit_um: float) -> float:
    return blur.setting("wear_limit_um", limit_um, MEASUREMENT_SPREAD)


def _blurred_tool(blur: Blur, tool: Tool, limit_um: float) -> Tool:
    geometry: dict[str, Any] = {name: blur.setting(name, size) for name in _GEOMETRY if (size := getattr(tool, name))}
    gains = {name: blur.signal(tool, name) for name in set().union(*(cut.features for cut in tool.cuts))}
    cuts = tuple(_blurred_cut(blur, tool, cut, gains) for cut in tool.cuts)
    return replace(tool, cuts=cuts, wear_limit_um=_blurred_limit(blur, limit_um), **geometry)


def _blurred_cut(blur: Blur, tool: Tool, cut: Cut, gains: Mapping[str, float]) -> Cut:
    settings = {name: blur.setting(name, value) for name, value in cut.parameters.items() if not isinstance(value, str)}
    return replace(
        cut,
        wear_um=cut.wear_um and cut.wear_um * blur.reading(tool, cut),
        parameters={**cut.parameters, **settings},
        features={name: value * gains[name] for name, value in cut.features.items()},
    )
