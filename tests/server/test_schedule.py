"""The schedule's turns and the notifications, with real sites behind the in-process Grid."""

import errno
import shlex
import threading
import time
from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from fedwear.commands.server import app
from fedwear.simulation.federation import InProcessGrid
from fedwear_client.federation.state import delivered_models
from fedwear_common import storage
from fedwear_common.errors import Problem, UserError
from fedwear_server.hosting import notifying
from fedwear_server.hosting.administration import cancel_runs, resume_latest
from fedwear_server.hosting.notifying import Lookout, add_recipient, recipients_of, remove_recipient
from fedwear_server.hosting.overview import overview_of
from fedwear_server.hosting.schedule import Scheduler, end_schedule, set_schedule, turns_of
from fedwear_server.hosting.times import as_cron, next_time
from fedwear_server.runs import list_runs, open_run
from tests.client.machines.bench import webhook
from tests.docs.manual import REPOSITORY, blocks_of
from tests.lab import assert_same_model, write_site
from tests.server.desk import running_desk

DAY, MINUTE = timedelta(days=1), timedelta(minutes=1)


class Days:
    """A daily schedule whose coordinator restarts before every turn."""

    def __init__(self, desk):
        self.desk = desk
        self.now = set_schedule(desk.coordinator, "daily", task=desk.task, deadline_s=1e-6).since

    def turn(self, days=1):
        self.now += days * DAY
        return Scheduler(self.desk.coordinator, started=self.now - MINUTE).tend(self.now)

    def run(self, absent=""):
        self.desk.see(name for name in self.desk.states if name not in absent)
        run = open_run(self.desk.folder, self.turn().run)
        self.desk.serve(self.desk.grid(absent=absent))
        return run


@pytest.fixture
def desk(tmp_path):
    with running_desk(tmp_path) as running:
        yield running


def sums_at(desk, name):
    return {entry.run for entry in desk.states[name].audit.entries() if entry.outcome == "sent" and entry.tools}


def cut_short(desk, run, site):
    """Drive a run until it is paused, for a site that goes silent after the first exchange."""
    stop = threading.Event()

    class Silenced(InProcessGrid):
        def get_nodes(self):
            status = run.status()
            if status.phase == "paused" and status.exchanges and status.waiting_for == (site,):
                stop.set()
            return [node for node in super().get_nodes() if node.name != site or not status.exchanges]

    desk.serve(desk.grid(Silenced), stop=stop)


@pytest.mark.parametrize("when", ["", "soon", "25:00", "Sun 2", "Someday 02:00", "0 0 30 2 *", "* * *", "1," * 200])
def test_times_that_cannot_be_read_or_never_come_are_refused(when):
    with pytest.raises(UserError, match="Sun 02:00"):
        as_cron(when)


def test_a_time_comes_once_a_day_when_the_clocks_change():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        times = [datetime(2027, 1, 1, tzinfo=UTC)]
        for _ in range(365):
            times.append(next_time(as_cron("Mon-Sun 02:30"), times[-1]))
        days = [each.astimezone().date() for each in times[1:]]
    time.tzset()
    assert len(set(days)) == 365
    assert days[-1] - days[0] == 364 * DAY
    assert (times[1].hour, times[200].hour) == (1, 0)


def test_it_trains_when_the_rules_allow_and_says_why_it_skipped(desk):
    days = Days(desk)
    assert days.turn(days=0) is None
    first, idle = days.run(), days.run()
    assert_same_model(first.model(), desk.expected("abc"))
    assert (idle.status().phase, idle.model()) == ("skipped", None)
    assert len(delivered_models(desk.states["a"].folder)) == 1
    assert resume_latest(desk.coordinator).id == first.id
    assert "skipped. The sites have `min_sites = 3`, but 0 would" in "\n".join(overview_of(desk.coordinator).lines())

    desk.join("d")
    assert_same_model(days.run().model(), first.model())
    assert len(delivered_models(desk.states["d"].folder)) == 1
    assert days.run().status().phase == "skipped"

    for name in "ab":
        write_site(desk.data[name], tools=6)
    assert_same_model(days.run().model(), desk.expected("abcd"))


def test_missed_turns_are_made_up_once_and_never_overlap(desk):
    days = Days(desk)
    started = days.turn(days=30)
    assert days.turn(days=0) is None
    assert days.turn().reason == f"Run {started.run} was still under way."
    assert len(list_runs(desk.folder)) == 1
    end_schedule(desk.coordinator)
    assert days.turn() is None
    assert len(turns_of(desk.coordinator)) == 2


def test_after_a_start_a_turn_waits_for_the_sites_to_connect(desk):
    now = set_schedule(desk.coordinator, "daily", task=desk.task).since + DAY
    scheduler = Scheduler(desk.coordinator, started=now)
    desk.see("")
    assert scheduler.tend(now + 4 * MINUTE) is None
    desk.see("abc")
    assert scheduler.tend(now + 4 * MINUTE).run


def test_a_few_sites_do_not_train_without_the_many(desk):
    desk.see("a")
    assert Days(desk).turn().reason == "A run needs 2 contributors, and these are offline: b, c."
    assert not list_runs(desk.folder)


def test_two_of_three_sites_wait_for_the_third_and_name_it(desk):
    status = Days(desk).run(absent="c").status()
    assert status.lines()[0].startswith("Skipped. Absent: c. The sites have `min_sites = 3`, but 2 would")


