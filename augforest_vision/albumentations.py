"""A policy as an albumentations transform. Import this module before `A.load` reads one."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from numpy.typing import NDArray

from augforest.policy import file, loading
from augforest.policy.forest import ForestPolicy
from augforest.policy.uniforms import Uniforms
from augforest_vision import geometry
from augforest_vision.runner import Drawn, Runner
from augforest_vision.style import Targets
from augforest_vision.targets import mask_fills

try:
    # Without this, the import asks PyPI for its latest version.
    with patch.dict(os.environ, NO_ALBUMENTATIONS_UPDATE="1"):
        from albumentations import DualTransform
except ImportError as error:
    raise ImportError(
        'this needs albumentations: pip install "augforest[albumentations]"'
    ) from error

_MASKS = {"mask", "masks", "mask3d", "masks3d"}
_ANGLE, _SCALE = 3, 4


class Policy(DualTransform):
    """What `policy.to_albumentations()` returns. A forest reads `group=` from the call.

    Args:
        policy: The text of a policy file, which `A.save` stores.
    """

    def __init__(self, policy: str, p: float = 1.0) -> None:
        super().__init__(p=p)
        self.policy, self._coin = policy, Uniforms(1)
        self._policy = loading.build(file.document_in(policy.encode()))
        if self._policy.domain != "vision":
            raise ValueError("albumentations takes images; pass an image policy")
        self._trees: list[Any] = [tree for _, tree in self._policy.titled_trees()]

    def should_apply(self, force_apply: bool = False) -> bool:
        if force_apply or self.p in (0, 1):
            return self.p > 0
        with self._generator():
            return self._coin.one().item() < self.p

    def get_params_dependent_on_data(
        self, params: dict[str, Any], data: dict[str, Any]
    ) -> dict[str, Any]:
        kinds = {self._additional_targets.get(k, k) for k, v in data.items() if v is not None}
        with self._generator():
            number = 0
            if isinstance(self._policy, ForestPolicy):
                number = self._policy.route_one(_first_image(data), data.get("group"))
            uniforms = self._trees[number].runner.uniforms.one().tolist()
        targets = Targets.MASKS if kinds & _MASKS else Targets.NONE
        if kinds & {"bboxes", "keypoints"}:
            targets = Targets.LOCATIONS
        if targets:
            self._trees[number].runner.check_targets_can_follow()
        return {"tree": number, "uniforms": uniforms, "targets": int(targets)}

    def apply(self, img: NDArray[Any], **params: Any) -> NDArray[Any]:
        return self._runner(params).array(img, self._drawn(params, img.shape))

    def apply_to_mask(self, mask: NDArray[Any], **params: Any) -> NDArray[Any]:
        if mask.shape[:2] != tuple(params["shape"][:2]):
            raise ValueError(
                f"the mask has {mask.shape[:2]} pixels, and the image not; resize both"
            )
        planes = torch.from_numpy(
            np.require(np.atleast_3d(mask).transpose(2, 0, 1), None, ["C", "W"])
        )
        programs, _, trees = self._drawn(params, mask.shape)
        fills = mask_fills(self._runner(params).styles, trees, 1, planes.dtype)
        planes = geometry.move_masks(planes, programs, fills)
        return planes.numpy().transpose(1, 2, 0).reshape(mask.shape)

    def apply_to_mask3d(self, mask3d: NDArray[Any], **params: Any) -> NDArray[Any]:
        return self.apply_to_masks(mask3d, **params)

    def apply_to_masks3d(self, masks3d: NDArray[Any], **params: Any) -> NDArray[Any]:
        return np.stack([self.apply_to_masks(mask3d, **params) for mask3d in masks3d])

    def apply_to_volumes(self, volumes: NDArray[Any], **params: Any) -> NDArray[Any]:
        return np.stack([self.apply_to_images(volume, **params) for volume in volumes])

    def apply_to_bboxes(self, bboxes: NDArray[Any], **params: Any) -> NDArray[Any]:
        if not len(bboxes):
            return bboxes
        (height, width), result = params["shape"][:2], bboxes.copy()
        sides = np.array([width, height] * 2, np.float64)
        boxes, programs = np.multiply(bboxes[:, :4], sides, order="C"), self._drawn(params)[0]
        geometry.move_boxes(boxes, programs, height, width, True, False)
        result[:, :4] = boxes / sides
        return result

    def apply_to_keypoints(self, keypoints: NDArray[Any], **params: Any) -> NDArray[Any]:
        if not len(keypoints):
            return keypoints
        stages = geometry.stages_of(self._drawn(params)[0], *params["shape"][:2])
        result = keypoints.copy()
        points, angles = keypoints[:, :2].astype(np.float64), keypoints[:, _ANGLE]
        # Angles turn anticlockwise on the screen, where y points down.
        tips = points + np.stack([np.cos(angles), -np.sin(angles)], 1)
        result[:, :2] = points = geometry.move_points(points, stages)
        across, down = (geometry.move_points(tips, stages) - points).T
        result[:, _ANGLE] = np.arctan2(-down, across) % (2 * np.pi)
        result[:, _SCALE] /= np.prod([abs(a * d - b * c) ** 0.5 for a, b, _, c, d, _ in stages])
        return result

    def _drawn(self, params: dict[str, Any], shape: Sequence[int] = ()) -> Drawn:
        height, width = (shape or params["shape"])[:2]
        uniforms, runner = np.array(params["uniforms"]), self._runner(params)
        return runner.draw(uniforms, height, width, targets=Targets(params["targets"]))

    def _runner(self, params: dict[str, Any]) -> Runner:
        return self._trees[params["tree"]].runner

    @contextmanager
    def _generator(self) -> Iterator[None]:
        """Draws come from torch, since albumentations' generators repeat in each worker and epoch.

        So a seed that was given to `Compose` counts only outside workers.
        """
        seeded = self.seed is not None and torch.utils.data.get_worker_info() is None
        with torch.random.fork_rng([], enabled=seeded):
            if seeded:
                torch.default_generator.manual_seed(int(self.random_generator.integers(2**31)))
            yield


def _first_image(data: dict[str, Any]) -> NDArray[Any]:
    depths = {"image": 0, "images": 1, "volume": 1, "volumes": 2}
    name = next(name for name in depths if name in data)
    return np.asarray(data[name])[(0,) * depths[name]]
