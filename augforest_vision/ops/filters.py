"""Ops on texture: sharpening, blur, noise, edges and compression."""

import numpy as np
import torch
from torch import Tensor

from augforest.policy.ops import Scale
from augforest_vision.ops.color import FACTOR
from augforest_vision.ops.definition import Batch, Kind, Value, image_op, kornia, up_to, within


@image_op(Kind.PIXELS, "texture", FACTOR, within(0.5, 1.0), memory=7)
def sharpness(batch: Batch, change: Value) -> Tensor:
    if min(batch.images.shape[2:]) < 3:  # Every pixel is on the border, which stays as it is.
        return batch.images
    return kornia.enhance.sharpness(batch.images, batch.send(1 + change))


def blur_radius(sigma: Value, side: int) -> Value:
    """Three sigmas, or as far as `side` pixels can be reflected. Numba compiles this too."""
    return np.minimum(np.ceil(3 * sigma), side - 1)


@image_op(
    Kind.PIXELS,
    "texture",
    Scale("sigma in pixels", (0.1, 2.0), 0, 100),
    up_to(0.6, 1.0, 2.0),
    memory=3.5,
)
def gaussian_blur(batch: Batch, sigma: Value) -> Tensor:
    # `gaussian_blur2d` has one radius for a batch, so an image's result would depend on the others.
    radius = blur_radius(sigma, min(batch.images.shape[2:]))[:, None]
    offsets = np.arange(-radius.max(), radius.max() + 1)
    bell = np.exp(-0.5 * (offsets / sigma[:, None].clip(1e-3)) ** 2) * (abs(offsets) <= radius)
    taps = batch.send(bell / bell.sum(1, keepdims=True))
    return kornia.filters.filter2d_separable(batch.images, taps, taps, "reflect")


@image_op(
    Kind.PIXELS,
    "texture",
    Scale("sigma in 0..1", 0.05, 0, 1),
    up_to(0.03, 0.06, 0.12),
    uniforms=1,
    memory=1,
)
def gaussian_noise(batch: Batch, sigma: Value, seed: Value) -> Tensor:
    """In plain torch: kornia's noise takes no seed, by which a video's frames share theirs."""
    images, (seeds, owners) = batch.images, np.unique(seed, return_inverse=True)
    generator = None if images.is_meta else torch.Generator(images.device)
    if generator is not None:
        generator.manual_seed(int(seed[0] * 2**53))
    noise = images.new_empty((len(seeds), *images.shape[1:])).normal_(generator=generator)
    if len(seeds) < len(images):
        noise = noise.index_select(0, batch.send(owners, np.int64))
    return noise.mul_(batch.send(sigma).view(-1, 1, 1, 1)).add_(images)


@image_op(Kind.PIXELS, "texture", Scale("weight", 1.0, 0, 1), up_to(0.25, 0.5, 1.0), memory=5)
def sobel(batch: Batch, weight: Value) -> Tensor:
    # Doubled, so that a step from black to white is white. `eps` keeps the gradient finite.
    edges = 2 * kornia.filters.sobel(batch.images, eps=1e-20)
    return batch.images.lerp(edges, batch.send(weight).view(-1, 1, 1, 1))


@image_op(
    Kind.PIXELS,
    "texture",
    Scale("quality in 1..100", (30.0, 95.0), 1, 100),
    [(70.0, 95.0), (30.0, 95.0), (10.0, 60.0)],
    extra=True,
    memory=11,
    grey_memory=33,
)
def jpeg(batch: Batch, quality: Value) -> Tensor:
    images, quality = batch.images, torch.from_numpy(quality).round().float()
    channels = images.shape[1]
    if channels != 3:  # kornia takes RGB only, so each channel goes as a grey picture.
        images = images.flatten(0, 1)[:, None].expand(-1, 3, -1, -1)
        quality = quality.repeat_interleave(channels)
    # kornia reads the qualities to check them, so they stay on the host.
    result = kornia.enhance.jpeg_codec_differentiable(images, quality)
    return result if channels == 3 else result.mean(1).view_as(batch.images)
