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

# A kind of step, and four arguments.
Step: TypeAlias = tuple[int, float, float, float, float]

# An affine op's own map is compiled. The functions below return steps.
KERNELS: dict[str, Callable[..., Any]] = {
    name: helper(op.function)
    for name, op in BUILT_IN.items()
    if op.kind is Kind.AFFINE and op.function.__module__ == geometric.__name__
}
# The ops that return more than one step.
STEP_COUNTS = {"color_distortion": 4}

helper(jitters)
helper(cutout_span)


def _kernel_of_op(function: Callable[..., tuple[Step, ...]]) -> Callable[..., tuple[Step, ...]]:
    KERNELS[function.__name__] = helper(function)
    return function


@helper
def one_step(kind: int, first: float, second: float) -> tuple[Step, ...]:
    return ((kind, first, second, 0.0, 0.0),)


@_kernel_of_op
def brightness(frame: Frame, change: float) -> tuple[Step, ...]:
    return one_step(steps.RESCALE, 1 + change, 0.0)


@_kernel_of_op
def contrast(frame: Frame, change: float) -> tuple[Step, ...]:
    return one_step(steps.CONTRAST, 1 + change, 0.0)


@_kernel_of_op
def autocontrast(frame: Frame) -> tuple[Step, ...]:
    return one_step(steps.STRETCH, 0.0, 0.0)


@_kernel_of_op
def equalize(frame: Frame) -> tuple[Step, ...]:
    return one_step(steps.EQUALIZE, 0.0, 0.0)


@_kernel_of_op
def invert(frame: Frame) -> tuple[Step, ...]:
    return one_step(steps.RESCALE, -1.0, 1.0)


@_kernel_of_op
def solarize(frame: Frame, threshold: float) -> tuple[Step, ...]:
    return one_step(steps.SOLARIZE, threshold - SOLARIZE_MARGIN, 0.0)


@_kernel_of_op
def posterize(frame: Frame, bits: float) -> tuple[Step, ...]:
    return one_step(steps.POSTERIZE, 2 ** (8 - np.rint(bits)), 0.0)


@_kernel_of_op
def color(frame: Frame, change: float) -> tuple[Step, ...]:
    return one_step(steps.SATURATE, 1 + change, 0.0)


@_kernel_of_op
def grayscale(frame: Frame) -> tuple[Step, ...]:
    return one_step(steps.SATURATE, 0.0, 0.0)


@_kernel_of_op
def hue(frame: Frame, turns: float) -> tuple[Step, ...]:
    return one_step(steps.HUE, turns, 0.0)


@_kernel_of_op
def color_distortion(
    frame: Frame, strength: float, a: float, b: float, c: float, d: float
) -> tuple[Step, ...]:
    light, spread, vivid, turns = jitters(strength, a, b, c, d)
    tone = brightness(frame, light) + contrast(frame, spread)
    return tone + color(frame, vivid) + hue(frame, turns)


@_kernel_of_op
def sharpness(frame: Frame, change: float) -> tuple[Step, ...]:
    # PIL's smoothing kernel is 9/13 of the 3x3 mean plus 4/13 of the pixel itself.
    return one_step(steps.SHARPEN, change * (9 / 13), 0.0)


@_kernel_of_op
def gaussian_blur(frame: Frame, sigma: float) -> tuple[Step, ...]:
    return one_step(steps.BLUR, sigma, 0.0)


@_kernel_of_op
def gaussian_noise(frame: Frame, sigma: float, seed: float) -> tuple[Step, ...]:
    return one_step(steps.NOISE, sigma, seed)


@_kernel_of_op
def sobel(frame: Frame, weight: float) -> tuple[Step, ...]:
    return one_step(steps.EDGES, weight, 0.0)


@_kernel_of_op
def cutout(frame: Frame, share: float, x: float, y: float) -> tuple[Step, ...]:
    top, bottom = cutout_span(frame.height, share, y)
    left, right = cutout_span(frame.width, share, x)
    return ((steps.ERASE, top, left, bottom, right),)


@_kernel_of_op
def sample_pairing(frame: Frame, weight: float) -> tuple[Step, ...]:
    return one_step(steps.PAIR, weight, 0.0)
