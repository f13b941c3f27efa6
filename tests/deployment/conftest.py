import pytest

from fedwear.partition import partition
from fedwear.shop import TINY, write_shop
from fedwear_common.data.folder import load_site
from tests.deployment.harness import Federation


@pytest.fixture(scope="module")
def nasa_federation(data, tmp_path_factory):
    """The sites A, B and C of the NASA dataset and their coordinator, all running, with default policies."""
    with Federation(tmp_path_factory.mktemp("nasa")) as federation:
        federation.start(partition(load_site(data / "nasa")))
        yield federation


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A small simulated shop of three sites."""
    return write_shop(tmp_path_factory.mktemp("shop"), TINY)
