"""Decoding image files to RGB squares."""

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError
from torch import Tensor
from torchvision.transforms.v2 import functional as F

from augforest_vision.checks import DEEP_WHITE

MOST_SIDE = 64
# Pillow runs Ghostscript for EPS, which an IPTC file may hold too, and cannot decode MPEG.
_NOT_DECODED = ("EPS", "IPTC", "MPEG")
# A drawing that is lighter than this on average would be lost on white.
_LIGHT = 0.8
_DEEP_COLOUR = re.compile(r"RGB[AX]?;16[BLN]")
_OTHER_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


@dataclass(frozen=True)
class ImageInfo:
    """`peak` is the largest value in a file of more than 8 bits, and 0 for others."""

    size: tuple[int, int]
    peak: int
    has_more_frames: bool


class ImageReader:
    """For every format that Pillow decodes itself, those of registered plugins included."""

    def __init__(self) -> None:
        extensions = Image.registered_extensions()
        self._formats = [
            name
            for name, (opener, _) in Image.OPEN.items()
            if name not in _NOT_DECODED
            and ImageFile.StubImageFile not in getattr(opener, "__mro__", ())
        ]
        # MPO has no opener of its own, since JPEG's reads it.
        readable = {*self._formats, "MPO"}
        self.suffixes = {suffix for suffix, name in extensions.items() if name in readable}

    def info(self, path: Path) -> ImageInfo:
        """Reads the header, and the pixels only where they have more than 8 bits."""
        with self._opened(path) as picture:
            size, frames = picture.size, getattr(picture, "is_animated", False)
            values = self._deep_values(path, picture)
        if values is None:
            return ImageInfo(size, 0, frames)
        most = 1 if values.dtype.kind == "f" else DEEP_WHITE
        if not 0 <= values.min() <= values.max() <= most:
            raise ValueError(
                f"{path} has values from {values.min():g} to {values.max():g}, so black and white "
                "are unknown; save it with 8 or 16 unsigned bits, or as floats in [0, 1]"
            )
        return ImageInfo(size, int(values[..., :3].max()), frames)

    def square(self, path: Path, side: int, white: int) -> Tensor:
        """Floats in [0, 1]. `white` is the value of white in files of more than 8 bits."""
        with self._opened(path, side) as picture:
            values = self._deep_values(path, picture)
            if values is None:
                image = _from_8_bits(ImageOps.exif_transpose(picture))
            else:
                image = _from_deep(values, white)
        image = F.to_dtype(F.resize(image, [side, side]), torch.float32, scale=True)
        if len(image) == 4:
            image = _on_ground(image)
        return image.expand(3, -1, -1).clamp(0, 1)

    def _deep_values(self, path: Path, picture: ImageFile.ImageFile) -> NDArray[Any] | None:
        """(H, W, C) values, if the file has more than 8 bits."""
        if picture.mode.startswith(("I", "F")):  # Pillow's conversion would clip them.
            return np.atleast_3d(np.asarray(ImageOps.exif_transpose(picture)))
        if not (picture.tile and _DEEP_COLOUR.search(str(picture.tile[0].args))):
            return None
        # Pillow keeps only the high byte of 16-bit colour, and the low one in the other order.
        with Image.open(path, formats=self._formats) as again:
            again.tile = [tile._replace(args=_other_byte_order(tile.args)) for tile in again.tile]
            high, low = (np.array(ImageOps.exif_transpose(p), np.uint16) for p in (picture, again))
        return high << 8 | low

    @contextmanager
    def _opened(self, path: Path, side: int = MOST_SIDE) -> Iterator[ImageFile.ImageFile]:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", Image.DecompressionBombWarning)
                with Image.open(path, formats=self._formats) as picture:
                    picture.draft("RGB", (2 * side,) * 2)  # A large JPEG decodes at a fraction.
                    if picture.width * picture.height > (Image.MAX_IMAGE_PIXELS or np.inf):
                        raise Image.DecompressionBombError
                    yield picture
        except UnidentifiedImageError:
            raise ValueError(
                f"{path} is no image that Pillow can read; replace or remove it"
            ) from None
        except Image.DecompressionBombError:
            raise ValueError(
                f"{path} has over {Image.MAX_IMAGE_PIXELS:,} pixels; shrink or remove it"
            ) from None
        except Exception as error:  # Pillow's decoders raise errors of many types.
            raise ValueError(f"{path} cannot be read ({error!r}); replace or remove it") from error


def _other_byte_order(arguments: Any) -> Any:
    """A decoder's arguments are its raw mode, such as `RGB;16B`, or start with it."""
    if isinstance(arguments, str):
        return arguments[:-1] + _OTHER_BYTE_ORDER[arguments[-1]]
    return (_other_byte_order(arguments[0]), *arguments[1:])


def _from_8_bits(picture: Image.Image) -> Tensor:
    """RGB, or RGB times alpha and then alpha, which can be resized with no fringe."""
    if picture.has_transparency_data:
        picture = picture.convert("RGBA")
        # Some programs leave the fourth channel at 0, and mean no transparency by it.
        if picture.getbbox(alpha_only=True):
            return F.pil_to_tensor(picture.convert("RGBa"))
    return F.pil_to_tensor(picture.convert("RGB"))


def _from_deep(values: NDArray[Any], white: int) -> Tensor:
    """As `_from_8_bits`, or grey."""
    planes = torch.from_numpy(values.astype(np.float32)).permute(2, 0, 1)
    colour, alpha = planes[:3] / (1 if values.dtype.kind == "f" else white), planes[3:]
    if not alpha.any():
        return colour
    alpha = alpha / alpha.max()
    return torch.cat([colour * alpha, alpha])


def _on_ground(image: Tensor) -> Tensor:
    """On white, as viewers show it; or on black, if the drawing itself is nearly white."""
    colour, alpha = image[:3], image[3:]
    is_light = F.rgb_to_grayscale(colour).sum() > _LIGHT * alpha.sum()
    return colour if is_light else colour + (1 - alpha)
