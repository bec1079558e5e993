"""The kernel that runs programs on images and masks."""

from typing import NamedTuple

import numpy as np

from augforest.jit.compiling import helper, inlined, kernel, loop, readable, spliced
from augforest.jit.intrinsics import CACHE_LINE, allocate, copy_range, release
from augforest_vision.backends.compiled import (
    bands,
    bilinear,
    filters,
    nearest,
    pointwise,
    statistics,
    steps,
    whole_pixels,
)
from augforest_vision.backends.compiled.bands import Bytes, Floats, Step, f32, size_of
from augforest_vision.backends.compiled.steps import END, FIRST_POINTWISE, KIND, WARP, Programs
from augforest_vision.backends.layouts import Layout
from augforest_vision.checks import SLACK

# The jobs of `run`. The first also checks that floats lie in [0, 1].
CHECKED_IMAGES, IMAGES, MASKS = range(3)
NO_PARTNERS = np.empty(0, np.uint8)

_LOWEST, _HIGHEST = f32(-SLACK), f32(1 + SLACK)
_BYTES = readable("u1", 1)


class _Scratch(NamedTuple):
    band: Floats
    spare: Floats  # the partner's band, a row in the fill colour, or a band's 8-bit levels
    maps: Floats  # for `statistics`
    warp: Floats


