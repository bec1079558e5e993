"""The back end for batches on any device.

Every decision is made on the host, from the programs, and no value is read from the device. Images
whose next steps are of one kind take them together, so the number of kernels depends on the tree
and not on the batch.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from augforest.policy.ops import Op
from augforest_vision import steps
from augforest_vision.custom import call_users_op
from augforest_vision.steps import ARGUMENTS, END, KIND, LUMA, MIRRORED, NEAREST, Programs

Rows = NDArray[np.intp]


def run_on_torch(
    images: Tensor,
    programs: Programs,
    ops: Mapping[int, Op],
    partners: Tensor,
    partner_rows: Rows | None,
) -> Tensor:
    """Run programs on a uint8 or float32 batch, which stays as it is."""
    turns = list(_turns(programs))
    if not turns:
        return images
    # Two transfers serve every step.
    counts = [len(rows) for rows, _ in turns]
    everyone, table = map(np.concatenate, zip(*turns, strict=True))
    others = everyone if partner_rows is None else partner_rows[everyone]
    indices = send(np.stack([everyone, others]), images, np.int64).split(counts, 1)
    columns = send(table.T[..., None, None, None], images).split(counts, 1)
    pixels, white = images, 255.0 if images.dtype == torch.uint8 else 1.0
    for (rows, own), (index, other), on_device in zip(turns, indices, columns, strict=True):
        whole = len(rows) == len(images)
        group = _Group(own, on_device, white, ops, partners, other)
        values = _STEPS[int(own[0, KIND])](
            pixels if whole else pixels.index_select(0, index), group
        )
        if values.is_floating_point():
            values = values.clamp(0, white) if values.requires_grad else values.clamp_(0, white)
            values = values if white == 1 else values.round_().to(torch.uint8)
        if whole:
            pixels = values
        elif pixels is images or values.requires_grad:
            pixels = pixels.index_copy(0, index, values)
        else:
            pixels.index_copy_(0, index, values)
        del values
    return pixels


def send(values: Any, beside: Tensor, dtype: type = np.float32) -> Tensor:
    """To a tensor's device, without waiting for the work that is queued there."""
    host = torch.from_numpy(np.ascontiguousarray(values, dtype))
    return (host.pin_memory() if beside.is_cuda else host).to(beside.device, non_blocking=True)


def _turns(programs: Programs) -> Iterator[tuple[Rows, NDArray[np.float64]]]:
    """The images that take a step together, and their steps."""
    everyone = np.arange(len(programs))
    lengths = (programs[:, :, KIND] == END).argmax(1)
    taken = np.zeros_like(lengths)
    while (left := lengths - taken).any():
        heads = programs[everyone, taken]
        kinds, warps = heads[:, KIND], heads[:, KIND] == steps.WARP
        keys = 4 * kinds + np.where(warps, 2 * heads[:, NEAREST] + heads[:, MIRRORED], 0)
        # Serving the longest programs first lets the others join them later.
        (rows,) = (keys == keys[left.argmax()]).nonzero()
        taken[rows] += 1
        own = heads[rows]
        own[:, ARGUMENTS + _ARGUMENT_COUNTS.get(own[0, KIND], 2) : NEAREST] = 0
        yield rows, own


_ARGUMENT_COUNTS = {steps.WARP: 6, steps.ERASE: 4}


@dataclass(frozen=True)
class _Group:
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


# Each step returns new values. They work in place where they can, to keep the peak of memory low.


def _warp(pixels: Tensor, group: _Group) -> Tensor:
    height, width = pixels.shape[2:]
    affines = group.rows[:, ARGUMENTS:NEAREST].T
    whole = not (np.array(steps.from_corner(affines, height, width)) % 1).any()
    # One broadcast sum. `affine_grid` multiplies matrices, which TF32 would blur.
    normalised = affines.reshape(2, 3, -1).transpose(1, 2, 0) * (2 / width, 2 / height)
    per_x, per_y, origin = send(normalised, pixels)[:, :, None, None]
    x, y = (_arange(pixels, side, (1 - side) / 2) for side in (width, height))
    grid = torch.addcmul(origin, per_x, x.view(-1, 1)) + per_y * y.view(-1, 1, 1)
    fill = group.fill(pixels) if group.rows[:, steps.RGB_FILL :].any() else None
    warped = F.grid_sample(
        pixels.float() if fill is None else pixels - fill,
        grid,
        mode="nearest" if whole or group.rows[0, NEAREST] else "bilinear",
        padding_mode="reflection" if group.rows[0, MIRRORED] else "zeros",
        align_corners=False,
    )
    return warped if fill is None else warped.add_(fill)


def _sharpen(pixels: Tensor, group: _Group) -> Tensor:
    sharp = pixels.to(torch.float32, copy=True)
    if min(pixels.shape[2:]) > 2:
        shortfall = F.avg_pool2d(pixels.float(), 3, stride=1).sub_(pixels[..., 1:-1, 1:-1])
        sharp[..., 1:-1, 1:-1].addcmul_(shortfall, group.size, value=-1)
    return sharp


def _blur(pixels: Tensor, group: _Group) -> Tensor:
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


