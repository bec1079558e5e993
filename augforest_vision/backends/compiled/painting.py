"""Running programs on images and masks, a pass at a time."""

from typing import NamedTuple

import numpy as np

from augforest.jit.compiling import helper, kernel, spliced
from augforest.jit.pointers import (
    Pointer,
    after,
    aligned,
    allocate,
    copy_items,
    pointer,
    release,
    touch,
)
from augforest_vision.backends.compiled import (
    bilinear,
    filters,
    measures,
    moves,
    nearest,
    pointwise,
)
from augforest_vision.backends.compiled.bands import (
    Raster,
    band_at,
    f32,
    fill_of,
    planes_in,
    read,
    rows_in_a_band,
    size_of,
    span_of,
    write,
)
from augforest_vision.backends.compiled.steps import (
    CALL,
    COLUMNS,
    END,
    FIRST_POINTWISE,
    KIND,
    LAST_TO_READ_AROUND,
    NEAREST,
    PAIR,
    SLACK,
    WARP,
    Programs,
    affine_of,
)

# The jobs of `paint`. At its `extra` address, images have their partners, and masks their fills.
CHECKED_IMAGES, IMAGES, MASKS = range(3)

_LOWEST, _HIGHEST = f32(-SLACK), f32(1 + SLACK)


class _Room(NamedTuple):
    """Floats to work in. A step that has no partner may use that band for something else."""

    band: Pointer
    partner: Pointer
    maps: Pointer
    warp: Pointer


