"""A tree for one sample at a time, with as little Python between a peer's ops as possible."""

import math
import random
from collections.abc import Callable
from typing import NamedTuple

from augforest_vision.ops import OPS

SYMMETRIC = {name for name, op in OPS.items() if op.scale and op.scale.symmetric}


def ranges(node):
    """The equally likely (low, high) ranges that a node's magnitude stands for."""
    size = node.magnitude
    if size is None:
        return [(0.0, 0.0)]
    if isinstance(size, tuple):
        return [size]
    return [(size, size), (-size, -size)] if node.op in SYMMETRIC else [(size, size)]


def from_functions(functions):
    """A builder for ops written as `function(image, draw)`, where `draw()` gives a magnitude."""

    def build(op, low, high):
        function, span = functions[op], high - low

        def draw():
            return low + span * random.random()

        return lambda image: function(image, draw)

    return build


def per_sample(root, build):
    """`build(op, low, high)` returns a function of an image."""

    def action(node):
        if node.op == "identity":
            return None
        if node.choices:
            options = [action(choice) or (lambda image: image) for choice in node.choices]
        else:
            options = [build(node.op, low, high) for low, high in ranges(node)]
        return options[0] if len(options) == 1 else lambda image: random.choice(options)(image)

    def compiled(node):
        return action(node), node.p, [compiled(child) for child in node.children]

    first, first_p, below_root = compiled(root)

    def run(image):
        if first and random.random() < first_p:
            image = first(image)
        children = below_root
        while children:
            entered = random.random() < children[0][1]
            if not entered and len(children) == 1:
                break
            apply, _, children = children[0 if entered else 1]
            if apply:
                image = apply(image)
        return image

    return run


class Moves(NamedTuple):
    """A peer's geometric functions for one kind of input, on squares of a known side."""

    hflip: Callable
    vflip: Callable
    turn: Callable  # quarter turns, anticlockwise
    shift: Callable  # pixels right and down
    zoom: Callable  # top, left, height, width
    rotate: Callable  # degrees, anticlockwise
    shear: Callable  # two slopes


def for_images(root, side, moves, others):
    """`others` has the ops that move no pixel."""
    hflip, vflip, turn, shift, zoom, rotate, shear = moves
    geometric = {
        "horizontal_flip": lambda x, draw: hflip(x),
        "vertical_flip": lambda x, draw: vflip(x),
        "rotate90": lambda x, draw: turn(x, 1 + int(3 * random.random())),
        "translate": lambda x, draw: shift(x, round(draw() * side), round(draw() * side)),
        "translate_x": lambda x, draw: shift(x, round(draw() * side), 0),
        "translate_y": lambda x, draw: shift(x, 0, round(draw() * side)),
        "random_resized_crop": lambda x, draw: zoom(x, *crop_box(side, draw())),
        "rotate": lambda x, draw: rotate(x, draw()),
        "shear_x": lambda x, draw: shear(x, draw(), 0),
        "shear_y": lambda x, draw: shear(x, 0, draw()),
    }
    return per_sample(root, from_functions(geometric | others))


def for_targets(root, side, image_moves, mask_moves, box_moves, others):
    """The same for (image, mask, boxes)."""

    def all_three(image, mask, boxes):
        return lambda x, *sizes: (image(x[0], *sizes), mask(x[1], *sizes), boxes(x[2], *sizes))

    def image_alone(function):
        return lambda x, draw: (function(x[0], draw), x[1], x[2])

    moves = map(all_three, image_moves, mask_moves, box_moves)
    return for_images(root, side, moves, {op: image_alone(f) for op, f in others.items()})


def crop_box(side, removed):
    """The (top, left, height, width) of a random crop from a square image."""
    area = 1 - removed
    stretch = min(4 / 3, 1 / area) ** random.uniform(-1, 1)
    height, width = (max(1, round(side * math.sqrt(area * s))) for s in (1 / stretch, stretch))
    return random.randint(0, side - height), random.randint(0, side - width), height, width


def square_box(side, share):
    size = round(side * share)
    return random.randint(0, side - size), random.randint(0, side - size), size, size


def color_distortion(functions):
    """SimCLR's jitter, from a peer's four ops."""

    def distort(image, draw):
        strength = draw()
        for op, share in (("brightness", 0.8), ("contrast", 0.8), ("color", 0.8), ("hue", 0.2)):
            size = share * strength * random.uniform(-1, 1)
            image = functions[op](image, lambda size=size: size)
        return image

    return distort


def kernel_size(sigma):
    return 2 * math.ceil(3 * sigma) + 1
