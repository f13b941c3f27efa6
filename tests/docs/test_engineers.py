"""The two walk-throughs for engineers: their commands, what those print, and the requests behind their buttons."""

import re

import httpx
import pytest

from tests.docs.manual import REPOSITORY, Terminal, blocks_of
from tests.waiting import eventually

NUMBER = r"\d+(?:\.\d+)?"


def assert_shown(excerpt, printed):
    """Each line of the page's excerpt was printed. A fitted figure may have moved by a twentieth, or by one."""
    figures = {re.sub(NUMBER, "#", line): [] for line in excerpt.splitlines()}
    for line in map(str.rstrip, printed.splitlines()):
        figures.get(re.sub(NUMBER, "#", line), []).append([*map(float, re.findall(NUMBER, line))])
    for line in excerpt.splitlines():
        shown = [*map(float, re.findall(NUMBER, line))]
        assert pytest.approx(shown, rel=0.05, abs=1) in figures[re.sub(NUMBER, "#", line)], f"{line}\n{printed}"


def follow(terminal, blocks):
    printed = ""
    for block in blocks:
        if block.language == "text":
            assert_shown(block.text, printed)
        else:
            printed = terminal.follow(block)
    return printed


def api_of(terminal):
    hooks = {"response": [httpx.Response.raise_for_status]}
    address = f"http://127.0.0.1:{terminal.ports[8000]}/api"
    return terminal.enter_context(httpx.Client(base_url=address, trust_env=False, timeout=60, event_hooks=hooks))


def test_a_log_of_changes_leads_to_counters_and_to_a_board_that_heeds_a_reading(tmp_path):
    with Terminal(tmp_path) as terminal:
        follow(terminal, blocks_of(REPOSITORY / "docs/walkthrough-log.md"))
        api, address = api_of(terminal), "/tools/Mill 1 T12 %236"

        api.post("/models", json={"budget_s": 0})
        eventually(lambda: api.get(address).json()["cuts_left"])
        api.put(f"{address}/cuts/350", json={})
        eventually(lambda: api.get("/tools").json()["tools"][0]["name"] == "Mill 1 T12 #6")
        assert api.get(address).json()["action"] == "measure"
        api.put(f"{address}/cuts/350/reading", json={"edges": ["0.15"], "unit": "mm"})
        assert api.get(address).json()["action"] == "continue"


def test_a_controller_leads_to_counted_lives_and_to_a_counter(tmp_path):
    machine, *steps, counters = blocks_of(REPOSITORY / "docs/walkthrough-controller.md")
    with Terminal(tmp_path) as terminal:
        terminal.type(f"{machine.text} --pace 200")
        follow(terminal, steps)
        api = api_of(terminal)

        def changed_mills():
            retired = api.get("/tools", params={"show": "retired", "tool_number": 1}).json()["tools"]
            return [tool for tool in retired if tool["end_reason"] == "counter reset"]

        api.put(f"/tools/{eventually(changed_mills)[0]['id']}/retirement", json={"reason": "worn"})
        printed = terminal.follow(counters)
        assert re.search(rf"T1, O1042: change at {NUMBER} min\.\n.* 1 worn", printed), printed
