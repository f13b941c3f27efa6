import pytest

from fedwear_common.data.folds import evaluation_folds
from fedwear_common.data.site import Site, Tool
from fedwear_common.errors import UserError


def held_out(numbers, folds=None):
    site = Site("shop", 300, tuple(Tool(f"T{number}", ()) for number in numbers))
    made = evaluation_folds(site, site.tools, folds)
    for fold in made:
        assert sorted(tool.name for tool in (*fold.training.tools, *fold.tested)) == sorted(t.name for t in site.tools)
    return [{tool.name for tool in fold.tested} for fold in made]


@pytest.mark.parametrize(
    ("tools", "folds", "sizes"),
    [(20, None, [1] * 20), (21, None, [5, 4, 4, 4, 4]), (7, 3, [3, 2, 2]), (25, 1000, [1] * 25)],
)
def test_each_tool_is_tested_once_in_folds_of_even_size(tools, folds, sizes):
    tested = held_out(range(tools), folds)

    assert [len(names) for names in tested] == sizes
    assert len(set().union(*tested)) == tools


def test_folds_do_not_depend_on_the_order_of_the_tools():
    assert held_out(range(40)) == held_out(reversed(range(40)))


def test_no_fold_is_one_of_five_sites_that_were_dealt_in_turn():
    assert all(len({int(name[1:]) % 5 for name in names}) > 1 for names in held_out(range(40)))


def test_a_single_fold_is_refused():
    with pytest.raises(UserError, match="--folds"):
        held_out(range(4), 1)
