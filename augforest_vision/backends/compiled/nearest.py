"""Nearest-neighbour warps, which copy pixels of any type."""

import numpy as np

from augforest.jit.compiling import helper
from augforest.jit.pointers import Pointer, after, copy_items, pointer
from augforest_vision.backends.compiled.bands import (
    Raster,
    between,
    f32,
    planes_in,
    rows_in_a_band,
    span_of,
)
from augforest_vision.backends.compiled.positions import locate
from augforest_vision.backends.compiled.shuffles import copy_pixel
from augforest_vision.backends.compiled.steps import MIRRORED, TIE_BREAK, affine_of


@helper
def pick_nearest(
    step: Pointer, raster: Raster, source: Pointer, target: Pointer, blank: Pointer, room: Pointer
) -> None:
    """`blank` is a row of the image in the fill colour, and `room` has three planes of a band."""
    height, width, unit = raster.height, raster.width, raster.step * raster.depth
    rows, span, pitch = rows_in_a_band(raster), span_of(raster), width * unit
    xs, ys, places = room, after(room, span), pointer(after(room, 2 * span), np.uint32)
    a, _, _, c, _, _ = affine_of(step)
    slides = a == 1 and c == 0 and not step[MIRRORED]
    outside = pointer(xs, np.int32)
    for top in range(0, height, rows):
        count = min(rows, height - top) * width
        locate(step, raster, top, count, xs, ys, TIE_BREAK)
        for i in range(count):
            x, y = np.rint(xs[i]), np.rint(ys[i])
            inner_x, inner_y = (
                between(x, f32(0), f32(width - 1)),
                between(y, f32(0), f32(height - 1)),
            )
            places[i] = np.int32(inner_y) * np.int32(width) + np.int32(inner_x)
            outside[i] = (x != inner_x) | (y != inner_y)
        for row in range(count // width):
            # A row crosses the source in a straight line, so only its ends can miss.
            own, left, right = after(places, row * width), 0, width
            while left < right and outside[row * width + left]:
                left += 1
            while left < right and outside[row * width + right - 1]:
                right -= 1
            in_order = slides and left < right and own[right - 1] - own[left] == right - 1 - left
            for plane in range(planes_in(raster)):
                image, fill = after(source, plane * height * pitch), after(blank, plane * pitch)
                result = after(target, (plane * height + top + row) * pitch)
                if left:
                    copy_items(result, fill, left * unit)
                if right < width:
                    copy_items(after(result, right * unit), fill, (width - right) * unit)
                result, run = after(result, left * unit), right - left
                if in_order:
                    copy_items(result, after(image, own[left] * unit), run * unit)
                else:
                    for i in range(run):
                        pixel = after(image, own[left + i] * unit)
                        copy_pixel(after(result, i * unit), pixel, unit)
