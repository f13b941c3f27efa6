import re

import pytest

from fedwear.papers import Effort, reproduce
from fedwear.papers.tool_life import ToolLifePaperResults
from fedwear.shop.pockets import PocketDesign, write_pocket_shop

TOOLS = ("tool1", "tool2", "tool3", "tool4")


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """The reproduction's folder, with what the command would print in printed.txt."""
    folder = tmp_path_factory.mktemp("tool-life")
    write_pocket_shop(folder / "shop", PocketDesign(tools=4, life_scale=0.3, recording_s=0.3))
    lines = reproduce("tool-life", folder / "shop", out=folder / "out", effort=Effort(budget_s=1))
    (folder / "out" / "printed.txt").write_text("\n".join(lines), encoding="utf-8")
    return folder / "out"


@pytest.fixture(scope="module")
def results(out):
    return ToolLifePaperResults.model_validate_json((out / "results.json").read_bytes())


def figures(errors):
    return [(each.mae, each.rmse) for each in errors]


def rows_of(table):
    return {row.method: row for row in table.rows}


def test_all_four_tables_are_given_and_called_simulated(out):
    text = (out / "printed.txt").read_text(encoding="utf-8")
    assert text.startswith("Simulated data")
    for number in (2, 3, 4, 5):
        assert f"Table {number}" in text
        assert f"Table {number}" in (out / "report.html").read_text(encoding="utf-8")


def test_tables_2_and_3_hold_the_errors_of_each_tool_left_out_and_their_mean(results):
    wear, life = results.tables[:2]
    assert wear.columns == life.columns == (*TOOLS, "Mean")
    assert (wear.unit, life.unit) == ("µm", "min")
    assert rows_of(wear).keys() == {"spectra-forest", "default"}
    assert rows_of(life).keys() >= {"default", "counter"}
    for table, field in ((wear, "wear_um_by_tool"), (life, "by_tool")):
        for row in table.rows:
            by_tool = getattr(results.left_out.score(row.method), field)
            *each, mean = row.cells
            assert figures(each) == figures(by_tool[tool] for tool in TOOLS)
            assert mean.mae == pytest.approx(sum(errors.mae for errors in each) / len(TOOLS))
            assert mean.rmse == pytest.approx(sum(errors.rmse for errors in each) / len(TOOLS))


def test_tables_4_and_5_hold_the_faster_tools_errors_with_and_without_the_other(results):
    wear, life = results.tables[2:]
    assert wear.columns == life.columns == ("Set 1: with ref2", "Set 2: without")
    for table, field in ((wear, "wear_um_by_tool"), (life, "by_tool")):
        assert "default" in rows_of(table)
        for row in table.rows:
            scores = [each.score(row.method) for each in results.extrapolations]
            assert row.cells == tuple(score and getattr(score, field)["ref1"] for score in scores)


def test_the_published_wear_errors_stand_beside_their_methods(results):
    left_out, faster = rows_of(results.tables[0]), rows_of(results.tables[2])
    assert figures(left_out["spectra-forest"].published) == [(130, 167)]
    assert figures(left_out["default"].published) == [(42, 59)]
    assert figures(faster["default"].published) == [(41, 54), (78, 108)]
    assert not faster["spectra-forest"].published


def test_the_page_and_the_summary_show_the_tables_figures(out, results):
    page, text = ((out / name).read_text(encoding="utf-8") for name in ("report.html", "printed.txt"))
    bodies, sections = re.findall(r"<tbody>(.*?)</tbody>", page, re.DOTALL), text.split("\nTable ")[1:]
    for table, body, section in zip(results.tables, bodies, sections, strict=True):
        cells = [errors for row in table.rows for errors in (*row.cells, *row.published) if errors]
        shown = re.findall(r"<b>([\d.]+)</b><small>([\d.]+)</small>", body)
        assert shown == [(f"{errors.mae:.1f}", f"{errors.rmse:.1f}") for errors in cells]
        default = rows_of(table)["default"]
        maes = " / ".join(f"{errors.mae:.1f}" for errors in default.cells[-table.main_columns :])
        assert f"{default.name:36}{maes}" in section
