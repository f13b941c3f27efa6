"""A site's state folder, as far as its connection goes: its enrolment, its node key, and how the connection stands."""

from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from fedwear_common.deployment.documents import Document, Invitation
from fedwear_common.deployment.service import Service
from fedwear_common.errors import Problem, UserError


class Enrolment(Document):
    KIND = "a site's enrolment"
    REMEDY = "Run `fedwear site enrol` again; the keys are kept."

    name: str
    invitation: Invitation
    site_folder: Path | None


@dataclass(frozen=True)
class Node:
    folder: Path

    @property
    def enrolment_file(self) -> Path:
        return self.folder / "enrolment.json"

    @property
    def request_file(self) -> Path:
        return self.folder / "join-request.json"

    @property
    def key_file(self) -> Path:
        return self.folder / "node-key.pem"

    @property
    def service(self) -> Service:
        return Service(self.folder)

    def enrolment(self) -> Enrolment:
        return Enrolment.load(self.enrolment_file)

    def key(self) -> ec.EllipticCurvePrivateKey:
        try:
            key = serialization.load_pem_private_key(self.key_file.read_bytes(), password=None)
        except ValueError:
            key = None
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            remedy = "Delete it, enrol again, and have the coordinator remove the site and add it anew."
            raise UserError(Problem(str(self.key_file), "the key is damaged", remedy))
        return key


def open_node(folder: Path) -> Node:
    node = Node(folder.absolute())
    if not node.enrolment_file.is_file():
        remedy = "Run `fedwear site enrol INVITATION SITE`, or name its folder with --state."
        raise UserError(Problem(str(folder), "not the state folder of a site", remedy))
    return node


class Connection(Document):
    """The result of the last preflight. The SuperNode runs while there is no `problem`."""

    KIND = "a site's status"

    supervisor_id: int
    problem: Problem | None = None


def connection_file(node: Node) -> Path:
    return node.folder / "connection.json"


def connection(node: Node) -> Connection | None:
    """None while the site is stopped, or has not yet tried to connect."""
    try:
        seen = Connection.load(connection_file(node))
    except FileNotFoundError:
        return None
    return seen if seen.supervisor_id == node.service.process_id else None


def is_connected(node: Node) -> bool:
    now = connection(node)
    return now is not None and now.problem is None
