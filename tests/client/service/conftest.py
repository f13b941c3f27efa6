import pytest

from fedwear.shop import TINY, write_shop
from tests.client.service.harness import serve


@pytest.fixture(scope="package")
def shop(tmp_path_factory):
    return write_shop(tmp_path_factory.mktemp("shop"), TINY)


@pytest.fixture(scope="module")
def service(shop, tmp_path_factory):
    """That of the whole simulated shop, without a model."""
    with serve(shop.dataset, tmp_path_factory.mktemp("state")) as running:
        yield running
