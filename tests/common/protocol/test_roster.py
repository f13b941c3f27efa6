import pytest

from fedwear_common.errors import UserError
from fedwear_common.protocol.roster import Member, PrivateKeys, Roster


def member(name, **options):
    return Member(name=name, keys=PrivateKeys.generate().public, **options)


def test_the_fingerprint_survives_saving_and_ignores_order(tmp_path):
    a, b = member("a"), member("b")
    Roster(federation="f").adding(a).adding(b).save(tmp_path / "roster.json")
    assert (
        Roster.load(tmp_path / "roster.json").fingerprint() == Roster(federation="f").adding(b).adding(a).fingerprint()
    )


def test_a_key_a_role_or_a_version_changes_the_fingerprint():
    a, empty = member("a"), Roster(federation="f")
    rosters = [
        empty.adding(a),
        empty.adding(member("a")),
        empty.adding(a.model_copy(update={"role": "receiver"})),
        empty.adding(a).removing("a").adding(a),
    ]
    assert len({roster.fingerprint() for roster in rosters}) == len(rosters)


def test_a_name_or_a_key_is_in_the_roster_once():
    a = member("a")
    roster = Roster(federation="f").adding(a)
    with pytest.raises(UserError, match="two sites are called a"):
        roster.adding(member("A"))
    with pytest.raises(UserError, match="same key"):
        roster.adding(Member(name="b", keys=a.keys))


def test_another_file_is_named_as_no_roster(tmp_path):
    (tmp_path / "roster.json").write_text("tool,cut")
    with pytest.raises(UserError, match=r"roster\.json: not a roster"):
        Roster.load(tmp_path / "roster.json")


def test_saved_keys_are_private_and_the_same(tmp_path):
    keys, peer = PrivateKeys.generate(), PrivateKeys.generate()
    keys.save(tmp_path / "keys.json")
    loaded = PrivateKeys.load(tmp_path / "keys.json")
    assert (tmp_path / "keys.json").stat().st_mode & 0o077 == 0
    assert loaded.secret_with(peer.public) == peer.secret_with(keys.public)
    signature = loaded.sign("reply", b"text")
    assert keys.public.verifies(signature, "reply", b"text")
    assert not keys.public.verifies(signature, "audit entry", b"text")
