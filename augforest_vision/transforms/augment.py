"""Augmenting a sample of any form, so that its targets and frames follow one draw.

`torch.compile` is kept out: it cannot trace the kernels, or paths that differ in each call.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch._C import DisableTorchFunctionSubclass
from torch.compiler import disable, is_dynamo_compiling
from torchvision import tv_tensors

from augforest.policy.paths import FIRST_TREE
from augforest_vision.backends.draws import WARP, Draw
from augforest_vision.backends.layouts import in_host_memory
from augforest_vision.transforms import targets
from augforest_vision.transforms.runner import Runner
from augforest_vision.transforms.samples import Parts
from augforest_vision.transforms.style import Targets


def augment(runner: Runner, sample: Any, draw: Draw | None = None) -> Any:
    """With `draw`, the sample is a bare image."""
    if is_dynamo_compiling():
        return disable(augment)(runner, sample, draw)
    kind = type(sample)
    if kind is Tensor:
        return runner.tensor(sample, draw)
    if isinstance(sample, np.ndarray):
        return runner.array(sample, draw)
    if isinstance(sample, Image.Image):
        return runner.picture(sample, draw)
    if isinstance(sample, tv_tensors.Image):
        return runner.tensor(sample.as_subclass(Tensor), draw).as_subclass(kind)
    parts = Parts(sample)
    if parts.targets or isinstance(parts.image, tv_tensors.Video):
        return augment_parts(runner, parts, FIRST_TREE)
    return parts.joined(_augment_image(runner, parts.image, None))


def augment_parts(runner: Runner, parts: Parts, trees: NDArray[np.int64]) -> Any:
    """`trees` has the number of each sample's tree."""
    if is_dynamo_compiling():
        return disable(augment_parts)(runner, parts, trees)
    # Otherwise each use of a `TVTensor` goes through Python.
    with DisableTorchFunctionSubclass():
        batch, size = parts.batch, parts.size
        count, fills = 1 if batch is None else batch, []
        for target in parts.targets:
            runner.check_targets_can_follow(isinstance(target, tv_tensors.BoundingBoxes), trees)
            targets.check_target(target, size, batch)
            is_mask = isinstance(target, tv_tensors.Mask)
            fills.append(
                targets.mask_fills(runner.styles, trees, count, target.dtype) if is_mask else None
            )
        following = Targets.MASKS if fills else Targets.NONE
        if any(fill is None for fill in fills):
            following = Targets.LOCATIONS
        uniforms = runner.uniforms.one() if count == 1 else runner.uniforms.many(count)
        compiled = not isinstance(parts.image, Tensor) or in_host_memory(parts.image)
        draw = runner.draw(uniforms, *size, trees, following, compiled)
        image, moved = _augment_image(runner, parts.image, draw), parts.targets
        if draw.flags & WARP:
            moved = [
                targets.moved_locations(target, runner, draw)
                if fill is None
                else runner.move_masks(target, draw, fill).as_subclass(type(target))
                for target, fill in zip(moved, fills, strict=True)
            ]
        return parts.joined(image, *moved)


def _augment_image(runner: Runner, image: Any, draw: Draw | None) -> Any:
    if draw and isinstance(image, tv_tensors.Video):
        frames, count = image.flatten(0, -4), len(draw.rows)
        owners = np.arange(count).repeat(len(frames) // max(count, 1))
        programs = None if draw.programs is None else draw.programs[owners]
        trees = np.resize(draw.trees, count)[owners]
        each = replace(draw, rows=draw.rows[owners], trees=trees, programs=programs)
        return runner.tensor(frames, each).reshape(image.shape).as_subclass(type(image))
    if isinstance(image, Tensor) and not isinstance(image, tv_tensors.Image):
        return runner.tensor(image, draw)
    return augment(runner, image, draw)
