"""Each kind of step, for a group of images.

A step returns new values, which are then clipped and rounded. It works in place where it can, to
keep the peak of memory low.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from augforest.devices import to_device
from augforest.policy.ops import Op
from augforest_vision import steps
from augforest_vision.custom import call_users_op
from augforest_vision.steps import ARGUMENTS, LUMA, MIRRORED, NEAREST


@dataclass(frozen=True)
class Group:
    """Steps of one kind: as rows on the host, and as (images, 1, 1, 1) columns on the device."""

    rows: NDArray[np.float64]
    columns: Tensor
    white: float
    ops: Mapping[int, Op]
    partners: Tensor
    partner_index: Tensor

    @property
    def size(self) -> Tensor:
        return self.columns[ARGUMENTS]

    def fill(self, pixels: Tensor) -> Tensor:
        rgb = pixels.shape[1] == 3
        shares = self.columns[steps.RGB_FILL : steps.GREY_FILL] if rgb else self.columns[-1:]
        shares = shares[..., 0].transpose(0, 1)
        return (shares * 255).round_() if self.white == 255 else shares


def send(values: Any, beside: Tensor, dtype: type = np.float32) -> Tensor:
    """To a tensor's device, without waiting for the work that is queued there."""
    host = torch.from_numpy(np.ascontiguousarray(values, dtype))
    return to_device(host.pin_memory() if beside.is_cuda else host, beside.device)


def appetite(kind: int, channels: int) -> float:
    """The most memory that a step holds at once, over its input's size as float32."""
    return 2 + 2 / channels if kind == steps.WARP else _APPETITES.get(kind, 1.4)


def _warp(pixels: Tensor, group: Group) -> Tensor:
    height, width = pixels.shape[2:]
    affines = group.rows[:, ARGUMENTS:NEAREST].T
    whole = not (np.array(steps.from_corner(affines, height, width)) % 1).any()
    if nearest := whole or group.rows[0, NEAREST]:
        affines = affines + np.array([0, 0, 1] * 2)[:, None] * steps.TIE_BREAK
    # One broadcast sum. `affine_grid` multiplies matrices, which TF32 would blur.
    normalised = affines.reshape(2, 3, -1).transpose(1, 2, 0) * (2 / width, 2 / height)
    per_x, per_y, origin = send(normalised, pixels)[:, :, None, None]
    x, y = (_arange(pixels, side, (1 - side) / 2) for side in (width, height))
    grid = torch.addcmul(origin, per_x, x.view(-1, 1)) + per_y * y.view(-1, 1, 1)
    fill = group.fill(pixels) if group.rows[:, steps.RGB_FILL :].any() else None
    warped = F.grid_sample(
        pixels.float() if fill is None else pixels - fill,
        grid,
        mode="nearest" if nearest else "bilinear",
        padding_mode="reflection" if group.rows[0, MIRRORED] else "zeros",
        align_corners=False,
    )
    return warped if fill is None else warped.add_(fill)


def _sharpen(pixels: Tensor, group: Group) -> Tensor:
    sharp = pixels.to(torch.float32, copy=True)
    if min(pixels.shape[2:]) > 2:
        shortfall = F.avg_pool2d(pixels.float(), 3, stride=1).sub_(pixels[..., 1:-1, 1:-1])
        sharp[..., 1:-1, 1:-1].addcmul_(shortfall, group.size, value=-1)
    return sharp


def _blur(pixels: Tensor, group: Group) -> Tensor:
    sigma = group.rows[:, ARGUMENTS, None]
    radius = steps.blur_radius(sigma, min(pixels.shape[2:]))
    reach = int(radius.max())
    offsets = np.arange(-reach, reach + 1)
    bell = np.exp(-0.5 * (offsets / sigma.clip(1e-3)) ** 2) * (abs(offsets) <= radius)
    taps = send((bell / bell.sum(1, keepdims=True)).repeat(pixels.shape[1], 0), pixels)
    planes = pixels.float().flatten(0, 1)[None]
    for margins, shape in (((reach, reach, 0, 0), (1, -1)), ((0, 0, reach, reach), (-1, 1))):
        planes = F.pad(planes, margins, mode="reflect")
        planes = F.conv2d(planes, taps.view(len(taps), 1, *shape), groups=len(taps))
    return planes.reshape(pixels.shape)


def _edges(pixels: Tensor, group: Group) -> Tensor:
    def squared_slope(planes: Tensor) -> Tensor:
        step = F.pad(planes.float(), (1, 1, 1, 1), mode="replicate")
        step = step[..., 2:] - step[..., :-2]
        return (step[..., :-2, :] + step[..., 2:, :]).add_(step[..., 1:-1, :], alpha=2).square_()

    # The floor keeps the gradient finite on flat ground.
    edges = squared_slope(pixels).add_(squared_slope(pixels.mT).mT).clamp_min_(1e-20).sqrt_()
    return torch.addcmul(pixels * (1 - group.size), edges, group.size, value=0.25)


def _contrast(pixels: Tensor, group: Group) -> Tensor:
    mean = _grey(pixels.mean((2, 3), keepdim=True, dtype=torch.float32))
    return torch.addcmul(mean * (1 - group.size), pixels, group.size)


def _stretch(pixels: Tensor, group: Group) -> Tensor:
    low, high = (end((2, 3), keepdim=True).float() for end in (pixels.amin, pixels.amax))
    gains, offsets = steps.stretching_line(low, high, group.white)
    return offsets.float().addcmul(pixels, gains.float())


