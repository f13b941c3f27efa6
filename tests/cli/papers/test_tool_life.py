from fedwear.papers import Effort, reproduce
from fedwear.shop.pockets import PocketDesign, write_pocket_shop


def test_all_four_tables_are_given_and_called_simulated(tmp_path):
    write_pocket_shop(tmp_path / "shop", PocketDesign(tools=4, life_scale=0.3, recording_s=0.3))
    text = "\n".join(reproduce("tool-life", tmp_path / "shop", out=tmp_path / "out", effort=Effort(budget_s=1)))
    assert text.startswith("Simulated data")
    for number in (2, 3, 4, 5):
        assert f"Table {number}" in text
        assert f"Table {number}" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
