"""The pages in a real Chromium."""

import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from fedwear_common.data.folder.loading import load_site
from fedwear_common.data.folder.writing import write_site
from tests.client.service.harness import serve
from tests.waiting import eventually


@pytest.mark.slow
def test_a_held_out_tool_goes_from_continue_to_change_before_it_passes_its_limit(data, page, tmp_path):
    nasa = load_site(data / "nasa")
    tool = max(nasa.tools, key=lambda each: len(each.cuts))
    others = (replace(each, end_reason="worn") for each in nasa.tools if each is not tool)
    write_site(nasa.with_tools(others), tmp_path / "site", link=True)
    worn_at = next(cut.number for cut in tool.cuts if (cut.wear_um or 0) >= nasa.wear_limit_um)

    with serve(tmp_path / "site", tmp_path / "state") as service:
        page.goto(service.url)
        page.get_by_role("button", name="Train the first model").click()
        eventually(lambda: service.get("/models"))
        assert service.finished(1)["stage"] == "in use"
        service.call("POST", "/tools", {"name": tool.name, "parameters": dict(tool.cuts[0].parameters)})

        row, said = page.locator("#board li", has_text=tool.name), []
        for cut in tool.cuts:
            service.call("PUT", f"/tools/{tool.name}/cuts/{cut.number}", {"cutting_time_min": cut.cutting_time_min})
            shutil.copy(cut.recording.path, service.inbox / f"{tool.name}_{cut.number}.parquet")
            eventually(lambda: service.cuts(tool.name)[-1]["has_recording"])
            said.append(service.get(f"/tools/{tool.name}")["action"])
            page.reload()
            expect(row.locator(".badge")).to_have_text(said[-1].capitalize())
            if said[-1] == "change":
                break
        assert (said[0], said[-1]) == ("continue", "change")
        assert worn_at / 2 < cut.number < worn_at

        row.get_by_role("link").click()
        expect(page.locator("#curve .js-plotly-plot")).to_be_visible()
        before_um = int(page.locator("#estimate").inner_text())
        page.get_by_role("button", name="Enter reading").first.click()
        page.get_by_label("Edge 1").fill("0,2")
        page.get_by_role("button", name="Save reading").click()
        expect(page.locator("#estimate")).not_to_have_text(str(before_um))
        assert abs(int(page.locator("#estimate").inner_text()) - 200) < abs(before_um - 200)


@pytest.mark.parametrize("width", [1280, 768])
def test_every_page_fits_and_shows_a_name_as_text(service, page, width):
    name = f"<img src=x onerror=alert({width})>"
    page.set_viewport_size({"width": width, "height": 900})
    page.goto(service.url)
    page.get_by_role("button", name="Start a tool").click()
    page.locator("#start").get_by_label("Name").fill(name)
    page.get_by_role("button", name="Start tool").click()
    expect(page.locator("h1")).to_contain_text(name)
    expect(page.locator(".badge")).to_have_text("Continue")

    for address in (page.url, *(service.url + each for each in ("", "models", "data", "federation", "docs"))):
        assert page.goto(address).ok
        assert page.evaluate("document.documentElement.scrollWidth") <= width
