import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedwear_common.protocol import wire
from fedwear_common.protocol.roster import Member, PrivateKeys
from fedwear_common.task.task import Task

KEYS = PrivateKeys.generate()
SITE = Member(name="a", keys=KEYS.public)
REQUEST = wire.digest_of(b"question")
REPLY = wire.sign(wire.Reply(request=REQUEST), KEYS, b"payload")
INVITATION = wire.RunInvitation(terms=wire.Terms(run="20300101-000000-00000000", roster="f", task=Task()))


@given(st.binary())
def test_a_question_comes_back_as_it_was_packed(payload):
    assert wire.read_question(wire.pack(INVITATION, payload)) == (INVITATION, payload)


@given(st.binary())
def test_arbitrary_bytes_are_neither_question_nor_answer(content):
    for frame in (content, len(content).to_bytes(4) + content):
        with pytest.raises(wire.WireError):
            wire.read_question(frame)
        with pytest.raises(wire.WireError):
            wire.read_answer(frame, SITE, REQUEST)


@given(st.integers(0, len(REPLY) - 1))
def test_a_reply_with_any_byte_changed_is_refused(place):
    changed = bytearray(REPLY)
    changed[place] ^= 1
    with pytest.raises(wire.WireError):
        wire.read_answer(bytes(changed), SITE, REQUEST)


def test_a_reply_counts_only_for_its_sender_and_its_request():
    assert wire.read_answer(REPLY, SITE, REQUEST).payload == b"payload"
    with pytest.raises(wire.WireError, match="not signed"):
        wire.read_answer(REPLY, Member(name="a", keys=PrivateKeys.generate().public), REQUEST)
    with pytest.raises(wire.WireError, match="another request"):
        wire.read_answer(REPLY, SITE, wire.digest_of(b"another question"))


@pytest.mark.parametrize(
    ("old", "new"),
    [(b'"features"', b'"os:system"'), (b"20300101-000000-00000000", b"../../elsewhere"), (b'"seed"', b'"path"')],
)
def test_a_question_cannot_name_an_import_or_a_file(old, new):
    header = INVITATION.model_dump_json().encode().replace(old, new)
    with pytest.raises(wire.WireError, match="not valid"):
        wire.read_question(len(header).to_bytes(4) + header)


def test_a_header_past_the_limit_is_refused_unread():
    header = INVITATION.model_dump_json().encode().ljust(wire.MOST_HEADER_BYTES + 1)
    with pytest.raises(wire.WireError, match="too large"):
        wire.read_question(len(header).to_bytes(4) + header)
