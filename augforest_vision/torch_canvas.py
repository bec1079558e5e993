"""The back end for batches on any device.

Every decision is made on the host, from the drawn paths. No value is read from the device, and
the number of kernels depends on the tree and not on the batch.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from kornia.color import hsv_to_rgb, rgb_to_hsv
from kornia.filters import filter2d_separable
from numpy.typing import NDArray
from torch import Tensor

from augforest.policy.ops import Op
from augforest.policy.paths import Group
from augforest_vision import curves
from augforest_vision.canvas import LUMA, Affine, Curve, Value, compose, from_corner
from augforest_vision.ops import GEOMETRIC_FAMILIES
from augforest_vision.style import Style

_UNMOVED = np.array([[1.0], [0.0], [0.0], [0.0], [1.0], [0.0]])


def augment_batch(
    images: Tensor, levels: Sequence[Sequence[Group[Op]]], style: Style, partners: Tensor | None
) -> Tensor:
    """Apply drawn paths to a uint8 or float32 batch, which stays as it is."""
    batch = _Batch(images, style, partners)
    for groups in levels:
        # One resampling serves every image whose run of geometric ops ends at this level.
        ended = [group.rows for group in groups if group.op.family not in GEOMETRIC_FAMILIES]
        if ended:
            batch.resample(np.sort(np.concatenate(ended)))
        for op, rows, arguments in groups:
            op.function(TorchCanvas(batch, rows), *arguments)
    batch.resample(np.arange(len(images)))
    batch.look_up()
    return batch.pixels


class _Batch:
    """The pixels of a batch. Each image may have a warp or a table pending, never both."""

    def __init__(self, images: Tensor, style: Style, partners: Tensor | None) -> None:
        self.pixels = images
        self.partners = partners
        self.white = 255.0 if images.dtype == torch.uint8 else 1.0
        self.fill = style.colours[images.shape[1] == 3, self.white]
        self.affines = _UNMOVED.repeat(len(images), axis=1)
        self.has_table = np.zeros(len(images), bool)
        self._tables: list[tuple[NDArray[np.intp], Tensor]] = []
        self._style = style
        self._owned = False

    def send(self, values: Any, dtype: type = np.float32) -> Tensor:
        host = torch.from_numpy(np.ascontiguousarray(values, dtype))
        return host.to(self.pixels.device, non_blocking=True)

    def arange(self, count: int) -> Tensor:
        return torch.arange(count, dtype=torch.float32, device=self.pixels.device)

    def index(self, rows: NDArray[np.intp]) -> Tensor | None:
        """Sorted rows on the device, or `None` for all, which saves two copies."""
        return None if len(rows) == len(self.pixels) else self.send(rows, np.int64)

    def read(self, index: Tensor | None) -> Tensor:
        return self.pixels if index is None else self.pixels.index_select(0, index)

    def write(self, index: Tensor | None, values: Tensor) -> None:
        """Store freshly computed values, clipped and in the batch's own type."""
        if values.is_floating_point():
            values = self.quantised(values).to(self.pixels.dtype)
        if index is None:
            self.pixels = values
        elif self._owned and not self.pixels.requires_grad:
            self.pixels.index_copy_(0, index, values)
        else:
            self.pixels = self.pixels.index_copy(0, index, values)
        self._owned = True

    def quantised(self, values: Tensor) -> Tensor:
        values = values.clamp(0, self.white)
        return values.round_() if self.white == 255 else values

    def resample(self, rows: NDArray[np.intp]) -> None:
        """Apply the pending warps of these rows."""
        rows = rows[(self.affines[:, rows] != _UNMOVED).any(0)]
        if not len(rows):
            return
        affines = self.affines[:, rows]
        self.affines[:, rows] = _UNMOVED
        index = self.index(rows)
        source = self.read(index).float()
        fill = self.send(self.fill).view(-1, 1, 1) if any(self.fill) else None
        warped = F.grid_sample(
            source if fill is None else source - fill,
            self._grid(affines),
            mode="nearest" if self._moves_whole_pixels(affines) else self._style.interpolation,
            padding_mode="reflection" if self._style.mirrored else "zeros",
            align_corners=False,
        )
        self.write(index, warped if fill is None else warped + fill)

    def table(self, rows: NDArray[np.intp]) -> Tensor:
        """The pending tables of these rows, broadcastable to (rows, channels, 1, 256)."""
        if not self.has_table[rows].any():
            return self.arange(256)
        return self._all_tables().index_select(0, self.send(rows, np.int64))

    def set_table(self, rows: NDArray[np.intp], table: Tensor) -> None:
        self._tables.append((rows, table))
        self.has_table[rows] = True

    def look_up(self) -> None:
        """Apply every pending table."""
        rows = np.flatnonzero(self.has_table)
        if not len(rows):
            return
        index = self.index(rows)
        tables = self._all_tables().to(torch.uint8)
        tables = tables if index is None else tables.index_select(0, index)
        self.write(index, _looked_up(self.read(index), tables[:, :, 0]))
        self._tables.clear()
        self.has_table[:] = False

    def _all_tables(self) -> Tensor:
        tables = self.arange(256).repeat(*self.pixels.shape[:2], 1, 1)
        for rows, table in self._tables:
            rows_tables = table.expand(len(rows), *tables.shape[1:])
            tables.index_copy_(0, self.send(rows, np.int64), self.quantised(rows_tables))
        return tables

    def _moves_whole_pixels(self, affines: Any) -> bool:
        return not (np.array(from_corner(affines, *self.pixels.shape[2:])) % 1).any()

    def _grid(self, affines: NDArray[np.float64]) -> Tensor:
        # One broadcast sum. `affine_grid` multiplies matrices, which TF32 would blur.
        height, width = self.pixels.shape[2:]
        normalised = affines.reshape(2, 3, -1).transpose(1, 2, 0) * (2 / width, 2 / height)
        per_x, per_y, origin = self.send(normalised)[:, :, None, None]
        x = (self.arange(width) - (width - 1) / 2).view(-1, 1)
        y = (self.arange(height) - (height - 1) / 2).view(-1, 1, 1)
        return torch.addcmul(origin, per_x, x) + per_y * y


