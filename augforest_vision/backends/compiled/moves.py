"""Warps that move whole pixels, of any type: flips, quarter turns and shifts."""

from typing import NamedTuple

import numpy as np

from augforest.jit.compiling import helper, inlined
from augforest.jit.pointers import Pointer, after, copy_items, warm
from augforest_vision.backends.compiled.bands import Raster, planes_in
from augforest_vision.backends.compiled.shuffles import (
    BLOCK,
    LONG_BLOCK,
    REVERSIBLE,
    TRANSPOSABLE,
    copy_pixel,
    reverse_block,
    transpose_block,
)
from augforest_vision.backends.compiled.steps import MIRRORED, affine_of, from_corner

# A longer shift might not fit in an integer.
_FAR = 2**31
# How many bytes ahead rows are asked for.
_AHEAD = 2048


class _Axis(NamedTuple):
    """Place i along an axis of the result shows place `start + way * i` along one of the source."""

    start: int
    way: int
    side: int
    stride: int


class _Patch(NamedTuple):
    """A rectangle of the result, and the bytes from a pixel to the next in its source."""

    rows: int
    columns: int
    down: int
    across: int


@helper
def moves_whole_pixels(step: Pointer, raster: Raster) -> bool:
    a, b, x0, c, d, y0 = from_corner(affine_of(step), raster.height, raster.width)
    square = (b == c == 0 and abs(a) == abs(d) == 1) or (a == d == 0 and abs(b) == abs(c) == 1)
    return square and x0 == np.floor(x0) and y0 == np.floor(y0) and abs(x0) + abs(y0) < _FAR


@helper
def move(step: Pointer, raster: Raster, source: Pointer, target: Pointer, blank: Pointer) -> None:
    """`blank` is a row of the image in the fill colour."""
    height, width, unit = raster.height, raster.width, raster.step * raster.depth
    a, b, x0, c, d, y0 = from_corner(affine_of(step), height, width)
    pitch, mirrored = width * unit, step[MIRRORED] != 0
    xs, ys = _Axis(int(x0), int(a + b), width, unit), _Axis(int(y0), int(c + d), height, pitch)
    if a == 0:
        xs, ys = ys, xs
    for plane in range(planes_in(raster)):
        y = 0
        while y < height:
            top, down, rows = _run(ys, y, height, mirrored)
            x = 0
            while x < width:
                left, across, columns = _run(xs, x, width, mirrored)
                own = after(source, plane * height * pitch + top + left)
                patch = _Patch(rows, columns, down, across)
                if not (down and across):
                    own, patch = after(blank, plane * pitch), _Patch(rows, columns, 0, unit)
                _copy(
                    after(target, (plane * height + y) * pitch + x * unit), pitch, own, patch, unit
                )
                x += columns
            y += rows


@inlined
def _run(axis: _Axis, first: int, stop: int, mirrored: bool) -> tuple[int, int, int]:
    """The offset, stride and length of what is copied in one go. The fill has a stride of 0."""
    place, way, side = axis.start + axis.way * first, axis.way, axis.side
    if mirrored:
        place %= 2 * side
        if place >= side:
            place, way = 2 * side - 1 - place, -way
    ahead = place if way > 0 else side - 1 - place
    if 0 <= place < side:
        return place * axis.stride, way * axis.stride, min(side - ahead, stop - first)
    return 0, 0, min(-ahead, stop - first) if ahead < 0 else stop - first


@inlined
def _copy(target: Pointer, pitch: int, source: Pointer, patch: _Patch, unit: int) -> None:
    rows, columns, down, across = patch
    ahead = 1 + _AHEAD // pitch
    # The last block of a row or column overlaps the one before.
    if across == unit:
        for y in range(rows):
            copy_items(after(target, y * pitch), after(source, y * down), columns * unit)
    elif across == -unit and columns >= BLOCK and unit in REVERSIBLE:
        length = LONG_BLOCK if unit == 1 and columns >= LONG_BLOCK else BLOCK
        for y in range(rows):
            # The CPU foresees no reads that go backwards in each row.
            warm(after(source, (y + ahead) * down - columns * unit), columns * unit)
            for left in range(0, columns, length):
                x = min(left, columns - length)
                own = after(source, y * down - (x + length - 1) * unit)
                reverse_block(after(target, y * pitch + x * unit), own, unit, length)
    elif abs(down) == unit and min(rows, columns) >= BLOCK and unit in TRANSPOSABLE:
        # The source is read forwards, so a block is written upwards where it runs backwards.
        last, onwards = (BLOCK - 1, -pitch) if down < 0 else (0, pitch)
        for top in range(0, rows, BLOCK):
            y = min(top, rows - BLOCK) + last
            for left in range(0, columns, BLOCK):
                x = min(left, columns - BLOCK)
                own = after(source, y * down + x * across)
                transpose_block(after(target, y * pitch + x * unit), onwards, own, across, unit)
    else:
        for left in range(0, columns, BLOCK):
            for y in range(rows):
                for x in range(left, min(left + BLOCK, columns)):
                    own = after(source, y * down + x * across)
                    copy_pixel(after(target, y * pitch + x * unit), own, unit)
