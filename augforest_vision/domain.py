"""Images, as the core sees them. Importing this module loads no image library but PIL."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from types import MappingProxyType
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from augforest.data.domain import FitDomain, SearchHints
from augforest.lazy import imported
from augforest.policy.node import Node
from augforest.transforms import Tree
from augforest_vision import checks
from augforest_vision.policies import SHIPPED


def _five_up_to(largest: float) -> list[float]:
    return [round(largest * step / 5, 4) for step in range(1, 6)]


# AutoAugment's 16 ops over its ranges. Three take no magnitude, so their five options coincide.
_PAPER_MAGNITUDES: dict[str, Sequence[float | None]] = {
    **dict.fromkeys(["shear_x", "shear_y"], _five_up_to(0.3)),
    **dict.fromkeys(["translate_x", "translate_y"], _five_up_to(150 / 331)),
    "rotate": _five_up_to(30),
    **dict.fromkeys(["autocontrast", "invert", "equalize"], (None,) * 5),
    "solarize": [0.8, 0.6, 0.4, 0.2, 0.0],
    "posterize": [8, 7, 6, 5, 4],
    **dict.fromkeys(["contrast", "color", "brightness", "sharpness"], _five_up_to(0.9)),
    "cutout": _five_up_to(60 / 331),
    "sample_pairing": _five_up_to(0.4),
}


@dataclass(frozen=True)
class Vision:
    """Inputs are (C, H, W) tensors: uint8, uint16 or float32."""

    white_level: int = checks.DEEP_WHITE

    paper_space = tuple(Node(op, m) for op, sizes in _PAPER_MAGNITUDES.items() for m in sizes)
    shipped = SHIPPED
    hints = SearchHints(
        settings={"padding_mode": "symmetric"},
        symmetries=["horizontal_flip", "vertical_flip", "rotate90"],
        usual_ops=["translate"],
        family_sets=[{"tone", "colour"}, {"tone", "colour", "texture", "occlusion"}],
        required_lead=-1.0,
        mixed_precision=True,
        value_range=(0, 1),
    )
    networks = MappingProxyType[str, Any]({})
    ops = imported("augforest_vision.ops:OPS")
    tree_type = imported("augforest_vision:TreeTransform")
    forest = imported("augforest_vision:ForestTransform")
    groupers = imported("augforest_vision.groupers:GROUPERS")
    viewer = imported("augforest_vision.viewer")
    _moving_targets = imported("augforest_vision.transforms.samples:TARGET_TYPES")
    read_folder = imported("augforest_vision.datasets.folders:read_folder")

    def fitted(self, inputs: Iterable[Any]) -> "Vision":
        deep = takewhile(lambda image: image.dtype == torch.uint16, inputs)
        brightest = max((int(image.numpy().max()) for image in deep), default=checks.DEEP_WHITE)
        return Vision(checks.white_level_of(brightest))

    def fixed_policies(self, item: Tensor, objective: str) -> dict[str, Tree[Any]]:
        from augforest_vision import presets

        if objective == "contrastive":
            fixed = {"SimCLR": presets.simclr(blur=False), "RandAugment": presets.rand_augment()}
        else:
            fixed = {
                "flip and crop": presets.flip_and_crop(),
                "RandAugment": presets.rand_augment(),
                "TrivialAugment": presets.trivial_augment(side=max(item.shape[1:])),
                "AutoAugment": presets.auto_augment(),
            }
        return {name: p.with_settings(white_level=self.white_level) for name, p in fixed.items()}

    def recognises(self, sample: Any) -> bool:
        return (
            isinstance(sample, tuple | list)
            and len(sample) == 2
            and isinstance(sample[0], Image.Image | np.ndarray | Tensor)
        )

    def prepare(
        self, sample: Any, pre_transform: Callable[[Any], Any] | None
    ) -> tuple[Tensor, Any]:
        image, label = (*sample, None)[:2] if isinstance(sample, tuple | list) else (sample, None)
        if isinstance(sample, tuple | list) and len(sample) > 2:
            raise ValueError(f"expected an image and a label, not {len(sample)} values")
        if pre_transform is not None:
            # It may work in place, and the data set may hand out its own storage.
            image = pre_transform(image.clone() if isinstance(image, Tensor) else _copy(image))
        if isinstance(label, Tensor) and not isinstance(label, self._moving_targets):
            label = label.as_subclass(Tensor)  # Libraries such as MONAI have their own types.
        return as_planes(image), label

    def tensors(self, item: Tensor) -> list[Tensor]:
        return [item]

    def collate(self, inputs: Sequence[Tensor]) -> Tensor:
        first = inputs[0]
        for image in inputs:
            if not isinstance(image, Tensor):
                raise TypeError(
                    f"a transform returned {type(image).__name__}; end it with v2.ToImage()"
                )
            if image.shape != first.shape or image.dtype != first.dtype:
                raise ValueError(
                    f"images differ: {tuple(first.shape)} {first.dtype} and {tuple(image.shape)} "
                    f"{image.dtype}; give them one size, type and number of channels, for "
                    "example with pre_transform=v2.Resize((64, 64))"
                )
        return torch.stack(list(inputs))

    def separate(self, batch: Tensor) -> Sequence[Tensor]:
        # Few transforms of other libraries take uint16.
        return (unit_floats(batch) if batch.dtype == torch.uint16 else batch).unbind()

    def model_input(self, batch: Tensor) -> Tensor:
        return unit_floats(batch).contiguous()

    def change(self, before: Tensor, after: Tensor) -> float:
        before, after = unit_floats(before), unit_floats(after)
        return float((after - before).square().mean().sqrt() / before.std().clamp_min(1e-6))

    def transform(self, root: Node, **settings: Any) -> Tree[Any]:
        return self.tree_type(root, **{"white_level": self.white_level, **settings})


def _copy(image: Any) -> Any:
    return image.copy() if isinstance(image, Image.Image | np.ndarray) else image


def unit_floats(batch: Tensor) -> Tensor:
    if batch.dtype == torch.uint16:
        return batch.float() / checks.DEEP_WHITE
    return batch / 255 if batch.dtype == torch.uint8 else batch


def as_planes(image: Any) -> Tensor:
    if isinstance(image, Image.Image):
        checks.check_picture(image.mode, image.size)
        image = np.asarray(image)
    if isinstance(image, np.ndarray):
        checks.check_array(image.shape, image.dtype)
        pixels = np.array(image, image.dtype.newbyteorder("="), order="C")
        image = torch.from_numpy(np.atleast_3d(pixels)).permute(2, 0, 1)
    if not isinstance(image, Tensor) or image.ndim > 3:
        found = tuple(image.shape) if isinstance(image, Tensor) else type(image).__name__
        raise ValueError(f"expected one PIL image, array or (C, H, W) tensor, not {found}")
    checks.check_tensor(image.shape, image.dtype)
    dtype = torch.float32 if image.is_floating_point() else image.dtype
    plain = image.detach().as_subclass(Tensor).cpu()
    planes = plain.to(dtype, copy=True, memory_format=torch.contiguous_format)
    checks.check_values(planes.numpy())
    return planes


VISION: FitDomain = Vision()
