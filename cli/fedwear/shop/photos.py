"""What a site's camera sees of a tool's flank: a bright wear land along the edge, and at times material stuck to it."""

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter, gaussian_filter1d

from fedwear.shop.history import Plant, SimulatedCut
from fedwear_common.arrays import Array
from fedwear_common.data.site import WearType

FIELD_UM = 800.0
"""What the side of the crop shows. Every site magnifies alike."""
ADHESION_SHARE = 0.2
LITTLE_WEAR_UM = 80.0

_BACKGROUND, _COATING, _LAND, _STUCK = np.array([(18, 20, 24), (120, 98, 52), (205, 205, 210), (112, 128, 160)])


def crop_of(size: int) -> tuple[int, int, int, int]:
    """Where the edge lies in a photo, which is twice as wide as its crop and half as high again.

    >>> crop_of(64)  # left, top, right, bottom
    (32, 16, 96, 80)
    """
    return size // 2, size // 4, size // 2 + size, size // 4 + size


def has_adhesion(cut: SimulatedCut) -> bool:
    """Whether material sticks to the edge after this cut. The photo and the reading's note agree on it."""
    return np.random.default_rng([cut.seed, 1]).random() < ADHESION_SHARE


def wear_type(cut: SimulatedCut) -> WearType | None:
    """What the person who took the reading noted with it."""
    if cut.reading_um is None:
        return None
    if not has_adhesion(cut):
        return "flank"
    if cut.true_wear_um < LITTLE_WEAR_UM:
        return "adhesion"
    return "flank+adhesion"


def photograph(plant: Plant, cut: SimulatedCut, *, size: int) -> Image.Image:
    """A photo of the edge, whose land is on average as wide as the true wear. Light and colour differ by site."""
    random, camera = np.random.default_rng([cut.seed, 2]), np.random.default_rng([plant.seed, 2])
    pixel_um, (left, top, _, _) = FIELD_UM / size, crop_of(size)
    y_um, x_um = (np.mgrid[: size * 3 // 2, : 2 * size] - np.array([top, left])[:, None, None]) * pixel_um
    below_um = y_um - FIELD_UM * random.uniform(0.2, 0.3) - random.normal(0, 0.03) * (x_um - FIELD_UM / 2)

    def ripple(length_um: float) -> Array:
        along = gaussian_filter1d(random.standard_normal(2 * size), length_um / pixel_um, mode="wrap")
        return (along - along[left : left + size].mean()) / along.std()

    def within(margin_um: Array) -> Array:
        return np.clip(margin_um / pixel_um + 0.5, 0, 1)[..., None]

    grain = 1 + 0.2 * gaussian_filter(random.standard_normal(y_um.shape), 1.0)[..., None]
    land = _LAND * (1 + 0.1 * ripple(4))[:, None]  # abrasion leaves grooves across the land
    width_um = cut.true_wear_um * (1 + 0.07 * ripple(30))
    flank = _COATING * grain + within(width_um - below_um) * (land - _COATING * grain)
    picture = _BACKGROUND + within(below_um) * (flank - _BACKGROUND)
    if has_adhesion(cut):
        centre_um, long_um, high_um = random.uniform((150, 80, 40), (650, 200, 110))
        lump = np.hypot((x_um - centre_um) / long_um, below_um / (high_um * (1 + 0.15 * ripple(15))))
        picture += within((1 - lump) * high_um) * (_STUCK * grain**2 - picture)

    light = camera.uniform(0.8, 1.1) * camera.uniform(0.92, 1.08, 3) * random.lognormal(sigma=0.05)
    picture = gaussian_filter(picture * light, (0.5, 0.5, 0)) + random.normal(0, 3, picture.shape)
    return Image.fromarray(picture.clip(0, 255).astype(np.uint8))
