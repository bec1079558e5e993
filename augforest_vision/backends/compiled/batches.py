"""Sharing a batch out among threads, and calling users' ops between steps."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import torch

from augforest.policy.ops import Op
from augforest_vision.backends.compiled.bands import Raster, size_of
from augforest_vision.backends.compiled.memory import paint_at as paint
from augforest_vision.backends.compiled.memory import planes_at
from augforest_vision.backends.compiled.painting import CHECKED_IMAGES, IMAGES
from augforest_vision.custom import call_users_op
from augforest_vision.steps import CALL, END, KIND, Programs

# Less work than this is not worth starting a thread for.
_BYTES_FOR_A_THREAD = 2**20


def paint_in_threads(
    programs: Programs, source: int, target: int, partners: int, raster: Raster
) -> bool:
    """`paint` for images, with as many threads as torch may use."""
    job = CHECKED_IMAGES
    count, size = len(programs), size_of(raster)
    threads = min(count * size // _BYTES_FOR_A_THREAD, count, torch.get_num_threads())
    if threads < 2:
        return paint(programs, source, target, partners, job, *raster)

    def paint_part(rows: tuple[int, int]) -> bool:
        at = rows[0] * size
        own = partners and partners + at
        return paint(programs[slice(*rows)], source + at, target + at, own, job, *raster)

    with ThreadPoolExecutor(threads) as pool:
        parts = pairwise(count * part // threads for part in range(threads + 1))
        return all(list(pool.map(paint_part, parts)))


def finish_calls(
    programs: Programs, target: int, partners: int, raster: Raster, ops: Mapping[int, Op]
) -> None:
    """Go on from each program's first user's op, where `paint` stopped."""
    white = 255 if raster.depth == 1 else 1
    for number, kinds in enumerate(programs[:, :, KIND].tolist()):
        at = number * size_of(raster)
        for row in (row for row in range(kinds.index(END)) if kinds[row] == CALL):
            before = torch.from_numpy(planes_at(target + at, raster)).clone()
            image = before[: raster.channels]
            values = call_users_op(ops, programs[number, row], (image.float() / white).contiguous())
            values = values.detach().clamp(0, 1)
            image.copy_(values.mul_(255).round_() if white == 255 else values)
            rest = programs[number : number + 1, row + 1 :]
            own = partners and partners + at
            paint(rest, before.data_ptr(), target + at, own, IMAGES, *raster)
