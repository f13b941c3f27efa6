"""A site's state folder, as far as its connection goes: its enrolment, its node key, and how the connection stands."""

from pathlib import Path
from typing import Final, Literal

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from fedwear_common.deployment.documents import Invitation
from fedwear_common.deployment.service import Service
from fedwear_common.errors import Problem, UserError
from fedwear_common.settings import Document

Link = Literal["connected", "connecting", "stopped"]


class Enrolment(Document):
    """What a site was enrolled with: its name, its coordinator, and where its data lies."""

    KIND = "a site's enrolment"
    REMEDY = "Run `fedwear site enrol` again; the keys are kept."

    name: str
    invitation: Invitation
    site_folder: Path | None


class Node:
    """The files by which a site dials its coordinator."""

    def __init__(self, folder: Path) -> None:
        self.folder: Final = folder
        self.enrolment_file: Final = folder / "enrolment.json"
        self.request_file: Final = folder / "join-request.json"
        self.key_file: Final = folder / "node-key.pem"
        self.connection_file: Final = folder / "connection.json"
        self.service: Final = Service(folder)

    def enrolment(self) -> Enrolment:
        return Enrolment.load(self.enrolment_file)

    def key(self) -> ec.EllipticCurvePrivateKey:
        """The private key by which Flower admits the site."""
        try:
            key = serialization.load_pem_private_key(self.key_file.read_bytes(), password=None)
        except ValueError:
            key = None
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            remedy = "Delete it, enrol again, and have the coordinator remove the site and add it anew."
            raise UserError(Problem(str(self.key_file), "the key is damaged", remedy))
        return key


def open_node(folder: Path) -> Node:
    """The node of an enrolled site. Raises UserError for any other folder."""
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


def connection(node: Node) -> Connection | None:
    """The result of the running site's last preflight; None while it is stopped, or has not yet tried."""
    try:
        seen = Connection.load(node.connection_file)
    except FileNotFoundError:
        return None
    return seen if seen.supervisor_id == node.service.process_id else None


def link(node: Node) -> Link:
    """The state of the site's connection, in one word."""
    if not node.service.running:
        return "stopped"
    now = connection(node)
    return "connected" if now and now.problem is None else "connecting"
