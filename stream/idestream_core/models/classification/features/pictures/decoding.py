"""From a picture's bytes to the square of pixels that a person would see in its middle."""

import io
import warnings

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from idestream_core.data.batch import Fault

Pixels = NDArray[np.uint8]  # row x column x RGB

MAX_PIXELS = 80_000_000  # above any full-frame camera's; decoding takes up to 12 bytes for each
FORMATS = ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF", "AVIF")  # not those that start other programs

_TOO_LARGE = Fault("too_large", f"the picture has more than {MAX_PIXELS // 10**6} million pixels")


def decode(data: bytes, side: int, crop: float = 1.0) -> Pixels | Fault:
    """The middle share `crop` of the largest square, upright, on white, and `side` pixels wide."""
    try:
        # Pillow's warnings are about sizes and metadata: the first is checked here, the other not needed.
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(io.BytesIO(data), formats=FORMATS) as picture,
        ):
            if picture.width * picture.height > MAX_PIXELS:
                return _TOO_LARGE
            picture.draft(None, (2 * side, 2 * side))  # a large JPEG decodes much faster at a smaller scale
            ImageOps.exif_transpose(picture, in_place=True)
            half, x, y = crop * min(picture.size) / 2, picture.width / 2, picture.height / 2
            box = x - half, y - half, x + half, y + half
            return np.array(_in_rgb(picture).resize((side, side), Image.Resampling.BICUBIC, box))
    except Image.DecompressionBombError:
        return _TOO_LARGE
    except Exception:  # Pillow's decoders raise many kinds on damaged files
        return Fault("not_image", f"the picture is damaged, or is none of {', '.join(FORMATS)}")


def _in_rgb(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith("I;16"):  # which Pillow would clip, not scale
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("RGB")
