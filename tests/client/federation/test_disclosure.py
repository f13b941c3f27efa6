"""The ways in which one site could be read out of the sums. Each works under one-owner, and fails by default."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fedwear.shop import TINY, write_shop
from fedwear_client.federation.kept_sums import kept_for
from fedwear_client.federation.policy import policy_named
from fedwear_client.federation.state import SiteState, delivered_models
from fedwear_client.federation.status import site_status
from fedwear_common.data.blur import SETTING_SPREAD
from fedwear_common.history.history import histories, wear_of
from fedwear_common.models.estimate import estimate
from fedwear_common.models.features import FeaturesTrainer
from fedwear_common.models.inputs import with_inputs
from fedwear_common.models.linear.levels import nearest_group
from fedwear_common.models.model import load_model, safetensors_of
from fedwear_common.models.survey import AMOUNTS, VALUES, Survey
from fedwear_common.models.trainer import Request, State
from fedwear_common.protocol import wire
from fedwear_common.protocol.checkpoints import pack_replies
from fedwear_common.protocol.secure_sum import Encoding
from fedwear_common.task.task import Signals, Task
from fedwear_server import rounds
from tests.lab import NO_ARRAYS, Lab, assert_same_model, write_site

ONE_OWNER = policy_named("one-owner").to_toml()
FEEDS = {"a": 0.05, "b": 0.12, "c": 0.3, "d": 0.71}
LATER = "20300101-000000-00000001"


@pytest.fixture
def sums(monkeypatch):
    """Every sum that the coordinator gets to see."""
    seen, aggregate = [], rounds.aggregate
    monkeypatch.setattr(rounds, "aggregate", lambda *arguments: seen.append(aggregate(*arguments)) or seen[-1])
    return seen


def lab_with_feeds(folder, names="abc"):
    return Lab(folder, **{name: {"feed": FEEDS[name]} for name in names})


def add_tools(lab, names, tools=6):
    for name in names:
        write_site(lab.data[name], tools=tools, feed=FEEDS[name])


def last_entry(lab, name="a"):
    return list(lab.states[name].audit.entries())[-1]


def assert_refused(lab, answer, rule):
    assert (answer.reply.rule, bytes(answer.payload)) == (rule, b"")
    assert (last_entry(lab).outcome, last_entry(lab).rule) == ("refused", rule)


def answers(lab, exchange, payload=NO_ARRAYS):
    return [lab.ask(name, exchange, payload) for name in exchange.group.participants]


def then(exchange, step):
    return exchange.model_copy(update={"number": exchange.number + 1, "step": step})


# A chosen scaling


def scaling_around(lab, level):
    """A `fit` request under which only cuts at this level of the first channel count as having a signal."""
    trainer = FeaturesTrainer(lab.task)
    shares = [trainer.learner(histories(lab.task, site)).contribute(Request("survey")) for site in lab.sites("abc")]
    total = {name: sum(share[name] for share in shares) for name in shares[0]}
    arrays = dict(trainer.advance(State(Request("survey")), total).request.arrays)
    survey = Survey.from_arrays(arrays)
    survey.signals.low[:, 0], survey.signals.high[:, 0] = 1e9, 1e-9
    survey.signals.low[0, 0], survey.signals.high[0, 0] = 3 * level * 0.9999, level * 1.0001 / 3
    return trainer, survey, safetensors_of(arrays | survey.to_arrays())


def test_a_chosen_scaling_isolates_a_cut_unless_the_site_checks_the_request(tmp_path):
    lab = Lab(tmp_path)
    lab.data = dict(zip("abc", write_shop(tmp_path / "shop", TINY).sites, strict=True))
    lab.task = with_inputs(Task(), *lab.sites("a"))
    victim = histories(lab.task, *lab.sites("b"))[0]
    cut = np.flatnonzero(victim.measured)[-1]
    trainer, survey, forged = scaling_around(lab, victim.signals[cut, 0, 0])

    survey_request = lab.first_exchange()
    answers(lab, survey_request)
    assert_refused(lab, lab.ask("a", then(survey_request, "fit"), forged), "unverified")

    lab.set_policy(ONE_OWNER)
    fit = wire.Exchange(group=lab.group(run=LATER), number=2, step="fit")
    encoding = Encoding(trainer.shapes("fit"), 3)
    total = encoding.total(answer.words(encoding) for answer in answers(lab, fit, forged))
    member = next(each for each in trainer.members if each.name == "signals")
    gram = total[member.key]
    read_um = wear_of(member.roots(gram[0, -1] / gram[0, 0], survey.typical_root))
    assert read_um == pytest.approx(victim.wear_um[cut])


def test_a_site_answers_only_the_next_step_on_the_signed_replies_of_all(tmp_path):
    lab = Lab(tmp_path)
    survey = lab.first_exchange()
    assert_refused(lab, lab.ask("a", survey, safetensors_of({"x": np.ones(1)})), "unverified")
    assert_refused(lab, lab.ask("a", survey.model_copy(update={"step": "fit"}), NO_ARRAYS), "unverified")
    assert_refused(lab, lab.ask("a", then(survey, "fit"), NO_ARRAYS), "unverified")
    a, b, c = (answer.frame for answer in answers(lab, survey))
    fit, altered = then(survey, "fit"), c[:-99] + bytes([c[-99] ^ 1]) + c[-98:]

    for frames in ([], [a, b], [a, b, b], [b, a, c], [a, b, altered], survey.census):
        assert_refused(lab, lab.ask("a", fit, pack_replies(frames)), "unverified")
    for wrong in (then(survey, "survey"), then(survey, "validate"), then(fit, "validate")):
        assert_refused(lab, lab.ask("a", wrong, pack_replies([a, b, c])), "unverified")
    replies = [answer.frame for answer in answers(lab, fit, pack_replies([a, b, c]))]
    assert (last_entry(lab).outcome, last_entry(lab).checked, last_entry(lab).blurred) == ("sent", True, True)
    assert_refused(lab, lab.ask("a", then(fit, "fit"), pack_replies(replies)), "unverified")
    assert_refused(lab, lab.ask("a", then(fit, "validate"), pack_replies([a, b, c])), "unverified")


def test_a_site_takes_no_offers_but_those_signed_for_this_run(tmp_path):
    lab = Lab(tmp_path)
    group, other = lab.group(), lab.group(run=LATER)
    a, b, _ = group.offers
    for offers in ((), (a, b), (a, b, b), other.offers):
        assert_refused(lab, lab.ask("a", wire.Census(group=group.model_copy(update={"offers": offers}))), "offers")


# The difference of two runs


def test_under_one_owner_the_difference_of_two_runs_is_the_newcomer(tmp_path, sums):
    lab = lab_with_feeds(tmp_path)
    lab.set_policy(ONE_OWNER)
    lab.run()
    lab.join("d", feed=FEEDS["d"])
    lab.set_policy(ONE_OWNER)
    lab.run()
    difference = sums[4]["pace gram"] - sums[0]["pace gram"]
    assert np.exp(difference[0, 2] / difference[0, 0]) == pytest.approx(FEEDS["d"], abs=1e-5)


def test_a_newcomer_gets_the_model_and_is_summed_only_with_two_other_sites_new_tools(tmp_path, sums):
    lab = lab_with_feeds(tmp_path)
    first = lab.run()
    lab.join("d", feed=FEEDS["d"])
    add_tools(lab, "a")
    second = lab.run()

    assert (second.status().phase, second.status().held_back, len(sums)) == ("finished", ("a", "d"), 4)
    assert_same_model(load_model(delivered_models(lab.states["d"].folder)[-1]), first.model())
    told = site_status(lab.states["d"].folder, lab.data["d"]).facts["Contribution"]
    assert "`min_sites = 3`, but 2 would contribute new tools" in told
    assert not any(entry.shapes for entry in lab.states["d"].audit.entries())

    add_tools(lab, "b")
    third = lab.run()
    assert (third.status().participants, third.status().note) == (tuple("abcd"), "")
    assert [last_tools(lab, name) for name in "abcd"] == [6, 6, 3, 3]


def test_like_sites_without_new_tools_sit_a_sum_out_and_keep_their_model(tmp_path, sums):
    lab = Lab(tmp_path)
    first = lab.run().model()
    for name in "xyz":
        lab.join(name, features=("heat",))
    lab.task = with_inputs(Task(), replace(lab.sites("a")[0], features=("load", "heat")))
    add_tools(lab, "a")
    second = lab.run().model()

    assert [level.task.inputs.features for level in second.card.sharing.like_sites] == [("heat",), ("load",)]
    assert len({name.partition("/")[0] for name in sums[-1]}) == 1
    own = nearest_group(second, *lab.sites("b"))
    assert estimate(own, *lab.sites("b")) == estimate(first, *lab.sites("b"))
    assert kept_for(lab.states["b"].folder, own)


def test_new_tools_at_unlike_sites_do_not_hide_each_other(tmp_path, sums):
    lab = Lab(tmp_path)
    lab.task = with_inputs(Task(), replace(lab.sites("a")[0], features=("load", "heat")))
    first = lab.run()
    lab.join("x", features=("heat",))
    add_tools(lab, "ab")
    waiting = lab.run()
    assert (waiting.status().held_back, len(sums)) == (("a", "b", "x"), 4)
    assert_same_model(waiting.model(), first.model())
    add_tools(lab, "c")
    assert lab.run().model().card.tools == 3 * 6


def rename_tools(lab, names):
    for name in names:
        table = lab.data[name] / "cuts.csv"
        table.write_text(table.read_text().replace(f"\n{name}", "\nrenamed "))


def test_renamed_tools_are_not_new_and_keep_their_blur(tmp_path, sums):
    lab = lab_with_feeds(tmp_path)
    lab.run()
    rename_tools(lab, "ab")
    lab.join("d", feed=FEEDS["d"])
    assert (lab.run().status().held_back, len(sums)) == (("d",), 4)

    lab.renew("abc")
    assert lab.run().status().participants == tuple("abc")
    np.testing.assert_array_equal(sums[4]["like sites 1/wear"], sums[0]["like sites 1/wear"])


def test_a_group_of_like_sites_has_min_sites_too(tmp_path):
    lab = Lab(tmp_path, d={"features": ()})
    lab.set_policy("min_sites = 4", "a")
    (group,) = lab.run().model().card.sharing.like_sites
    assert (group.sites, group.task.inputs.features) == (4, ())


@pytest.mark.parametrize("load", [0.0, 1.5])
def test_a_sensor_that_moves_at_one_site_alone_is_not_shared(tmp_path, load):
    lab = Lab(tmp_path)
    for table in (lab.data[name] / "cuts.csv" for name in "ab"):
        pd.read_csv(table).assign(load=load).to_csv(table, index=False)
    assert lab.run().model().card.sharing.at_the_sites == ("feature load",)


def last_tools(lab, name):
    return [entry.tools for entry in lab.states[name].audit.entries() if entry.tools][-1]


def leave(lab):
    lab.approve(lab.roster.removing("d"))


def change_task(lab):
    lab.task = lab.task.model_copy(update={"signals": Signals(air_cut_removal=False)})


def renew_all_but_one(lab):
    lab.renew("abc")


@pytest.mark.parametrize(
    "changes",
    [
        [],
        [leave],
        [change_task],
        [lambda lab: add_tools(lab, "a")],
        [lambda lab: add_tools(lab, "abc", tools=5)],
        [lambda lab: lab.join("e"), lambda lab: lab.join("f")],
        [renew_all_but_one],
        [renew_all_but_one, leave],
    ],
    ids=["nothing", "leaver", "task", "one renews", "few tools", "two join", "three consent", "they and a leaver"],
)
def test_a_site_refuses_a_sum_that_differs_from_the_last_by_too_few_sites(tmp_path, sums, changes):
    lab = lab_with_feeds(tmp_path, "abcd")
    lab.run()
    for change in changes:
        change(lab)
    lab.run()
    assert len(sums) == 4
    for participants in {lab.roster.contributors, tuple("abc")}:
        group = lab.group(participants=participants)
        assert_refused(lab, lab.ask("a", wire.Census(group=group)), "new-tools")
        assert_refused(lab, lab.ask("a", wire.Exchange(group=group, number=1, step="survey"), NO_ARRAYS), "new-tools")


def test_the_same_new_tools_cannot_be_offered_for_two_sums(tmp_path):
    lab = lab_with_feeds(tmp_path, "abcd")
    without_d = lab.first_exchange(lab.group(participants="abc"))
    with_d = lab.first_exchange(lab.group(run=LATER))
    assert lab.ask("a", with_d, NO_ARRAYS).reply.rule is None
    assert_refused(lab, lab.ask("a", without_d, NO_ARRAYS), "new-tools")


def run_without(lab, absent):
    return lab.run(grid=lab.grid(absent=absent), quorum=3, deadline_s=0.01)


def assert_no_sum_of(lab, participants, rule="new-tools"):
    assert_refused(lab, lab.ask("a", wire.Census(group=lab.group(participants=participants))), rule)


def test_neither_leaving_nor_returning_shows_a_site(tmp_path, sums):
    lab = lab_with_feeds(tmp_path, "abcd")
    lab.run()
    add_tools(lab, "ab")
    assert_no_sum_of(lab, "abc")
    add_tools(lab, "c")
    assert run_without(lab, "d").status().participants == tuple("abc")

    add_tools(lab, "d")
    add_tools(lab, "a", tools=9)
    assert_no_sum_of(lab, "abcd")
    add_tools(lab, "b", tools=9)
    assert lab.run().status().participants == tuple("abcd")

    assert len(sums) == 3 * 4
    first, without_d, with_d = (total["like sites 1/counts"][1] for total in sums[::4])
    readings_a_tool = 6
    assert (without_d - first) / readings_a_tool == pytest.approx(3 + 3 + 3 - 3)  # new at a, b and c, less all of d
    assert (with_d - without_d) / readings_a_tool == pytest.approx(3 + 3 + 6)  # new at a and b, and all of d


def test_a_site_that_missed_the_last_sum_does_not_return_by_consent(tmp_path, sums):
    lab = lab_with_feeds(tmp_path, "abcd")
    lab.run()
    lab.renew("d")
    add_tools(lab, "abc")
    run_without(lab, "d")
    lab.renew("abc")
    assert_no_sum_of(lab, "abcd")  # less the last sum, it would be the whole share of d
    assert lab.run().status().participants == tuple("abc")


@pytest.mark.parametrize(
    ("rule", "fewest"),
    [("", 5), ("allow_smaller_group = true", 3), ("allow_smaller_group = false", 7)],
    ids=["default", "any", "all"],
)
def test_the_policy_says_how_many_of_seven_sites_a_group_needs(tmp_path, rule, fewest):
    lab = Lab(tmp_path, **{name: {} for name in "defg"})
    lab.set_policy(rule)
    names = lab.roster.contributors
    assert_no_sum_of(lab, names[: fewest - 1], "allow-smaller-group" if fewest > 3 else "min-sites")
    assert lab.ask("a", wire.Census(group=lab.group(participants=names[:fewest]))).reply.rule is None


def test_another_task_fails_with_its_reason_until_every_owner_consents(tmp_path):
    lab = lab_with_feeds(tmp_path)
    lab.run()
    change_task(lab)
    (problem,) = lab.run().status().problems
    assert "but 0 would contribute new tools" in problem.cause
    assert "fedwear site renew" in problem.remedy
    lab.renew()
    assert lab.run().model().task.signals == lab.task.signals
    assert not any(lab.ask(name, wire.RunInvitation(terms=lab.group().terms)).reply.offer.consents for name in "abc")


def test_a_cancelled_run_is_finished_by_the_next_and_nothing_is_asked_twice(tmp_path, monkeypatch):
    lab = lab_with_feeds(tmp_path)
    cancelled, aggregate = lab.queue(), rounds.aggregate
    with monkeypatch.context() as patch:
        patch.setattr(rounds, "aggregate", lambda *arguments: (aggregate(*arguments), cancelled.cancel())[0])
        lab.serve()
    assert (cancelled.status().phase, lab.run().status().phase) == ("failed", "finished")
    assert [entry.outcome for entry in lab.states["a"].audit.entries()].count("sent") == 1 + 4


def test_a_network_needs_noise_or_an_exemption(tmp_path):
    lab = Lab(tmp_path)
    invitation = wire.RunInvitation(terms=lab.group(lab.task.model_copy(update={"model": "force-mlp"})).terms)
    assert 'exempt_models = ["force-mlp"]' in lab.ask("a", invitation).reply.reason
    lab.set_policy('exempt_models = ["force-mlp"]')
    assert lab.ask("a", invitation).reply.offer == wire.Offer(min_sites=3, has_new_tools=True, consents=True)


# An honest survey


@pytest.mark.parametrize("rules", [ONE_OWNER, "min_sites_per_input = 1"], ids=["one-owner", "blurred"])
def test_a_survey_shows_feeds_and_readings_no_better_than_the_blur_allows(tmp_path, sums, monkeypatch, rules):
    """Histograms are sent only where every input is allowed, so that is the worst case for the blur."""
    monkeypatch.setattr(SiteState, "secret", property(lambda self: self.folder.name.encode()))
    lab = lab_with_feeds(tmp_path, "abcd")
    lab.set_policy(rules)
    lab.run()
    feeds = np.array([VALUES.quantile(sums[0]["numbers"][0], share) for share in (1 / 8, 3 / 8, 5 / 8, 7 / 8)])
    miss = np.sqrt(np.mean(np.log(feeds / list(FEEDS.values())) ** 2))
    exact = AMOUNTS.count(np.array([cut.wear_um for site in lab.sites("abcd") for _, cut in site.cuts()]))
    if rules == ONE_OWNER:
        assert miss < 0.025
        np.testing.assert_allclose(sums[0]["wear"], exact)
    else:
        assert miss > SETTING_SPREAD / 2
        assert np.abs(sums[0]["wear"] - exact).sum() > exact.sum() / 3
