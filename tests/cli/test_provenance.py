from dataclasses import replace
from importlib import invalidate_caches

import pytest

from fedwear import Task, provenance
from fedwear.benchmark.attempt import Attempt
from fedwear.benchmark.plan import make_plan
from fedwear.benchmark.run import journal_for
from fedwear_common.data.site import Cut, Site, Tool

TASK = Task(model="mine")
LISTS_OF_MODULES = {"top_level.txt": "my_model\nmy_layers\n", "RECORD": "my_model.py,,\nmy_layers.py,,\n../run.py,,\n"}


@pytest.fixture(params=LISTS_OF_MODULES)
def layers(request, tmp_path, monkeypatch):
    """A module of a plug-in's distribution that its entry point does not name."""
    (tmp_path / "my_model.py").write_text("from my_layers import trainer\n")
    (tmp_path / "my_layers.py").write_text("trainer = 1\n")
    (info := tmp_path / "mine-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[fedwear.models]\nmine = my_model:trainer\n")
    (info / request.param).write_text(LISTS_OF_MODULES[request.param])
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(provenance, "_OWN_PACKAGES", ())
    invalidate_caches()
    start_anew()
    return tmp_path / "my_layers.py"


def start_anew():
    """As a new process would."""
    provenance._first_source_digest.cache_clear()


def test_an_interrupted_benchmark_goes_on_only_until_a_plug_in_is_edited(layers, tmp_path):
    site = Site("lab", 300, tuple(Tool(name, (Cut(1, wear_um=50),)) for name in "ab"))
    plan = make_plan(site, [Task()], methods=[], column="even:1", readings_every=None, seeds=1)

    def scored(model):
        start_anew()
        journal = journal_for(replace(plan, tasks=[TASK]), tmp_path / "out")
        return journal.attempts("first fold", lambda: [Attempt([], site=model)])[0].site

    assert (scored("first"), scored("again")) == ("first", "first")
    layers.write_text("trainer = 2\n")
    assert scored("edited") == "edited"


def test_a_process_that_outlives_an_edit_is_taken_for_neither_the_old_code_nor_the_new(layers):
    old = provenance.fingerprint([TASK])
    layers.write_text("trainer = 2\n")
    outlived = provenance.fingerprint([TASK])
    start_anew()
    assert len({old, outlived, provenance.fingerprint([TASK])}) == 3
    assert provenance.software([TASK])["mine"] == "1.0"
