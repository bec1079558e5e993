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
from augforest_vision.backends.compiled.bands import Bytes, Floats, Raster, Step, f32, size_of
from augforest_vision.backends.compiled.steps import (
    END,
    FIRST_POINTWISE,
    KIND,
    LAST_TO_READ_AROUND,
    WARP,
    Programs,
)

# The jobs of `execute`. The first also checks that floats lie in [0, 1].
CHECKED_IMAGES, IMAGES, MASKS = range(3)
NO_PARTNERS = np.empty(0, np.uint8)

_LOWEST, _HIGHEST = f32(-steps.SLACK), f32(1 + steps.SLACK)
_BYTES = readable("u1", 1)


class _Scratch(NamedTuple):
    band: Floats
    spare: Floats  # the partner's band, a row in the fill colour, or a band's 8-bit levels
    maps: Floats  # for `statistics`
    warp: Floats


@spliced
def _scratch_for(raster: Raster, mask: bool) -> tuple[Bytes, _Scratch]:
    """The memory to release, and its parts. A mask needs no band."""
    span = bands.span_of(raster)
    band = 0 if mask else raster.channels * span
    row = (size_of(raster) // raster.height // CACHE_LINE + 1) * CACHE_LINE // 4
    maps = band + max(band, row)
    warp = maps + raster.channels * statistics.LEVELS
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
    program: Programs, raster: Raster, arrays: tuple[Bytes, ...], scratch: _Scratch, mask: bool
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
        whole = kind == WARP and whole_pixels.moves_whole_pixels(step, raster)
        copies = kind == WARP and (whole or mask or step[steps.NEAREST] != 0)
        layout = bilinear.as_words(raster) if kind == WARP and not copies else raster
        # A step that reads other pixels cannot work in place, and some warps want another layout.
        in_place = written and kind <= LAST_TO_READ_AROUND
        needs_copy = in_place or layout != raster or raster.width == 1
        if needs_copy:
            # The extra bytes are the zeros that `bilinear.interpolate` needs.
            memory, copy = _aligned(size_of(layout) + 4)
            _convert(raster, image, layout, copy, values)
            image = copy
        elif kind == WARP and not (whole and step[steps.ARGUMENTS]):
            # Scattered reads are several times slower if the image is not in the cache. The sum
            # is stored only to keep the compiler from removing the reads.
            warp[0] = image[::CACHE_LINE].sum()
        if copies:
            blank = spare.view(np.uint8)
            _fill_row(step, raster, blank, extra, mask)
            if whole:
                whole_pixels.move(step, raster, image, target, blank)
            else:
                nearest.pick_nearest(step, raster, image, target, blank, warp)
            row += 1
        else:
            row = _pass(program, row, raster, (image, target, extra), scratch)
        if needs_copy:
            release(memory)
        written = True
    if not written:
        copy_range(target, 0, source, 0, len(source))


@spliced
def _pass(
    program: Programs, row: int, raster: Raster, arrays: tuple[Bytes, ...], scratch: _Scratch
) -> int:
    """Run one step and the pointwise ones after it, band by band. Returns the next step's row."""
    (image, target, partner), (values, spare, maps, work) = arrays, scratch
    head, pixels, levels = program[row], raster.height * raster.width, spare.view(np.uint8)
    kind, count, span = head[KIND], bands.pixels_in_a_band(raster), bands.span_of(raster)
    start = stop = row if kind >= FIRST_POINTWISE else row + 1
    while program[stop, KIND] >= FIRST_POINTWISE:
        stop += 1
    filtered = WARP < kind <= LAST_TO_READ_AROUND
    if filtered:
        memory, buffer = _aligned(4 * filters.buffer_size(head, raster))
        work = buffer.view(f32)
    if LAST_TO_READ_AROUND < kind < FIRST_POINTWISE:
        for first in range(0, pixels, count):
            band = bands.band_of(raster, first, min(count, pixels - first), values, span)
            if statistics.needs_floats(head, raster):
                bands.read(image, band)
            statistics.accumulate(head, image, band, maps, levels)
        statistics.make_maps(head, raster, maps)
    for first in range(0, pixels, count):
        band = bands.band_of(raster, first, min(count, pixels - first), values, span)
        beside = bands.band_of(raster, first, band.size, spare, span)
        if kind == WARP:
            bilinear.interpolate(head, image, band, work)
        elif filtered:
            filters.filter_rows(head, image, band, work)
        else:
            if statistics.needs_floats(head, raster):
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
def _convert(raster: Raster, image: Bytes, layout: Raster, copy: Bytes, values: Floats) -> None:
    """Copy an image into a layout, and fill the rest of `copy` with zeros."""
    pixels, count = raster.height * raster.width, bands.pixels_in_a_band(raster)
    if layout == raster:
        copy_range(copy, 0, image, 0, size_of(raster))
    else:
        for first in range(0, pixels, count):
            size, span = min(count, pixels - first), bands.span_of(raster)
            bands.read(image, bands.band_of(raster, first, size, values, span))
            bands.write(copy, bands.band_of(layout, first, size, values, span))
    for i in range(size_of(layout), len(copy)):
        copy[i] = 0


@loop
def _fill_row(step: Step, raster: Raster, blank: Bytes, given: Bytes, mask: bool) -> None:
    """Make `blank` a row of the image in the fill colour, or of a mask in its `given` value."""
    unit = raster.step * raster.depth
    pitch = raster.width * unit
    for plane in range(bands.planes_in(raster)):
        row = blank[plane * pitch :]
        for part in range(raster.step):
            fill = bands.fill_of(step, plane + part, raster) if part < raster.channels else f32(255)
            if mask:
                copy_range(row, 0, given, 0, raster.depth)
            elif raster.depth == 1:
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
def _check(programs: Programs, raster: Raster, sizes: tuple[int, int, int], mask: bool) -> None:
    """Refuse what would take an index outside the arrays, which have these `sizes`."""
    channels, height, width, step, depth = raster
    known = depth in (1, 4) and (step in (1, channels) or (channels, step, depth) == (3, 4, 1))
    if min(raster) < 1 or max(height, width) >= 2**15 or not (step == 1 if mask else known):
        raise ValueError("the kernels do not know this layout of an image")
    (source, target, extra), size = sizes, len(programs) * size_of(raster)
    fits = extra == len(programs) * depth if mask else extra in (0, size)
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
def execute(
    programs: Programs,
    source: Bytes,
    target: Bytes,
    extra: Bytes,
    job: int,
    channels: int,
    height: int,
    width: int,
    step: int,
    depth: int,
) -> bool:
    """Run each program on its image, up to the first user's op, from `source` into `target`.

    The arrays hold the images' bytes. `extra` holds each mask's fill, or each image's partner for
    `sample_pairing`, or `NO_PARTNERS`. Returns false, and stops, at a checked value outside [0, 1].
    """
    raster, mask = Raster(channels, height, width, step, depth), job == MASKS
    _check(programs, raster, (len(source), len(target), len(extra)), mask)
    size, checked = size_of(raster), job == CHECKED_IMAGES and depth == 4
    extra_size = depth if mask else size
    memory, scratch = _scratch_for(raster, mask)
    good = True
    for i in range(len(programs)):
        image, result = source[i * size : (i + 1) * size], target[i * size : (i + 1) * size]
        if checked and not _in_range(image):
            good = False
            break
        own = extra[i * extra_size : (i + 1) * extra_size]
        _run_program(programs[i], raster, (image, result, own), scratch, mask)
    release(memory)
    return good
