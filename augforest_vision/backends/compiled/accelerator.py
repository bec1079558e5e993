"""Running a policy's draws on NumPy's memory."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from augforest.policy.ops import Op
from augforest.policy.paths import FIRST_TREE, NO_OP, OP, Floats, PathSampler
from augforest_vision.backends import draws
from augforest_vision.backends.compiled import execute, targets
from augforest_vision.backends.compiled.kernels import KERNELS, STEP_COUNTS
from augforest_vision.backends.compiled.recording import NO_KERNEL, record
from augforest_vision.backends.compiled.steps import CALL, COLUMNS, KIND, Programs
from augforest_vision.backends.draws import Draw, Partners, Paths
from augforest_vision.backends.kornia.images import apply_op
from augforest_vision.backends.kornia.images import run as run_on_kornia
from augforest_vision.backends.layouts import Layout
from augforest_vision.ops import BUILT_IN
from augforest_vision.ops.definition import GEOMETRIC, ImageOp, Kind

# These skip Numba's check of the arguments' types, which takes a tenth of a 32 px image's time.
# Each array that they get is given its type and made contiguous, here or in `Runner.draw`.
_record, _execute = (k.get_overload(*k.signatures) for k in cast(Any, (record, execute.run)))
# Less work than this is not worth starting a thread for.
_BYTES_FOR_A_THREAD = 2**20


class Accelerator:
    """`ops` are the sampler's, with users' ops adapted."""

    move_points, move_boxes = staticmethod(targets.move_points), staticmethod(targets.move_boxes)

    def __init__(self, sampler: PathSampler[Op], ops: Sequence[ImageOp]) -> None:
        self._table, self._stride, self._axes = sampler.table, sampler.stride, sampler.axes
        self._ops = np.array([*map(_kernel_and_flags, ops), (NO_KERNEL, 0)], np.int64)
        self._room = sampler.depth * max([1, *(STEP_COUNTS.get(op.name, 1) for op in ops)]) + 1

    def draw(
        self,
        uniforms: Floats,
        height: int,
        width: int,
        settings: Floats,
        trees: NDArray[np.int64] = FIRST_TREE,
        walked: bool = False,
    ) -> Draw:
        programs = np.empty((len(uniforms), self._room, COLUMNS))
        table, stride, axes, ops = self._table, self._stride, self._axes, self._ops
        flags = _record(
            table, trees, uniforms, stride, axes, walked, ops, settings, height, width, programs
        )
        return Draw(uniforms, trees, settings, height, width, programs, flags)

    def run(
        self,
        programs: Programs,
        pixels: NDArray[Any],
        layout: Layout,
        partners: Partners | None,
        job: int = execute.CHECKED_IMAGES,
    ) -> NDArray[Any] | None:
        """New pixels of the same shape, or `None` if a float lies outside [0, 1]."""
        result = np.empty(pixels.shape, pixels.dtype)
        source, target = pixels.ravel(), result.ravel()
        if layout.itemsize != 1:
            source, target = source.view(np.uint8), target.view(np.uint8)
        extra = execute.NO_PARTNERS
        if partners is not None:
            images = partners.images if layout.stride == 1 else partners.images.movedim(1, 3)
            extra = images.numpy()[partners.rows].ravel().view(np.uint8)
        if len(programs) == 1:
            good = _execute(programs, source, target, extra, job, *layout)
        else:
            good = _execute_in_threads(programs, (source, target, extra), job, layout)
        return result if good else None

    def run_with_kornia(
        self,
        draw: Draw,
        paths: Paths,
        pixels: NDArray[Any],
        layout: Layout,
        partners: Partners | None,
    ) -> NDArray[Any] | None:
        """As `run`, for paths on which some ops have no kernel. The two back ends take turns."""
        pending, job = paths.numbers != NO_OP, execute.CHECKED_IMAGES
        lacking = pending & (self._ops[paths.numbers, 0] == NO_KERNEL)
        mixed_in = partners and Partners(partners.images[:, : layout.channels], partners.rows)
        if len(pending) == 1 and not draw.flags & draws.UNCOMPILED_WARP:
            # Sorting paths into groups would take several times as long as one small image.
            result = self.run(draw.programs, pixels, layout, partners)
            (stops,) = (draw.programs[0, :, KIND] == CALL).nonzero()
            for level, stop in zip(lacking[0].nonzero()[0], stops, strict=False):
                if result is not None:
                    images, op = _tensor_on(result, layout), paths.ops[paths.numbers[0, level]]
                    own = apply_op(images, op, paths.arguments[:, level], paths.settings, mixed_in)
                    images.copy_(own.detach())
                    result = self.run(
                        draw.programs[:, stop + 1 :], result, layout, partners, execute.IMAGES
                    )
            return result
        # A resampling is not split: if one of its warps has no kernel, all of them go to kornia.
        lacking = ((paths.stages[:, :, None] == paths.stages[:, None]) & lacking[:, None]).any(2)
        rows = draw.rows.copy()
        while pending.any():
            now = pending & ~np.logical_or.accumulate(pending & lacking, 1)
            rows[:, OP :: self._stride] = np.where(now, paths.numbers, NO_OP)
            pending = pending & ~now
            part = self.draw(rows, draw.height, draw.width, draw.settings, draw.trees, walked=True)
            if (result := self.run(part.programs, pixels, layout, partners, job)) is None:
                return None
            pixels, job = result, execute.IMAGES
            now = pending & ~np.logical_or.accumulate(pending & ~lacking, 1)
            with torch.no_grad():
                run_on_kornia(_tensor_on(pixels, layout), paths.only(now), mixed_in, in_place=True)
            pending = pending & ~now
        return pixels

    def move_masks(self, masks: Tensor, programs: Programs, fills: Tensor) -> Tensor:
        if masks.dtype is torch.bfloat16:  # NumPy has no such type.
            moved = self.move_masks(masks.view(torch.int16), programs, fills.view(torch.int16))
            return moved.view(torch.bfloat16)
        given = masks.numpy()
        result, (height, width) = np.empty(given.shape, given.dtype), given.shape[-2:]
        source, target, extra = (a.ravel().view(np.uint8) for a in (given, result, fills.numpy()))
        layout = given.size // (len(programs) * height * width), height, width, 1, given.itemsize
        _execute(programs, source, target, extra, execute.MASKS, *layout)
        return torch.from_numpy(result)


def _kernel_and_flags(op: ImageOp) -> tuple[int, int]:
    """The op's position in `KERNELS`, and what a draw with it holds."""
    warps = op.kind in GEOMETRIC
    flags = draws.ANY_OP | warps * draws.WARP | (op.kind is Kind.MIXING) * draws.MIX
    if op.name in KERNELS and op is BUILT_IN[op.name]:
        return list(KERNELS).index(op.name), flags
    return NO_KERNEL, flags | draws.UNCOMPILED | warps * draws.UNCOMPILED_WARP


def _tensor_on(pixels: NDArray[Any], layout: Layout) -> Tensor:
    return torch.from_numpy(layout.planes(pixels)[:, : layout.channels])


def _execute_in_threads(
    programs: Programs, arrays: Sequence[NDArray[np.uint8]], job: int, layout: Layout
) -> bool:
    """`execute.run` for a batch, with as many threads as torch may use."""
    count, size = len(programs), len(arrays[0]) // len(programs)
    threads = min(count * size // _BYTES_FOR_A_THREAD, count, torch.get_num_threads())

    def execute_part(rows: tuple[int, int]) -> bool:
        source, target, extra = (array[rows[0] * size : rows[1] * size] for array in arrays)
        return execute.run(programs[slice(*rows)], source, target, extra, job, *layout)

    if threads < 2:
        return execute_part((0, count))
    with ThreadPoolExecutor(threads) as pool:
        parts = pairwise(count * part // threads for part in range(threads + 1))
        return all(list(pool.map(execute_part, parts)))
