"""The back end for one image in host memory."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import cv2
import numpy as np
import torch

from augforest_vision import curves
from augforest_vision.canvas import LUMA, Affine, Curve, Statistic, compose
from augforest_vision.layout import from_planes, to_planes
from augforest_vision.style import Style

# uint8, or float32 in [0, 1]; (H, W) for grey and (H, W, 3) for colour.
Pixels: TypeAlias = Any

_LEVELS = np.arange(256)
_RAMP = _LEVELS.astype(np.float32).reshape(1, 1, 256)
_SAME_COLOUR = np.eye(3, dtype=np.float32)
_TO_GREY = np.array([LUMA] * 3, np.float32)
_CENTRE = np.array([[0, 0, 0], [0, 1, 0], [0, 0, 0]], np.float32)
_EXCESS = _CENTRE - np.float32(1 / 9)
_WARP_FLAGS = {
    "bilinear": cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
    "nearest": cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP,
}


class OpenCVCanvas:
    """Never writes to the pixels that it is given. At most one warp or table is pending."""

    __slots__ = ("_affine", "_partner", "_pixels", "_style", "_table", "_white", "height", "width")

    def __init__(self, pixels: Pixels, style: Style, partner: Pixels | None) -> None:
        self.height, self.width = pixels.shape[:2]
        self._pixels = pixels
        self._style = style
        self._partner = partner
        self._white = 255.0 if pixels.itemsize == 1 else 1.0
        self._affine: Affine | None = None
        self._table: Any = None  # (1 or 3, 1, 256), uint8

    def result(self) -> Pixels:
        """The pixels, with whatever was pending applied."""
        if self._affine is not None:
            self._pixels = self._resampled(self._affine)
            self._affine = None
        elif self._table is not None:
            table = self._table if len(self._table) == 1 else from_planes(self._table)
            self._pixels = cv2.LUT(self._pixels, table.reshape(1, 256, -1))
            self._table = None
        return self._pixels

    def warp(self, affine: Affine) -> None:
        if self._table is not None:
            self.result()
        self._affine = affine if self._affine is None else compose(self._affine, affine)

    def curve(self, curve: Curve, *arguments: float, given: Statistic | None = None) -> None:
        if given or self._affine is not None:
            self.result()
        # A NumPy scalar would promote float32 pixels to float64.
        known = [*map(float, arguments), *(self._measure(given) if given else ())]
        if self._white == 255:
            table = _RAMP if self._table is None else self._table.astype(np.float32)
            self._table = _to_uint8(curve(np, table, 255.0, *known))
        elif given is Statistic.CHANNEL_RANGE:
            self._keep(from_planes(curve(np, to_planes(self._pixels), 1.0, *known)))
        else:
            self._keep(curve(np, self._pixels, 1.0, *known))

    def equalize(self) -> None:
        pixels = self.result()
        levels = pixels if self._white == 255 else cv2.convertScaleAbs(pixels, alpha=255)
        counts = [
            cv2.calcHist([levels], [channel], None, [256], [0, 256])
            for channel in range(self._channels)
        ]
        histogram = np.array(counts, np.int64).reshape(-1, 1, 256)
        table = np.minimum(curves.equalizing_table(np, histogram, _LEVELS), 255)
        self._pixels, self._table = levels, table.astype(np.uint8)
        if self._white == 1:
            self._pixels = self.result() / np.float32(255)

    def saturate(self, factor: float) -> None:
        pixels = self.result()
        if pixels.ndim == 3:
            matrix = cv2.addWeighted(_SAME_COLOUR, factor, _TO_GREY, 1 - factor, 0)
            self._keep(cv2.transform(pixels, matrix))

    def shift_hue(self, turns: float) -> None:
        pixels = self.result()
        if pixels.ndim == 3:
            # OpenCV's 8-bit HSV is off by several levels, and slower than its float one.
            hsv = cv2.cvtColor(pixels.astype(np.float32, copy=False), cv2.COLOR_RGB2HSV)
            hsv.reshape(-1)[::3] += np.float32(turns % 1 * 360)
            self._keep(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB, hsv))

    def sharpen(self, amount: float) -> None:
        pixels = self.result()
        sharp = cv2.filter2D(pixels, -1, cv2.scaleAdd(_EXCESS, amount, _CENTRE))
        sharp[0], sharp[-1] = pixels[0], pixels[-1]
        sharp[:, 0], sharp[:, -1] = pixels[:, 0], pixels[:, -1]
        self._keep(sharp)

    def blur(self, sigma: float) -> None:
        taps = curves.gaussian_taps(sigma, min(self.height, self.width))
        self._keep(cv2.sepFilter2D(self.result(), -1, taps, taps))

    def blend_edges(self, weight: float) -> None:
        pixels = self.result()
        across = cv2.Sobel(pixels, cv2.CV_32F, 1, 0, borderType=cv2.BORDER_REPLICATE)
        down = cv2.Sobel(pixels, cv2.CV_32F, 0, 1, borderType=cv2.BORDER_REPLICATE)
        self._mix(1 - weight, cv2.magnitude(across, down), weight / 4)

    def blend_partner(self, weight: float) -> None:
        self._mix(1 - weight, self._partner, weight)

    def erase(self, top: float, left: float, height: float, width: float) -> None:
        self._pixels = self.result().copy()
        if height and width:
            box = int(left), int(top), int(width), int(height)
            cv2.rectangle(self._pixels, box, self._fill, cv2.FILLED)

    def add_noise(self, sigma: float, seed: float) -> None:
        size = self._pixels.size
        bits = np.random.SFC64(int(seed * 2**53)).random_raw(size // 4 + 1)
        noise = _normal_quantiles().take(bits.view(np.uint16)[:size], mode="wrap")
        self._mix(1.0, noise.reshape(self._pixels.shape), sigma * self._white)

    def call(self, function: Callable[..., Any], *arguments: float) -> None:
        image = torch.from_numpy(to_planes(self.result()) / np.float32(self._white))
        planes = function(image, *arguments).detach().numpy() * np.float32(self._white)
        self._keep(from_planes(planes))

    @property
    def _channels(self) -> int:
        return 3 if self._pixels.ndim == 3 else 1

    @property
    def _fill(self) -> tuple[float, ...]:
        return self._style.colours[self._channels, self._white]

    def _keep(self, values: Pixels) -> None:
        """Take freshly computed values as the pixels, clipped and in the image's own type."""
        if self._white == 1:
            self._pixels = values.clip(0, 1, out=values)
        else:
            self._pixels = values if values.itemsize == 1 else _to_uint8(values)

    def _mix(self, own_weight: float, other: Pixels, other_weight: float) -> None:
        pixels = self.result().astype(other.dtype, copy=False)
        self._keep(cv2.addWeighted(pixels, own_weight, other, other_weight, 0))

    def _measure(self, statistic: Statistic) -> tuple[Any, ...]:
        if statistic is Statistic.CHANNEL_RANGE:
            planes = to_planes(self._pixels)
            ends = np.array([cv2.minMaxLoc(plane)[:2] for plane in planes], np.float32)
            return ends[:, 0, None, None], ends[:, 1, None, None]
        red, green, blue, _ = cv2.mean(self._pixels)
        return (red if self._channels == 1 else LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue,)

    def _resampled(self, affine: Affine) -> Pixels:
        a, b, x0, c, d, y0 = affine
        centre_x, centre_y = (self.width - 1) / 2, (self.height - 1) / 2
        x0 += centre_x - a * centre_x - b * centre_y
        y0 += centre_y - c * centre_x - d * centre_y
        if x0 % 1 == 0 == y0 % 1:
            if b == 0 == c and abs(a) == 1 == abs(d):
                return self._moved(self._pixels, a < 0, int(x0), d < 0, int(y0))
            if a == 0 == d and abs(b) == 1 == abs(c):
                return self._moved(cv2.transpose(self._pixels), c < 0, int(y0), b < 0, int(x0))
        return cv2.warpAffine(
            self._pixels,
            np.array(((a, b, x0), (c, d, y0)), np.float64),
            (self.width, self.height),
            None,
            _WARP_FLAGS[self._style.interpolation],
            cv2.BORDER_CONSTANT,
            self._fill,
        )

    def _moved(self, pixels: Pixels, mirror_x: bool, x0: int, mirror_y: bool, y0: int) -> Pixels:
        """A warp that only moves whole pixels, as copies: several times faster than resampling."""
        height, width = pixels.shape[:2]
        if mirror_x or mirror_y:
            pixels = cv2.flip(pixels, -1 if mirror_x and mirror_y else int(mirror_x))
            x0 = width - 1 - x0 if mirror_x else x0
            y0 = height - 1 - y0 if mirror_y else y0
        if x0 == 0 == y0 and height == self.height:
            return pixels
        top, left = max(-y0, 0), max(-x0, 0)
        bottom, right = max(y0 + self.height - height, 0), max(x0 + self.width - width, 0)
        if top + bottom >= self.height or left + right >= self.width:
            return np.full(self._pixels.shape, self._fill, pixels.dtype)
        shown = pixels[y0 + top : y0 + self.height, x0 + left : x0 + self.width]
        border = cv2.BORDER_CONSTANT | cv2.BORDER_ISOLATED
        return cv2.copyMakeBorder(shown, top, bottom, left, right, border, None, self._fill)


def _to_uint8(values: Pixels) -> Pixels:
    """Round and saturate, in one pass."""
    rows = values.reshape(len(values), -1)
    return cv2.convertScaleAbs(cv2.threshold(rows, 0, 0, cv2.THRESH_TOZERO)[1]).reshape(
        values.shape
    )


@cache
def _normal_quantiles() -> Pixels:
    """Looking 16 random bits up here is several times faster than a normal generator."""
    shares = (torch.arange(2**16, dtype=torch.float64, device="cpu") + 0.5) / 2**16
    return torch.special.ndtri(shares).float().numpy()
