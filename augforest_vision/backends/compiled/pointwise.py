"""The steps in which each pixel depends on no other. They change a band in place."""

import numpy as np

from augforest.jit.compiling import inlined, loop, spliced
from augforest.jit.draws import normal
from augforest_vision.backends.compiled import bands, steps
from augforest_vision.backends.compiled.bands import Band, Floats, Step, f32, plane_of, quantized
from augforest_vision.backends.compiled.steps import ARGUMENTS, KIND
from augforest_vision.ops.color import LUMA

_RED, _GREEN, _BLUE = map(f32, LUMA)


@loop
def apply(step: Step, band: Band, partner: Band) -> None:
    layout, first = band.layout, band.first
    kind, size, second = step[KIND], step[ARGUMENTS], step[ARGUMENTS + 1]
    if kind == steps.SATURATE and layout.channels == 3:
        _saturate(band, f32(size))
    elif kind == steps.HUE and layout.channels == 3:
        _turn_hue(band, f32(6 * (size - np.floor(size))))
    for channel in range(layout.channels):
        values = plane_of(band, channel)
        if kind == steps.RESCALE:
            rescale(values, band, f32(size), f32(second * band.white))
        elif kind == steps.SOLARIZE:
            threshold = f32(size * band.white)
            for i in range(band.size):
                value = values[i]
                values[i] = quantized(band.white - value if value >= threshold else value, band)
        elif kind == steps.POSTERIZE:
            width = size * band.white / 255
            scale, half_level, height = f32(1 / width), f32(0.5 / size), f32(width)
            for i in range(band.size):
                values[i] = quantized(np.floor(values[i] * scale + half_level) * height, band)
        elif kind == steps.NOISE:
            counter = int(second * 2**53) + channel * layout.height * layout.width + first
            sigma = f32(size * band.white)
            for i in range(band.size):
                values[i] = quantized(values[i] + sigma * normal(counter + i), band)
        elif kind == steps.PAIR:
            others, weight = plane_of(partner, channel), f32(size)
            for i in range(band.size):
                values[i] = quantized(values[i] + weight * (others[i] - values[i]), band)
        elif kind == steps.ERASE:
            box, fill = step[ARGUMENTS:], bands.fill_of(step, channel, layout)
            top, width = first // layout.width, layout.width
            for row in range(max(int(box[0]) - top, 0), min(int(box[2]) - top, band.size // width)):
                for i in range(row * width + int(box[1]), row * width + min(int(box[3]), width)):
                    values[bands.uint(i)] = fill


@inlined
def rescale(values: Floats, band: Band, gain: np.float32, offset: np.float32) -> None:
    for i in range(band.size):
        values[i] = quantized(values[i] * gain + offset, band)


@spliced
def _saturate(band: Band, factor: np.float32) -> None:
    reds, greens, blues = plane_of(band, 0), plane_of(band, 1), plane_of(band, 2)
    for i in range(band.size):
        red, green, blue = reds[i], greens[i], blues[i]
        grey = (_RED * red + _GREEN * green + _BLUE * blue) * (f32(1) - factor)
        reds[i] = quantized(grey + factor * red, band)
        greens[i] = quantized(grey + factor * green, band)
        blues[i] = quantized(grey + factor * blue, band)


@spliced
def _turn_hue(band: Band, sixths: np.float32) -> None:
    """Turning the hue keeps a pixel's highest and lowest value, so no HSV image is needed."""
    reds, greens, blues = plane_of(band, 0), plane_of(band, 1), plane_of(band, 2)
    for i in range(band.size):
        red, green, blue = reds[i], greens[i], blues[i]
        high, low = (red, green) if red > green else (green, red)
        high, low = high if high > blue else blue, low if low < blue else blue
        offset, primary = (blue - red, f32(2)) if green == high else (red - green, f32(4))
        offset, primary = (green - blue, f32(0)) if red == high else (offset, primary)
        chroma = high - low
        hue = primary + sixths + offset / (chroma + f32(1e-20))
        reds[i] = quantized(low + chroma * _hue_weight(hue), band)
        greens[i] = quantized(low + chroma * _hue_weight(hue - f32(2)), band)
        blues[i] = quantized(low + chroma * _hue_weight(hue - f32(4)), band)


@inlined
def _hue_weight(sixths: np.float32) -> np.float32:
    """A primary colour's share of a hue that is `sixths` sixths of a turn away from it."""
    away = abs(sixths - f32(6) * np.rint(sixths * f32(1 / 6)))
    return bands.clamped(f32(2) - away, f32(0), f32(1))
