"""Taking each kind of image and target to a back end, and back."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from augforest.lazy import LazyModule
from augforest.policy.ops import Op, UnsuitableOpError
from augforest.policy.paths import ARGUMENTS, CHOICE, FIRST_TREE, OP, Floats, PathSampler, walk
from augforest.policy.uniforms import Uniforms
from augforest_vision import checks
from augforest_vision.backends.draws import MIX, UNCOMPILED, UNCOMPILED_WARP, Draw, Partners, Paths
from augforest_vision.backends.kornia import resampling
from augforest_vision.backends.kornia.images import run as run_on_kornia
from augforest_vision.backends.layouts import (
    Layout,
    in_host_memory,
    layout_of_array,
    layout_of_picture,
    layout_of_tensor,
)
from augforest_vision.custom import as_image_op, may_move_pixels
from augforest_vision.ops.color import RGB_FAMILY
from augforest_vision.ops.definition import Kind, send
from augforest_vision.transforms.pairing import PreviousImage, partners_in
from augforest_vision.transforms.style import Style, Targets

if TYPE_CHECKING:
    from augforest_vision.backends.compiled.accelerator import Accelerator

_compiled = LazyModule("augforest_vision.backends.compiled.accelerator")


class Runner:
    """Does the work of a tree's or a forest's transform, whose own attributes are slow to read.

    `styles` has an entry for each of the sampler's trees. A method that is given no `draw` makes
    one from the first tree.
    """

    def __init__(
        self, sampler: PathSampler[Op], uniforms: Uniforms, styles: Sequence[Style]
    ) -> None:
        self.styles = styles
        self.uniforms = uniforms
        self._sampler = sampler
        self._ops = list(map(as_image_op, sampler.ops))
        self._settings = [np.array([s.numbers(kind) for s in styles], float) for kind in Targets]
        self._plain = self._settings[Targets.NONE]
        self._white_levels = np.array([style.white_level for style in styles], np.float32)
        self._need_rgb = [op for op in sampler.ops if op.family == RGB_FAMILY]
        self._may_move = [op for op in sampler.ops if may_move_pixels(op)]
        self._bending = [op for op in self._ops if op.kind is Kind.DISPLACEMENT]
        self._check_on_device = checks.DeviceValueCheck()
        mixes = any(op.kind is Kind.MIXING for op in self._ops)
        self._previous = PreviousImage() if mixes else None

    @cached_property
    def _accelerator(self) -> "Accelerator":
        return _compiled.Accelerator(self._sampler, self._ops)

    def draw(
        self,
        uniforms: Floats,
        height: int,
        width: int,
        trees: NDArray[np.int64] = FIRST_TREE,
        targets: Targets = Targets.NONE,
        compiled: bool = True,
    ) -> Draw:
        """A path for each row of `uniforms`, which it writes over."""
        uniforms = np.ascontiguousarray(uniforms, np.float64)
        trees = np.ascontiguousarray(trees, np.int64)
        if uniforms.shape[1:] != (self._sampler.width,) or trees.ndim != 1:
            raise ValueError("these parameters were drawn by another policy; replay with that one")
        if compiled:
            return self._accelerator.draw(uniforms, height, width, self._settings[targets], trees)
        walk(self._sampler.table, trees, uniforms.T, self._sampler.stride, self._sampler.axes)
        return Draw(uniforms, trees, self._settings[targets], height, width)

    def paths(self, draw: Draw) -> Paths:
        levels = draw.rows.reshape(-1, self._sampler.depth, self._sampler.stride)
        numbers, arguments = levels[:, :, OP].astype(np.intp), levels[:, :, ARGUMENTS:]
        settings = draw.settings[draw.trees + np.zeros(len(levels), np.intp)]
        return Paths(self._ops, numbers, arguments, settings, draw.height, draw.width)

    def check_targets_can_follow(self, boxes: bool, trees: NDArray[np.int64] = FIRST_TREE) -> None:
        if self._may_move and (names := self._names_in(trees, self._may_move)):
            raise ValueError(
                f"the op {names[0]!r} may move pixels where masks, boxes and keypoints "
                "cannot follow; if it moves none, register it with moves_pixels=False"
            )
        if boxes and self._bending and (names := self._names_in(trees, self._bending)):
            raise UnsuitableOpError(
                f"the op {names[0]!r} bends straight lines, so boxes cannot follow; "
                "remove it from the policy, or pass masks and take the boxes from those"
            )

    def picture(self, picture: Image.Image, draw: Draw | None = None) -> Image.Image:
        picture.load()  # Some formats change their size or mode when they are read.
        mode, size = picture.mode, picture.size
        if (layout := layout_of_picture(mode, size)) is None:
            return Image.fromarray(self.array(np.asarray(picture), draw)).copy()
        draw = draw or self._accelerator.draw(self.uniforms.one(), size[1], size[0], self._plain)
        if not draw.flags and not self._previous:
            return picture
        # Pillow keeps RGB in four bytes, and copies those several times faster than three.
        raw_mode = "RGBX" if mode == "RGB" else mode
        pixels = np.frombuffer(picture.tobytes("raw", raw_mode), np.uint8)
        pixels = self._on_host(draw, pixels, layout)
        result = Image.new(mode, size, None)
        result.frombytes(pixels.data, "raw", raw_mode)
        return result

    def array(self, array: NDArray[Any], draw: Draw | None = None) -> NDArray[Any]:
        shape, dtype = array.shape, array.dtype
        if (layout := layout_of_array(shape, dtype)) is None:
            if dtype.kind == "f":
                return self.array(array.astype(np.float32), draw).astype(dtype)
            (white,) = self._white_levels[draw.trees if draw else FIRST_TREE]
            floats = array / white
            checks.check_white_level(floats, white)
            return np.rint(self.array(floats, draw) * white).astype(dtype)
        draw = draw or self._accelerator.draw(self.uniforms.one(), shape[0], shape[1], self._plain)
        if not draw.flags and self._may_skip(layout):
            return array
        return self._on_host(draw, np.asarray(array), layout)

    def tensor(self, tensor: Tensor, draw: Draw | None = None) -> Tensor:
        shape, dtype = tensor.shape, tensor.dtype
        if (layout := layout_of_tensor(shape, dtype)) is None:
            if dtype is not torch.uint16:
                return self.tensor(tensor.float(), draw).to(dtype)
            levels = self._white_levels[draw.trees if draw else FIRST_TREE].reshape(-1, 1, 1, 1)
            levels = levels if len(shape) == 4 else levels[0]
            floats = tensor.float() / (white := send(levels, tensor))
            if floats.is_cpu:  # Elsewhere, the check of floats does it without waiting.
                checks.check_white_level(floats.numpy(), levels)
            return (self.tensor(floats, draw) * white).round_().minimum(white).to(dtype)
        if not shape[0]:
            return tensor
        try:
            pixels = tensor.numpy()
        except (RuntimeError, TypeError):  # It is on a device, needs gradients or is being traced.
            pixels = None
        if pixels is None or (draw and draw.programs is None):
            batched = len(shape) == 4
            result = self.on_kornia(tensor if batched else tensor[None], draw)
            return result if batched else result[0]
        if draw is None:
            uniforms = self.uniforms.one() if len(shape) == 3 else self.uniforms.many(shape[0])
            draw = self._accelerator.draw(uniforms, layout.height, layout.width, self._plain)
        if not draw.flags and self._may_skip(layout):
            return tensor
        if tensor.is_contiguous() or tensor.stride(-3) != 1:
            return torch.from_numpy(self._on_host(draw, pixels, layout))
        pixels, layout = np.moveaxis(pixels, -3, -1), layout._replace(stride=layout.channels)
        return torch.from_numpy(self._on_host(draw, pixels, layout)).movedim(-1, -3)

    def on_kornia(self, images: Tensor, draw: Draw | None = None) -> Tensor:
        count, channels, height, width = images.shape
        draw = draw or self.draw(self.uniforms.many(count), height, width, compiled=False)
        self._check_channels(channels, draw.trees)
        self._check_on_device(images)
        return run_on_kornia(images, self.paths(draw), self._partners(images, draw))

    def move_masks(self, masks: Tensor, draw: Draw, fills: Tensor) -> Tensor:
        """(N, ..., H, W) masks of any type, by nearest neighbour. N may be left out if it is 1.

        `fills` is on the CPU, and has a value of the masks' type for each of N.
        """
        if not masks.numel():
            return masks
        if draw.flags & UNCOMPILED_WARP or not in_host_memory(masks):
            return resampling.move_masks(masks, self.paths(draw), fills)
        return self._accelerator.move_masks(masks, draw.programs, fills)

    def move_points(self, points: NDArray[Any], draw: Draw) -> Floats:
        """One image's (..., 2) points, where (0, 0) is the centre of the top left pixel."""
        flat = np.array(points, np.float64, order="C").reshape(-1, 2)
        if draw.flags & UNCOMPILED_WARP:
            flat = resampling.move_points(torch.from_numpy(flat)[None], self.paths(draw)).numpy()
        else:
            self._accelerator.move_points(flat, draw.programs, draw.height, draw.width)
        return flat.reshape(points.shape)

    def move_boxes(self, boxes: Floats, draw: Draw, clip_between: bool, clip_at_end: bool) -> None:
        """One image's (N, 4) upright XYXY boxes, in place."""
        if draw.flags & UNCOMPILED_WARP:
            resampling.move_boxes(boxes, self.paths(draw), clip_between, clip_at_end)
        else:
            size = draw.height, draw.width
            self._accelerator.move_boxes(boxes, draw.programs, *size, clip_between, clip_at_end)

    def _may_skip(self, layout: Layout) -> bool:
        """Whether an image that drew no op has nothing to be checked or remembered."""
        return layout.itemsize == 1 and layout.channels in (1, 3) and not self._previous

    def _on_host(self, draw: Draw, pixels: NDArray[Any], layout: Layout) -> NDArray[Any]:
        if layout.channels != 3:
            self._check_channels(layout.channels, draw.trees)
        partners = None
        if self._previous:
            planes = layout.planes(np.require(pixels, None, ["C", "W"]))
            partners = self._partners(torch.from_numpy(planes), draw)
        if draw.flags & UNCOMPILED:
            result = self._accelerator.run_with_kornia(
                draw, self.paths(draw), pixels, layout, partners
            )
        else:
            result = self._accelerator.run(draw.programs, pixels, layout, partners)
        if result is None:
            self._previous = self._previous and PreviousImage()  # It must forget this image.
            raise checks.out_of_range(pixels.min(), pixels.max())
        return result

    def _partners(self, images: Tensor, draw: Draw) -> Partners | None:
        # Beside targets there are none, since the other image's objects would appear unmarked.
        if not self._previous or draw.settings is not self._plain:
            return None
        if len(images) > 1:
            wanted = draw.flags & MIX
            return Partners(images, partners_in(draw.trees, len(images))) if wanted else None
        partner = self._previous.swap(images[0], draw.rows.item(CHOICE), bool(draw.flags & MIX))
        return None if partner is None else Partners(partner[None], np.zeros(1, np.intp))

    def _check_channels(self, channels: int, trees: NDArray[np.int64]) -> None:
        odd = self._need_rgb and channels not in (1, 3)
        if odd and (names := self._names_in(trees, self._need_rgb)):
            raise UnsuitableOpError(
                f"{', '.join(names)} needs RGB, but the image has {channels} channels; "
                "drop any alpha channel, or fit a policy on these images"
            )

    def _names_in(self, trees: NDArray[np.int64], ops: Sequence[Op]) -> list[str]:
        own = [self._sampler.own_ops[tree] for tree in set(trees.tolist())]
        return [op.name for op in ops if any(op in others for others in own)]
