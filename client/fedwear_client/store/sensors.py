"""Giving a stored recording the channels and sample rate of its machine."""

from dataclasses import dataclass, replace
from pathlib import Path

from fedwear_client.store.entries import StoredRecording
from fedwear_common.data.folder.site_file import Machine, SiteFile
from fedwear_common.data.site import Channel, Source


@dataclass(frozen=True)
class Sensors:
    """site.toml is applied each time that the site is loaded, so correcting it also corrects earlier recordings."""

    settings: SiteFile
    files: Path

    def channels(self, machine: str | None) -> tuple[Channel, ...]:
        return self.settings.channels_of(self._machine(machine))

    def rate_hz(self, machine: str | None) -> float | None:
        return self._machine(machine).sample_rate_hz or self.settings.sample_rate_hz

    def source(self, stored: StoredRecording, machine: str | None) -> Source | None:
        channels, rate_hz = self.channels(machine), self.rate_hz(machine) or stored.sample_rate_hz
        if len(stored.units) == len(channels):
            channels = tuple(replace(c, unit=c.unit or unit) for c, unit in zip(channels, stored.units, strict=True))
        return Source(self.files / stored.file, channels, rate_hz) if channels and rate_hz else None

    def _machine(self, name: str | None) -> Machine:
        return self.settings.machines.get(name or "") or Machine()
