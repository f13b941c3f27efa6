"""The researcher's walk-through, on a smaller shop than the demo's, and in this process to save the imports."""

import shlex
from dataclasses import replace

from typer.testing import CliRunner

from fedwear.main import app
from fedwear.shop import TINY, write_shop
from tests.docs.manual import REPOSITORY, blocks_of


def test_the_walkthrough_leads_to_a_leaderboard_with_an_entrant_of_ones_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_shop(tmp_path / "fedwear-demo/shop", replace(TINY, tools=2, sensors="features"))
    printed, names = [], {}
    _demo, *blocks = blocks_of(REPOSITORY / "docs/walkthrough-researcher.md")
    for block in blocks:
        if block.file:
            (tmp_path / block.file).write_text(block.text, encoding="utf-8")
        elif block.language == "python":
            exec(block.text, names)
        for command in block.commands() if block.language == "sh" else ():
            done = CliRunner().invoke(app, shlex.split(command)[1:], catch_exceptions=False)
            assert done.exit_code == 0, done.output
            printed.append(done.stdout)

    _, extended, _, compared = printed
    assert "Cells computed: 1. Reused: 2." in extended
    assert "conditions:3,alpha=0.1,seed=0 against site" in compared
    ranking = names["ranking"]
    entrants = ranking.table[ranking.table["kind"] == "entrant"]
    assert (ranking.computed, len(entrants)) == (0, 2)
    assert entrants[["mae_um", "life_used", "bytes_from_sites"]].notna().all(axis=None)
    assert list(entrants[entrants["entrant"] == "private"]["epsilon"]) == [8]
