"""The two keys of a service that others can reach: one to view, and one to edit."""

import re
import secrets
import tomllib
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from fedwear_common.errors import Problem, UserError
from fedwear_common.settings import Settings
from fedwear_common.storage import write_atomically

Role = Literal["viewer", "editor"]
_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"  # none that can be mistaken for another
_Key = Annotated[str, Field(pattern=r"^([ -]*[A-Za-z0-9]){16,200}$")]


class Keys(Settings):
    """The viewer's and the editor's key.

    A made key has 99 bits, far too many to guess, so wrong tries need no limit.
    """

    format: Literal[1] = 1
    viewer: _Key
    editor: _Key

    def role_of(self, given: str) -> Role | None:
        """The role that a key grants, compared in constant time."""
        roles: dict[Role, str] = {"editor": self.editor, "viewer": self.viewer}
        return next((role for role, key in roles.items() if secrets.compare_digest(bare(given), bare(key))), None)


def bare(key: str) -> str:
    """A key's letters and digits in lower case. It is typed on tablets, so case, spaces and hyphens do not count."""
    return re.sub(r"[^a-z0-9]", "", key.lower())


def load_keys(path: Path) -> Keys:
    """The keys in a file, which is made with new ones where there is none."""
    if not path.exists():
        note = "# Delete this file and restart to get new keys."
        write_atomically(path, f'{note}\nformat = 1\nviewer = "{_new()}"\neditor = "{_new()}"\n'.encode(), private=True)
    try:
        return Keys.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValueError:  # not chained, since the message would quote a key
        cause = "it needs the keys `viewer` and `editor`, each of at least 16 letters and digits"
        raise UserError(Problem(str(path), cause, "Delete it to get new ones.")) from None


def _new() -> str:
    return "-".join("".join(secrets.choice(_LETTERS) for _ in range(4)) for _ in range(5))
