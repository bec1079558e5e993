"""torchvision, through its transform classes and through the functions beneath them."""

import math
import random

import torch
import torchvision.transforms.v2.functional as F
from PIL import Image, ImageFilter
from torchvision.transforms import v2

from benchmarks.peers import walk

BILINEAR = F.InterpolationMode.BILINEAR
ACROSS = torch.tensor([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]) / 4
SOBEL = torch.stack([ACROSS, ACROSS.T])[:, None]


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

    def sobel(image, draw):
        pixels = (F.pil_to_tensor(image) if pil else image).float()
        padded = torch.nn.functional.pad(pixels[:, None], (1, 1, 1, 1), mode="replicate")
        edges = torch.hypot(*torch.conv2d(padded, SOBEL).unbind(1))
        mixed = pixels.lerp(edges, draw()).clamp_(0, 255).byte()
        return Image.fromarray(mixed.permute(1, 2, 0).numpy()) if pil else mixed

    table = {
        "sobel": sobel,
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


def transform_for(op, low, high, side):
    """The quickest transform class that does this op, or `None`."""
    span, factors = (low, high), (1 + low, 1 + high)
    angles = [math.degrees(math.atan(slope)) for slope in span]
    margin = round(high * side)
    makers = {
        "horizontal_flip": lambda: v2.RandomHorizontalFlip(1),
        "vertical_flip": lambda: v2.RandomVerticalFlip(1),
        "random_resized_crop": lambda: v2.RandomResizedCrop(side, (1 - high, 1 - low)),
        "rotate": lambda: v2.RandomRotation(span, BILINEAR),
        "shear_x": lambda: v2.RandomAffine(0, None, None, angles, BILINEAR, center=[0, 0]),
        "shear_y": lambda: v2.RandomAffine(0, None, None, [0, 0, *angles], BILINEAR, center=[0, 0]),
        "brightness": lambda: v2.ColorJitter(brightness=factors),
        "contrast": lambda: v2.ColorJitter(contrast=factors),
        "color": lambda: v2.ColorJitter(saturation=factors),
        "hue": lambda: v2.ColorJitter(hue=span),
        "color_distortion": lambda: v2.ColorJitter(*[0.8 * high] * 3, 0.2 * high),
        "grayscale": lambda: v2.Grayscale(3),
        "autocontrast": lambda: v2.RandomAutocontrast(1),
        "equalize": lambda: v2.RandomEqualize(1),
        "invert": lambda: v2.RandomInvert(1),
        "gaussian_blur": lambda: v2.GaussianBlur(walk.kernel_size(high), (max(low, 1e-3), high)),
    }
    if low == -high:
        makers["translate"] = lambda: v2.RandomCrop(side, margin)
        makers["translate_x"] = lambda: v2.RandomCrop(side, (margin, 0))
        makers["translate_y"] = lambda: v2.RandomCrop(side, (0, margin))
    if low == high:
        makers["sharpness"] = lambda: v2.RandomAdjustSharpness(1 + high, 1)
        makers["solarize"] = lambda: v2.RandomSolarize(255 * high, 1)
        makers["posterize"] = lambda: v2.RandomPosterize(round(high), 1)
    return makers[op]() if op in makers else None


def with_functions(root, side, pil):
    return walk.per_sample(root, walk.from_functions(functions(side, pil)))


def with_transforms(root, side, pil):
    """An op that no class can express runs as a function, which only helps the peer."""
    from_function = walk.from_functions(functions(side, pil))
    return walk.per_sample(root, lambda *op: transform_for(*op, side) or from_function(*op))
