"""Real sites on the NASA dataset, and a coordinator that looks at what it gets or asks for more."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from fedwear_client.federation.ledger import Ledger
from fedwear_client.federation.state import DATABASE, POLICY, open_state
from fedwear_common.data.folder.loading import load_site
from fedwear_common.models.inputs import with_inputs
from fedwear_common.models.model import safetensors_of
from fedwear_common.protocol import wire
from fedwear_common.protocol.roster import PrivateKeys
from fedwear_common.task.task import Privacy, Task
from fedwear_server.rounds import Driver
from fedwear_server.runs import create_run
from fedwear_server.transport import Transport
from tests.deployment.harness import largest_difference_um
from tests.lab import NO_ARRAYS, looks_random
from tests.waiting import PATIENCE_S


@pytest.fixture(scope="module")
def nasa(data):
    return load_site(data / "nasa")


@pytest.fixture(scope="module")
def expected(nasa_federation, nasa):
    return nasa_federation.expected(with_inputs(Task(), nasa))


@pytest.fixture(scope="module")
def grid(nasa_federation, expected):
    """It comes second, since Flower keeps one identity for a process, which a simulation would replace."""
    with nasa_federation.borrowed_grid() as grid:
        yield grid


def ask(grid, members, question, payload=b""):
    frame = wire.pack(question, payload)
    answers = dict(Transport(grid).ask(members, frame, lambda pending, waited_s: waited_s < PATIENCE_S))
    return [answers[member.name] for member in members]


def new_group(task, roster, participants="ABC"):
    return wire.Group(terms=create_run(None, task, roster).order.terms, participants=tuple(participants))


def test_each_contribution_is_noise_and_their_sum_gives_the_blurred_model(nasa_federation, grid, nasa, expected):
    """On the way, the coordinator tries a `fit` with a scaling of its own."""
    received, forged = [], []

    class Curious(Transport):
        def ask(self, sites, frame, patience, **options):
            question, _ = wire.read_question(frame)
            if getattr(question, "step", None) == "fit":
                chosen = safetensors_of(run.checkpoint()[1].request.arrays)
                forged.extend(problem.cause for problem in ask(grid, sites, question, chosen))
            for name, answer in super().ask(sites, frame, patience, **options):
                received.append(answer.payload)
                yield name, answer

    task = with_inputs(Task(), nasa)
    run = create_run(None, task, nasa_federation.coordinator.roster())
    Driver(run, Curious(grid)).drive()

    assert largest_difference_um(run.model(), expected, nasa) < 0.01
    contributions = [payload for payload in received if payload]
    assert len(contributions) == 3 * (1 + run.status().exchanges)
    assert all(map(looks_random, contributions))
    assert forged == ["refused (unverified)"] * 3
    assert "fit): refused (unverified)" in nasa_federation.sites["C"]("audit")


def test_a_repeated_sum_is_refused_and_logged(nasa_federation, grid, nasa):
    roster = nasa_federation.coordinator.roster()
    group = new_group(with_inputs(Task(), nasa), roster)
    offers = ask(grid, roster.members, wire.RunInvitation(terms=group.terms))
    group = group.model_copy(update={"offers": tuple(answer.frame for answer in offers)})
    assert {problem.cause for problem in ask(grid, roster.members, wire.Census(group=group))} == {"refused (new-tools)"}
    assert "census: refused (new-tools)" in nasa_federation.sites["B"]("audit")


def test_a_swapped_key_a_shrunken_group_and_a_request_without_masks_are_refused(nasa_federation, grid, nasa):
    roster, task = nasa_federation.coordinator.roster(), with_inputs(Task(), nasa)
    a, b, c = roster.members
    swapped = roster.model_copy(
        update={"members": (a, b, c.model_copy(update={"keys": PrivateKeys.generate().public}))}
    )
    unmasked = task.model_copy(update={"privacy": Privacy(masked=False)})

    def cause(group):
        (problem,) = ask(grid, [a], wire.Exchange(group=group, number=1, step="survey"), NO_ARRAYS)
        return problem.cause

    assert cause(new_group(task, swapped)) == "refused (roster)"
    assert cause(new_group(unmasked, roster)) == "refused (allow-unmasked)"
    assert cause(new_group(task, roster, "AB")) == "refused (min-sites)"
    policy = nasa_federation.sites["A"].state / POLICY
    rules = policy.read_text()
    try:
        policy.write_text("min_sites = 2\nallow_smaller_group = false")
        assert cause(new_group(task, roster, "AB")) == "refused (allow-smaller-group)"
    finally:
        policy.write_text(rules)
    assert "refused (allow-unmasked)" in nasa_federation.sites["A"]("audit")


def test_after_kill_9_a_site_remembers_its_reply_its_id_and_its_epsilon(nasa_federation, grid, nasa):
    roster, site = nasa_federation.coordinator.roster(), nasa_federation.sites["A"]
    group = new_group(with_inputs(Task().with_noise(3), nasa), roster)
    census = tuple(answer.frame for answer in ask(grid, roster.members, wire.Census(group=group)))
    exchange, ledger = (
        wire.Exchange(group=group, census=census, number=1, step="fit"),
        Ledger(open_state(site.state).database),
    )
    (first,) = ask(grid, roster.members[:1], exchange, NO_ARRAYS)
    spent = ledger.spent(1e-5)
    assert 1 < spent < 3

    site.pull_the_plug()
    site("start")
    (again,) = ask(grid, roster.members[:1], exchange, NO_ARRAYS)
    (changed,) = ask(grid, roster.members[:1], exchange.model_copy(update={"round": 1}), NO_ARRAYS)
    assert again.frame == first.frame
    assert changed.cause == "refused (changed-request)"
    assert ledger.spent(1e-5) == spent


def test_an_edited_audit_log_fails_the_command(nasa_federation, tmp_path):
    site = nasa_federation.sites["A"]
    copy = replace(site, state=shutil.copytree(site.state, tmp_path / "state"))
    with closing(sqlite3.connect(copy.state / DATABASE)) as database:
        database.executescript(
            "DROP TRIGGER audit_is_not_changed; UPDATE audit SET entry = replace(entry, 'roster', 'rooster')"
        )
    assert "audit log, entry 1: it was changed" in copy("audit", code=2)
