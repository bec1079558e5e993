"""albumentations, through the functions beneath its transform classes.

Where its quickest form of an op is not exactly ours (`equalize`), it gets the quickest.
"""

import os

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # Importing it goes online otherwise.

import albucore
import cv2
import numpy as np
from albumentations.augmentations.blur import functional as blurring
from albumentations.augmentations.crops import functional as crops
from albumentations.augmentations.dropout import functional as dropout
from albumentations.augmentations.geometric import functional as geometric
from albumentations.augmentations.pixel import functional as pixel

from benchmarks.peers import walk

SMOOTH = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], np.float32) / 13
CENTRE = np.array([[0, 0, 0], [0, 1, 0], [0, 0, 0]], np.float32)


def _rotation(side, degrees):
    return np.array([*cv2.getRotationMatrix2D(((side - 1) / 2,) * 2, degrees, 1), (0, 0, 1)])


def _shearing(x, y):
    return np.array([(1, -x, 0), (-y, 1, 0), (0, 0, 1)])


def image_moves(side, interpolation, padding_mode):
    flags = cv2.INTER_NEAREST if interpolation == "nearest" else cv2.INTER_LINEAR
    border = cv2.BORDER_REFLECT if padding_mode == "symmetric" else cv2.BORDER_CONSTANT

    def warp(image, matrix):
        return geometric.warp_affine(image, matrix, flags, 0, border, (side, side))

    def shift(image, x, y):
        if max(abs(x), abs(y)) >= side:
            return np.zeros_like(image)
        kept = image[max(-y, 0) : side - y, max(-x, 0) : side - x]
        margins = max(y, 0), max(-y, 0), max(x, 0), max(-x, 0)
        return geometric.pad_with_params(kept, *margins, border, 0)

    def zoom(image, top, left, height, width):
        return geometric.resize(image[top : top + height, left : left + width], (side, side), flags)

    return walk.Moves(
        albucore.hflip,
        albucore.vflip,
        geometric.rot90,
        shift,
        zoom,
        lambda image, degrees: warp(image, _rotation(side, degrees)),
        lambda image, x, y: warp(image, _shearing(x, y)),
    )


def box_moves(side):
    """For boxes in shares of the side."""
    size = side, side

    def crop(boxes, top, left, height=side, width=side):
        window = left, top, left + width, top + height
        return crops.crop_bboxes_by_coords(boxes, window, size).clip(0, 1)

    def warp(boxes, matrix):
        moved = geometric.bboxes_affine(
            boxes, matrix, "largest_box", size, cv2.BORDER_CONSTANT, size
        )
        return moved.clip(0, 1)

    return walk.Moves(
        geometric.bboxes_hflip,
        geometric.bboxes_vflip,
        geometric.bboxes_rot90,
        lambda boxes, x, y: crop(boxes, -y, -x),
        crop,
        lambda boxes, degrees: warp(boxes, _rotation(side, degrees)),
        lambda boxes, x, y: warp(boxes, _shearing(x, y)),
    )


def other_ops(side):
    rng = np.random.default_rng(0)

    def sharpness(image, draw):
        change = draw()
        return pixel.convolve(image, CENTRE * (1 + change) - SMOOTH * change)

    def posterize(image, draw):
        bits = round(draw())
        return pixel.posterize(image, bits) if bits < 8 else image

    def blur(image, draw):
        sigma = max(draw(), 1e-3)
        taps = blurring.create_gaussian_kernel_1d(sigma, walk.kernel_size(sigma))
        return pixel.separable_convolve(image, taps)

    def noise(image, draw):
        values = np.empty(image.shape, np.float32)
        cv2.randn(values, (0, 0, 0), ((255 if image.itemsize == 1 else 1) * draw(),) * 3)
        return pixel.add_noise(image, values)

    def cutout(image, draw):
        top, left, height, width = walk.square_box(side, draw())
        return dropout.cutout(image, np.array([[left, top, left + width, top + height]]), 0, rng)

    def sobel(image, draw):
        # It has no such op, so this is bare OpenCV.
        weight = draw()
        edges = cv2.magnitude(
            cv2.Sobel(image, cv2.CV_32F, 1, 0), cv2.Sobel(image, cv2.CV_32F, 0, 1)
        )
        depth = cv2.CV_8U if image.dtype == np.uint8 else cv2.CV_32F
        return cv2.addWeighted(image, 1 - weight, edges, weight / 4, 0, dtype=depth)

    table = {
        "sobel": sobel,
        "brightness": lambda image, draw: pixel.adjust_brightness_torchvision(image, 1 + draw()),
        "contrast": lambda image, draw: pixel.adjust_contrast_torchvision(image, 1 + draw()),
        "color": lambda image, draw: pixel.adjust_saturation_torchvision(image, 1 + draw()),
        "sharpness": sharpness,
        "hue": lambda image, draw: pixel.adjust_hue_torchvision(image, draw()),
        "grayscale": lambda image, draw: pixel.to_gray(image, 3, "weighted_average"),
        "autocontrast": lambda image, draw: pixel.auto_contrast(image, 0, None, "pil"),
        "equalize": lambda image, draw: pixel.equalize(image),
        "invert": lambda image, draw: pixel.invert(image),
        "solarize": lambda image, draw: pixel.solarize(image, draw()),
        "posterize": posterize,
        "gaussian_blur": blur,
        "gaussian_noise": noise,
        "cutout": cutout,
    }
    return table | {"color_distortion": walk.color_distortion(table)}


def for_images(policy, side):
    settings = policy.settings
    moves = image_moves(side, settings["interpolation"], settings["padding_mode"])
    return walk.for_images(policy.root, side, moves, other_ops(side))


def for_targets(policy, side):
    image = image_moves(side, policy.settings["interpolation"], "constant")
    mask = image_moves(side, "nearest", "constant")
    return walk.for_targets(policy.root, side, image, mask, box_moves(side), other_ops(side))
