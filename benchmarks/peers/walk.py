"""A tree for one sample at a time, with as little Python between a peer's ops as possible."""

import math
import random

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
