"""What a site does when the coordinator asks for something that it should not."""

import numpy as np
import pytest

from fedwear_client.federation.database import Replies
from fedwear_client.federation.policy import RefusalError
from fedwear_client.federation.state import DATABASE, create_state, open_state
from fedwear_common.errors import UserError
from fedwear_common.models.features import FeaturesLearner
from fedwear_common.models.model import safetensors_of
from fedwear_common.protocol import wire
from fedwear_common.protocol.roster import Member, PrivateKeys
from fedwear_common.task.task import Privacy
from tests.lab import NO_ARRAYS, RUN, Lab, looks_random, write_site


def assert_refused(lab, answer, rule):
    assert answer.reply.rule == rule
    assert not answer.payload
    last = list(lab.states["a"].audit.entries())[-1]
    assert (last.outcome, last.rule) == ("refused", rule)


def test_a_contribution_is_noise_and_is_logged_as_it_left(tmp_path):
    lab = Lab(tmp_path)
    answer = lab.ask("a", lab.first_exchange(), NO_ARRAYS)
    assert looks_random(answer.payload)
    entry = list(lab.states["a"].audit.entries())[-1]
    assert (entry.outcome, entry.masked, entry.epsilon, entry.shapes["like sites 1/counts"]) == (
        "sent",
        True,
        None,
        (2,),
    )
    assert (entry.reply, entry.reply_bytes) == (wire.digest_of(answer.frame), len(answer.frame))
    assert lab.states["a"].audit.verify() == entry.number


def test_the_same_request_gets_the_same_bytes_after_a_restart_and_new_data(tmp_path):
    lab = Lab(tmp_path)
    exchange = lab.first_exchange()
    first = lab.ask("a", exchange, NO_ARRAYS)
    write_site(lab.data["a"], tools=9)
    assert lab.ask("a", exchange, NO_ARRAYS).frame == first.frame


def test_a_changed_request_under_an_old_id_is_refused(tmp_path):
    lab = Lab(tmp_path)
    exchange = lab.first_exchange()
    assert lab.ask("a", exchange, NO_ARRAYS).reply.rule is None
    assert_refused(lab, lab.ask("a", exchange, safetensors_of({"model": np.ones(1)})), "changed-request")
    assert_refused(lab, lab.ask("a", exchange.model_copy(update={"round": 1}), NO_ARRAYS), "changed-request")


def test_a_swapped_peer_key_is_refused(tmp_path):
    lab = Lab(tmp_path)
    members = (*lab.roster.members[:2], Member(name="c", keys=PrivateKeys.generate().public))
    group = lab.group(roster=lab.roster.model_copy(update={"members": members}))
    assert_refused(lab, lab.ask("a", wire.Census(group=group)), "roster")


@pytest.mark.parametrize(
    ("participants", "rule"),
    [("abc", "allow-smaller-group"), ("ab", "min-sites"), ("aabc", "roster"), ("abcr", "roster"), ("bcd", "roster")],
)
def test_a_shrunken_or_padded_group_is_refused(tmp_path, participants, rule):
    lab = Lab(tmp_path, d={}, r=None)
    lab.set_policy("allow_smaller_group = false")
    group = lab.group(participants=participants)
    assert_refused(lab, lab.ask("a", wire.Census(group=group)), rule)
    assert_refused(lab, lab.ask("a", wire.Exchange(group=group, number=1, step="survey"), NO_ARRAYS), rule)


def test_a_request_to_skip_masking_is_refused_even_in_the_middle_of_a_run(tmp_path):
    lab = Lab(tmp_path)
    group = lab.group(lab.task.model_copy(update={"privacy": Privacy(masked=False)}))
    exchange = lab.first_exchange().model_copy(update={"group": group})
    assert_refused(lab, lab.ask("a", exchange, NO_ARRAYS), "allow-unmasked")


def test_a_site_takes_no_census_but_the_one_that_its_peers_signed_for_this_run(tmp_path):
    lab = Lab(tmp_path)
    exchange = lab.first_exchange()
    a, b, _ = exchange.census
    other = lab.first_exchange(lab.group(run="20300101-000000-00000001")).census
    for census, rule in [((), "min-sites"), ((a, b), "census"), ((a, b, b), "census"), (other, "census")]:
        assert_refused(lab, lab.ask("a", exchange.model_copy(update={"census": census}), NO_ARRAYS), rule)


