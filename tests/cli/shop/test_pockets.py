import numpy as np

from fedwear.shop.pockets import REFERENCE_TOOLS, PocketDesign
from fedwear.shop.pockets.history import lives

LIVES = lives(PocketDesign())


def test_a_tools_parameters_fill_a_latin_hypercube():
    life = max(LIVES[:7], key=lambda life: len(life.cuts))
    feeds_mm = np.sort([cut.job.feed_per_tooth_mm for cut in life.cuts[:30]])
    assert np.abs(feeds_mm - (0.2 + 0.1 * (np.arange(30) + 0.5) / 30)).max() <= 0.1 / 60 + 0.0005


def test_the_reference_tools_remove_faster_and_wear_sooner():
    def rate(life):
        return sum(cut.workpiece.volume_mm3 for cut in life.cuts) / life.cuts[-1].cutting_time_min

    usual, references = LIVES[:7], LIVES[7:]
    assert tuple(life.name for life in references) == REFERENCE_TOOLS
    assert min(map(rate, references)) > 1.3 * max(map(rate, usual))
    assert max(life.life_min for life in references) < min(life.life_min for life in usual)


def test_a_life_ends_where_the_true_wear_crosses_the_limit():
    for life in LIVES:
        assert [cut.true_wear_um >= 800 for cut in life.cuts] == [
            cut.cutting_time_min >= life.life_min for cut in life.cuts
        ]


def test_a_tool_does_not_change_when_others_are_added():
    assert lives(PocketDesign(tools=1))[0].life_min == LIVES[0].life_min
    assert lives(PocketDesign(tools=1, seed=1))[0].life_min != LIVES[0].life_min
