"""The trees that are timed."""

import random
from pathlib import Path

import augforest
from augforest import Node, sequence
from augforest_vision.ops import OPS

# No peer can pair single images.
SHARED_OPS = sorted(set(OPS) - {"sample_pairing"})


def autoaugment_family(slope, shift, degrees, factor, bits, threshold):
    """The 14 ops that RandAugment and TrivialAugment draw from."""
    sizes = {
        **dict.fromkeys(["identity", "autocontrast", "equalize"]),
        **dict.fromkeys(["shear_x", "shear_y"], slope),
        **dict.fromkeys(["translate_x", "translate_y"], shift),
        **dict.fromkeys(["brightness", "color", "contrast", "sharpness"], factor),
        "rotate": degrees,
        "posterize": bits,
        "solarize": threshold,
    }
    return Node("any_of", choices=[Node(op, size) for op, size in sizes.items()])


def random_tree(seed, ops=None, depth=3):
    """A full tree of random ops, at magnitudes that a search would try."""
    rng = random.Random(seed)
    ops = ops or [OPS[name] for name in SHARED_OPS]

    def grow(p, levels):
        op = rng.choice(ops)
        share = rng.randint(2, 8) / 10
        children = [grow(part, levels - 1) for part in (share, 1 - share)] if levels > 1 else []
        return Node(op.name, rng.choice(op.trials), p, *children)

    return grow(0.9, depth)


def all_trees():
    learned = sorted((Path(__file__).parent / "policies").glob("*.json"))
    randaugment = autoaugment_family(0.09, 0.136, 9, 0.27, 7, 0.7)
    return {
        **{f"learned, {path.stem}": augforest.load(path).root for path in learned},
        "flip and crop": sequence(
            Node("horizontal_flip", p=0.5), Node("translate", (-0.125, 0.125))
        ),
        "TrivialAugment": autoaugment_family(
            (-0.99, 0.99), (-0.5, 0.5), (-135, 135), (-0.99, 0.99), (2, 8), (0, 1)
        ),
        "RandAugment": sequence(randaugment, randaugment),
        "SimCLR": sequence(
            Node("random_resized_crop", (0, 0.92)),
            Node("horizontal_flip", p=0.5),
            Node("color_distortion", 0.5, p=0.8),
            Node("grayscale", p=0.2),
            Node("gaussian_blur", (0.1, 2), p=0.5),
        ),
        **{f"random {seed}": random_tree(seed) for seed in (1, 2, 3)},
    }
