"""torchvision, through the functions beneath its transform classes."""

import math

import torch
import torchvision.transforms.v2.functional as F
from PIL import Image, ImageFilter
from torchvision.tv_tensors import BoundingBoxFormat

from benchmarks.peers import walk

XYXY = BoundingBoxFormat.XYXY
ACROSS = torch.tensor([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]) / 4
SOBEL = torch.stack([ACROSS, ACROSS.T])[:, None]


def _angles(*slopes):
    return [math.degrees(math.atan(slope)) for slope in slopes]


def image_moves(side, pil, interpolation, padding_mode):
    """It can mirror only at a shift, and the learned trees that are timed need no more."""
    mode = F.InterpolationMode(interpolation)

    def shift(image, x, y):
        if padding_mode == "symmetric":
            image = F.pad(image, [max(x, 0), max(y, 0), max(-x, 0), max(-y, 0)], None, "symmetric")
            x, y = min(x, 0), min(y, 0)
        # Cropping past the border pads with black, faster than an affine warp.
        return F.crop(image, -y, -x, side, side)

    return walk.Moves(
        F.horizontal_flip,
        F.vertical_flip,
        lambda image, turns: F.rotate(image, 90 * turns) if pil else image.rot90(turns, (1, 2)),
        shift,
        lambda image, *box: F.resized_crop(image, *box, [side, side], mode, antialias=pil),
        lambda image, degrees: F.rotate(image, degrees, mode),
        lambda image, x, y: F.affine(image, 0.0, [0, 0], 1.0, _angles(x, y), mode, center=[0, 0]),
    )


def box_moves(side):
    size = side, side

    def rotate(boxes, degrees):
        return F.rotate_bounding_boxes(boxes, XYXY, size, degrees)[0]

    return walk.Moves(
        lambda boxes: F.horizontal_flip_bounding_boxes(boxes, XYXY, size),
        lambda boxes: F.vertical_flip_bounding_boxes(boxes, XYXY, size),
        lambda boxes, turns: rotate(boxes, 90 * turns),
        lambda boxes, x, y: F.crop_bounding_boxes(boxes, XYXY, -y, -x, *size)[0],
        lambda boxes, *box: F.resized_crop_bounding_boxes(boxes, XYXY, *box, size)[0],
        rotate,
        lambda boxes, x, y: F.affine_bounding_boxes(
            boxes, XYXY, size, 0.0, [0, 0], 1.0, _angles(x, y), [0, 0]
        ),
    )


def other_ops(side, pil):
    def white(image):
        return 255 if pil or image.dtype is torch.uint8 else 1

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
        mixed = pixels.lerp(edges, draw()).clamp_(0, white(image))
        return Image.fromarray(mixed.byte().permute(1, 2, 0).numpy()) if pil else mixed.to(image)

    table = {
        "sobel": sobel,
        "brightness": lambda image, draw: F.adjust_brightness(image, 1 + draw()),
        "contrast": lambda image, draw: F.adjust_contrast(image, 1 + draw()),
        "color": lambda image, draw: F.adjust_saturation(image, 1 + draw()),
        "sharpness": lambda image, draw: F.adjust_sharpness(image, 1 + draw()),
        "hue": lambda image, draw: F.adjust_hue(image, draw()),
        "grayscale": lambda image, draw: F.rgb_to_grayscale(image, 3),
        "autocontrast": lambda image, draw: F.autocontrast(image),
        "equalize": lambda image, draw: F.equalize(image),
        "invert": lambda image, draw: F.invert(image),
        "solarize": lambda image, draw: F.solarize(image, draw() * white(image)),
        "posterize": lambda image, draw: F.posterize(image, round(draw())),
        "gaussian_blur": blur,
        "gaussian_noise": noise,
        "cutout": cutout,
    }
    return table | {"color_distortion": walk.color_distortion(table)}


def for_images(policy, side, pil):
    settings = policy.settings
    moves = image_moves(side, pil, settings["interpolation"], settings["padding_mode"])
    return walk.for_images(policy.root, side, moves, other_ops(side, pil))


def for_targets(policy, side, pil):
    image = image_moves(side, pil, policy.settings["interpolation"], "constant")
    mask = image_moves(side, False, "nearest", "constant")
    return walk.for_targets(policy.root, side, image, mask, box_moves(side), other_ops(side, pil))
