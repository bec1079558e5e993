"""albumentations, through its transform classes and through the functions beneath them.

Where its quickest form of an op is not exactly ours (`equalize`), it gets the quickest.
"""

import math
import os
import random

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # Importing it goes online otherwise.

import albucore
import albumentations as A
import cv2
import numpy as np
from albumentations.augmentations.blur import functional as blurring
from albumentations.augmentations.dropout import functional as dropout
from albumentations.augmentations.geometric import functional as geometric
from albumentations.augmentations.pixel import functional as pixel

from benchmarks.peers import walk

SMOOTH = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], np.float32) / 13
CENTRE = np.array([[0, 0, 0], [0, 1, 0], [0, 0, 0]], np.float32)


def functions(side):
    rng = np.random.default_rng(0)
    middle = (side - 1) / 2

    def warp(image, matrix):
        matrix = np.array([*matrix, (0, 0, 1)])
        return geometric.warp_affine(
            image, matrix, cv2.INTER_LINEAR, 0, cv2.BORDER_CONSTANT, (side, side)
        )

    def shift(image, right, down):
        x, y = round(right * side), round(down * side)
        kept = image[max(-y, 0) : side - y, max(-x, 0) : side - x]
        margins = max(y, 0), max(-y, 0), max(x, 0), max(-x, 0)
        return geometric.pad_with_params(kept, *margins, cv2.BORDER_CONSTANT, 0)

    def zoom(image, draw):
        top, left, height, width = walk.crop_box(side, draw())
        kept = image[top : top + height, left : left + width]
        return geometric.resize(kept, (side, side), cv2.INTER_LINEAR)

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
        cv2.randn(values, (0, 0, 0), (255 * draw(),) * 3)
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
        "horizontal_flip": lambda image, draw: albucore.hflip(image),
        "vertical_flip": lambda image, draw: albucore.vflip(image),
        "rotate90": lambda image, draw: geometric.rot90(image, random.randint(1, 3)),
        "translate": lambda image, draw: shift(image, draw(), draw()),
        "translate_x": lambda image, draw: shift(image, draw(), 0),
        "translate_y": lambda image, draw: shift(image, 0, draw()),
        "random_resized_crop": zoom,
        "rotate": lambda image, draw: warp(
            image, cv2.getRotationMatrix2D((middle, middle), draw(), 1)
        ),
        "shear_x": lambda image, draw: warp(image, ((1, -draw(), 0), (0, 1, 0))),
        "shear_y": lambda image, draw: warp(image, ((1, 0, 0), (-draw(), 1, 0))),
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


def transform_for(op, low, high, side):
    """The quickest transform class that does this op, or `None`."""
    span, still = (low, high), (0.0, 0.0)
    degrees = tuple(math.degrees(math.atan(slope)) for slope in span)
    factors = (1 + low, 1 + high)

    def jitter(brightness=(1, 1), contrast=(1, 1), saturation=(1, 1), hue=still):
        return A.ColorJitter(brightness, contrast, saturation, hue, p=1)

    def shift(x, y):
        if low == -high and x == y:
            return A.RandomCrop(side, side, p=1), round(high * side)
        return A.Affine(translate_percent={"x": x, "y": y}, p=1)

    makers = {
        "horizontal_flip": lambda: A.HorizontalFlip(p=1),
        "vertical_flip": lambda: A.VerticalFlip(p=1),
        "rotate90": lambda: A.RandomRotate90(p=1),
        "translate": lambda: shift(span, span),
        "translate_x": lambda: shift(span, still),
        "translate_y": lambda: shift(still, span),
        "random_resized_crop": lambda: A.RandomResizedCrop((side, side), (1 - high, 1 - low)),
        "rotate": lambda: A.Rotate(span, p=1),
        "shear_x": lambda: A.Affine(shear={"x": degrees, "y": still}, p=1),
        "shear_y": lambda: A.Affine(shear={"x": still, "y": degrees}, p=1),
        # Its "contrast" is a plain gain, which is PIL's brightness.
        "brightness": lambda: A.RandomBrightnessContrast(still, span, p=1),
        "contrast": lambda: jitter(contrast=factors),
        "color": lambda: jitter(saturation=factors),
        "hue": lambda: jitter(hue=span),
        "color_distortion": lambda: jitter(
            *[(1 - 0.8 * high, 1 + 0.8 * high)] * 3, (-0.2 * high, 0.2 * high)
        ),
        "grayscale": lambda: A.ToGray(p=1),
        "autocontrast": lambda: A.AutoContrast(method="pil", p=1),
        "equalize": lambda: A.Equalize(p=1),
        "invert": lambda: A.InvertImg(p=1),
        "solarize": lambda: A.Solarize(span, p=1),
        "posterize": lambda: A.Posterize((min(round(low), 7), min(round(high), 7)), p=1),
        "gaussian_blur": lambda: A.GaussianBlur(0, (max(low, 1e-3), high), p=1),
        "gaussian_noise": lambda: A.GaussNoise(span, p=1),
        "cutout": lambda: A.CoarseDropout((1, 1), span, span, p=1),
    }
    return makers[op]() if op in makers else None


def with_functions(root, side):
    return walk.per_sample(root, walk.from_functions(functions(side)))


def with_transforms(root, side):
    """Each transform is called directly, which is quicker than through `A.Compose`."""
    from_function = walk.from_functions(functions(side))

    def build(op, low, high):
        transform = transform_for(op, low, high, side)
        if transform is None:  # It has no class for PIL's sharpness, or for Sobel.
            return from_function(op, low, high)
        if isinstance(transform, tuple):
            crop, margin = transform
            pad = A.Pad(margin, p=1)
            return lambda image: crop(**pad(image=image))["image"]
        return lambda image: transform(image=image)["image"]

    return walk.per_sample(root, build)
