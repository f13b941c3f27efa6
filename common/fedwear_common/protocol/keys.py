"""A site's keys: Ed25519 to sign its replies and audit log, X25519 to agree on masks with its peers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from pydantic import Field, ValidationError

from fedwear_common.errors import Problem, UserError
from fedwear_common.settings import Settings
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

    def secret_with(self, peer: PublicKeys) -> bytes:
        """What only this site and `peer` can compute. It is key material for HKDF, not a key."""
        return self.agreement.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(peer.agreement)))
