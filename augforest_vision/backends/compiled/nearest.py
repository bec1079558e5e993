"""Nearest-neighbour warps, which copy pixels of any type."""

import numpy as np

from augforest.jit.compiling import loop
from augforest.jit.intrinsics import copy_range
from augforest_vision.backends.compiled import bands
from augforest_vision.backends.compiled.bands import Bytes, Floats, Step, clamped, f32
from augforest_vision.backends.compiled.coordinates import locate
from augforest_vision.backends.compiled.steps import MIRRORED, affine_of
from augforest_vision.backends.compiled.whole_pixels import Patch, gather
from augforest_vision.backends.draws import TIE_BREAK
from augforest_vision.backends.layouts import Layout


@loop
def pick_nearest(
    step: Step, layout: Layout, source: Bytes, target: Bytes, blank: Bytes, scratch: Floats
) -> None:
    """`blank` is a row of the image in the fill colour. `scratch` holds three planes of a band."""
    height, width, unit = layout.height, layout.width, layout.stride * layout.itemsize
    rows, span = bands.pixels_in_a_band(layout) // width, bands.span_of(layout)
    xs, ys, places = scratch, scratch[span:], scratch[2 * span :].view(np.uint32)
    a, _, _, c, _, _ = affine_of(step)
    shifts_rows = a == 1 and c == 0 and not step[MIRRORED]
    outside = xs.view(np.int32)
    for top in range(0, height, rows):
        count = min(rows, height - top) * width
        locate(step, layout, top, count, xs, ys, TIE_BREAK)
        for i in range(count):
            x, y = np.rint(xs[i]), np.rint(ys[i])
            inner_x = clamped(x, f32(0), f32(width - 1))
            inner_y = clamped(y, f32(0), f32(height - 1))
            places[i] = np.int32(inner_y) * np.int32(width) + np.int32(inner_x)
            outside[i] = (x != inner_x) | (y != inner_y)
        for row in range(0, count, width):
            # A row crosses the source in a straight line, so only its ends can lie outside.
            left, right = row, row + width
            while left < right and outside[left]:
                left += 1
            while left < right and outside[right - 1]:
                right -= 1
            inside, run, rest = places[left:], right - left, row + width - right
            in_order = shifts_rows and run > 0 and inside[run - 1] - inside[0] == run - 1
            for plane in range(bands.planes_in(layout)):
                first, fill = plane * height * width, plane * width * unit
                to = first + top * width
                if left > row:
                    copy_range(target, (to + row) * unit, blank, fill, (left - row) * unit)
                if rest:
                    copy_range(target, (to + right) * unit, blank, fill, rest * unit)
                if in_order:
                    start = first + inside[0]
                    copy_range(target, (to + left) * unit, source, start * unit, run * unit)
                else:
                    patch = Patch(1, run, first, 0, 1)
                    gather(target, to + left, width, source, patch, inside, unit)
