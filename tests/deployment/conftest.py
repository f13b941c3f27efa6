import os

import pytest

from fedwear.partition import partition
from fedwear.shop import TINY, write_shop
from fedwear_common.data.folder.loading import load_site
from tests.deployment.harness import Federation


@pytest.fixture(scope="module", autouse=True)
def environment():
    """No proxy of whoever runs the tests, one thread per process, and bytecode, or each one compiles Flower anew."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            patch.delenv(name)
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        patch.setenv("OMP_NUM_THREADS", "1")
        patch.setenv("OPENBLAS_NUM_THREADS", "1")
        yield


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