def test_sites_that_insist_on_all_wait_for_one_that_is_away_and_lose_nothing(desk):
    desk.join("d")
    desk.set_policy("allow_smaller_group = false", "b")  # as release 0.1 wrote it
    days = Days(desk)
    status = days.run(absent="d").status()
    assert status.phase == "skipped"
    assert status.remarks.startswith("Absent: d. site b: refused")
    assert 'allow_smaller_group = "two-thirds"' in status.note
    assert_same_model(days.run().model(), desk.expected("abcd"))


def test_no_second_attempt_discloses_a_site_that_left_in_a_run_and_the_others_go_on(desk):
    desk.join("d")
    days = Days(desk)
    first = open_run(desk.folder, days.turn().run)
    cut_short(desk, first, "d")

    desk.see("abc")
    second = open_run(desk.folder, days.turn().run)
    assert "waiting for d" in str(first.status().problems[0])
    cut_short(desk, second, "d")
    assert second.plan().group == first.plan().group  # the same tools without d would have shown d
    assert sums_at(desk, "a") == {first.id}

    for name in "abc":
        write_site(desk.data[name], tools=6)
    third = days.run(absent="d")
    assert_same_model(third.model(), desk.expected("abc"))
    assert third.status().undelivered == ("d",)
    assert sums_at(desk, "a") == {first.id, third.id}
    assert overview_of(desk.coordinator).schedule.turns[-1].reason == "Absent: d."


def test_a_run_that_was_started_by_hand_is_not_ended(desk):
    run = desk.queue()
    run.update(phase="paused", waiting_for=("c",))
    desk.see("ab")
    assert Days(desk).turn().reason == f"Run {run.id} was still waiting for c."
    assert not run.cancelled()


def look(desk, now, started=datetime(2020, 1, 1, tzinfo=UTC)):
    Lookout(desk.coordinator, lambda: list_runs(desk.folder), started).tend(now)


def fail(desk, cause):
    run = desk.queue()
    run.update(phase="failed", problems=(Problem(f"run {run.id}", cause),))
    return run


def test_a_lost_site_and_a_failed_run_are_told_once_across_restarts(desk):
    now = datetime.now(UTC)
    with webhook() as hook:
        add_recipient(desk.coordinator, f"{hook.url}/sesame")
        desk.join("d")  # it has never been online
        look(desk, now)
        desk.see("ab")
        look(desk, now)
        look(desk, now + 14 * MINUTE)
        look(desk, now + 15 * MINUTE, started=now + 14 * MINUTE)
        assert len(hook.received) == 1
        hook.refusals = 1
        for minutes in (15, 16, 17):
            look(desk, now + minutes * MINUTE)
        assert overview_of(desk.coordinator).sites[2].offline_since == now

        desk.queue()
        cancel_runs(desk.coordinator)
        look(desk, now + DAY)
        failed = fail(desk, "the masks did not cancel")
        look(desk, now + DAY)
        fail(desk, "the masks did not cancel")
        look(desk, now + DAY)
    titles = [body["title"] for _, body in hook.received]
    assert titles == ["lab: a test", "lab: site c is lost", f"lab: run {failed.id} failed"]
    assert "the masks did not cancel" in hook.received[-1][1]["message"]
    assert desk.coordinator.recipients_file.stat().st_mode & 0o077 == 0
    remove_recipient(desk.coordinator, 1)
    assert recipients_of(desk.coordinator) == []


def test_a_full_disk_is_told_and_neither_silences_a_message_nor_repeats_it(desk, monkeypatch):
    def no_room(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    with webhook() as hook:
        add_recipient(desk.coordinator, hook.url)
        fail(desk, "no room")
        lookout = Lookout(desk.coordinator, lambda: list_runs(desk.folder), datetime.now(UTC))
        monkeypatch.setattr(notifying, "write_atomically", no_room)
        monkeypatch.setattr(storage.tempfile, "TemporaryFile", no_room)
        for _ in range(2):
            with pytest.raises(OSError, match="No space"):
                lookout.tend(datetime.now(UTC))
    _, failure, full_disk = (body["title"] for _, body in hook.received)
    assert (failure.split()[-1], full_disk) == ("failed", "lab: the coordinator's disk is full")


def test_an_address_that_refuses_the_test_message_is_not_kept(desk):
    with webhook(refusals=1) as hook, pytest.raises(UserError, match="did not accept"):
        add_recipient(desk.coordinator, hook.url)
    assert recipients_of(desk.coordinator) == []


def test_an_option_without_times_is_refused_and_not_ignored(desk):
    assert CliRunner().invoke(app, ["schedule", "--deadline", "9", "--state", str(desk.folder)]).exit_code == 2


def test_the_commands_of_the_manual_work(desk):
    commands = [command for block in blocks_of(REPOSITORY / "docs/schedule.md") for command in block.commands()]
    with webhook() as hook:
        words = [shlex.split(command)[2:] for command in commands]
        words = [[hook.url if "://" in word else word for word in each] for each in words]
        said = [CliRunner().invoke(app, [*each, "--state", str(desk.folder)]).stdout for each in words]
    assert said[0] == said[1]
    assert said[1].startswith("Schedule: features, at 02:00 on Sunday. The next turn is at ")
    assert said[2:] == [
        "There is no schedule.\n",
        "It has accepted a test message.\n1. Webhook\n",
        "1. Webhook\n",
        "Nobody is notified.\n",
    ]
