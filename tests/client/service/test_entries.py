"""What the service is told, and where it goes."""

import io
import zipfile

import numpy as np
import pytest
from PIL import Image

from fedwear import api
from fedwear_client.store.snapshot import load_snapshot
from fedwear_common.data.folder.loading import load_site


@pytest.fixture
def tool(service, request):
    """The id of a fresh tool with one cut."""
    started = service.call("POST", "/tools", {"name": request.node.name[-100:], "cut_min": "2,5"})
    service.call("PUT", f"/tools/{started['id']}/cuts/1", {})
    return started["id"]


@pytest.mark.parametrize(
    ("edges", "unit"), [(["0,21"], "mm"), (["0.21"], "mm"), ([210], "µm"), (["0,21 mm"], "µm"), ([0.1, "0,21"], "mm")]
)
def test_a_reading_means_the_same_however_it_is_typed(service, tool, edges, unit):
    assert service.enter(tool, 1, *edges, unit=unit)["reading_um"] == 210


@pytest.mark.parametrize(("edge", "unit", "hint"), [(0.21, "µm", "mean mm"), (210, "mm", "mean µm"), ("x", "mm", "x")])
def test_a_slip_is_refused_and_leaves_the_reading_as_it_was(service, tool, edge, unit, hint):
    service.enter(tool, 1, 100)
    assert hint in service.enter(tool, 1, edge, unit=unit, status=422)["message"]
    assert service.cuts(tool)[0]["reading_um"] == 100


def test_a_reading_can_be_corrected_and_withdrawn(service, tool):
    service.enter(tool, 1, 400)
    assert service.get(f"/tools/{tool}")["action"] == "change"
    assert service.enter(tool, 1, 40)["action"] == "continue"
    assert service.call("DELETE", f"/tools/{tool}/cuts/1/reading")["action"] == "measure"


def test_a_16_bit_photo_keeps_its_greys_on_the_page_and_a_damaged_one_is_refused(service, tool):
    Image.fromarray(np.full((40, 60), 2**15, np.uint16)).save(photo := io.BytesIO(), "PNG")
    address = f"/tools/{tool}/photos?filename=edge.png"
    assert service.call("POST", address, content=b"no photo", status=422)["message"].startswith("edge.png")
    service.call("POST", address, content=photo.getvalue())
    shown = Image.open(io.BytesIO(service.http.get(f"/api/tools/{tool}/cuts/1/photo").content))
    assert np.asarray(shown).mean() == pytest.approx(128, abs=2)


def test_a_request_that_is_sent_again_adds_nothing(service, shop, tool):
    recording = load_site(shop.dataset).tools[0].cuts[0].recording.path.read_bytes()

    def send():
        service.call("PUT", f"/tools/{tool}/cuts/2", {"duration_min": 3})
        service.enter(tool, 2, 120)
        service.call("POST", f"/tools/{tool}/recordings?filename=a.parquet", content=recording)
        service.call("PATCH", f"/tools/{tool}", {"wear_limit_um": "0,25 mm"})
        service.call("POST", "/tools", {"name": "successor", "replaces": tool})
        return next(line for line in service.http.get("/metrics").text.splitlines() if line.startswith("fedwear_entr"))

    assert send() == send()
    assert [cut["cutting_time_min"] for cut in service.cuts(tool)][:2] == [2.5, 5.5]
    assert len(service.cuts(tool)) == 3
    assert service.get("/tools/successor")["limit_um"] == 250


@pytest.mark.parametrize("name", ["<script>alert(1)</script>", "=1+1", "../x", 'a"b,c'])
def test_an_odd_name_stays_text(service, tmp_path, name):
    tool = service.call("POST", "/tools", {"name": name, "cut_min": 1})["id"]
    service.call("PUT", f"/tools/{tool}/cuts/1", {})
    service.enter(tool, 1, 55)
    for page in ("/", f"/tools/{tool}"):
        assert "<script>alert" not in service.http.get(page).raise_for_status().text

    zipfile.ZipFile(io.BytesIO(service.http.get("/api/export").content)).extractall(tmp_path)
    assert not any(line.startswith(("=", '"=')) for line in (tmp_path / "cuts.csv").read_text().splitlines())
    assert {each.name: each.cuts[0].wear_um for each in load_site(tmp_path).tools}[name] == 55


def test_entries_reach_training_and_the_export_but_not_the_users_files(service, shop, tool, tmp_path, monkeypatch):
    before = (shop.dataset / "cuts.csv").read_bytes()
    service.enter(tool, 1, 77)
    told = load_snapshot(shop.dataset, service.state)
    zipfile.ZipFile(io.BytesIO(service.http.get("/api/export").content)).extractall(tmp_path)

    monkeypatch.setenv("FEDWEAR_SITE_STATE", str(service.state))
    trained = api.train(shop.dataset)
    assert trained.card.readings == sum(each.readings for each in told.tools)
    assert trained.card.readings > sum(each.readings for each in load_site(shop.dataset).tools)
    assert [e.wear_um for e in api.predict(trained, tmp_path)] == [e.wear_um for e in api.predict(trained, told)]
    assert (shop.dataset / "cuts.csv").read_bytes() == before


def test_another_site_gets_none_of_the_entries(service, shop, tool):
    assert load_snapshot(shop.sites[0], service.state) == load_site(shop.sites[0].resolve())


def test_a_state_folder_serves_one_process(service, shop, fedwear):
    assert "running" in fedwear("serve", shop.dataset, "--state", service.state, "--port", 0, code=2).stderr


def test_a_site_without_a_model_is_told_what_to_do_first(service):
    assert "First, train a model" in service.http.get("/").text
