"""What the service keeps in memory about its tools."""

from fedwear_client.service import assessor
from fedwear_client.service.shopfloor import open_shopfloor
from fedwear_client.store import slots
from fedwear_client.store.tool_log import Slot
from tests.client.store.books import small_site


def test_only_the_latest_retired_tools_keep_their_assessments(tmp_path, monkeypatch):
    monkeypatch.setattr(assessor, "KEPT_RETIRED", 2)
    with open_shopfloor(small_site(tmp_path / "site"), tmp_path / "state") as floor:
        lives = []
        for _ in range(5):
            lives.append(slots.change_in(floor.book, Slot("M1", 1), "worn"))
            floor.assessor.catch_up()
        assert [floor.assessor.latest(each) is not None for each in lives] == [False, False, True, True, True]
