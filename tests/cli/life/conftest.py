from dataclasses import replace

import pytest

from fedwear import train_life
from fedwear.shop import Design, shop_in_memory


@pytest.fixture(scope="package")
def shop():
    return shop_in_memory(Design(sites=1, tools=13, sensors="features", reading_share=0.7, half_worn_share=0))


@pytest.fixture(scope="package")
def model(shop):
    """It has not seen the first tool."""
    return train_life(shop.with_tools(shop.tools[1:]), budget_s=4)


@pytest.fixture
def young(shop):
    """The first tool, a third into its life."""
    tool = shop.tools[0]
    return shop.with_tools([replace(tool, cuts=tool.cuts[: len(tool.cuts) // 3], end_reason=None)])
