"""Slow work shows its progress on stderr, and quick work shows nothing."""

import io
import time

import pytest
from rich.console import Console

from fedwear import terminal
from fedwear_common.progress import reporting
from tests.waiting import eventually


@pytest.fixture
def stderr(request, monkeypatch):
    written, is_terminal = io.StringIO(), getattr(request, "param", False)
    console = Console(file=written, force_terminal=is_terminal, force_interactive=is_terminal, markup=False)
    monkeypatch.setattr(terminal, "errors", console)
    monkeypatch.setenv("TERM", "xterm")
    return written


@pytest.mark.parametrize("stderr", [False, True], indirect=True)
def test_quick_work_shows_nothing(stderr, monkeypatch):
    monkeypatch.setattr(terminal, "QUIET_S", 3600)
    with terminal.progress_bars("Sorting") as progress:
        assert list(reporting("abc", "Letters", progress)) == ["a", "b", "c"]
    assert stderr.getvalue() == ""


def test_a_command_that_prints_json_shows_nothing(stderr, monkeypatch):
    monkeypatch.setattr(terminal, "QUIET_S", 0)
    with terminal.progress_bars("Sorting", as_json=True):
        time.sleep(0.05)
    assert stderr.getvalue() == ""


def test_a_log_gets_plain_lines_with_the_unfinished_activities(stderr, monkeypatch, capsys):
    monkeypatch.setattr(terminal, "QUIET_S", 0.01)
    with terminal.progress_bars("Sorting") as progress:
        progress("Digits", 10, 10)
        progress("Letters", 2, 26)
        eventually(lambda: "Letters" in stderr.getvalue())
    assert stderr.getvalue().endswith("] Sorting. Letters: 2 of 26\n")
    assert "\x1b" not in stderr.getvalue()
    assert capsys.readouterr().out == ""


def test_work_that_reports_no_steps_still_shows_that_it_runs(stderr, monkeypatch):
    monkeypatch.setattr(terminal, "QUIET_S", 0.01)
    with terminal.progress_bars("Sorting"):
        eventually(lambda: "] Sorting\n" in stderr.getvalue())


@pytest.mark.parametrize("stderr", [True], indirect=True)
def test_a_terminal_gets_a_bar_that_is_erased_even_after_a_failure(stderr, monkeypatch):
    def fail_half_way():
        with terminal.progress_bars("Sorting") as progress:
            progress("[bold]Letters", 13, 26)
            eventually(lambda: "13 of 26" in stderr.getvalue())
            raise KeyError

    monkeypatch.setattr(terminal, "QUIET_S", 0.01)
    with pytest.raises(KeyError):
        fail_half_way()
    assert "[bold]Letters" in stderr.getvalue()
    assert "━" in stderr.getvalue()
    assert stderr.getvalue().endswith("\x1b[2K")
