"""Lives from tool changes alone, the counters that follow from them, and forecasts that must keep to physics."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

from fedwear import UserError, evaluate_life, life_counters, predict_life, suggest, train_life
from fedwear_common.data.folder.writing import write_site
from fedwear_common.data.site import Costs, Cut, Site, Tool

MEDIANS = {"flange": 400, "hub": 60}


def life(name, pieces, reason, part="flange", machine="M1"):
    cut = Cut(pieces, machine=machine, parameters={"part": part})
    return Tool(name, (cut,), end_reason=reason, machine=machine, tool_number=12)


def log_of(tools):
    return Site("shop", 300, tuple(tools), parameters=("part",), cut_unit="parts", cut_numbers="per-tool")


def simulated_log(count, seed=0):
    """Two tools in five are changed early, at an age that says nothing of their life."""
    random, tools = np.random.default_rng(seed), []
    for part, median in MEDIANS.items():
        lives, planned = median * random.lognormal([[0], [0.1]], [[0.2], [0.35]], (2, count))
        for number, (true, early) in enumerate(zip(lives, planned, strict=True)):
            tools.append(
                life(f"{part} {number}", round(min(true, early)), "preventive" if early < true else "worn", part)
            )
    return log_of(tools)


@pytest.fixture(scope="module")
def log():
    return simulated_log(40)


def test_used_tools_that_were_past_the_limit_at_their_first_reading_did_not_last_so_long():
    tools = (Tool(f"T{n}", (Cut(1, 40.0 + n, 450),), prior_time_min=30, end_reason="worn") for n in range(5))
    (counter,) = life_counters(Site("shop", 300, tuple(tools)))
    assert counter.change_at < counter.median_life < 40
    assert (counter.worn, counter.late_so_far) == (5, 1)


@pytest.mark.parametrize("learn", [life_counters, lambda site: train_life(site, budget_s=0)])
def test_cutting_times_that_are_all_zero_are_refused(learn):
    with pytest.raises(UserError, match="cutting time is 0"):
        learn(Site("shop", 300, tuple(Tool(name, (Cut(40, 0.0),), end_reason="worn") for name in "ABC")))


def test_a_last_reading_that_cannot_be_true_lengthens_no_learned_life():
    def median_life(*last):
        cuts = (Cut(1, 10.0, 150), Cut(2, 20.0, 240), *last)
        (counter,) = life_counters(Site("shop", 300, tuple(Tool(name, cuts) for name in "ABC")))
        return counter.median_life

    assert median_life(Cut(3, 21.0, 120)) == pytest.approx(median_life(), rel=0.1)
    assert median_life(Cut(3, 21.0, 120, is_confirmed=True)) > 1.3 * median_life()


@pytest.mark.parametrize("seed", range(3))
def test_early_changes_do_not_shorten_the_median_life(seed):
    site = simulated_log(60, seed)
    found = life_counters(site)
    assert 0.3 < sum(each.early for each in found) / len(site.tools) < 0.5
    assert {each.job: each.median_life for each in found} == pytest.approx(MEDIANS, rel=0.08)
    assert all(each.changed_at_so_far < 0.95 * MEDIANS[each.job] for each in found)


def test_a_dearer_late_change_lowers_the_counter(log):
    cheap, usual, dear = (life_counters(replace(log, costs=Costs(cost)))[0] for cost in (1, 4, 40))
    assert dear.change_at < usual.change_at < cheap.change_at < cheap.median_life
    assert dear.late < usual.late < cheap.late


def test_one_tool_that_broke_at_once_does_not_decide_the_counter():
    worn = [life(f"T{n}", pieces, "worn") for n, pieces in enumerate((385, 410, 395, 420, 400))]
    (sound,), (with_accident,) = (life_counters(log_of(tools)) for tools in (worn, [*worn, life("X", 9, "broken")]))
    assert with_accident.median_life == pytest.approx(sound.median_life, rel=0.01)
    assert with_accident.change_at == pytest.approx(sound.change_at, rel=0.05)
    assert (with_accident.worn, with_accident.broken, with_accident.unit) == (5, 1, "parts")


@pytest.mark.parametrize(("factor", "machines"), [(1.02, [None]), (1.5, ["M1", "M2"])])
def test_a_job_has_a_counter_for_each_machine_only_where_they_differ(factor, machines):
    factors = {"M1": 1, "M2": factor}
    tools = (life(f"{m} {n}", round(f * n), "worn", machine=m) for m, f in factors.items() for n in (380, 400, 420))
    assert [each.machine for each in life_counters(log_of(tools))] == machines


def test_where_no_tool_was_ever_worn_the_counter_is_a_trial_and_no_model_can_be_trained():
    site = log_of(life(f"T{n}", 400, "counter") for n in range(5))
    (counter,) = life_counters(site)
    assert (counter.median_life, counter.change_at) == (None, 440)
    with pytest.raises(UserError, match="none was changed as worn or broken"):
        train_life(site, budget_s=0)


def test_without_any_reading_a_tool_is_forecast_and_advised_in_parts(log):
    model = train_life(log, budget_s=0)
    running = log.with_tools(life(f"at {pieces}", pieces, None) for pieces in (100, 380, 520))
    young, old, overdue = predict_life(model, running, now=True)
    assert (young.minutes, young.status) == (None, "ok")
    assert young.cuts.value == pytest.approx(300, rel=0.12)
    assert 0 < overdue.cuts.value < young.cuts.value  # it is known not to have worn out yet
    assert young.wear_um.value < old.wear_um.value < 300
    assert {each.tool: each.action for each in suggest(model, running)}["at 100"] == "continue"
    (counter, _) = life_counters(log)
    assert 100 + young.safe_cuts == pytest.approx(counter.change_at, rel=0.1)


def test_a_log_of_changes_is_evaluated_in_folds_and_in_parts(log, tmp_path):
    results = evaluate_life(log, budget_s=0, out=tmp_path).results
    assert "Mean absolute error (parts)" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "remaining_cuts" in (tmp_path / "predictions.csv").read_text(encoding="utf-8")
    board, unmeasured, _ = results.policies
    assert (results.split, board.readings) == ("folds", 0)
    assert board.outcomes == tuple(each.model_copy(update={"policy": "board"}) for each in unmeasured.outcomes)
    assert board.late <= 0.1 * board.tools
    assert results.score("default").mae < 0.3 * results.score("counter").mae


@pytest.mark.parametrize("option", ["seeds", "readings_every"])
def test_an_evaluation_refuses_a_count_of_zero(log, option):
    with pytest.raises(UserError, match="0 is too small"):
        evaluate_life(log, budget_s=0, **{option: 0})


def test_the_command_prints_the_counters_as_text_and_as_json(log, fedwear, tmp_path):
    write_site(log, tmp_path)
    (flange, _) = json.loads(fedwear("life", "counters", tmp_path, "--json").stdout)["counters"]
    assert (flange["job"], flange["unit"], flange["worn"] + flange["early"]) == ("flange", "parts", 40)
    assert f"T12, flange: change at {flange['change_at']} parts." in fedwear("life", "counters", tmp_path).stdout


def test_the_commands_count_in_parts_where_the_site_does(log, fedwear, tmp_path):
    def measured(name, wear_um, *later, reason=None):
        tool = life(name, 100, reason)
        (cut,) = tool.cuts
        return replace(tool, cuts=(replace(cut, wear_um=wear_um), *(replace(cut, number=each) for each in later)))

    site, model = tmp_path / "site", tmp_path / "life"
    site.mkdir()
    ended = [measured(f"ended {pieces}", 120, pieces, reason="worn") for pieces in (380, 400, 420)]
    write_site(log.with_tools([*log.tools, *ended, measured("sound", 120, 160), measured("spent", 310)]), site)
    commands = [
        ("life", "train", site, "--budget", 0, "--out", model),
        ("life", "predict", model, site, "--out", tmp_path / "forecasts.csv"),
        ("life", "explain", model, site, "sound"),
        ("suggest", model, site),
    ]
    printed = " ".join(word for each in commands for word in fedwear(*each).stdout.split())
    assert re.search(r"without their readings: [0-9.]+ parts", printed)
    assert re.search(r"sound, after part 160: [0-9.]+ parts left", printed)
    assert "160 parts made" in printed
    assert "It was measured 60 parts ago" in printed
    assert "Measured 310 µm after part 100: worn out." in printed
    assert not re.search(r"\bcut [0-9]|latest cut", printed), printed


def test_a_few_faster_tools_that_lasted_longer_do_not_make_speed_lengthen_life():
    def tool(speed, count):
        job = {"speed_m_min": speed}
        cuts = (Cut(n, 2.0 * n, 40 + 2400 * n / speed, parameters=job) for n in range(1, count + 1))
        return Tool(f"{speed} {count}", tuple(cuts))

    site = Site("shop", 300, tuple(tool(s, s // 8) for s in (80, 90, 130, 150, 190, 200)), parameters=("speed_m_min",))
    model, young = train_life(site, budget_s=0), site.with_tools([tool(140, 1)])
    slow, fast = (predict_life(model, young, now=True, changes={"speed_m_min": speed})[0] for speed in (90, 190))
    assert fast.minutes == slow.minutes
    assert fast.status == "unfamiliar"
    assert "cannot tell" in fast.notes[0]


@pytest.mark.parametrize(("last_um", "wins_life"), [(200, False), (90, True)], ids=["well worn", "accidents"])
def test_a_low_reading_puts_off_no_change_where_well_worn_tools_break_below_their_limit(last_um, wins_life):
    def tool(name, cuts, last_um, reason=None):
        return Tool(name, tuple(Cut(n, n, last_um * n / cuts) for n in range(1, cuts + 1)), end_reason=reason)

    broken = [tool(f"broken {cuts}", cuts, last_um, "chipped") for cuts in (14, 20)]
    site = Site("shop", 300, (*broken, *(tool(f"worn {cuts}", cuts, 310) for cuts in (15, 20, 26))))
    model, measured = train_life(site, budget_s=0), tool("measured", 8, 60)
    unmeasured = replace(measured, cuts=tuple(replace(cut, wear_um=None) for cut in measured.cuts))
    low, unknown = (predict_life(model, site.with_tools([each]), now=True)[0] for each in (measured, unmeasured))
    assert (low.safe_cuts > unknown.safe_cuts) == wins_life
    assert (unknown.measure_in_cuts is not None) == wins_life
    assert ("often break" in low.caveat) != wins_life


def test_no_stop_is_due_well_before_the_age_that_all_tools_of_the_job_have_passed():
    worn = [life(f"worn {pieces}", pieces, "worn") for pieces in (380, 400, 450)]
    early = [life(f"early {number}", 150, "preventive", part="hub") for number in range(3)]
    model = train_life(log_of([*worn, *early]), budget_s=0)
    (fresh,) = predict_life(model, log_of([life("fresh", 1, None, part="hub")]), now=True)
    assert 135 < fresh.safe_cuts < 300
