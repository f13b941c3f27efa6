"""The report in a real browser."""

import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import sync_playwright

from fedwear.benchmark.run import run_benchmark
from fedwear.shop import TINY, shop_in_memory
from fedwear_common.task.task import Task

MARKUP = """<a href="#x">'</a></script><b>%{x}&amp;"""


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """The page of a benchmark whose names are all markup, with what it requested and what it complained of."""
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    shop = shop_in_memory(replace(TINY, tools=2))
    tools = [
        replace(
            tool,
            name=tool.name + MARKUP,
            labels={"site": tool.labels["site"] + MARKUP},
            cuts=tuple(replace(cut, wear_type="adhesion" if cut.number == 2 else "flank") for cut in tool.cuts),
        )
        for tool in shop.tools
    ]
    tasks = [Task(name=MARKUP), Task(name="other")]
    out = tmp_path_factory.mktemp("report")
    run_benchmark(replace(shop, name=MARKUP).with_tools(tools), tasks, out=out)

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_context(offline=True).new_page()
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", complaints.append)
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        page.goto((out / "report.html").as_uri())
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        yield page, requests, complaints


def test_every_chart_is_drawn_from_the_one_file(opened):
    page, requests, complaints = opened
    assert page.locator(".chart").count() == page.locator(".chart .cartesianlayer").count() == 1 + 6
    assert requests == [page.url]
    assert complaints == []


def test_names_stay_text_in_the_page_and_in_charts(opened):
    page, _, _ = opened
    assert page.locator("h1").inner_text() == f"Benchmark of {MARKUP}"
    assert page.locator("#errors .ytick").first.text_content() == f"federated ({MARKUP})"
    assert page.locator("main a").count() == 0


def test_simulated_data_is_labelled_before_any_figure(opened):
    page, _, _ = opened
    assert page.locator("main").inner_text().startswith("Simulated data.")


def test_errors_are_broken_down_by_site_wear_type_and_tool(opened):
    page, _, _ = opened
    assert page.locator("#breakdown h3").all_inner_texts() == ["By site", "By wear type", "By tool"]
    assert page.locator("#breakdown tbody tr").count() == 3 + 2 + 6
