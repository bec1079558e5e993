"""The ops that have a kernel: for each name, the steps that do what the op's definition does."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from augforest.jit.compiling import helper
from augforest_vision.backends.compiled import steps
from augforest_vision.ops import BUILT_IN, geometric
from augforest_vision.ops.color import SOLARIZE_MARGIN, jitters
from augforest_vision.ops.definition import Frame, Kind
from augforest_vision.ops.mixing import cutout_span

# Each is a kind of step and four arguments.
Steps: TypeAlias = tuple[tuple[int, float, float, float, float], ...]


@helper
def step(kind: int, first: float = 0.0, second: float = 0.0) -> Steps:
    return ((kind, first, second, 0.0, 0.0),)


def _distort(frame: Frame, strength: float, a: float, b: float, c: float, d: float) -> Steps:
    light, spread, vivid, turns = jitters(strength, a, b, c, d)
    tone = step(steps.RESCALE, 1 + light) + step(steps.CONTRAST, 1 + spread)
    return tone + step(steps.SATURATE, 1 + vivid) + step(steps.HUE, turns)


def _cut_out(frame: Frame, share: float, x: float, y: float) -> Steps:
    top, bottom = cutout_span(frame.height, share, y)
    left, right = cutout_span(frame.width, share, x)
    return ((steps.ERASE, top, left, bottom, right),)


# Each takes a `Frame` and the op's arguments.
KERNELS: dict[str, Callable[..., Any]] = {
    "brightness": lambda _, change: step(steps.RESCALE, 1 + change),
    "contrast": lambda _, change: step(steps.CONTRAST, 1 + change),
    "autocontrast": lambda _: step(steps.STRETCH),
    "equalize": lambda _: step(steps.EQUALIZE),
    "invert": lambda _: step(steps.RESCALE, -1.0, 1.0),
    "solarize": lambda _, threshold: step(steps.SOLARIZE, threshold - SOLARIZE_MARGIN),
    "posterize": lambda _, bits: step(steps.POSTERIZE, 2 ** (8 - np.rint(bits))),
    "color": lambda _, change: step(steps.SATURATE, 1 + change),
    "grayscale": lambda _: step(steps.SATURATE, 0.0),
    "hue": lambda _, turns: step(steps.HUE, turns),
    "color_distortion": _distort,
    # PIL's smoothing kernel is 9/13 of the 3x3 mean plus 4/13 of the pixel itself.
    "sharpness": lambda _, change: step(steps.SHARPEN, change * (9 / 13)),
    "gaussian_blur": lambda _, sigma: step(steps.BLUR, sigma),
    "gaussian_noise": lambda _, sigma, seed: step(steps.NOISE, sigma, seed),
    "sobel": lambda _, weight: step(steps.EDGES, weight),
    "cutout": _cut_out,
    "sample_pairing": lambda _, weight: step(steps.PAIR, weight),
}
# The ops that return more than one step.
STEP_COUNTS = {"color_distortion": 4}

# An affine op needs no kernel of its own: its definition is compiled.
for _op in BUILT_IN.values():
    if _op.kind is Kind.AFFINE and _op.function.__module__ == geometric.__name__:
        KERNELS[_op.name] = _op.function
for _function in KERNELS.values():
    helper(_function)
helper(jitters)
helper(cutout_span)