@pytest.mark.parametrize(
    ("rules", "rule"),
    [
        ("min_sites_per_input = 4", "min-sites-per-input"),
        ("min_tools = 5", "min-tools"),
        ("models = []", "models"),
        ("require_noise = true", "require-noise"),
        ("min_sights = 1", "data"),
    ],
)
def test_a_policy_that_is_tightened_in_a_run_applies_at_once(tmp_path, rules, rule):
    lab = Lab(tmp_path)
    exchange = lab.first_exchange()
    lab.set_policy(rules, "a")
    assert_refused(lab, lab.ask("a", exchange, NO_ARRAYS), rule)


def test_requests_that_make_no_sense_are_refused(tmp_path):
    lab = Lab(tmp_path)
    exchange = lab.first_exchange()
    assert_refused(lab, lab.ask("a", b"\0\0\0\2{}"), "request")
    assert_refused(lab, lab.ask("a", exchange, b"no arrays"), "request")
    assert_refused(lab, lab.ask("a", exchange, safetensors_of({"x": np.array([np.nan])})), "request")
    assert_refused(lab, lab.ask("a", exchange.model_copy(update={"step": "raw data"}), NO_ARRAYS), "request")
    assert_refused(lab, lab.ask("a", exchange.model_copy(update={"number": 99}), NO_ARRAYS), "request")
    terms = exchange.group.terms.model_copy(update={"version": "0.0.1"})
    assert_refused(lab, lab.ask("a", wire.RunInvitation(terms=terms)), "version")


def test_a_task_that_implies_too_large_a_contribution_is_refused(tmp_path):
    lab = Lab(tmp_path)
    lab.set_policy("min_sites_per_input = 1")  # else inputs that no site has are left out
    exchange = lab.first_exchange()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fedwear_client.federation.work.MOST_WORDS", 1000)
        assert_refused(lab, lab.ask("a", exchange, NO_ARRAYS), "size")


def test_a_receiver_is_asked_nothing(tmp_path):
    lab = Lab(tmp_path, r=None)
    assert lab.ask("r", wire.RunInvitation(terms=lab.group().terms)).reply.rule == "role"


def test_the_text_of_an_exception_stays_at_the_site(tmp_path, monkeypatch, caplog):
    def fail(self, request):
        raise ValueError("tool a0 wore 212 µm")

    monkeypatch.setattr(FeaturesLearner, "contribute", fail)
    lab = Lab(tmp_path)
    answer = lab.ask("a", lab.first_exchange(), NO_ARRAYS)
    assert_refused(lab, answer, "error")
    assert b"tool a0" not in answer.frame
    assert "tool a0 wore" in caplog.text
    assert "tool a0 wore" in str(list(lab.states["a"].audit.entries())[-1])


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_a_value_that_cannot_be_added_never_leaves(tmp_path, monkeypatch, value):
    monkeypatch.setattr(FeaturesLearner, "contribute", lambda self, request: {"counts": np.array([1, value])})
    lab = Lab(tmp_path)
    assert_refused(lab, lab.ask("a", lab.first_exchange(), NO_ARRAYS), "range")


def test_old_replies_make_room_but_their_ids_stay_used(tmp_path):
    replies = Replies(create_state(tmp_path).database, kept_bytes=250)
    for number in range(5):
        replies.store(RUN, number, f"request {number}", bytes([number]) * 100)
    assert [replies.stored(RUN, number, f"request {number}")[0] for number in (3, 4)] == [3, 4]
    with pytest.raises(RefusalError, match="no longer has"):
        replies.stored(RUN, 2, "request 2")
    replies.store(RUN, 5, "request 5", bytes(1000))
    assert replies.stored(RUN, 5, "request 5") == bytes(1000)


@pytest.mark.parametrize("lose", [lambda path: path.unlink(), lambda path: path.write_bytes(b"")])
def test_a_site_that_lost_its_database_needs_new_keys(tmp_path, lose):
    create_state(tmp_path).database.close()
    lose(tmp_path / DATABASE)
    for attempt in (open_state, create_state):
        with pytest.raises(UserError, match="needs new keys"):
            attempt(tmp_path)


def test_a_site_approves_only_a_roster_with_its_own_keys(tmp_path):
    lab = Lab(tmp_path)
    with pytest.raises(UserError, match="does not hold this site's keys"):
        lab.states["a"].approve(lab.roster.removing("a"))
    assert lab.states["a"].roster() == lab.roster
