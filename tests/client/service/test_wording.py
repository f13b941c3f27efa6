"""A site that counts parts is spoken to in parts."""

import re

import pytest
from fastapi.testclient import TestClient
from lxml import html

from fedwear_client.service.serving import web_app
from fedwear_client.service.shopfloor import open_shopfloor
from tests.client.store.books import recording, small_site


@pytest.fixture
def http(tmp_path):
    """The service of such a site, whose tool T1 has made one part of 2 minutes."""
    settings = small_site(tmp_path / "site") / "site.toml"
    settings.write_text(f'cut_unit = "parts"\n{settings.read_text()}')
    with open_shopfloor(settings.parent, tmp_path / "state") as floor:
        http = TestClient(web_app(floor, None), base_url="http://localhost")
        http.post("/api/tools", json={"name": "T1", "cut_min": 2}).raise_for_status()
        http.put("/api/tools/T1/cuts/1", json={}).raise_for_status()
        yield http


def test_a_tools_page_and_its_corrections_speak_of_parts(http):
    moved = http.post("/api/tools/T1/cuts/1/move", json={"to": "T1", "to_cut": 2}).raise_for_status()
    http.delete(f"/api/entries/{moved.headers['Fedwear-Entry']}").raise_for_status()
    refusal = http.post("/api/tools/old/cuts/1/move", json={"to": "T1"}).json()["message"]
    page = html.fromstring(http.get("/tools/T1").text)
    words = " ".join([refusal, *page.xpath("//text()[not(parent::script)] | //@data-done | //@aria-label")])
    assert "It was never made: withdraw the part" in words
    assert re.findall(r".{20}\bcuts?\b", words, re.IGNORECASE | re.DOTALL) == []


def test_advice_without_a_model_speaks_of_parts(http):
    def reason_after(wear_um):
        reading = {"edges": [wear_um], "unit": "um"}
        return http.put("/api/tools/T1/cuts/1/reading", json=reading).raise_for_status().json()["reason"]

    assert reason_after(80) == "Measured below the limit after its latest part. There is no model yet."
    assert reason_after(310) == "Measured 310 µm after part 1: worn out."


def test_refusals_speak_of_parts(http):
    def upload():
        return http.post("/api/tools/T1/recordings", params={"cut": 1, "filename": "a.csv"}, content=recording())

    upload().raise_for_status()
    answers = [
        upload(),
        http.get("/api/tools/T1/cuts/9/recording"),
        http.get("/api/tools/T1/cuts/1/photo"),
        http.delete("/api/tools/T1/cuts/9"),
        http.put("/api/tools/T1/cuts/-1", json={}),
        http.put("/api/tools/T1/cuts/2", json={"cutting_time_min": 4, "duration_min": 2}),
        http.put("/api/tools/old/cuts/2", json={"cutting_time_min": 1}),
        http.post("/api/tools", json={"name": "T2", "cut_min": "long"}),
        http.post("/api/tools/old/job", json={"cuts": 1}),
    ]
    for message in (answer.json()["message"] for answer in answers):
        assert re.search(r"\bparts?\b", message), message
        assert not re.search(r"\bcuts?\b", message), message
