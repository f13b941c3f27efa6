import pytest

from fedwear.partition import partition
from fedwear.shop import Design, shop_in_memory
from fedwear.simulation import federate
from fedwear_common.models.inputs import with_inputs
from fedwear_common.task.task import Task


@pytest.fixture(scope="package")
def shop():
    return shop_in_memory(Design(sensors="features", reading_share=0.8, half_worn_share=0))


@pytest.fixture(scope="package")
def sites(shop):
    return partition(shop)


@pytest.fixture(scope="package")
def shared(shop, sites):
    return federate(with_inputs(Task(), shop), sites).model
