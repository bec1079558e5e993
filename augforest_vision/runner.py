"""Taking each kind of image to a back end, and back."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from augforest.devices import to_device
from augforest.policy.ops import Op, UnsuitableOpError
from augforest.policy.paths import FIRST_TREE, Floats, PathSampler
from augforest.policy.uniforms import Uniforms
from augforest_vision import checks
from augforest_vision.backends.compiled import batches, memory
from augforest_vision.backends.compiled.bands import Raster
from augforest_vision.backends.compiled.memory import paint_at as paint
from augforest_vision.backends.compiled.painting import CHECKED_IMAGES
from augforest_vision.backends.compiled.rasters import (
    NUMPY_TYPES,
    raster_of_array,
    raster_of_picture,
    raster_of_tensor,
)
from augforest_vision.custom import may_move_pixels
from augforest_vision.device.turns import run_on_torch
from augforest_vision.ops import OPS, RGB_FAMILY, STEP_COUNTS
from augforest_vision.pairing import PreviousImage, partners_in
from augforest_vision.recording import record
from augforest_vision.steps import ARGUMENTS, CALL, COLUMNS, KIND, PAIR, Programs
from augforest_vision.style import Style, Targets

# The images' programs, a bit for each kind of step in them, and the images' trees.
Drawn: TypeAlias = tuple[Programs, int, NDArray[np.int64]]

_PAIRS, _CALLS = 1 << PAIR, 1 << CALL


class Runner:
    """A plain class, because attributes of an `nn.Module` are slow to read.

    `styles` has an entry for each of the sampler's trees. A method that is not given `drawn` draws
    from the first.
    """

    def __init__(
        self, sampler: PathSampler[Op], uniforms: Uniforms, styles: Sequence[Style]
    ) -> None:
        self.styles = styles
        self.uniforms = uniforms
        self._sampler = sampler
        self._columns = [np.array([style.columns(kind) for style in styles]) for kind in Targets]
        self._white_levels = np.array([style.white_level for style in styles], np.float32)
        longest = max((STEP_COUNTS.get(op.name, 1) for op in sampler.ops), default=0)
        self._room = longest * sampler.depth + 1
        self._need_rgb = [op for op in sampler.ops if op.family == RGB_FAMILY]
        self._may_move = [op for op in sampler.ops if may_move_pixels(op)]
        self._check_on_device = checks.DeviceValueCheck()
        self._previous = PreviousImage() if OPS["sample_pairing"] in sampler.ops else None

    def draw(
        self,
        uniforms: Floats,
        height: int,
        width: int,
        trees: NDArray[np.int64] = FIRST_TREE,
        targets: Targets = Targets.NONE,
    ) -> Drawn:
        """A program for each row of `uniforms`, which it writes over."""
        if self._previous and len(uniforms) == 1:
            self._previous.draw = uniforms.item(0)
        programs = np.empty((len(uniforms), self._room, COLUMNS))
        sampler, styles = self._sampler, self._columns[targets]
        kinds = record(
            sampler.table, uniforms, sampler.stride, trees, styles, height, width, programs
        )
        if targets and kinds & _PAIRS:  # The other image's objects would appear unmarked.
            programs[programs[:, :, KIND] == PAIR, ARGUMENTS] = 0
        return programs, kinds, trees

    def check_targets_can_follow(self, trees: NDArray[np.int64] = FIRST_TREE) -> None:
        if self._may_move and (names := self._names_in(trees, self._may_move)):
            raise ValueError(
                f"the op {names[0]!r} may move pixels where masks, boxes and keypoints "
                "cannot follow; if it moves none, register it with moves_pixels=False"
            )

    def picture(self, picture: Image.Image, drawn: Drawn | None = None) -> Image.Image:
        # Converting to an array and back takes longer than most ops, so it is the last resort.
        if raster := raster_of_picture(picture):
            channels, height, width, _, _ = raster
            drawn = drawn or self.draw(self.uniforms.one(), height, width)
            if not drawn[1] and self._may_skip(raster):
                return picture
            picture = memory.with_own_memory(picture)
            if source := memory.address_in(picture):
                result = Image.new("RGB" if channels == 3 else "L", (width, height), None)
                if target := memory.address_in(result):
                    self._alone(drawn, source, target, raster)
                    return result
        result = Image.fromarray(self.array(np.asarray(picture), drawn))
        return result.copy() if result.readonly else result

    def array(self, array: NDArray[Any], drawn: Drawn | None = None) -> NDArray[Any]:
        shape, dtype = array.shape, array.dtype
        raster = raster_of_array(shape, dtype)
        if raster is None:
            if dtype.kind == "f":
                return self.array(array.astype(np.float32), drawn).astype(dtype)
            (white,) = self._white_levels[drawn[2] if drawn else FIRST_TREE]
            floats = array / white
            checks.check_white_level(floats, white)
            return np.rint(self.array(floats, drawn) * white).astype(dtype)
        drawn = drawn or self.draw(self.uniforms.one(), shape[0], shape[1])
        if not drawn[1] and self._may_skip(raster):
            return array
        array, result = np.ascontiguousarray(array), np.empty(shape, dtype)
        if not self._alone(drawn, memory.address_of(array), memory.address_of(result), raster):
            raise checks.out_of_range(array.min(), array.max())
        return result

    def tensor(self, tensor: Tensor, drawn: Drawn | None = None) -> Tensor:
        shape, dtype = tensor.shape, tensor.dtype
        raster = raster_of_tensor(shape, dtype)
        if raster is None:
            if dtype is not torch.uint16:
                return self.tensor(tensor.float(), drawn).to(dtype)
            levels = self._white_levels[drawn[2] if drawn else FIRST_TREE].reshape(-1, 1, 1, 1)
            levels = levels if len(shape) == 4 else levels[0]
            white = to_device(torch.from_numpy(levels), tensor.device)
            floats = tensor.float() / white
            if floats.is_cpu:  # Elsewhere, the check of floats does it without waiting.
                checks.check_white_level(floats.numpy(), levels)
            return (self.tensor(floats, drawn) * white).round_().minimum(white).to(dtype)
        if not shape[0]:
            return tensor
        if not tensor.is_cpu or tensor.requires_grad or not tensor.data_ptr():
            if len(shape) == 4:
                return self.on_torch(tensor, drawn)
            return self.on_torch(tensor[None], drawn)[0]
        count = shape[0] if len(shape) == 4 else 1
        if drawn is None:
            uniforms = self.uniforms.one() if count == 1 else self.uniforms.many(count)
            drawn = self.draw(uniforms, raster.height, raster.width)
        if not drawn[1] and self._may_skip(raster):
            return tensor
        # NumPy asks for huge pages, which a large batch fills several times faster than torch's.
        if tensor.is_contiguous() or tensor.stride(-3) != 1:
            tensor = tensor.contiguous()
            result = torch.from_numpy(np.empty(shape, NUMPY_TYPES[dtype]))
        else:
            pixels = tensor.movedim(-3, -1).contiguous()
            tensor, raster = pixels.movedim(-1, -3), raster._replace(step=raster.channels)
            result = torch.from_numpy(np.empty(pixels.shape, NUMPY_TYPES[dtype])).movedim(-1, -3)
        if count == 1:
            good = self._alone(drawn, tensor.data_ptr(), result.data_ptr(), raster)
        else:
            good = self._together(drawn, tensor, result.data_ptr(), raster)
        if not good:
            raise checks.out_of_range(tensor.min().item(), tensor.max().item())
        return result

    def on_torch(self, images: Tensor, drawn: Drawn | None = None) -> Tensor:
        count, channels, height, width = images.shape
        programs, kinds, trees = drawn or self.draw(self.uniforms.many(count), height, width)
        self._check_channels(channels, trees)
        self._check_on_device(images)
        partners, rows = images, None
        if self._previous and count == 1:
            partner = self._previous.swap(images[0], bool(kinds & _PAIRS))
            partners, rows = images if partner is None else partner[None], np.zeros(1, np.intp)
        elif kinds & _PAIRS:
            rows = partners_in(trees, count)
        with torch.autocast("cpu" if images.is_meta else images.device.type, enabled=False):
            return run_on_torch(images, programs, self._sampler.numbered, partners, rows)

    def _may_skip(self, raster: Raster) -> bool:
        """Whether an image that drew no step has nothing to be checked or remembered."""
        return raster.depth == 1 and raster.channels in (1, 3) and not self._previous

    def _alone(self, drawn: Drawn, source: int, target: int, raster: Raster) -> bool:
        """Returns whether the image's values were in range."""
        programs, kinds, trees = drawn
        channels, height, width, step, depth = raster
        if channels != 3:
            self._check_channels(channels, trees)
        extra = 0
        if self._previous:
            image = torch.from_numpy(memory.planes_at(source, raster))
            partner = self._previous.swap(image, bool(kinds & _PAIRS))
            extra = 0 if partner is None else partner.data_ptr()
        job = CHECKED_IMAGES
        if not paint(programs, source, target, extra, job, channels, height, width, step, depth):
            if self._previous:  # It must not keep an image that was refused.
                self._previous = PreviousImage()
            return False
        if kinds & _CALLS:
            batches.finish_calls(programs, target, extra, raster, self._sampler.numbered)
        return True

    def _together(self, drawn: Drawn, images: Tensor, target: int, raster: Raster) -> bool:
        programs, kinds, trees = drawn
        self._check_channels(raster.channels, trees)
        extra = 0
        if kinds & _PAIRS:
            in_order = images if raster.step == 1 else images.movedim(1, 3)
            partners = in_order.index_select(0, torch.from_numpy(partners_in(trees, len(images))))
            extra = partners.data_ptr()
        if not batches.paint_in_threads(programs, images.data_ptr(), target, extra, raster):
            return False
        if kinds & _CALLS:
            batches.finish_calls(programs, target, extra, raster, self._sampler.numbered)
        return True

    def _check_channels(self, channels: int, trees: NDArray[np.int64]) -> None:
        odd = self._need_rgb and channels not in (1, 3)
        if odd and (names := self._names_in(trees, self._need_rgb)):
            raise UnsuitableOpError(
                f"{', '.join(names)} needs RGB, but the image has {channels} channels; "
                "drop any alpha channel, or fit a policy on these images"
            )

    def _names_in(self, trees: NDArray[np.int64], ops: list[Op]) -> list[str]:
        own = [self._sampler.own_ops[tree] for tree in set(trees.tolist())]
        return [op.name for op in ops if any(op in others for others in own)]
