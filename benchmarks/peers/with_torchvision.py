"""torchvision's functional ops, which skip the cost of its transform classes."""

import math
import random

import torch
import torchvision.transforms.v2.functional as F
from PIL import Image, ImageFilter

from benchmarks.peers import walk

BILINEAR = F.InterpolationMode.BILINEAR


def functions(side, pil):
    def shift(image, right, down):
        # Cropping past the border pads with black, faster than an affine warp.
        return F.crop(image, -round(down * side), -round(right * side), side, side)

    def shear(image, x, y):
        angles = [math.degrees(math.atan(x)), math.degrees(math.atan(y))]
        return F.affine(image, 0.0, [0, 0], 1.0, angles, BILINEAR, center=[0, 0])

    def quarter_turns(image, draw):
        turns = random.randint(1, 3)
        return F.rotate(image, 90 * turns) if pil else torch.rot90(image, turns, (1, 2))

    def zoom(image, draw):
        box = walk.crop_box(side, draw())
        return F.resized_crop(image, *box, [side, side], BILINEAR, antialias=pil)

    def cutout(image, draw):
        top, left, height, width = walk.square_box(side, draw())
        if not pil:
            return F.erase(image, top, left, height, width, torch.zeros(()))
        image = image.copy()
        image.paste(0, (left, top, left + width, top + height))
        return image

    def blur(image, draw):
        sigma = max(draw(), 1e-3)
        if pil:
            return image.filter(ImageFilter.GaussianBlur(sigma))
        return F.gaussian_blur(image, walk.kernel_size(sigma), sigma)

    def noise(image, draw):
        noisy = F.gaussian_noise(F.pil_to_tensor(image) if pil else image, sigma=draw())
        return Image.fromarray(noisy.permute(1, 2, 0).numpy()) if pil else noisy

    table = {
        "horizontal_flip": lambda image, draw: F.horizontal_flip(image),
        "vertical_flip": lambda image, draw: F.vertical_flip(image),
        "rotate90": quarter_turns,
        "translate": lambda image, draw: shift(image, draw(), draw()),
        "translate_x": lambda image, draw: shift(image, draw(), 0),
        "translate_y": lambda image, draw: shift(image, 0, draw()),
        "random_resized_crop": zoom,
        "rotate": lambda image, draw: F.rotate(image, draw(), BILINEAR),
        "shear_x": lambda image, draw: shear(image, draw(), 0),
        "shear_y": lambda image, draw: shear(image, 0, draw()),
        "brightness": lambda image, draw: F.adjust_brightness(image, 1 + draw()),
        "contrast": lambda image, draw: F.adjust_contrast(image, 1 + draw()),
        "color": lambda image, draw: F.adjust_saturation(image, 1 + draw()),
        "sharpness": lambda image, draw: F.adjust_sharpness(image, 1 + draw()),
        "hue": lambda image, draw: F.adjust_hue(image, draw()),
        "grayscale": lambda image, draw: F.rgb_to_grayscale(image, 3),
        "autocontrast": lambda image, draw: F.autocontrast(image),
        "equalize": lambda image, draw: F.equalize(image),
        "invert": lambda image, draw: F.invert(image),
        "solarize": lambda image, draw: F.solarize(image, draw() * 255),
        "posterize": lambda image, draw: F.posterize(image, round(draw())),
        "gaussian_blur": blur,
        "gaussian_noise": noise,
        "cutout": cutout,
    }
    return table | {"color_distortion": walk.color_distortion(table)}


def on_tensors(root, side):
    return walk.per_image(root, walk.from_functions(functions(side, pil=False)))


def on_pil(root, side):
    return walk.per_image(root, walk.from_functions(functions(side, pil=True)))
