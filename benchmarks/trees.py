"""Random trees, and the image policies that are timed."""

import random

import augforest
from augforest import Node
from augforest_vision import TreeTransform, presets
from augforest_vision.ops import OPS

# The ops of the default search. No peer can pair single images.
SHARED_OPS = sorted({op for op in OPS if not OPS[op].extra} - {"sample_pairing"})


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


def image_policies(side, seeds):
    shipped = ["cifar10", "eurosat", "fashion_mnist", "retinamnist"]
    return {
        **{name: augforest.load(name) for name in shipped},
        "flip, crop": presets.flip_and_crop(),
        "AA": presets.auto_augment(),
        "RA": presets.rand_augment(),
        "TA": presets.trivial_augment(side),
        "SimCLR": presets.simclr(),
        **{f"random {seed}": TreeTransform(random_tree(seed)) for seed in seeds},
    }
