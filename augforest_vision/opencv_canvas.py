"""The back end for one image in host memory."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, TypeAlias

import cv2
import numpy as np
import stringzilla
import torch

from augforest_vision import curves
from augforest_vision.canvas import LUMA, Affine, Curve, compose, from_corner
from augforest_vision.layout import from_planes, to_planes
from augforest_vision.moves import as_move, move_pixels
from augforest_vision.style import Style

# uint8, or float32 in [0, 1]; (H, W) for grey and (H, W, 3) for colour.
Pixels: TypeAlias = Any

_LEVELS = np.arange(256, dtype=np.uint8)
_FEW_BYTES = 2**14
_SAME_COLOUR = np.eye(3, dtype=np.float32)
_TO_GREY = np.array([LUMA] * 3, np.float32)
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
        self._table: Any = _LEVELS

    def result(self) -> Pixels:
        """The pixels, with whatever was pending applied."""
        if self._affine is not None:
            self._pixels = self._resampled(self._affine)
            self._affine = None
        elif self._table is not _LEVELS:
            self._pixels = _look_up(self._pixels.copy(), self._table)
            self._table = _LEVELS
        return self._pixels

    def warp(self, affine: Affine) -> None:
        if self._table is not _LEVELS:
            self.result()
        self._affine = affine if self._affine is None else compose(self._affine, affine)

    def rescale(self, gain: float, offset: float = 0.0, *, about_mean: bool = False) -> None:
        offset *= self._white
        if about_mean:
            red, green, blue, _ = cv2.mean(self.result())
            colour = self._pixels.ndim == 3
            mean = LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue if colour else red
            offset += mean * (1 - gain)
        elif self._affine is not None:
            self.result()
        if self._white == 255.0:
            self._table = _rescaled(self._table, gain, offset)
        else:
            self._keep(_rescaled(self._pixels, gain, offset))

    def curve(self, curve: Curve, argument: float) -> None:
        if self._affine is not None:
            self.result()
        if self._white == 255.0:
            self._table = _look_up(self._table.copy(), _table_of(curve, argument))
        else:
            self._keep(curve(np, self._pixels, 1.0, argument))

    def stretch(self) -> None:
        planes = list(cv2.split(self.result()))
        for channel, plane in enumerate(planes):
            low, high, _, _ = cv2.minMaxLoc(plane)
            gain, offset = curves.stretching_line(low, high, self._white)
            if self._white == 255.0:
                _look_up(plane, _rescaled(_LEVELS, gain, offset))
            else:
                planes[channel] = _rescaled(plane, gain, offset)
        self._keep(cv2.merge(planes))

    def equalize(self) -> None:
        pixels = self.result()
        planes = cv2.split(
            pixels if self._white == 255.0 else cv2.convertScaleAbs(pixels, alpha=255)
        )
        for plane in planes:
            counts = cv2.calcHist((plane,), (0,), None, (256,), (0, 256))
            darker = np.add.accumulate(counts) - counts
            below_brightest = darker.item(int(cv2.minMaxLoc(plane)[1]))
            if below_brightest >= 255:
                line = curves.equalizing_line(below_brightest)
                _look_up(plane, cv2.convertScaleAbs(darker, None, *line))
        merged = cv2.merge(planes)
        self._pixels = merged if self._white == 255.0 else merged / np.float32(255)

    def saturate(self, factor: float) -> None:
        pixels = self.result()
        if pixels.ndim == 3:
            matrix = cv2.addWeighted(_SAME_COLOUR, factor, _TO_GREY, 1 - factor, 0)
            self._keep(cv2.transform(pixels, matrix))

    def shift_hue(self, turns: float) -> None:
        pixels = self.result()
        if pixels.ndim == 3:
            # OpenCV's 8-bit HSV is off by several levels, and slower than its float one.
            floats = pixels.astype(np.float32, copy=False)
            hsv = cv2.cvtColor(floats, cv2.COLOR_RGB2HSV)
            hsv.reshape(-1)[::3] += turns % 1 * 360
            shifted = cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB, floats if floats is not pixels else None)
            self._keep(cv2.convertScaleAbs(shifted) if self._white == 255.0 else shifted)

    def sharpen(self, amount: float) -> None:
        pixels = self.result()
        sharp = cv2.blur(pixels, (3, 3))
        cv2.addWeighted(pixels, 1 + amount, sharp, -amount, 0, sharp)
        rows, columns = self.height - 1 or 1, self.width - 1 or 1
        sharp[::rows], sharp[:, ::columns] = pixels[::rows], pixels[:, ::columns]
        self._keep(sharp)

    def blur(self, sigma: float) -> None:
        radius = curves.blur_radius(sigma, min(self.height, self.width))
        taps = cv2.getGaussianKernel(2 * int(radius) + 1, sigma, cv2.CV_32F)
        self._keep(cv2.sepFilter2D(self.result(), -1, taps, taps))

    def blend_edges(self, weight: float) -> None:
        pixels = self.result()
        across = cv2.Sobel(pixels, cv2.CV_32F, 1, 0, borderType=cv2.BORDER_REPLICATE)
        down = cv2.Sobel(pixels, cv2.CV_32F, 0, 1, borderType=cv2.BORDER_REPLICATE)
        self._mix(1 - weight, cv2.magnitude(across, down, across), weight / 4)

    def blend_partner(self, weight: float) -> None:
        self._mix(1 - weight, self._partner, weight)

    def erase(self, top: float, left: float, height: float, width: float) -> None:
        self._pixels = self.result().copy()
        if height and width:
            box = int(left), int(top), int(width), int(height)
            fill = self._style.colours[self._pixels.ndim == 3, self._white]
            cv2.rectangle(self._pixels, box, fill, cv2.FILLED)

    def add_noise(self, sigma: float, seed: float) -> None:
        size = self._pixels.size
        bits = np.random.SFC64(int(seed * 2**53)).random_raw(size // 4 + 1)
        noise = _normal_quantiles().take(bits.view(np.uint16)[:size], mode="wrap")
        self._mix(1.0, noise.reshape(self._pixels.shape), sigma * self._white)

    def call(self, function: Callable[..., Any], *arguments: float) -> None:
        image = torch.from_numpy(to_planes(self.result()) / np.float32(self._white))
        values = from_planes(function(image, *arguments).detach().clamp(0, 1).numpy())
        self._pixels = cv2.convertScaleAbs(values, alpha=255) if self._white == 255.0 else values

    def _keep(self, values: Pixels) -> None:
        """Take freshly computed values as the pixels. OpenCV clips uint8, but not floats."""
        self._pixels = values if self._white == 255.0 else values.clip(0, 1, out=values)

    def _mix(self, own_weight: float, other: Pixels, other_weight: float) -> None:
        depth = cv2.CV_8U if self._white == 255.0 else cv2.CV_32F
        self._keep(cv2.addWeighted(self.result(), own_weight, other, other_weight, 0, None, depth))

    def _resampled(self, affine: Affine) -> Pixels:
        pixels, height, width = self._pixels, self.height, self.width
        fill = self._style.colours[pixels.ndim == 3, self._white]
        mirrored = self._style.mirrored
        if move := as_move(affine, height, width, mirrored):
            return move_pixels(pixels, move, height, width, fill, mirrored)
        if pixels.nbytes > _FEW_BYTES:
            # One pass in order brings the image into the cache. Without it, the warp's scattered
            # reads of an image that has not been touched lately take twice as long.
            cv2.sumElems(pixels)
        matrix = np.array(from_corner(affine, height, width)).reshape(2, 3)
        flags = _WARP_FLAGS[self._style.interpolation]
        border = cv2.BORDER_REFLECT if mirrored else cv2.BORDER_CONSTANT
        return cv2.warpAffine(pixels, matrix, (width, height), None, flags, border, fill)


def _rescaled(values: Pixels, gain: float, offset: float) -> Pixels:
    """On uint8 this also rounds and saturates."""
    return cv2.addWeighted(values, gain, values, 0.0, offset)


def _look_up(levels: Pixels, table: Pixels) -> Pixels:
    """In place. StringZilla's byte shuffles are up to 20 times faster than `cv2.LUT`."""
    stringzilla.translate(levels.data, table.data, inplace=True)
    return levels


@lru_cache(256)
def _table_of(curve: Curve, argument: float) -> Pixels:
    return curve(np, _LEVELS, 255.0, argument).astype(np.uint8)


@cache
def _normal_quantiles() -> Pixels:
    """Looking 16 random bits up here is several times faster than a normal generator."""
    shares = (torch.arange(2**16, dtype=torch.float64, device="cpu") + 0.5) / 2**16
    return torch.special.ndtri(shares).float().numpy()
