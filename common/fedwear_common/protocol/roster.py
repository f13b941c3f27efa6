"""The roster: the sites of a federation with their roles and public keys."""

import hashlib
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from fedwear_common.errors import Problem, UserError
from fedwear_common.protocol.keys import PublicKeys
from fedwear_common.settings import Label, Settings, first_cause
from fedwear_common.storage import write_atomically

MOST_SITES = 1000
_MOST_BYTES = 2**21

Role = Literal["contributor", "receiver"]
"""A receiver gets each final model, and is never asked for anything about its data."""


class Member(Settings):
    """A site as its peers know it."""

    name: Label
    role: Role = "contributor"
    keys: PublicKeys
    node_key: Annotated[str, Field(max_length=1024)] = ""
    """The public key by which Flower admits the site's node."""


class Roster(Settings):
    """The sites of a federation, in order of name.

    Each change makes a new version with a new fingerprint, which every site's owner has to approve.
    """

    format: Literal[1] = 1
    federation: Label
    version: Annotated[int, Field(ge=0)] = 0
    members: Annotated[tuple[Member, ...], Field(max_length=MOST_SITES)] = ()

    @field_validator("members")
    @classmethod
    def _in_order_of_name(cls, members: tuple[Member, ...]) -> tuple[Member, ...]:
        return tuple(sorted(members, key=lambda member: member.name))

    @model_validator(mode="after")
    def _has_each_site_once(self) -> Self:
        names = Counter(member.name.casefold() for member in self.members)
        if twice := [name for name, count in names.items() if count > 1]:
            raise ValueError(f"two sites are called {twice[0]}")
        keys = [key for m in self.members for key in (m.keys.signing, m.keys.agreement, m.node_key) if key]
        if len(set(keys)) < len(keys):
            raise ValueError("two sites have the same key")
        return self

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(member.name for member in self.members)

    @property
    def contributors(self) -> tuple[str, ...]:
        """The names of the sites that train."""
        return tuple(member.name for member in self.members if member.role == "contributor")

    def member(self, name: str) -> Member | None:
        """The site of that name, if it is listed."""
        return next((member for member in self.members if member.name == name), None)

    def fingerprint(self) -> str:
        """What the sites' owners compare, to know that they were all given the same roster."""
        return fingerprint_of(self.model_dump_json())

    def adding(self, member: Member) -> "Roster":
        """The next version, with one site more."""
        try:
            return Roster(federation=self.federation, version=self.version + 1, members=(*self.members, member))
        except ValidationError as error:
            remedy = "Remove the other site first, or enrol this one under a new name."
            raise UserError(Problem(f"site {member.name}", first_cause(error), remedy)) from error

    def removing(self, name: str) -> "Roster":
        """The next version, without that site."""
        if self.member(name) is None:
            raise UserError(Problem(f"site {name}", "not in the roster", f"It has: {', '.join(self.names) or 'none'}."))
        others = tuple(member for member in self.members if member.name != name)
        return Roster(federation=self.federation, version=self.version + 1, members=others)

    def save(self, path: Path) -> None:
        write_atomically(path, self.model_dump_json(indent=2).encode())


def fingerprint_of(text: str) -> str:
    """160 bits of a text's SHA-256 in groups of four digits, to be read out over the telephone.

    >>> fingerprint_of("abc")
    'ba78-16bf-8f01-cfea-4141-40de-5dae-2223-b003-61a3'
    """
    digits = hashlib.sha256(text.encode()).hexdigest()[:40]
    return "-".join(digits[start : start + 4] for start in range(0, len(digits), 4))


def load_roster(path: Path) -> Roster:
    """Read a roster's file. Raises UserError for anything else."""
    remedy = "Ask the coordinator for the roster again."
    if path.stat().st_size > _MOST_BYTES:
        raise UserError(Problem(str(path), "too large for a roster", remedy))
    try:
        return Roster.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise UserError(Problem(str(path), f"not a roster ({first_cause(error)})", remedy)) from error
