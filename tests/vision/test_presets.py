"""The presets, against torchvision's own transforms."""

from collections import Counter

import pytest
import torch
from scipy import stats
from torchvision.transforms import v2

import augforest
from augforest_vision import TreeTransform, presets
from tests.helpers import path_probabilities, photo


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (presets.flip_and_crop(), v2.Compose([v2.RandomHorizontalFlip(), v2.RandomCrop(32, 4)])),
        (presets.rand_augment(), v2.RandAugment()),
        (presets.trivial_augment(32), v2.TrivialAugmentWide()),
        (presets.auto_augment("cifar10"), v2.AutoAugment(v2.AutoAugmentPolicy.CIFAR10)),
        (presets.auto_augment("svhn"), v2.AutoAugment(v2.AutoAugmentPolicy.SVHN)),
    ],
)
def test_a_preset_changes_an_image_as_much_as_torchvisions(ours, theirs):
    image = photo(32, 32)
    changes = (
        [(transform(image).float() - image).abs().mean().item() for _ in range(1500)]
        for transform in (ours, theirs)
    )
    # A distance and not a test: rounding shifts the outcomes that are always the same.
    assert stats.wasserstein_distance(*changes) < 3


def test_autoaugment_has_the_published_paths():
    expected = Counter()
    for (a, p, _), (b, q, _) in v2.AutoAugment(v2.AutoAugmentPolicy.IMAGENET)._policies:
        shares = {(a, b): p * q, (): (1 - p) * (1 - q)}
        for path, share in [*shares.items(), ((a,), p * (1 - q)), ((b,), (1 - p) * q)]:
            expected[tuple(name.lower() for name in path)] += share / 25
    found = path_probabilities(presets.auto_augment("imagenet").root)
    found = {tuple(op.replace("_", "") for op in path): share for path, share in found.items()}
    assert found == pytest.approx(dict(+expected))


def test_simclr_greys_a_fifth_of_the_images():
    views = presets.simclr()(photo().expand(1000, -1, -1, -1))
    grey = (views[:, 0] == views[:, 2]).flatten(1).all(1)
    assert grey.to(torch.float).mean() == pytest.approx(0.2, abs=0.04)


@pytest.mark.parametrize("side", [28, 32, 45, 224])
def test_shifts_are_torchvisions_in_whole_pixels(side, monkeypatch, tmp_path):
    def shift_in(row):
        return int((row == 0).sum())

    white, theirs = torch.full((1, side, side), 255, dtype=torch.uint8), v2.RandAugment(1)
    space = {"TranslateX": theirs._AUGMENTATION_SPACE["TranslateX"]}
    monkeypatch.setattr(theirs, "_AUGMENTATION_SPACE", space)
    presets.rand_augment().save(tmp_path / "policy.json")
    preset = augforest.load(tmp_path / "policy.json")
    (node,) = (choice for choice in preset.root.choices if choice.op == "translate_x")
    ours = TreeTransform(node, **preset.settings)
    assert {shift_in(ours(white)[0, 0]) for _ in range(9)} == {shift_in(theirs(white)[0, 0])}
