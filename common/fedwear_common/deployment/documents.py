"""The files that a coordinator and a site hand each other before the first connection. None holds a secret."""

import ipaddress
import re
from typing import Annotated

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import Field, field_validator

from fedwear_common.protocol.roster import Member, fingerprint_of
from fedwear_common.settings import Document, Label, Settings
from fedwear_common.task.task import Inputs

_HOST_NAME = re.compile(r"(?!.{254})([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")


class Address(Settings):
    """Where a coordinator is dialled.

    >>> str(Address(host="Fed.Example.com", port=443)), str(Address(host="::1", port=9092))
    ('fed.example.com:443', '[::1]:9092')
    """

    host: str
    port: Annotated[int, Field(ge=1, le=65_535)]

    @field_validator("host")
    @classmethod
    def _is_a_host(cls, host: str) -> str:
        if _HOST_NAME.fullmatch(host.lower()):  # or an IPv4 address
            return host.lower()
        try:
            return str(ipaddress.IPv6Address(host.replace("%", " ")))  # a zone means nothing on another machine
        except ValueError:
            raise ValueError("neither a host name nor an IP address") from None

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Invitation(Document):
    """Where the coordinator is, and the certificate (PEM) by which a site knows it."""

    KIND = "an invitation"
    REMEDY = "Use the invitation.json that `fedwear server init` wrote."

    federation: Label
    address: Address
    authority: str

    @field_validator("authority")
    @classmethod
    def _is_one_certificate(cls, authority: str) -> str:
        try:
            return x509.load_pem_x509_certificate(authority.encode()).public_bytes(serialization.Encoding.PEM).decode()
        except ValueError:
            raise ValueError("the certificate is damaged") from None

    def fingerprint(self) -> str:
        """The authority's fingerprint, to be compared over the telephone."""
        return fingerprint_of(self.authority)


class JoinRequest(Document):
    """A site's public keys, and the inputs that it offers, from which a coordinator without data drafts a task."""

    KIND = "a join request"
    REMEDY = "Use the join-request.json that `fedwear site enrol` wrote."

    authority: str
    """The fingerprint of the invitation that it answers."""
    member: Member
    inputs: Inputs | None = None

    @field_validator("member")
    @classmethod
    def _has_a_node_key(cls, member: Member) -> Member:
        try:
            key = serialization.load_pem_public_key(member.node_key.encode())
        except (ValueError, UnsupportedAlgorithm):
            raise ValueError("the node key is damaged") from None
        if not (isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, ec.SECP384R1)):
            raise ValueError("the node key is not an ECDSA P-384 key")
        return member.model_copy(update={"node_key": public_pem(key)})  # Flower compares keys as text


def private_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    """A private key as it is stored: not encrypted, so in a file that only its owner can read."""
    pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(pem, pkcs8, serialization.NoEncryption())


def public_pem(key: ec.EllipticCurvePublicKey) -> str:
    """A node's public key, in the text form that Flower compares."""
    return key.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo).decode()