def _edges(pixels: Tensor, group: _Group) -> Tensor:
    def squared_slope(planes: Tensor) -> Tensor:
        step = F.pad(planes.float(), (1, 1, 1, 1), mode="replicate")
        step = step[..., 2:] - step[..., :-2]
        return (step[..., :-2, :] + step[..., 2:, :]).add_(step[..., 1:-1, :], alpha=2).square_()

    def blended(planes: Tensor) -> Tensor:
        # The floor keeps the gradient finite on flat ground.
        edges = squared_slope(planes).add_(squared_slope(planes.mT).mT).clamp_min_(1e-20).sqrt_()
        return torch.addcmul(planes * (1 - group.size), edges, group.size, value=0.25)

    return _in_thirds(blended, pixels)


def _contrast(pixels: Tensor, group: _Group) -> Tensor:
    mean = _grey(pixels.mean((2, 3), keepdim=True, dtype=torch.float32))
    return torch.addcmul(mean * (1 - group.size), pixels, group.size)


def _stretch(pixels: Tensor, group: _Group) -> Tensor:
    low, high = (end((2, 3), keepdim=True).float() for end in (pixels.amin, pixels.amax))
    gains, offsets = steps.stretching_line(low, high, group.white)
    return offsets.addcmul(pixels, gains)


def _equalize(pixels: Tensor, group: _Group) -> Tensor:
    def flattened(planes: Tensor) -> Tensor:
        bins = planes.detach().flatten(2)
        bins = (bins if group.white == 255 else (bins * 255).round_().clamp_(0, 255)).long()
        one = bins.new_ones((), dtype=torch.int32)
        histogram = one.new_zeros(*bins.shape[:2], 256).scatter_add_(2, bins, one.expand_as(bins))
        darker = histogram.cumsum(2, dtype=torch.int32).sub_(histogram)
        below_brightest = (darker * (histogram > 0)).amax(2, keepdim=True)
        levels = steps.equalized(darker, below_brightest).floor_().clamp_max_(255)
        table = torch.where(below_brightest >= 255, levels, _arange(planes, 256))
        table = table.to(torch.uint8) if group.white == 255 else table / 255
        return table.gather(2, bins).view(planes.shape)

    return _in_thirds(flattened, pixels)


def _call(pixels: Tensor, group: _Group) -> Tensor:
    each = zip(group.rows, pixels / group.white, strict=True)
    return torch.stack([call_users_op(group.ops, *pair) for pair in each]).mul_(group.white)


def _rescale(pixels: Tensor, group: _Group) -> Tensor:
    return torch.addcmul(group.columns[ARGUMENTS + 1] * group.white, pixels, group.size)


def _solarize(pixels: Tensor, group: _Group) -> Tensor:
    return torch.where(pixels >= group.size * group.white, int(group.white) - pixels, pixels)


def _posterize(pixels: Tensor, group: _Group) -> Tensor:
    band = group.size * (group.white / 255)
    return torch.addcdiv(0.5 / group.size, pixels, band).floor_().mul_(band)


def _saturate(pixels: Tensor, group: _Group) -> Tensor:
    if pixels.shape[1] != 3:
        return pixels.clone()
    return torch.addcmul(_grey(pixels) * (1 - group.size), pixels, group.size)


def _turn_hue(pixels: Tensor, group: _Group) -> Tensor:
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


def _erase(pixels: Tensor, group: _Group) -> Tensor:
    top, left, bottom, right = group.columns[ARGUMENTS : ARGUMENTS + 4]
    y, x = _arange(pixels, pixels.shape[2]).view(-1, 1), _arange(pixels, pixels.shape[3])
    inside = ((y >= top) & (y < bottom)) & ((x >= left) & (x < right))
    return torch.where(inside, group.fill(pixels).to(pixels.dtype), pixels)


def _add_noise(pixels: Tensor, group: _Group) -> Tensor:
    generator = None if pixels.is_meta else torch.Generator(pixels.device)
    if generator is not None:
        generator.manual_seed(int(group.rows[0, ARGUMENTS + 1] * 2**53))
    noise = pixels.new_empty(pixels.shape, dtype=torch.float32).normal_(generator=generator)
    return noise.mul_(group.size * group.white).add_(pixels)


def _pair(pixels: Tensor, group: _Group) -> Tensor:
    blended = group.partners.index_select(0, group.partner_index) * group.size
    return blended.addcmul_(pixels, 1 - group.size)


_STEPS: dict[int, Callable[[Tensor, _Group], Tensor]] = {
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


def _in_thirds(function: Callable[[Tensor], Tensor], pixels: Tensor) -> Tensor:
    """For a function of each channel that needs several times its input's memory."""
    return torch.cat([function(planes) for planes in pixels.chunk(3, dim=1)], 1)


def _arange(beside: Tensor, count: int, first: float = 0) -> Tensor:
    return torch.arange(first, first + count - 0.5, dtype=torch.float32, device=beside.device)


def _grey(pixels: Tensor) -> Tensor:
    if pixels.shape[1] != 3:
        return pixels.mean(1, keepdim=True)
    red, green, blue = pixels.split(1, dim=1)
    return (red * LUMA[0]).add_(green, alpha=LUMA[1]).add_(blue, alpha=LUMA[2])
