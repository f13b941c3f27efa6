"""The roster of a federation's sites, with their roles and keys.

A site has an Ed25519 key to sign its replies and audit log, and an X25519 key to agree on masks with its peers.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from pydantic import Field, ValidationError, field_validator, model_validator

from fedwear_common.errors import Problem, UserError
from fedwear_common.settings import Document, Label, Settings, refusing_invalid
from fedwear_common.storage import write_atomically

Hex32 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
"""32 bytes: a key, or a SHA-256 digest."""

Purpose = Literal["reply", "audit entry", "audit head"]
"""Signed along with the content, so that a signature made for one purpose is void for another."""


def _statement(purpose: Purpose, content: bytes) -> bytes:
    return f"fedwear {purpose}\0".encode() + content


class PublicKeys(Settings):
    """The halves of a site's keys that the roster lists."""

    signing: Hex32
    agreement: Hex32

    def verifies(self, signature: bytes, purpose: Purpose, content: bytes) -> bool:
        """Whether this site signed `content` for that purpose.

        >>> keys = PrivateKeys.generate()
        >>> signature = keys.sign("reply", b"yes")
        >>> keys.public.verifies(signature, "reply", b"yes"), keys.public.verifies(signature, "audit entry", b"yes")
        (True, False)
        """
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(self.signing))
        try:
            key.verify(signature, _statement(purpose, content))
        except InvalidSignature:
            return False
        return True


class _KeyFile(Settings):
    format: Literal[1] = 1
    signing: Hex32
    agreement: Hex32


@dataclass(frozen=True)
class PrivateKeys:
    """The secret halves of a site's keys. They are made at the site, and never sent anywhere."""

    signing: Ed25519PrivateKey
    agreement: X25519PrivateKey

    @classmethod
    def generate(cls) -> "PrivateKeys":
        return cls(Ed25519PrivateKey.generate(), X25519PrivateKey.generate())

    @classmethod
    def load(cls, path: Path) -> "PrivateKeys":
        """Read the keys. No message about a damaged file quotes it."""
        try:
            stored = _KeyFile.model_validate_json(path.read_bytes())
        except ValidationError:  # not chained: pydantic's message would quote the keys
            remedy = "Enrol again in a new state folder, which makes new keys."
            raise UserError(Problem(str(path), "the site's keys are damaged", remedy)) from None
        return cls(
            Ed25519PrivateKey.from_private_bytes(bytes.fromhex(stored.signing)),
            X25519PrivateKey.from_private_bytes(bytes.fromhex(stored.agreement)),
        )

    def save(self, path: Path) -> None:
        """Write the keys to a file that only its owner can read."""
        stored = _KeyFile(
            signing=self.signing.private_bytes_raw().hex(), agreement=self.agreement.private_bytes_raw().hex()
        )
        write_atomically(path, stored.model_dump_json(indent=2).encode(), private=True)

    @property
    def public(self) -> PublicKeys:
        return PublicKeys(
            signing=self.signing.public_key().public_bytes_raw().hex(),
            agreement=self.agreement.public_key().public_bytes_raw().hex(),
        )

    def sign(self, purpose: Purpose, content: bytes) -> bytes:
        """A signature of `content` that holds for one purpose alone."""
        return self.signing.sign(_statement(purpose, content))

    @property
    def blur_secret(self) -> bytes:
        """What the site's blur is drawn from. It follows from the keys, and so lasts as long as they do."""
        return HKDF(SHA256(), 32, salt=None, info=b"fedwear blur 1").derive(self.signing.private_bytes_raw())

    def secret_with(self, peer: PublicKeys) -> bytes:
        """What only this site and `peer` can compute. It is key material for HKDF, not a key."""
        return self.agreement.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(peer.agreement)))


MOST_SITES = 1000
Role = Literal["contributor", "receiver"]
"""A receiver gets each final model, and is never asked for anything about its data."""


class Member(Settings):
    """A site as its peers know it."""

    name: Label
    role: Role = "contributor"
    keys: PublicKeys
    node_key: Annotated[str, Field(max_length=1024)] = ""
    """The public key by which Flower admits the site's node."""


class Roster(Document):
    """The sites of a federation, in order of name.

    Each change makes a new version with a new fingerprint, which every site's owner has to approve.
    """

    KIND = "a roster"
    REMEDY = "Ask the coordinator for the roster again."
    MOST_BYTES = 2**21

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

    @property
    def two_thirds(self) -> int:
        """The fewest contributors that make up two thirds of them."""
        return math.ceil(2 * len(self.contributors) / 3)

    def member(self, name: str) -> Member | None:
        """The site of that name, if it is listed."""
        return next((member for member in self.members if member.name == name), None)

    def members_named(self, names: Iterable[str]) -> list[Member]:
        """Those of the sites that are listed, in the roster's order."""
        wanted = set(names)
        return [member for member in self.members if member.name in wanted]

    def fingerprint(self) -> str:
        """What the sites' owners compare, to know that they were all given the same roster."""
        return fingerprint_of(self.model_dump_json())

    def adding(self, member: Member) -> "Roster":
        """The next version, with one site more."""
        remedy = "Remove the other site first, or enrol this one under a new name."
        with refusing_invalid(f"site {member.name}", remedy):
            return Roster(federation=self.federation, version=self.version + 1, members=(*self.members, member))

    def removing(self, name: str) -> "Roster":
        """The next version, without that site."""
        if self.member(name) is None:
            raise UserError(Problem(f"site {name}", "not in the roster", f"It has: {', '.join(self.names) or 'none'}."))
        others = tuple(member for member in self.members if member.name != name)
        return Roster(federation=self.federation, version=self.version + 1, members=others)


def fingerprint_of(text: str) -> str:
    """160 bits of a text's SHA-256 in groups of four digits, to be read out over the telephone.

    >>> fingerprint_of("abc")
    'ba78-16bf-8f01-cfea-4141-40de-5dae-2223-b003-61a3'
    """
    digits = hashlib.sha256(text.encode()).hexdigest()[:40]
    return "-".join(digits[start : start + 4] for start in range(0, len(digits), 4))
