"""A policy as an albumentations transform."""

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
from augforest_vision.backends.draws import Draw
from augforest_vision.transforms.runner import Runner
from augforest_vision.transforms.style import Targets
from augforest_vision.transforms.targets import mask_fills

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

    @classmethod
    def get_class_fullname(cls) -> str:
        """The name in files from `A.save`."""
        return f"augforest_vision.albumentations.{cls.__name__}"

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
            self._trees[number].runner.check_targets_can_follow("bboxes" in kinds)
        return {"tree": number, "uniforms": uniforms, "targets": int(targets)}

    def apply(self, img: NDArray[Any], **params: Any) -> NDArray[Any]:
        return self._runner(params).array(img, self._draw(params, img.shape))

    def apply_to_mask(self, mask: NDArray[Any], **params: Any) -> NDArray[Any]:
        if mask.shape[:2] != tuple(params["shape"][:2]):
            raise ValueError(
                f"the mask has {mask.shape[:2]} pixels, and the image not; resize both"
            )
        planes = torch.from_numpy(
            np.require(np.atleast_3d(mask).transpose(2, 0, 1), None, ["C", "W"])
        )
        runner, draw = self._runner(params), self._draw(params, mask.shape)
        fills = mask_fills(runner.styles, draw.trees, 1, planes.dtype)
        planes = runner.move_masks(planes, draw, fills)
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
        boxes = np.multiply(bboxes[:, :4], sides, order="C")
        self._runner(params).move_boxes(boxes, self._draw(params), True, False)
        result[:, :4] = boxes / sides
        return result

    def apply_to_keypoints(self, keypoints: NDArray[Any], **params: Any) -> NDArray[Any]:
        if not len(keypoints):
            return keypoints
        result, angles = keypoints.copy(), keypoints[:, _ANGLE].astype(np.float64)
        # Angles turn anticlockwise on the screen, where y points down. Two more points, one pixel
        # ahead and one to the side, show how each keypoint is turned and scaled.
        ahead = np.stack([np.cos(angles), -np.sin(angles)], 1)
        triangles = keypoints[:, :2] + np.stack([0 * ahead, ahead, ahead[:, ::-1] * (1, -1)])
        moved = self._runner(params).move_points(triangles, self._draw(params))
        result[:, :2], sides = moved[0], (moved[1:] - moved[0]).transpose(1, 0, 2)
        result[:, _ANGLE] = np.arctan2(-sides[:, 0, 1], sides[:, 0, 0]) % (2 * np.pi)
        result[:, _SCALE] *= np.sqrt(np.abs(np.linalg.det(sides)))
        return result

    def _draw(self, params: dict[str, Any], shape: Sequence[int] = ()) -> Draw:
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