@helper
def _room_for(raster: Raster, mask: bool) -> tuple[Pointer, _Room]:
    """The memory to release, and its parts. A mask needs no band, but a row of fill."""
    span = span_of(raster)
    band = 0 if mask else raster.channels * span
    maps = band + max(band, (size_of(raster) // raster.height // 64 + 1) * 16)
    warp = maps + raster.channels * measures.LEVELS
    memory = allocate(4 * (warp + bilinear.ROOM * span + 2 * band))
    floats = pointer(aligned(memory), f32)
    return memory, _Room(floats, after(floats, band), after(floats, maps), after(floats, warp))


@spliced
def _paint_one(
    step: Pointer,
    raster: Raster,
    source: Pointer,
    target: Pointer,
    extra: Pointer,
    room: _Room,
    mask: bool,
) -> None:
    size, painted = size_of(raster), False
    while step[KIND] != END and (mask or step[KIND] != CALL):
        kind, image = step[KIND], target if painted else source
        if mask and kind != WARP:
            step = after(step, COLUMNS)
            continue
        whole = kind == WARP and moves.moves_whole_pixels(step, raster)
        copies = kind == WARP and (whole or mask or step[NEAREST] != 0)
        # A step that reads other pixels cannot work in place, and some warps want another layout.
        layout = bilinear.as_words(raster) if kind == WARP and not copies else raster
        apart = (painted and kind <= LAST_TO_READ_AROUND) or layout != raster or raster.width == 1
        spare = allocate(size_of(layout) + 4 if apart else 0)
        if apart:
            _convert(raster, image, layout, aligned(spare), room)
            image = aligned(spare)
        elif kind == WARP and not (whole and affine_of(step)[0]):
            # Scattered reads of an image that is not in the cache take several times as long.
            touch(image, size)
        if copies:
            blank = pointer(room.partner, np.uint8)
            _fill_row(step, raster, blank, extra, mask)
            if whole:
                moves.move(step, raster, image, target, blank)
            else:
                nearest.pick_nearest(step, raster, image, target, blank, room.warp)
            step = after(step, COLUMNS)
        else:
            step = _pass(step, raster, image, target, extra, room)
        release(spare)
        painted = True
    if not painted:
        copy_items(target, source, size)


@spliced
def _pass(
    head: Pointer, raster: Raster, image: Pointer, target: Pointer, partner: Pointer, room: _Room
) -> Pointer:
    """One step and the pointwise ones that follow it. Returns the next."""
    kind, rows, span, step = head[KIND], rows_in_a_band(raster), span_of(raster), head
    filtered = WARP < kind <= LAST_TO_READ_AROUND
    lines = allocate(4 * filters.floats_in(filters.ring_at(room.band, head, raster)) * filtered)
    ring = filters.ring_at(pointer(aligned(lines), f32), head, raster)
    if LAST_TO_READ_AROUND < kind < FIRST_POINTWISE:
        whole = band_at(room.band, span, rows * raster.width, raster)
        measures.measure(head, raster, image, whole, room.maps, room.partner)
    for top in range(0, raster.height, rows):
        first, count = top * raster.width, min(rows, raster.height - top) * raster.width
        band = band_at(room.band, span, count, raster)
        beside = band_at(room.partner, span, count, raster)
        if kind == WARP:
            bilinear.interpolate(head, raster, image, top, band, room.warp)
        elif filtered:
            filters.filter_rows(head, raster, image, top, band, ring)
        else:
            if measures.needs_floats(head, raster):
                read(raster, image, first, band)
            if kind < FIRST_POINTWISE:
                measures.remap(head, raster, image, first, band, room.maps, room.partner)
        step = head if kind >= FIRST_POINTWISE else after(head, COLUMNS)
        while step[KIND] >= FIRST_POINTWISE:
            if step[KIND] == PAIR:
                read(raster, partner, first, beside)
            pointwise.apply(step, raster, first, band, beside)
            step = after(step, COLUMNS)
        write(raster, target, first, band)
    release(lines)
    return step


@spliced
def _convert(raster: Raster, image: Pointer, layout: Raster, copy: Pointer, room: _Room) -> None:
    """Copy an image into a layout, and put a zero word after it."""
    pixels, count = raster.height * raster.width, rows_in_a_band(raster) * raster.width
    if layout == raster:
        copy_items(copy, image, size_of(raster))
    else:
        for first in range(0, pixels, count):
            band = band_at(room.band, span_of(raster), min(count, pixels - first), raster)
            read(raster, image, first, band)
            write(layout, copy, first, band)
    for i in range(4):
        copy[size_of(layout) + i] = 0


@helper
def _fill_row(step: Pointer, raster: Raster, blank: Pointer, given: Pointer, mask: bool) -> None:
    """A row of the image in the fill colour, or in the value given for a mask."""
    unit = raster.step * raster.depth
    pitch = raster.width * unit
    for plane in range(planes_in(raster)):
        row = after(blank, plane * pitch)
        for part in range(raster.step):
            if mask:
                copy_items(after(row, part * raster.depth), given, raster.depth)
            elif raster.depth == 1:
                row[part] = fill_of(step, plane + part, raster) if part < raster.channels else 255
            else:
                pointer(row, f32)[part] = fill_of(step, plane + part, raster)
        done = unit
        while done < pitch:
            copy_items(after(row, done), row, min(done, pitch - done))
            done *= 2


@helper
def _in_range(values: Pointer, count: int) -> bool:
    inside = True
    for i in range(count):
        inside &= (values[i] >= _LOWEST) & (values[i] <= _HIGHEST)
    return inside


@kernel("f8[:, :, ::1], i8, i8, i8, i8, i8, i8, i8, i8, i8", nogil=True)
def paint(
    programs: Programs,
    source: int,
    target: int,
    extra: int,
    job: int,
    channels: int,
    height: int,
    width: int,
    step: int,
    depth: int,
) -> bool:
    """Run each program, up to any user's op, from one address to another.

    Returns false, and stops, if an image that it checks has a value outside [0, 1].
    """
    raster, mask = Raster(channels, height, width, step, depth), job == MASKS
    size, checked = size_of(raster), job == CHECKED_IMAGES and depth == 4
    memory, room = _room_for(raster, mask)
    good = True
    for number in range(len(programs)):
        at = number * size
        if checked and not _in_range(pointer(source + at, f32), size // 4):
            good = False
            break
        program = after(pointer(programs, np.float64), number * programs.shape[1] * COLUMNS)
        before, result = pointer(source + at, np.uint8), pointer(target + at, np.uint8)
        own = pointer(extra + (number * depth if mask else at), np.uint8)
        _paint_one(program, raster, before, result, own, room, mask)
    release(memory)
    return good
