"""The service's part of a site's state folder."""

import os
from dataclasses import dataclass
from pathlib import Path

DEFAULT_STATE, STATE_VARIABLE = Path("fedwear-site"), "FEDWEAR_SITE_STATE"


@dataclass(frozen=True)
class ServiceFolder:
    """`state` is shared with the site's node, which is how entries reach a federation and its models come back."""

    state: Path

    @classmethod
    def usual(cls) -> "ServiceFolder":
        """The one that commands use when they are given none."""
        return cls(Path(os.environ.get(STATE_VARIABLE) or DEFAULT_STATE).absolute())

    @property
    def path(self) -> Path:
        return self.state / "service"

    @property
    def database(self) -> Path:
        return self.path / "logbook.db"

    @property
    def files(self) -> Path:
        """Recordings and photos, named by their content."""
        return self.path / "files"

    @property
    def scratch(self) -> Path:
        """Emptied at each start."""
        return self.path / "scratch"

    @property
    def keys(self) -> Path:
        return self.path / "keys.toml"

    @property
    def inbox(self) -> Path:
        return self.state / "inbox"

    def model(self, number: int) -> Path:
        return self.path / "models" / str(number)
