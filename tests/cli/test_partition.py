import pytest

from fedwear.partition import partition
from fedwear_common.data.site import Cut, Site, Tool
from fedwear_common.errors import UserError


def tool(name, site=None, split=None, materials=("steel",)):
    cuts = tuple(Cut(number, parameters={"material": each}) for number, each in enumerate(materials))
    return Tool(name, cuts, split=split, labels={"site": site} if site else {})


def owners(*tools, column="site"):
    sites = partition(Site("set", 300, tools), column)
    return [(site.name, [each.name for each in site.tools]) for site in sites]


def test_sites_come_in_natural_order():
    found = owners(tool("a", "plant 10"), tool("b", "plant 2"), tool("c", "plant 10"))
    assert found == [("plant 2", ["b"]), ("plant 10", ["a", "c"])]


def test_validation_tools_without_a_site_are_dealt_in_turn_and_test_tools_to_nobody():
    spare = [tool(name, split="validation") for name in "xyz"]
    found = owners(tool("a", "B", "train"), tool("b", "A", "train"), *spare, tool("t", split="test"))
    assert found == [("A", ["b", "x", "z"]), ("B", ["a", "y"])]


def test_a_parameter_can_name_the_sites_in_any_letter_case():
    found = owners(tool("a"), tool("b", materials=["iron"]), column="Material")
    assert found == [("iron", ["b"]), ("steel", ["a"])]


def test_every_training_tool_without_one_owner_is_named():
    with pytest.raises(UserError) as caught:
        owners(tool("a"), tool("b", materials=["iron", "steel"]), tool("c", materials=[]), column="material")
    assert [problem.place[-6:] for problem in caught.value.problems] == ["tool b", "tool c"]


def test_an_unknown_column_is_answered_with_those_that_would_do():
    with pytest.raises(UserError, match=r"no column 'plant'.*material, site"):
        owners(tool("a", "A"), column="plant")
