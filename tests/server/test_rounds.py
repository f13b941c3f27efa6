"""Runs that meet trouble, and end with the model of an undisturbed one or with a clear failure."""

import threading

import pytest
from flwr.app import ConfigRecord, Error, Message

from fedwear.simulation.federation import InProcessGrid
from fedwear_client.federation.state import delivered_models
from fedwear_common.deployment.frames import frame_in
from fedwear_common.errors import UserError
from fedwear_common.models.features import FeaturesLearner, FeaturesTrainer
from fedwear_common.protocol import wire
from fedwear_common.task.task import Task
from fedwear_server.runs import open_run
from tests.lab import Lab, assert_same_model


class CrashError(Exception):
    pass


def meddling(change):
    """A grid that hands each reply, with its number, to `change`. None loses it."""

    class Meddling(InProcessGrid):
        replies = 0

        def pull_messages(self, message_ids):
            for reply in super().pull_messages(message_ids):
                self.replies += 1
                if changed := change(self.replies, reply):
                    yield changed

    return Meddling


def assert_undisturbed(lab, run):
    assert run.status().phase == "finished"
    assert_same_model(run.model(), lab.expected("abc"))
    for name in "abc":
        outcomes = [entry.outcome for entry in lab.states[name].audit.entries()]
        assert outcomes.count("sent") == 1 + run.status().exchanges  # the census, and no exchange twice
        assert len(delivered_models(lab.states[name].folder)) == 1


def test_a_run_survives_a_crash_of_everything_in_each_of_its_steps(tmp_path):
    def crash(number, reply):
        if number == 5:
            raise CrashError
        return reply

    lab = Lab(tmp_path)
    run, seen = lab.queue(), []
    while not run.status().is_over and len(seen) < 10:
        try:
            lab.serve(lab.grid(meddling(crash)))
        except CrashError:
            seen.append((run.status().phase, run.status().exchanges))
    assert seen == [("preflight", 0), *(("training", done) for done in range(4)), ("delivering", 4)]
    assert_undisturbed(lab, open_run(tmp_path, run.id))


def test_lost_messages_and_error_replies_are_asked_again(tmp_path):
    def unreliable(number, reply):
        if number % 5 == 0:
            return Message(error=Error(3, "node unavailable"), metadata=reply.metadata)
        return reply if number % 4 else None

    lab = Lab(tmp_path)
    assert_undisturbed(lab, lab.run(grid=lab.grid(meddling(unreliable))))


def test_a_run_pauses_for_a_site_names_it_and_goes_on_when_it_returns(tmp_path):
    lab = Lab(tmp_path)
    run, pauses = lab.queue(deadline_s=0.05), []

    class Partitioned(InProcessGrid):
        def get_nodes(self):
            status = run.status()
            if status.phase == "paused":
                pauses.append((status.exchanges, status.waiting_for))
            away = status.exchanges == 2 and not pauses
            return [node for node in super().get_nodes() if not (away and node.name == "b")]

    lab.serve(lab.grid(Partitioned))
    assert pauses == [(2, ("b",))]
    assert_undisturbed(lab, run)


def test_a_quorum_starts_without_an_absent_site_which_gets_the_model_later(tmp_path, caplog):
    lab = Lab(tmp_path, d={}, r=None)
    run = lab.run(grid=lab.grid(absent="dr"), quorum=3, deadline_s=0.01)
    assert (run.status().participants, run.status().undelivered) == (("a", "b", "c"), ("d", "r"))
    assert "paused until it hears from d." not in caplog.text
    lab.serve()
    assert not run.status().undelivered
    assert delivered_models(lab.states["r"].folder)
    assert_undisturbed(lab, run)


def test_a_quorum_below_two_thirds_needs_the_permission_of_the_sites(tmp_path):
    lab = Lab(tmp_path, d={}, e={})
    status = lab.run(grid=lab.grid(absent="de"), quorum=3, deadline_s=0.01).status()
    assert status.phase == "failed"
    assert "allow_smaller_group = true" in str(status.problems[0])


def resigned(lab, *, layout=None, change=bytes, signer="a"):
    """Site a's reply to the second exchange, altered."""

    def alter(number, reply):
        if number == 10:
            header, payload = wire.unpack(frame_in(reply)[:-64])
            header = wire.Reply.model_validate_json(header)
            header = header.model_copy(update={"layout": layout or header.layout})
            frame = wire.sign(header, lab.states[signer].keys, change(payload))
            reply.content["fedwear"] = ConfigRecord({"frame": frame})
        return reply

    return lab.grid(meddling(alter))


@pytest.mark.parametrize(
    ("alteration", "cause"),
    [
        ({"layout": "0" * 64}, "site a: its reply is refused, as its arrays have other names or shapes"),
        ({"change": lambda payload: payload[:-8]}, "bytes instead of"),
        ({"signer": "b"}, "not signed with the site's key"),
        ({"change": lambda payload: bytes(len(payload))}, "the masks of exchange 2 did not cancel"),
    ],
)
def test_a_wrong_reply_fails_the_run_and_its_last_good_state_is_kept(tmp_path, alteration, cause):
    lab = Lab(tmp_path)
    run = lab.run(grid=resigned(lab, **alteration))
    assert (run.status().phase, run.checkpoint()[0], run.model()) == ("failed", 1, None)
    assert cause in str(run.status().problems[0])
    run.resume()
    lab.serve()
    assert_undisturbed(lab, run)


@pytest.mark.parametrize(("failures", "phase"), [(2, "finished"), (1000, "failed")])
def test_a_site_that_fails_is_asked_again_but_not_for_ever(tmp_path, monkeypatch, failures, phase):
    contribute, left = FeaturesLearner.contribute, iter(range(failures))

    def flaky(self, request):
        if next(left, None) is not None:
            raise MemoryError
        return contribute(self, request)

    monkeypatch.setattr(FeaturesLearner, "contribute", flaky)
    assert Lab(tmp_path).run().status().phase == phase


def test_an_error_in_training_fails_that_run_and_not_the_next(tmp_path, monkeypatch):
    advance = FeaturesTrainer.advance
    monkeypatch.setattr(FeaturesTrainer, "advance", lambda self, *a: 1 / 0 if self.task.seed else advance(self, *a))
    lab = Lab(tmp_path)
    lab.set_policy("one_owner = true\nmin_sites = 1")
    bad, good = lab.queue(lab.task.model_copy(update={"seed": 1})), lab.run()
    assert (bad.status().phase, good.status().phase) == ("failed", "finished")
    assert "ZeroDivisionError" in str(bad.status().problems[0])


def test_a_cancelled_run_fails_and_a_stopped_one_goes_on(tmp_path):
    lab, stop = Lab(tmp_path), threading.Event()
    run = lab.queue()
    lab.serve(lab.grid(meddling(lambda number, reply: stop.set() or reply if number == 8 else reply)), stop=stop)
    assert (run.status().phase, run.status().exchanges) == ("training", 1)
    lab.serve(lab.grid(meddling(lambda number, reply: run.cancel("the roster changed") or reply)))
    assert (run.status().phase, run.status().exchanges) == ("failed", 2)
    assert "the roster changed" in run.status().lines()[-1]
    run.resume()
    lab.serve()
    assert_undisturbed(lab, run)


def test_a_run_that_cannot_work_is_not_queued(tmp_path):
    lab = Lab(tmp_path)
    with pytest.raises(UserError) as raised:
        lab.queue(Task(), quorum=4, deadline_s=0)
    assert [problem.place for problem in raised.value.problems] == ["task", "quorum", "deadline"]
    assert not (tmp_path / "runs").exists()
