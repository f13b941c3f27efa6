import shutil
import threading

import pytest

from fedwear.shop import TINY, write_shop
from fedwear_client.federation.frozen_snapshot import Snapshots
from fedwear_client.federation.policy import Policy, RefusalError
from fedwear_client.federation.state import create_state, delivered_models
from fedwear_client.federation.status import site_status
from fedwear_common.data.folder.loading import load_site
from fedwear_common.models.inputs import with_inputs
from fedwear_common.task.task import Task
from fedwear_server.runs import Run
from tests.lab import Lab, assert_same_model, write_site


def test_new_data_is_held_back_until_there_are_enough_new_tools(tmp_path):
    lab = Lab(tmp_path, d={})
    first = lab.run().model()
    for name, tools in zip("abcd", (6, 6, 6, 5), strict=True):
        write_site(lab.data[name], tools=tools)
    assert [site_status(lab.states[name].folder, lab.data[name]).facts["Data"] for name in "cd"] == [
        "6 tools to learn from, to be frozen by the next run",
        "3 tools to learn from, frozen until it has 3 more",
    ]
    assert lab.run().model().card.tools == first.card.tools + 3 * 3
    assert len(delivered_models(lab.states["b"].folder)) == 2


def test_the_owners_can_release_the_snapshot(tmp_path):
    lab = Lab(tmp_path)
    first = lab.run().model()
    write_site(lab.data["a"], tools=4)
    lab.renew()
    assert lab.run().model().card.tools == first.card.tools + 1


def test_of_two_runs_begun_a_tool_apart_only_the_later_gets_a_contribution(tmp_path):
    snapshots = Snapshots(create_state(tmp_path / "state").database, tmp_path / "a", tmp_path / "state")
    for run, tools in (("early", 3), ("late", 4)):
        write_site(tmp_path / "a", tools=tools)
        assert len(snapshots.take(run, Policy()).tools) == tools
    assert snapshots.freeze("late")
    with pytest.raises(RefusalError, match="renewed its snapshot"):
        snapshots.freeze("early")


def test_a_frozen_folder_may_move_but_its_recordings_may_change_only_between_runs(tmp_path):
    folder, state = write_shop(tmp_path / "shop", TINY).sites[0], create_state(tmp_path / "state")
    before = Snapshots(state.database, folder, state.folder)
    before.take("first", Policy())
    before.freeze("first")

    moved = Snapshots(state.database, folder.rename(tmp_path / "moved"), state.folder)
    one, other, *_ = (cut.recording.path for _, cut in moved.take("first", Policy()).cuts())
    shutil.copy(one, other)
    with pytest.raises(RefusalError, match="have changed"):
        moved.take("first", Policy())
    assert moved.take("second", Policy()).tools


def test_recordings_may_be_archived_in_the_middle_of_a_run_and_before_the_next(tmp_path, monkeypatch):
    lab, stop, save = Lab(tmp_path), threading.Event(), Run.save_checkpoint
    lab.data = dict(zip("abc", write_shop(tmp_path / "shop", TINY).sites, strict=True))
    lab.task = with_inputs(Task(), *lab.sites("a"))
    undisturbed = lab.expected("abc")

    def save_and_stop(run, exchanges, *rest):
        save(run, exchanges, *rest)
        if exchanges == 1:
            stop.set()

    monkeypatch.setattr(Run, "save_checkpoint", save_and_stop)
    run = lab.queue()
    lab.serve(stop=stop)
    assert run.status().exchanges == 1

    for _, cut in list(load_site(lab.data["a"]).cuts())[:3]:
        cut.recording.path.unlink()
    lab.serve()  # every site has restarted
    assert_same_model(run.model(), undisturbed)
    lab.renew()
    assert lab.run().status().phase == "finished"
