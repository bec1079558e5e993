"""Ops on tone and colour. Those that AutoAugment has mean what they do in Pillow."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from augforest.policy.ops import Scale
from augforest_vision.ops.definition import (
    Batch,
    Kind,
    Value,
    image_op,
    kornia,
    rounded,
    signed,
    within,
)

# These leave a grey image as it is, and mean nothing for other numbers of channels than 1 and 3.
RGB_FAMILY = "colour"
LUMA = (0.299, 0.587, 0.114)
FACTOR = signed("factor minus 1", 0.3, 1)
# A channel whose values span no more than this is flat: resampling leaves such rounding errors.
FLAT = 1e-5
# Taken off a threshold, so that k / 255 lies on the same side of it as the integer k.
SOLARIZE_MARGIN = 1e-6

_FACTORS = within(0.2, 0.4, 0.6, 0.9)


@image_op(Kind.PIXELS, "tone", FACTOR, _FACTORS)
def brightness(batch: Batch, change: Value) -> Tensor:
    return kornia.enhance.adjust_brightness_accumulative(batch.images, batch.send(1 + change))


@image_op(Kind.PIXELS, "tone", FACTOR, _FACTORS)
def contrast(batch: Batch, change: Value) -> Tensor:
    return kornia.enhance.adjust_contrast_with_mean_subtraction(
        batch.images, batch.send(1 + change)
    )


@image_op(Kind.PIXELS, "tone")
def autocontrast(batch: Batch) -> Tensor:
    images = batch.images
    spans = images.amax((2, 3), keepdim=True) - images.amin((2, 3), keepdim=True)
    # kornia would turn a flat channel black.
    return torch.where(spans > FLAT, kornia.enhance.normalize_min_max(images, eps=1e-12), images)


@image_op(Kind.PIXELS, "tone", memory=6.7)
def equalize(batch: Batch) -> Tensor:
    return kornia.enhance.equalize(rounded(batch.images))


@image_op(Kind.PIXELS, "tone")
def invert(batch: Batch) -> Tensor:
    return kornia.enhance.invert(batch.images, batch.images.new_ones(()))


@image_op(
    Kind.PIXELS,
    "tone",
    Scale("threshold in 0..1", 0.5, 0, 1),
    [(0.75, 1.0), (0.5, 1.0), (0.0, 1.0)],
    memory=2.3,
)
def solarize(batch: Batch, threshold: Value) -> Tensor:
    return kornia.enhance.solarize(batch.images, batch.send(threshold - SOLARIZE_MARGIN))


@image_op(Kind.PIXELS, "tone", Scale("bits kept", 4.0, 0, 8), [(4.0, 6.0), (2.0, 5.0)], memory=4)
def posterize(batch: Batch, bits: Value) -> Tensor:
    return kornia.enhance.posterize(rounded(batch.images), batch.send(np.rint(bits), np.int32))


@image_op(
    Kind.PIXELS,
    "tone",
    signed("log2 of the exponent", 0.4, 3),
    within(0.2, 0.4, 0.8),
    extra=True,
    memory=3,
)
def gamma(batch: Batch, doublings: Value) -> Tensor:
    return kornia.enhance.adjust_gamma(batch.images.clamp_min(0), batch.send(2**doublings))


@image_op(
    Kind.PIXELS,
    "tone",
    Scale("clip limit, over the mean count", (1.0, 4.0), 1, 256),
    [(1.0, 2.0), (1.0, 4.0), (2.0, 8.0)],
    extra=True,
    memory=32,
)
def clahe(batch: Batch, limit: Value) -> Tensor:
    """OpenCV's CLAHE on each channel. Up to 8 x 8 tiles, with a pixel for each of the 256 bins."""
    height, width = batch.images.shape[2:]
    rows, columns = (min(max(side // 16, 1), 8) for side in (height, width))
    images = rounded(batch.images)
    if min(height, width) == 1:  # kornia needs two pixels each way.
        images = F.pad(images, (0, int(width == 1), 0, int(height == 1)), "replicate")
    # Only the class takes a limit for each image. It turns them to float64, so they stay here.
    limits = {"clip_limit_factor": torch.from_numpy(limit)}
    equalizer = kornia.augmentation.RandomClahe(grid_size=(rows, columns))
    return equalizer.apply_transform(images, limits, equalizer.flags)[..., :height, :width]


@image_op(Kind.PIXELS, RGB_FAMILY, FACTOR, _FACTORS, memory=2.7)
def color(batch: Batch, change: Value) -> Tensor:
    return kornia.enhance.adjust_saturation_with_gray_subtraction(
        batch.images, batch.send(1 + change)
    )


@image_op(Kind.PIXELS, RGB_FAMILY)
def grayscale(batch: Batch) -> Tensor:
    if batch.images.shape[1] == 1:
        return batch.images
    return kornia.color.rgb_to_grayscale(batch.images).expand_as(batch.images)


@image_op(
    Kind.PIXELS, RGB_FAMILY, signed("turns", 0.05, 0.5), within(0.02, 0.05, 0.1, 0.25), memory=6.8
)
def hue(batch: Batch, turns: Value) -> Tensor:
    if batch.images.shape[1] == 1:
        return batch.images
    return kornia.enhance.adjust_hue(batch.images, batch.send(2 * np.pi * turns))


def jitters(
    strength: Value, light: Value, spread: Value, vivid: Value, turn: Value
) -> tuple[Value, ...]:
    """SimCLR's changes of brightness, contrast, colour and hue. Numba compiles this too."""
    most = 1.6 * strength
    return (
        most * (light - 0.5),
        most * (spread - 0.5),
        most * (vivid - 0.5),
        most / 4 * (turn - 0.5),
    )


@image_op(
    Kind.PIXELS,
    RGB_FAMILY,
    Scale("strength", 0.5, 0, 1.25),
    [0.125, 0.25, 0.5, 1.0],
    uniforms=4,
    memory=7.8,
)
def color_distortion(batch: Batch, strength: Value, *uniforms: Value) -> Tensor:
    for op, size in zip(
        (brightness, contrast, color, hue), jitters(strength, *uniforms), strict=True
    ):
        batch = batch.then(op(batch, size))
    return batch.images
