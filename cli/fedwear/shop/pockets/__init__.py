"""A simulated die shop, after "Explainable Remaining Tool Life Prediction for Individualized Production", section 4.2.

Every workpiece is another pocket, cut with other parameters. It proves that code works, never that a model is accurate.
"""

from fedwear.shop.pockets.folders import PocketShop, write_pocket_shop
from fedwear.shop.pockets.history import NOISE_COLUMN, REFERENCE_TOOLS, PocketDesign

__all__ = ["NOISE_COLUMN", "REFERENCE_TOOLS", "PocketDesign", "PocketShop", "write_pocket_shop"]