class TorchCanvas:
    """The images of a batch that drew the same op."""

    def __init__(self, batch: _Batch, rows: NDArray[np.intp]) -> None:
        self._batch = batch
        self._rows = rows
        self._index: Tensor | None = None
        _, self._channels, self.height, self.width = batch.pixels.shape

    def warp(self, affine: Affine) -> None:
        self._settle()
        pending: Any = self._batch.affines[:, self._rows]
        self._batch.affines[:, self._rows] = compose(pending, affine)

    def rescale(self, gain: Value, offset: Value = 0.0, *, about_mean: bool = False) -> None:
        gains, offsets = self._per_image(*np.broadcast_arrays(gain, offset * self._batch.white))
        pixels = self._read() if about_mean else None
        if pixels is not None:
            mean = _grey(pixels.mean((2, 3), keepdim=True, dtype=torch.float32))
            offsets = offsets.addcmul(mean, 1 - gains)
        self._map(lambda values: offsets.addcmul(values, gains), pixels)

    def curve(self, curve: Curve, argument: Value) -> None:
        self._map(
            lambda values: curve(torch, values, self._batch.white, *self._per_image(argument))
        )

    def stretch(self) -> None:
        pixels = self._read()
        low, high = (end((2, 3), keepdim=True).float() for end in (pixels.amin, pixels.amax))
        gains, offsets = curves.stretching_line(low, high, self._batch.white)
        self._map(lambda values: offsets.addcmul(values, gains), pixels)

    def equalize(self) -> None:
        batch, pixels = self._batch, self._read()
        levels = pixels if batch.white == 255 else (pixels.detach() * 255).round_().clamp_(0, 255)
        bins = levels.flatten(2).long()
        one = bins.new_ones((), dtype=torch.int32)
        histogram = one.new_zeros(*bins.shape[:2], 256).scatter_add_(2, bins, one.expand_as(bins))
        darker = histogram.cumsum(2) - histogram
        below_brightest = (darker * (histogram > 0)).amax(2, keepdim=True)
        gain, offset = curves.equalizing_line(below_brightest)
        flattening = offset.addcmul(darker, gain).round_()
        table = torch.where(below_brightest >= 255, flattening, batch.arange(256))
        if batch.white == 255:
            batch.set_table(self._rows, table[:, :, None])
        else:
            self._write(_looked_up(bins, table / 255).view(pixels.shape))

    def saturate(self, factor: Value) -> None:
        if self._channels == 3:
            pixels = self._read().float()
            self._write(_grey(pixels).lerp(pixels, *self._per_image(factor)))

    def shift_hue(self, turns: Value) -> None:
        if self._channels == 3:
            angle, saturation, value = rgb_to_hsv(self._read().float()).split(1, dim=1)
            (shift,) = self._per_image(turns * math.tau)
            self._write(hsv_to_rgb(torch.cat([(angle + shift) % math.tau, saturation, value], 1)))

    def sharpen(self, amount: Value) -> None:
        if min(self.height, self.width) > 2:
            pixels = self._read().float()
            excess = pixels[..., 1:-1, 1:-1] - F.avg_pool2d(pixels, 3, stride=1)
            self._write(pixels.addcmul(F.pad(excess, (1, 1, 1, 1)), *self._per_image(amount)))

    def blur(self, sigma: Value) -> None:
        radius = curves.blur_radius(sigma, min(self.height, self.width))[:, None]
        offsets = np.arange(-radius.max(), radius.max() + 1)
        bell = np.exp(-0.5 * (offsets / sigma.clip(1e-3)[:, None]) ** 2) * (abs(offsets) <= radius)
        taps = self._batch.send(bell / bell.sum(1, keepdims=True))
        self._write(filter2d_separable(self._read().float(), taps, taps))

    def blend_edges(self, weight: Value) -> None:
        pixels = self._read().float()
        padded = F.pad(pixels, (1, 1, 1, 1), mode="replicate")
        across, down = _sobel_across(padded), _sobel_across(padded.mT).mT
        # The floor keeps the gradient finite on flat ground.
        edges = (across.square() + down.square()).clamp_min(1e-20).sqrt() / 4
        self._write(pixels.lerp(edges, *self._per_image(weight)))

    def blend_partner(self, weight: Value) -> None:
        pixels = self._read().float()
        partners: Any = self._batch.partners
        partners = partners if self._index is None else partners.index_select(0, self._index)
        self._write(pixels.lerp(partners.float(), *self._per_image(weight)))

    def erase(self, top: Value, left: Value, height: Value, width: Value) -> None:
        pixels = self._read()
        top, bottom, left, right = self._per_image(top, top + height, left, left + width)
        y, x = self._batch.arange(self.height).view(-1, 1), self._batch.arange(self.width)
        inside = ((y >= top) & (y < bottom)) & ((x >= left) & (x < right))
        fill = self._batch.send(self._batch.fill).view(-1, 1, 1).to(pixels.dtype)
        self._write(torch.where(inside, fill, pixels))

    def add_noise(self, sigma: Value, seed: Value) -> None:
        pixels = self._read().float()
        generator = None if pixels.is_meta else torch.Generator(pixels.device)
        if generator is not None:
            generator.manual_seed(int(seed[0] * 2**53))
        noise = pixels.new_empty(pixels.shape).normal_(generator=generator)
        self._write(pixels.addcmul(noise, *self._per_image(sigma * self._batch.white)))

    def call(self, function: Callable[..., Any], *arguments: Value) -> None:
        white = self._batch.white
        each = zip(self._read() / white, *(values.tolist() for values in arguments), strict=True)
        self._write(torch.stack([function(*inputs) for inputs in each]) * white)

    def _map(self, function: Callable[[Tensor], Tensor], pixels: Tensor | None = None) -> None:
        """Apply a function of the value to float pixels, or to the tables of uint8 ones."""
        if self._batch.white == 255:
            self._batch.set_table(self._rows, function(self._batch.table(self._rows)))
        else:
            self._write(function(self._read() if pixels is None else pixels))

    def _settle(self) -> None:
        if self._batch.has_table[self._rows].any():
            self._batch.look_up()

    def _read(self) -> Tensor:
        self._settle()
        if self._index is None:
            self._index = self._batch.index(self._rows)
        return self._batch.read(self._index)

    def _write(self, values: Tensor) -> None:
        self._batch.write(self._index, values)

    def _per_image(self, *values: Value) -> list[Tensor]:
        """Each value as an (images, 1, 1, 1) tensor, in one transfer."""
        return list(self._batch.send(values).view(len(values), -1, 1, 1, 1))


def _looked_up(levels: Tensor, tables: Tensor) -> Tensor:
    return tables.gather(2, levels.flatten(2).long()).view(levels.shape)


def _grey(pixels: Tensor) -> Tensor:
    if pixels.shape[1] != 3:
        return pixels.mean(1, keepdim=True)
    red, green, blue = pixels.split(1, dim=1)
    return (red * LUMA[0]).add_(green, alpha=LUMA[1]).add_(blue, alpha=LUMA[2])


def _sobel_across(padded: Tensor) -> Tensor:
    step = padded[..., 2:] - padded[..., :-2]
    return (step[..., :-2, :] + step[..., 2:, :]).add_(step[..., 1:-1, :], alpha=2)
