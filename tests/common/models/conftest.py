import pytest

from fedwear.shop import TINY, Design, shop_in_memory, write_shop
from fedwear_common.data.folder.loading import load_site


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """Nine simulated tools with recordings."""
    return load_site(write_shop(tmp_path_factory.mktemp("models") / "shop", TINY).dataset)


@pytest.fixture(scope="session")
def tabled():
    """Eighteen simulated tools with per-cut features only."""
    return shop_in_memory(Design(sensors="features", reading_share=0.6))