def _equalize(pixels: Tensor, group: Group) -> Tensor:
    bins = pixels.detach().flatten(2)
    bins = (bins if group.white == 255 else (bins * 255).round_().clamp_(0, 255)).long()
    one = bins.new_ones((), dtype=torch.int32)
    histogram = one.new_zeros(*bins.shape[:2], 256).scatter_add_(2, bins, one.expand_as(bins))
    darker = histogram.cumsum(2, dtype=torch.int32).sub_(histogram)
    below_brightest = (darker * (histogram > 0)).amax(2, keepdim=True)
    levels = steps.equalized(darker, below_brightest).floor_().clamp_max_(255)
    table = torch.where(below_brightest >= 255, levels, _arange(pixels, 256))
    table = table.to(torch.uint8) if group.white == 255 else table.float() / 255
    return table.gather(2, bins).view(pixels.shape)


def _call(pixels: Tensor, group: Group) -> Tensor:
    each = zip(group.rows, (image.float() / group.white for image in pixels), strict=True)
    return torch.stack([call_users_op(group.ops, *pair) for pair in each]).mul_(group.white)


def _rescale(pixels: Tensor, group: Group) -> Tensor:
    return torch.addcmul(group.columns[ARGUMENTS + 1] * group.white, pixels, group.size)


def _solarize(pixels: Tensor, group: Group) -> Tensor:
    return torch.where(pixels >= group.size * group.white, int(group.white) - pixels, pixels)


def _posterize(pixels: Tensor, group: Group) -> Tensor:
    band = group.size * (group.white / 255)
    return torch.addcdiv(0.5 / group.size, pixels, band).floor_().mul_(band)


def _saturate(pixels: Tensor, group: Group) -> Tensor:
    if pixels.shape[1] != 3:
        return pixels.clone()
    return torch.addcmul(_grey(pixels) * (1 - group.size), pixels, group.size)


def _turn_hue(pixels: Tensor, group: Group) -> Tensor:
    if pixels.shape[1] != 3:
        return pixels.clone()
    low = pixels.amin(1, keepdim=True).float()
    chroma = pixels.amax(1, keepdim=True) - low
    # How far each channel's own hue is from the pixel's, in sixths of a turn.
    away = (
        _hue_of(pixels, chroma).add_(group.size, alpha=6) + _arange(pixels, 3).view(-1, 1, 1) * -2
    )
    away = away.add_(3).remainder_(6).sub_(3).abs_()
    return away.neg_().add_(2).clamp_(0, 1).mul_(chroma).add_(low)


def _hue_of(pixels: Tensor, chroma: Tensor) -> Tensor:
    red, green, blue = pixels.split(1, dim=1)
    by_red, by_green = (red >= green) & (red >= blue), green >= blue
    lean = torch.where(by_red, green, torch.where(by_green, blue, red)).float()
    lean -= torch.where(by_red, blue, torch.where(by_green, red, green))
    return lean.div_(chroma + (chroma == 0)).add_(torch.where(by_green, 2.0, 4.0).mul_(~by_red))


def _erase(pixels: Tensor, group: Group) -> Tensor:
    top, left, bottom, right = group.columns[ARGUMENTS : ARGUMENTS + 4]
    y, x = _arange(pixels, pixels.shape[2]).view(-1, 1), _arange(pixels, pixels.shape[3])
    inside = ((y >= top) & (y < bottom)) & ((x >= left) & (x < right))
    return torch.where(inside, group.fill(pixels).to(pixels.dtype), pixels)


def _add_noise(pixels: Tensor, group: Group) -> Tensor:
    # A video's frames have one seed, and share their noise.
    seeds, owners = np.unique(group.rows[:, ARGUMENTS + 1], return_inverse=True)
    generator = None if pixels.is_meta else torch.Generator(pixels.device)
    if generator is not None:
        generator.manual_seed(int(group.rows[0, ARGUMENTS + 1] * 2**53))
    noise = pixels.new_empty((len(seeds), *pixels.shape[1:]), dtype=torch.float32)
    noise.normal_(generator=generator)
    if len(seeds) < len(pixels):
        noise = noise.index_select(0, send(owners, pixels, np.int64))
    return noise.mul_(group.size * group.white).add_(pixels)


def _pair(pixels: Tensor, group: Group) -> Tensor:
    blended = group.partners.index_select(0, group.partner_index) * group.size
    return blended.addcmul_(pixels, 1 - group.size)


STEPS: dict[int, Callable[[Tensor, Group], Tensor]] = {
    steps.WARP: _warp,
    steps.SHARPEN: _sharpen,
    steps.BLUR: _blur,
    steps.EDGES: _edges,
    steps.CONTRAST: _contrast,
    steps.STRETCH: _stretch,
    steps.EQUALIZE: _equalize,
    steps.CALL: _call,
    steps.RESCALE: _rescale,
    steps.SOLARIZE: _solarize,
    steps.POSTERIZE: _posterize,
    steps.SATURATE: _saturate,
    steps.HUE: _turn_hue,
    steps.ERASE: _erase,
    steps.NOISE: _add_noise,
    steps.PAIR: _pair,
}
_APPETITES = {
    steps.SHARPEN: 3,
    steps.BLUR: 3,
    steps.EDGES: 3.5,
    steps.EQUALIZE: 4,
    steps.SOLARIZE: 2.3,
    steps.HUE: 2,
    steps.PAIR: 2,
}


def _arange(beside: Tensor, count: int, first: float = 0) -> Tensor:
    return torch.arange(first, first + count - 0.5, dtype=torch.float32, device=beside.device)


def _grey(pixels: Tensor) -> Tensor:
    if pixels.shape[1] != 3:
        return pixels.mean(1, keepdim=True)
    red, green, blue = pixels.split(1, dim=1)
    return (red * LUMA[0]).add_(green, alpha=LUMA[1]).add_(blue, alpha=LUMA[2])
