"""Warps that move whole pixels, of any type: flips, quarter turns and shifts."""

from typing import Any, NamedTuple

import numpy as np

from augforest.jit.compiling import helper, inlined, loop, spliced
from augforest.jit.intrinsics import copy_range, prefetch
from augforest_vision.backends.compiled import shuffles
from augforest_vision.backends.compiled.bands import Bytes, Step, planes_in
from augforest_vision.backends.compiled.shuffles import BLOCK, LONG_BLOCK
from augforest_vision.backends.compiled.steps import MIRRORED, affine_of, from_corner
from augforest_vision.backends.layouts import Layout

# A longer shift might not fit in an integer.
_LONGEST_SHIFT = 2**31
_PREFETCHED_BYTES = 2048
_IN_ORDER = np.arange(BLOCK)


class _Axis(NamedTuple):
    """Index i on an axis of the result shows index `start + sign * i` on one of the source."""

    start: int
    sign: int
    side: int
    stride: int


class Patch(NamedTuple):
    """A rectangle of the result, with the index of its first source pixel and the strides there."""

    rows: int
    columns: int
    start: int
    down: int
    across: int


@helper
def moves_whole_pixels(step: Step, layout: Layout) -> bool:
    a, b, x0, c, d, y0 = from_corner(affine_of(step), layout.height, layout.width)
    square = (b == c == 0 and abs(a) == abs(d) == 1) or (a == d == 0 and abs(b) == abs(c) == 1)
    whole_shift = x0 == np.floor(x0) and y0 == np.floor(y0)
    return square and whole_shift and abs(x0) + abs(y0) < _LONGEST_SHIFT


@loop
def move(step: Step, layout: Layout, source: Bytes, target: Bytes, blank: Bytes) -> None:
    """`blank` is a row of the image in the fill colour."""
    height, width, unit = layout.height, layout.width, layout.stride * layout.itemsize
    a, b, x0, c, d, y0 = from_corner(affine_of(step), height, width)
    mirrored = step[MIRRORED] != 0
    xs, ys = _Axis(int(x0), int(a + b), width, 1), _Axis(int(y0), int(c + d), height, width)
    if a == 0:
        xs, ys = ys, xs
    for plane in range(planes_in(layout)):
        y = 0
        while y < height:
            top, down, rows = _run(ys, y, height, mirrored)
            x = 0
            while x < width:
                left, across, columns = _run(xs, x, width, mirrored)
                image = source
                patch = Patch(rows, columns, plane * height * width + top + left, down, across)
                if not (down and across):
                    image, patch = blank, Patch(rows, columns, plane * width, 0, 1)
                _copy(target, (plane * height + y) * width + x, width, image, patch, unit)
                x += columns
            y += rows


@inlined
def _run(axis: _Axis, first: int, stop: int, mirrored: bool) -> tuple[int, int, int]:
    """The offset, stride and length of the run from `first` to the next border of the source.

    Outside the source, the stride is 0.
    """
    index, sign, side = axis.start + axis.sign * first, axis.sign, axis.side
    if mirrored:
        index %= 2 * side
        if index >= side:
            index, sign = 2 * side - 1 - index, -sign
    passed = index if sign > 0 else side - 1 - index
    if 0 <= index < side:
        return index * axis.stride, sign * axis.stride, min(side - passed, stop - first)
    return 0, 0, min(-passed, stop - first) if passed < 0 else stop - first


@spliced
def _copy(target: Bytes, to: int, width: int, source: Bytes, patch: Patch, unit: int) -> None:
    """Copy a patch to the pixel `to`. The last block of a row or column overlaps the one before."""
    rows, columns, start, down, across = patch
    if across == 1:
        for y in range(rows):
            read, written = start + y * down, to + y * width
            copy_range(target, written * unit, source, read * unit, columns * unit)
    elif across == -1 and columns >= BLOCK and unit in shuffles.REVERSIBLE:
        length = LONG_BLOCK if unit == 1 and columns >= LONG_BLOCK else BLOCK
        ahead = 1 + _PREFETCHED_BYTES // (width * unit)
        for y in range(rows):
            # The CPU does not predict reads that go backwards in each row.
            prefetch(source, (start + (y + ahead) * down - columns) * unit, columns * unit)
            for left in range(0, columns, length):
                x = min(left, columns - length)
                read, written = start + y * down - (x + length - 1), to + y * width + x
                shuffles.reverse_block(target, written * unit, source, read * unit, unit, length)
    elif abs(down) == 1 and min(rows, columns) >= BLOCK and unit in shuffles.TRANSPOSABLE:
        # A block is read forwards, so it is written bottom up where the source runs backwards.
        last, pitch = (BLOCK - 1, -width * unit) if down < 0 else (0, width * unit)
        for top in range(0, rows, BLOCK):
            y = min(top, rows - BLOCK) + last
            for left in range(0, columns, BLOCK):
                x = min(left, columns - BLOCK)
                read, written = (start + y * down + x * across) * unit, (to + y * width + x) * unit
                shuffles.transpose_block(target, written, pitch, source, read, across * unit, unit)
    else:
        for x in range(0, columns, BLOCK):
            strip = Patch(rows, min(BLOCK, columns - x), start + x * across, down, across)
            gather(target, to + x, width, source, strip, _IN_ORDER, unit)


@spliced
def gather(
    target: Bytes, to: int, width: int, source: Bytes, patch: Patch, places: Any, unit: int
) -> None:
    """Copy a patch pixel by pixel. Column x comes from `places[x]` strides across the source."""
    # With a constant size, a pixel takes one or two moves instead of a call.
    if unit == 1:
        _gather(target, to, width, source, patch, places, 1)
    elif unit == 3:
        _gather(target, to, width, source, patch, places, 3)
    elif unit == 4:
        _gather(target, to, width, source, patch, places, 4)
    elif unit == 8:
        _gather(target, to, width, source, patch, places, 8)
    elif unit == 12:
        _gather(target, to, width, source, patch, places, 12)
    else:
        _gather(target, to, width, source, patch, places, unit)


@inlined
def _gather(
    target: Bytes, to: int, width: int, source: Bytes, patch: Patch, places: Any, unit: int
) -> None:
    for y in range(patch.rows):
        for x in range(patch.columns):
            read = patch.start + y * patch.down + places[x] * patch.across
            copy_range(target, (to + y * width + x) * unit, source, read * unit, unit)
