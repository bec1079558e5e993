"""Augmenting a sample of any form, so that its targets and frames follow one draw.

`torch.compile` is kept out: it would free an image of which only the address is still in use.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch._C import DisableTorchFunctionSubclass
from torch.compiler import disable, is_dynamo_compiling
from torchvision import tv_tensors

from augforest.policy.paths import FIRST_TREE
from augforest_vision import geometry, targets
from augforest_vision.runner import Drawn, Runner
from augforest_vision.samples import Parts
from augforest_vision.steps import WARP
from augforest_vision.style import Targets


def augment(runner: Runner, sample: Any, drawn: Drawn | None = None) -> Any:
    """With `drawn`, the sample is a bare image."""
    if is_dynamo_compiling():
        return disable(augment)(runner, sample, drawn)
    kind = type(sample)
    if kind is Tensor:
        return runner.tensor(sample, drawn)
    if isinstance(sample, np.ndarray):
        return runner.array(sample, drawn)
    if isinstance(sample, Image.Image):
        return runner.picture(sample, drawn)
    if isinstance(sample, tv_tensors.Image):
        return runner.tensor(sample.as_subclass(Tensor), drawn).as_subclass(kind)
    parts = Parts(sample)
    if parts.targets or isinstance(parts.image, tv_tensors.Video):
        return augment_parts(runner, parts, FIRST_TREE)
    return parts.joined(_with_drawn(runner, parts.image, None))


def augment_parts(runner: Runner, parts: Parts, trees: NDArray[np.int64]) -> Any:
    """`trees` has the number of each sample's tree."""
    if is_dynamo_compiling():
        return disable(augment_parts)(runner, parts, trees)
    # Otherwise each use of a `TVTensor` goes through Python.
    with DisableTorchFunctionSubclass():
        batch, size = parts.batch, parts.size
        count, fills = 1 if batch is None else batch, []
        for target in parts.targets:
            runner.check_targets_can_follow(trees)
            targets.check_target(target, size, batch)
            is_mask = isinstance(target, tv_tensors.Mask)
            fills.append(
                targets.mask_fills(runner.styles, trees, count, target.dtype) if is_mask else None
            )
        following = Targets.MASKS if fills else Targets.NONE
        if any(fill is None for fill in fills):
            following = Targets.LOCATIONS
        uniforms = runner.uniforms.one() if count == 1 else runner.uniforms.many(count)
        drawn = programs, kinds, _ = runner.draw(uniforms, *size, trees, following)
        image, moved = _with_drawn(runner, parts.image, drawn), parts.targets
        if kinds & 1 << WARP:
            moved = [
                targets.moved_marks(target, programs)
                if fill is None
                else geometry.move_masks(target, programs, fill).as_subclass(type(target))
                for target, fill in zip(moved, fills, strict=True)
            ]
        return parts.joined(image, *moved)


def _with_drawn(runner: Runner, image: Any, drawn: Drawn | None) -> Any:
    if drawn and isinstance(image, tv_tensors.Video):
        frames, (programs, kinds, trees) = image.flatten(0, -4), drawn
        length = len(frames) // max(len(programs), 1)
        each = programs.repeat(length, 0), kinds, np.resize(trees, len(programs)).repeat(length)
        return runner.tensor(frames, each).reshape(image.shape).as_subclass(type(image))
    if isinstance(image, Tensor) and not isinstance(image, tv_tensors.Image):
        return runner.tensor(image, drawn)
    return augment(runner, image, drawn)
