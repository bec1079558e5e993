"""Published image policies, as trees. None of them was learned by this library."""

from typing import Any

from torchvision.transforms import v2

from augforest.policy.node import ANY_OF, Magnitude, Node, one_of, sequence
from augforest_vision.transforms.forest import ForestTransform
from augforest_vision.transforms.tree import TreeTransform

_ENHANCEMENTS = ("brightness", "color", "contrast", "sharpness")
_AS_TORCHVISION: dict[str, Any] = {"interpolation": "nearest", "shift_rounding": "truncate"}


def flip_and_crop() -> TreeTransform:
    """A horizontal flip, then a crop from a black border of an eighth of the side."""
    return TreeTransform(
        sequence(Node("horizontal_flip", p=0.5), Node("translate", (-0.125, 0.125)))
    )


def rand_augment() -> TreeTransform:
    """RandAugment (Cubuk et al., 2020) with torchvision's defaults: two ops, at 9 of 30."""
    draw = _any_of(_autoaugment_magnitudes(9 / 30))
    return TreeTransform(sequence(draw, draw), **_AS_TORCHVISION)


def trivial_augment(side: int = 32) -> TreeTransform:
    """The wide TrivialAugment (Müller and Hutter, 2021). It shifts by up to 32 px of `side`."""
    shift = min(1, 32 / side)
    sizes = _magnitudes((-0.99, 0.99), (-shift, shift), (-135, 135), (-0.99, 0.99), (2, 8), (0, 1))
    return TreeTransform(_any_of(sizes), **_AS_TORCHVISION)


def auto_augment(dataset: str | v2.AutoAugmentPolicy = "cifar10") -> TreeTransform:
    """AutoAugment (Cubuk et al., 2019) for `"cifar10"`, `"imagenet"` or `"svhn"`."""
    return TreeTransform(one_of(*_sub_policies(dataset)), **_AS_TORCHVISION)


def auto_augment_forest(dataset: str | v2.AutoAugmentPolicy = "cifar10") -> ForestTransform:
    """The same as a forest: torchvision's 25 sub-policies, numbered from 0, with equal weights."""
    trees = (TreeTransform(root, **_AS_TORCHVISION) for root in _sub_policies(dataset))
    return ForestTransform(dict(enumerate(trees)), mixture=True)


def simclr(strength: float = 0.5, *, blur: bool = True) -> TreeTransform:
    """SimCLR (Chen et al., 2020). It has strength 1 on ImageNet, and no blur on CIFAR-10."""
    steps = [
        Node("random_resized_crop", (0, 0.92)),
        Node("horizontal_flip", p=0.5),
        Node("color_distortion", strength, p=0.8),
        Node("grayscale", p=0.2),
    ]
    return TreeTransform(sequence(*steps, *[Node("gaussian_blur", (0.1, 2), p=0.5)] * blur))


def _sub_policies(dataset: str | v2.AutoAugmentPolicy) -> list[Node]:
    names = {op.replace("_", ""): op for op in [*_autoaugment_magnitudes(0), "invert"]}

    def node(name: str, p: float, level: int | None) -> Node:
        op = names[name.lower()]
        return Node(op, _autoaugment_magnitudes((level or 0) / 9).get(op), p)

    published = v2.AutoAugment(v2.AutoAugmentPolicy(dataset))._policies
    return [sequence(node(*first), node(*second)) for first, second in published]


def _autoaugment_magnitudes(level: float) -> dict[str, Magnitude]:
    bits = round(8 - 4 * level)
    return _magnitudes(0.3 * level, 150 / 331 * level, 30 * level, 0.9 * level, bits, 1 - level)


def _magnitudes(
    slope: Magnitude,
    shift: Magnitude,
    degrees: Magnitude,
    factor: Magnitude,
    bits: Magnitude,
    threshold: Magnitude,
) -> dict[str, Magnitude]:
    """The 14 ops that RandAugment and TrivialAugment draw from."""
    return {
        **dict.fromkeys(["identity", "autocontrast", "equalize"]),
        **dict.fromkeys(["shear_x", "shear_y"], slope),
        **dict.fromkeys(["translate_x", "translate_y"], shift),
        **dict.fromkeys(_ENHANCEMENTS, factor),
        "rotate": degrees,
        "posterize": bits,
        "solarize": threshold,
    }


def _any_of(magnitudes: dict[str, Magnitude]) -> Node:
    return Node(ANY_OF, choices=[Node(op, size) for op, size in magnitudes.items()])
