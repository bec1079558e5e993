"""The image policies that `augforest.load` knows by name."""

from functools import partial
from pathlib import Path
from typing import Any

from augforest.policy.domain import Shipped


def _learned(name: str, summary: str) -> tuple[str, Shipped]:
    return name, Shipped("learned", summary, Path(__file__).with_name(f"{name}.json"))


def _published(name: str, summary: str, preset: str, **options: Any) -> tuple[str, Shipped]:
    return name, Shipped("published", summary, partial(_preset, preset, options))


def _preset(name: str, options: dict[str, Any]) -> Any:
    from augforest_vision import presets

    return getattr(presets, name)(**options)


SHIPPED = dict(
    [
        _learned("cifar10", "small photographs"),
        _learned("eurosat", "satellite tiles"),
        _learned("fashion_mnist", "grey pictures of clothes"),
        _learned("retinamnist", "photographs of the retina"),
        _learned("photos_and_tiles", "a forest for the groups colour, grey and satellite"),
        _published("flip_and_crop", "a horizontal flip and a padded crop", "flip_and_crop"),
        _published("autoaugment", "AutoAugment for ImageNet", "auto_augment", dataset="imagenet"),
        _published("randaugment", "RandAugment, with two ops at 9 of 30", "rand_augment"),
        _published("trivialaugment", "TrivialAugment, as at 224 px", "trivial_augment", side=224),
        _published("simclr", "SimCLR, at strength 0.5", "simclr"),
    ]
)
