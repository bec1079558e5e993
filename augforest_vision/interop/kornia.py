"""A policy as an augmentation for kornia's containers."""

import inspect
from typing import Any

import numpy as np
import torch
from kornia.augmentation import AugmentationSequential, GeometricAugmentationBase2D
from kornia.geometry.keypoints import Keypoints
from torch import Tensor

from augforest.policy.forest import ForestPolicy
from augforest_vision.backends.draws import Draw
from augforest_vision.backends.kornia import resampling
from augforest_vision.backends.layouts import in_host_memory
from augforest_vision.ops.definition import send
from augforest_vision.transforms.style import Targets
from augforest_vision.transforms.targets import mask_fills

Params = dict[str, Tensor]


class Policy(GeometricAugmentationBase2D):
    """What `policy.to_kornia()` returns. Called directly, that of a forest takes `group=`.

    kornia moves boxes by `transform_matrix`, so each of its formats keeps its own meaning.
    """

    def __init__(self, policy: Any) -> None:
        super().__init__(p=1.0)
        self.policy = policy

    def __repr__(self) -> str:
        return repr(self.policy)

    def generate_parameters(self, batch_shape: tuple[int, ...]) -> Params:
        count = batch_shape[0]
        uniforms = self.policy.runner.uniforms.many(1 if self.same_on_batch else count)
        keys, targets = _keys_of_calling_container(), Targets.NONE
        if any(key.startswith(("BBOX", "KEYPOINTS")) for key in keys):
            targets = Targets.LOCATIONS
        elif "MASK" in keys:
            targets = Targets.MASKS
        return {
            "uniforms": torch.from_numpy(uniforms).expand(count, -1),
            "targets": torch.full((count,), targets, device="cpu"),
        }

    def forward(
        self, input: Tensor, params: Params | None = None, group: Any = None, **kwargs: Any
    ) -> Tensor:
        images = self.transform_tensor(input)
        params = self.forward_parameters(images.shape) if params is None else params
        # A grouper needs the images, which `generate_parameters` does not see.
        if "trees" not in params:
            policy, trees = self.policy, np.zeros(len(images), np.int64)
            if isinstance(policy, ForestPolicy):
                shared = self.same_on_batch and policy.mixture and group is None
                trees += policy.route(images, group, 1 if shared else len(images))
            params["trees"] = torch.from_numpy(trees)
        return super().forward(input, params, **kwargs)

    def compute_transformation(self, input: Tensor, params: Params, flags: Any) -> Tensor:
        paths = self.policy.runner.paths(self._draw(params))
        return send(resampling.forward_matrices(paths), input).to(input.dtype)

    def apply_transform(
        self, input: Tensor, params: Params, flags: Any, transform: Tensor | None = None
    ) -> Tensor:
        return self.policy.runner.tensor(input, self._draw(params, input))

    def apply_transform_mask(
        self, input: Tensor, params: Params, flags: Any, transform: Tensor | None = None
    ) -> Tensor:
        draw, runner = self._draw(params, input), self.policy.runner
        runner.check_targets_can_follow(False, draw.trees)
        fills = mask_fills(runner.styles, draw.trees, len(draw.trees), input.dtype)
        return runner.move_masks(input, draw, fills)

    def apply_transform_box(
        self, input: Any, params: Params, flags: Any, transform: Tensor | None = None
    ) -> Any:
        self.policy.runner.check_targets_can_follow(True, params["trees"].numpy())
        return super().apply_transform_box(input, params, flags, transform)

    def apply_transform_keypoint(
        self, input: Keypoints, params: Params, flags: Any, transform: Tensor | None = None
    ) -> Keypoints:
        draw, points = self._draw(params), input.data
        self.policy.runner.check_targets_can_follow(False, draw.trees)
        # kornia's keypoints count from the first pixel's centre or from its corner. A matrix that
        # takes every point to that centre shows which.
        moved = input.transform_keypoints(send(np.diag([0, 0, 1]), points).to(points.dtype)[None])
        own = (points - moved.data).float().reshape(len(draw.trees), points.shape[-2], 2)
        moved.data.add_(resampling.move_points(own, self.policy.runner.paths(draw)).view_as(points))
        return moved

    def _draw(self, params: Params, pixels: Tensor | None = None) -> Draw:
        height, width = params["forward_input_shape"][-2:].tolist()
        uniforms, trees = params["uniforms"].numpy().copy(), params["trees"].numpy().copy()
        if trees.max(initial=0) >= len(self.policy.runner.styles):
            raise ValueError("these params were drawn by another forest; replay with that one")
        targets = Targets(int(params["targets"].numpy().max(initial=0)))
        compiled = pixels is not None and in_host_memory(pixels)
        return self.policy.runner.draw(uniforms, height, width, trees, targets, compiled)


def _keys_of_calling_container() -> set[str]:
    """Padding and mixing depend on the targets, but kornia does not pass their kinds on."""
    keys: set[str] = set()
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        in_kornia = frame.f_globals.get("__name__") == AugmentationSequential.__module__
        if in_kornia and isinstance(caller := frame.f_locals.get("self"), AugmentationSequential):
            keys |= {key.name for key in caller.transform_op.data_keys or ()}
    return keys
