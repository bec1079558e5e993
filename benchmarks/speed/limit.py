"""A yardstick: one bare OpenCV call for each fused stage of a path, with nothing left to draw."""

import math
from functools import partial
from itertools import groupby, takewhile

import cv2
import numpy as np

from augforest_vision.backends.compiled import steps
from augforest_vision.transforms.style import Targets

TABLES = {steps.RESCALE, steps.CONTRAST, steps.STRETCH, steps.SOLARIZE, steps.POSTERIZE}


def _warp(step, side):
    affine = steps.from_corner(step[steps.ARGUMENTS : steps.NEAREST], side, side)
    matrix = np.reshape(affine, (2, 3))
    if not (matrix % 1).any():
        return partial(cv2.flip, flipCode=1) if matrix[0, 0] else cv2.transpose
    flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_NEAREST if step[steps.NEAREST] else cv2.INTER_LINEAR)
    border = cv2.BORDER_REFLECT if step[steps.MIRRORED] else cv2.BORDER_CONSTANT
    return partial(cv2.warpAffine, M=matrix, dsize=(side, side), flags=flags, borderMode=border)


def _call_for(step, example):
    """The quickest call that reads and writes what the step does."""
    side, size = len(example), step[steps.ARGUMENTS]
    match step[steps.KIND]:
        case steps.WARP:
            return _warp(step, side)
        case steps.SHARPEN | steps.EDGES:
            return partial(cv2.blur, ksize=(3, 3))
        case steps.BLUR:
            taps = cv2.getGaussianKernel(2 * math.ceil(3 * size) + 1, size, cv2.CV_32F)
            return partial(cv2.sepFilter2D, ddepth=-1, kernelX=taps, kernelY=taps)
        case steps.EQUALIZE:
            levels = cv2.convertScaleAbs(example, alpha=1 if example.itemsize == 1 else 255)
            return lambda image: (cv2.equalizeHist(levels.reshape(side, -1)), image)[1]
        case steps.SATURATE:
            return partial(cv2.transform, m=np.full((3, 3), 1 / 3, np.float32))
        case steps.HUE:
            return partial(cv2.cvtColor, code=cv2.COLOR_RGB2HSV)
        case steps.ERASE:
            return np.copy
        case _:
            return lambda image: cv2.addWeighted(image, 0.9, image, 0, 0)


def contestant(policy, arrays, masks=None):
    """A function and its inputs, for the paths that the policy draws for these arrays."""
    side, runner = len(arrays[0]), policy.runner
    uniforms = runner.uniforms.many(len(arrays))
    targets = Targets.NONE if masks is None else Targets.LOCATIONS
    programs = runner.draw(uniforms, side, side, targets=targets).programs
    jobs = []
    for number, program in enumerate(programs):
        path = list(takewhile(lambda step: step[steps.KIND] != steps.END, program))
        stages = groupby(path, lambda step: step[steps.KIND] in TABLES or object())
        job = [(arrays[number], [_call_for(next(own), arrays[number]) for _, own in stages])]
        if masks is not None:
            warps = [step for step in path if step[steps.KIND] == steps.WARP]
            for step in warps:
                step[steps.NEAREST] = 1
            job.append((masks[number], [_warp(step, side) for step in warps]))
        jobs.append(job)
    return _run, jobs


def _run(job):
    for image, calls in job:
        for call in calls:
            image = call(image)