@spliced
def _scratch_for(layout: Layout, mask: bool) -> tuple[Bytes, _Scratch]:
    """The memory to release, and its parts. A mask needs no band."""
    span = bands.span_of(layout)
    band = 0 if mask else layout.channels * span
    row = (size_of(layout) // layout.height // CACHE_LINE + 1) * CACHE_LINE // 4
    maps = band + max(band, row)
    warp = maps + layout.channels * statistics.LEVELS
    memory, own = _aligned(4 * (warp + bilinear.SCRATCH_PLANES * span + 2 * band))
    floats = own.view(f32)
    return memory, _Scratch(floats[:band], floats[band:maps], floats[maps:warp], floats[warp:])


@inlined
def _aligned(size: int) -> tuple[Bytes, Bytes]:
    """The memory to release, and `size` bytes of it that start on a cache line."""
    memory = allocate(size + CACHE_LINE)
    start = -np.intp(memory.ctypes.data) % CACHE_LINE
    return memory, memory[start : start + size]


@spliced
def _run_program(
    program: Programs, layout: Layout, arrays: tuple[Bytes, ...], scratch: _Scratch, mask: bool
) -> None:
    (source, target, extra), (values, spare, _, warp) = arrays, scratch
    row, written = 0, False
    while program[row, KIND] != END and (mask or program[row, KIND] != steps.CALL):
        step = program[row]
        kind = step[KIND]
        if mask and kind != WARP:
            row += 1
            continue
        image = target if written else source
        whole = kind == WARP and whole_pixels.moves_whole_pixels(step, layout)
        copies = kind == WARP and (whole or mask or step[steps.NEAREST] != 0)
        wanted = bilinear.as_words(layout) if kind == WARP and not copies else layout
        # A step that reads other pixels cannot work in place, and some warps want another layout.
        in_place = written and kind <= steps.LAST_FILTER
        needs_copy = in_place or wanted != layout or layout.width == 1
        if needs_copy:
            # The extra bytes are the zeros that `bilinear.interpolate` needs.
            memory, copy = _aligned(size_of(wanted) + 4)
            _convert(layout, image, wanted, copy, values)
            image = copy
        elif kind == WARP and not (whole and step[steps.ARGUMENTS]):
            # Scattered reads are several times slower if the image is not in the cache. The sum
            # is stored only to keep the compiler from removing the reads.
            warp[0] = image[::CACHE_LINE].sum()
        if copies:
            blank = spare.view(np.uint8)
            _fill_row(step, layout, blank, extra, mask)
            if whole:
                whole_pixels.move(step, layout, image, target, blank)
            else:
                nearest.pick_nearest(step, layout, image, target, blank, warp)
            row += 1
        else:
            row = _pass(program, row, layout, (image, target, extra), scratch)
        if needs_copy:
            release(memory)
        written = True
    if not written:
        copy_range(target, 0, source, 0, len(source))


@spliced
def _pass(
    program: Programs, row: int, layout: Layout, arrays: tuple[Bytes, ...], scratch: _Scratch
) -> int:
    """Run one step and the pointwise ones after it, band by band. Returns the next step's row."""
    (image, target, partner), (values, spare, maps, work) = arrays, scratch
    head, pixels, levels = program[row], layout.height * layout.width, spare.view(np.uint8)
    kind, count, span = head[KIND], bands.pixels_in_a_band(layout), bands.span_of(layout)
    start = stop = row if kind >= FIRST_POINTWISE else row + 1
    while program[stop, KIND] >= FIRST_POINTWISE:
        stop += 1
    filtered = WARP < kind <= steps.LAST_FILTER
    if filtered:
        memory, buffer = _aligned(4 * filters.buffer_size(head, layout))
        work = buffer.view(f32)
    if steps.LAST_FILTER < kind < FIRST_POINTWISE:
        for first in range(0, pixels, count):
            band = bands.band_of(layout, first, min(count, pixels - first), values, span)
            if statistics.needs_floats(head, layout):
                bands.read(image, band)
            statistics.accumulate(head, image, band, maps, levels)
        statistics.make_maps(head, layout, maps)
    for first in range(0, pixels, count):
        band = bands.band_of(layout, first, min(count, pixels - first), values, span)
        beside = bands.band_of(layout, first, band.size, spare, span)
        if kind == WARP:
            bilinear.interpolate(head, image, band, work)
        elif filtered:
            filters.filter_rows(head, image, band, work)
        else:
            if statistics.needs_floats(head, layout):
                bands.read(image, band)
            if kind < FIRST_POINTWISE:
                statistics.remap(head, image, band, maps, levels)
        for later in range(start, stop):
            if program[later, KIND] == steps.PAIR:
                bands.read(partner, beside)
            pointwise.apply(program[later], band, beside)
        bands.write(target, band)
    if filtered:
        release(memory)
    return stop


@spliced
def _convert(layout: Layout, image: Bytes, wanted: Layout, copy: Bytes, values: Floats) -> None:
    """Copy an image into a layout, and fill the rest of `copy` with zeros."""
    pixels, count = layout.height * layout.width, bands.pixels_in_a_band(layout)
    if wanted == layout:
        copy_range(copy, 0, image, 0, size_of(layout))
    else:
        for first in range(0, pixels, count):
            size, span = min(count, pixels - first), bands.span_of(layout)
            bands.read(image, bands.band_of(layout, first, size, values, span))
            bands.write(copy, bands.band_of(wanted, first, size, values, span))
    for i in range(size_of(wanted), len(copy)):
        copy[i] = 0


@loop
def _fill_row(step: Step, layout: Layout, blank: Bytes, given: Bytes, mask: bool) -> None:
    """Make `blank` a row of the image in the fill colour, or of a mask in its `given` value."""
    unit = layout.stride * layout.itemsize
    pitch = layout.width * unit
    for plane in range(bands.planes_in(layout)):
        row = blank[plane * pitch :]
        for part in range(layout.stride):
            fill = bands.fill_of(step, plane + part, layout) if part < layout.channels else f32(255)
            if mask:
                copy_range(row, 0, given, 0, layout.itemsize)
            elif layout.itemsize == 1:
                row[part] = fill
            else:
                row.view(f32)[part] = fill
        done = unit
        while done < pitch:
            copy_range(row, done, row, 0, min(done, pitch - done))
            done *= 2


@loop
def _in_range(image: Bytes) -> bool:
    values, inside = image.view(f32), True
    for i in range(len(values)):
        inside &= (values[i] >= _LOWEST) & (values[i] <= _HIGHEST)
    return inside


@helper
def _check(programs: Programs, layout: Layout, sizes: tuple[int, int, int], mask: bool) -> None:
    """Refuse what would take an index outside the arrays, which have these `sizes`."""
    channels, height, width, stride, itemsize = layout
    padded_rgb = (channels, stride, itemsize) == (3, 4, 1)
    known = padded_rgb or (itemsize in (1, 4) and stride in (1, channels))
    if min(layout) < 1 or max(height, width) >= 2**15 or not (stride == 1 if mask else known):
        raise ValueError("the kernels do not know this layout of an image")
    (source, target, extra), size = sizes, len(programs) * size_of(layout)
    fits = extra == len(programs) * itemsize if mask else extra in (0, size)
    if not (fits and source == target == size and programs.shape[2] == steps.COLUMNS):
        raise ValueError("an array's size does not match the layout and the programs")
    for i in range(len(programs)):
        for row in range(programs.shape[1]):
            if programs[i, row, KIND] == END:
                break
            if programs[i, row, KIND] == steps.PAIR and not extra:
                raise ValueError("sample_pairing needs partners")
        else:
            raise ValueError("a program has no end")


# Counting references to slices makes every image slower, so `_nrt` turns that off, here and in all
# that this calls. `np.empty` needs the counting, so scratch arrays come from `allocate`.
@kernel(f"f8[:, :, ::1], {_BYTES}, u1[::1], {_BYTES}{', i8' * 6}", nogil=True, _nrt=False)
def run(
    programs: Programs,
    source: Bytes,
    target: Bytes,
    extra: Bytes,
    job: int,
    channels: int,
    height: int,
    width: int,
    stride: int,
    itemsize: int,
) -> bool:
    """Run each program, up to its first op without a kernel, from `source` into `target`.

    The arrays hold the images' bytes. `extra` holds each mask's fill, or each image's partner for
    `sample_pairing`, or `NO_PARTNERS`. Returns false, and stops, at a checked value outside [0, 1].
    """
    layout, mask = Layout(channels, height, width, stride, itemsize), job == MASKS
    _check(programs, layout, (len(source), len(target), len(extra)), mask)
    size, checked = size_of(layout), job == CHECKED_IMAGES and itemsize == 4
    extra_size = itemsize if mask else size
    memory, scratch = _scratch_for(layout, mask)
    good = True
    for i in range(len(programs)):
        image, result = source[i * size : (i + 1) * size], target[i * size : (i + 1) * size]
        if checked and not _in_range(image):
            good = False
            break
        own = extra[i * extra_size : (i + 1) * extra_size]
        _run_program(programs[i], layout, (image, result, own), scratch, mask)
    release(memory)
    return good
