"""Running a batch's paths, one op at a time."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from augforest.policy.paths import NO_OP, Floats
from augforest_vision.backends.draws import Partners, Paths, Rows, Settings
from augforest_vision.backends.kornia.resampling import memory_to_resample, resample
from augforest_vision.ops.definition import Batch, ImageOp, Kind, send

# In multiples of the batch's size as float32. A group that would need more is taken in parts.
_MOST_MEMORY = 3.8


def run(images: Tensor, paths: Paths, partners: Partners | None, in_place: bool = False) -> Tensor:
    """Augment a uint8 or float32 batch."""
    pixels = images
    with torch.autocast("cpu" if images.is_meta else images.device.type, enabled=False):
        for group, stage in _groups(paths):
            for part in np.array_split(np.arange(len(group)), _part_count(pixels, stage)):
                rows, own = group[part], stage.only(True, part)
                mixed_in = partners and Partners(partners.images, partners.rows[rows])
                if len(rows) == len(pixels) and _is_plain(pixels) and not in_place:
                    pixels = _apply(pixels, own, mixed_in)
                    continue
                index = send(rows, images, np.int64)
                values = _apply(pixels.index_select(0, index), own, mixed_in)
                if (pixels is images and not in_place) or pixels.requires_grad:
                    pixels = pixels.clone()
                pixels.index_copy_(0, index, values)
                del values
    return pixels


def _is_plain(pixels: Tensor) -> bool:
    """Otherwise the result is written into a copy, which keeps the layout and the gradient."""
    return pixels.is_contiguous() and not pixels.requires_grad


def _groups(paths: Paths) -> Iterator[tuple[Rows, Paths]]:
    """Images whose next stage is alike, and their paths with that stage only."""
    everyone, settings = np.arange(len(paths.numbers)), Settings(*paths.settings.T)
    # Any warps can share a resampling, unless their trees interpolate or pad differently.
    styles = len(paths.ops) + 2 * settings.nearest + settings.mirrored
    keys = np.where(paths.is_warp, styles[:, None], paths.numbers)
    lengths, done = paths.stages.max(1), np.zeros_like(everyone)
    while (left := lengths - done).any():
        is_next = paths.stages == done[:, None] + 1
        next_keys = keys[everyone, is_next.argmax(1)]
        # Serving the longest paths first lets the others join them later.
        (rows,) = ((next_keys == next_keys[left.argmax()]) & (left > 0)).nonzero()
        done[rows] += 1
        yield rows, paths.only(is_next, rows)


def _part_count(pixels: Tensor, stage: Paths) -> int:
    """Into how many parts a group must be split. That does not grow with the batch."""
    count, channels = len(stage.numbers), pixels.shape[1]
    if stage.is_warp.any():
        peak = memory_to_resample(stage, channels)
    else:
        op = stage.ops[stage.numbers[0].max()]
        peak = op.memory if channels == 3 else op.grey_memory or op.memory
    free = _MOST_MEMORY - pixels.itemsize / 4
    if count == len(pixels) and pixels.is_floating_point() and _is_plain(pixels) and peak <= free:
        return 1  # The op reads the batch itself, and no copy of it.
    return math.ceil(count / max(math.floor(len(pixels) * free / (peak + 1)), 1))


def apply_op(
    images: Tensor, op: ImageOp, arguments: Floats, settings: Floats, partners: Partners | None
) -> Tensor:
    """An op that is not geometric. `arguments` and `settings` have a row for each image."""
    others = None
    if op.kind is Kind.MIXING:
        if partners is None:
            return images
        others = _as_floats(partners.images.index_select(0, send(partners.rows, images, np.int64)))
    values = op.function(_batch_of(images, settings, others), *arguments.T[: op.arity].copy())
    return _as_type_of(images, values)


def _apply(images: Tensor, stage: Paths, partners: Partners | None) -> Tensor:
    if stage.is_warp.any():
        return _as_type_of(images, resample(_batch_of(images, stage.settings), stage))
    op, arguments = stage.ops[stage.numbers[0].max()], stage.arguments[stage.numbers != NO_OP]
    return apply_op(images, op, arguments, stage.settings, partners)


def _batch_of(images: Tensor, settings: Floats, partners: Tensor | None = None) -> Batch:
    own, from_uint8 = Settings(*settings.T), images.dtype == torch.uint8
    fills = np.array([own.red, own.green, own.blue] if images.shape[1] == 3 else [own.grey]).T
    fills = np.rint(fills * 255) / 255 if from_uint8 else fills
    return Batch(_as_floats(images), fills, from_uint8, partners)


def _as_floats(images: Tensor) -> Tensor:
    images = images.contiguous()
    return images if images.is_floating_point() else images.float().div_(255)


def _as_type_of(images: Tensor, values: Tensor) -> Tensor:
    values = values.clamp(0, 1)
    return values if images.is_floating_point() else values.detach().mul_(255).round_().byte()
