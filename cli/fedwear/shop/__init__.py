"""A simulated shop. It proves that code works, never that a model is accurate."""

from fedwear.shop.design import TINY, Design
from fedwear.shop.folders import Shop, write_shop
from fedwear.shop.snapshot import shop_in_memory

__all__ = ["TINY", "Design", "Shop", "shop_in_memory", "write_shop"]
