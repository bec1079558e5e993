"""The trees that are timed."""

import random
from pathlib import Path

import augforest
from augforest import Node
from augforest_vision import presets
from augforest_vision.ops import OPS

# No peer can pair single images.
SHARED_OPS = sorted(set(OPS) - {"sample_pairing"})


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
    return {
        **{f"learned, {path.stem}": augforest.load(path).root for path in learned},
        "flip and crop": presets.flip_and_crop().root,
        "TrivialAugment": presets.trivial_augment(side=64).root,
        "RandAugment": presets.rand_augment().root,
        "SimCLR": presets.simclr().root,
        **{f"random {seed}": random_tree(seed) for seed in (1, 2, 3)},
    }
