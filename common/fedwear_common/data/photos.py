"""A photo as a camera or microscope saved it, to the upright 8-bit colour picture of its crop."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from fedwear_common.data import limits
from fedwear_common.errors import Problem, UserError

FORMATS = ("JPEG", "PNG", "TIFF", "BMP")
MOST_PIXELS = 120_000_000
MOST_BYTES = 1024 * limits.MIB

Crop = tuple[int, int, int, int]
"""Left, top, right and bottom, in pixels of the photo as a viewer shows it."""


def read_photo(path: Path, crop: Crop | None = None, *, most_pixels: int = MOST_PIXELS) -> Image.Image:
    """The photo, or its crop, as an upright RGB picture. Raises UserError for one that cannot be read."""
    if not path.is_file():
        raise UserError(Problem(str(path), "there is no such photo", "Correct its path in the list of cuts."))
    limits.refuse_large_file(path, MOST_BYTES)
    picture = _decoded(path, most_pixels)
    if crop:
        if min(crop) < 0 or crop[2] > picture.width or crop[3] > picture.height:
            cause = f"the crop {' '.join(map(str, crop))} reaches outside its {picture.width} × {picture.height} pixels"
            raise UserError(Problem(str(path), cause, "Correct the tool's crop in tools.csv."))
        picture = picture.crop(crop)
    if picture.mode.startswith(("I", "F")):
        picture = _in_8_bits(picture)
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "black"), picture.convert("RGBA"))
    return picture.convert("RGB")


def _decoded(path: Path, most_pixels: int) -> Image.Image:
    too_large = Problem(str(path), f"has more than {most_pixels:,} pixels", "Save it smaller.")
    try:
        # Pillow warns of large pictures and of odd tags, and fails on a damaged file with errors of many kinds.
        # Given a name in place of a file, it scrambles a turned TIFF.
        with (
            warnings.catch_warnings(action="ignore"),
            path.open("rb") as file,
            Image.open(file, formats=FORMATS) as opened,
        ):
            if opened.width * opened.height > most_pixels:
                raise Image.DecompressionBombError
            return ImageOps.exif_transpose(opened)
    except Image.DecompressionBombError as error:
        raise UserError(too_large) from error
    except Exception as error:
        cause = f"is damaged, or not a photo in one of the formats {', '.join(FORMATS)}"
        raise UserError(Problem(str(path), cause, "Save or copy it again.")) from error


def _in_8_bits(picture: Image.Image) -> Image.Image:
    """Pillow would clip deep greys to white. Many cameras fill only the lower 12 of a file's 16 bits."""
    values = np.nan_to_num(np.asarray(picture, np.float32))
    whites = (1, 255, 4095) if picture.mode == "F" else (4095,)
    white = next((each for each in whites if values.max() <= each), 65535)
    return Image.fromarray((values * (255 / white)).clip(0, 255).round().astype(np.uint8))
