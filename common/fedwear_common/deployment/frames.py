"""How a frame travels in a Flower message, in either direction. It is the only module of common that imports Flower.

Flower announces a message without its content. Then each of its parts, which are three at least, takes a request from
the sender and one from the recipient. So a small message is enclosed in its announcement, from which the SuperLink and
the recipient derive the parts. A part is named by its digest, so only those of the announced message can be derived.
Whatever is not enclosed travels as Flower has it.
"""

from collections.abc import Iterable
from typing import Any

from flwr.app import Array, ArrayRecord, ConfigRecord, Message, RecordDict
from flwr.app.message import remove_content_from_message
from flwr.common.serde import message_from_proto
from flwr.proto import message_pb2
from flwr.proto.message_pb2 import PullObjectRequest, PullObjectResponse
from flwr.supercore.inflatable.inflatable_object import InflatableObject, get_all_nested_objects, no_object_id_recompute

from fedwear_common.deployment.service import PART_BYTES

ENCLOSED_BYTES = 2**16
"""An announcement has no extra time for its size. This much crosses 64 kbit/s within ten seconds."""


def content_of(frame: bytes) -> RecordDict:
    """The content of a message that carries `frame`. An array takes two more parts, but can be split into several."""
    if len(frame) <= PART_BYTES:
        return RecordDict({"fedwear": ConfigRecord({"frame": frame})})
    return RecordDict({"fedwear": ArrayRecord({"frame": Array("uint8", (len(frame),), "bytes", frame)})})


def frame_in(message: Message) -> bytes:
    """The frame that a message carries, in either kind of record. It is empty if there is none."""
    match message.content.get("fedwear"):
        case {"frame": bytes(frame) | Array(data=frame)}:
            return frame
    return b""


def announcement_of(message: Message) -> Message:
    """The message itself if it is small, and otherwise a copy without its content."""
    if message.has_content() and sum(record.count_bytes() for record in message.content.values()) > ENCLOSED_BYTES:
        return remove_content_from_message(message)
    return message


def enclosed_parts(announcements: Iterable[message_pb2.Message]) -> dict[str, bytes]:
    """The parts that can be derived from these announcements, by their ids."""
    parts: dict[str, InflatableObject] = {}
    with no_object_id_recompute():
        for announcement in announcements:
            parts |= get_all_nested_objects(message_from_proto(announcement))
        return {part_id: part.deflate() for part_id, part in parts.items()}


class EnclosureReader:
    """A mixin for Flower's clients, which then ask for no part that came with the latest announcements."""

    _enclosed: dict[str, bytes] | None = None

    def PullMessages(self, request: Any) -> Any:  # noqa: N802
        response = super().PullMessages(request)  # type: ignore[misc]
        self._enclosed = enclosed_parts(response.messages_list)
        return response

    def PullObject(self, request: PullObjectRequest) -> PullObjectResponse:  # noqa: N802
        if self._enclosed and (part := self._enclosed.get(request.object_id)):
            return PullObjectResponse(object_found=True, object_available=True, object_content=part)
        return super().PullObject(request)  # type: ignore[misc]
