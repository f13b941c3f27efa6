"""A simulated shop. It proves that code works, never that a model is accurate."""

from fedwear.shop.history import TINY, Design
from fedwear.shop.sites import Shop, shop_in_memory, write_shop

__all__ = ["TINY", "Design", "Shop", "shop_in_memory", "write_shop"]
