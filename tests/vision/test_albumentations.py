import os
import subprocess
import sys

import kornia.augmentation as K
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader
from torchvision.transforms import v2

from augforest import Node, sequence
from augforest_vision import ForestTransform, TreeTransform, register_op
from tests.helpers import photo
from tests.search.toy import bars, evidence, fit

A = pytest.importorskip("albumentations")

IMAGE = photo(40, 56).permute(1, 2, 0).numpy().copy()
SAMPLE = {"image": IMAGE, "other": IMAGE[::-1].copy(), "mask": IMAGE[..., 0].astype(np.int32)}
SAMPLE |= {"masks": np.stack([IMAGE[..., :2]] * 2), "labels": [7, 8]}
SAMPLE |= {"bboxes": [[20, 12, 14, 10], [1, 1, 4, 4]], "keypoints": [[25, 15, 30, 2]]}
RANDOM = TreeTransform(sequence(Node("rotate", (-40, 40)), Node("brightness", (-0.5, 0.5))))


def composed(transform, **options):
    return A.Compose(
        [transform],
        A.BboxParams("coco", ["labels"]),
        A.KeypointParams("xyas"),
        {"other": "image"},
        **options,
    )


def assert_same(ours, theirs, keys=SAMPLE):
    for key in keys:
        np.testing.assert_allclose(ours[key], theirs[key], atol=1e-3, err_msg=key)


@pytest.mark.parametrize(
    ("node", "peer"),
    [
        (Node("horizontal_flip"), A.HorizontalFlip(p=1)),
        (Node("vertical_flip"), A.VerticalFlip(p=1)),
        (Node("translate_x", (-0.125, -0.125)), A.Affine(translate_px={"x": -7, "y": 0}, p=1)),
        (Node("invert"), A.InvertImg(p=1)),
    ],
)
def test_every_target_moves_as_in_albumentations(node, peer):
    ours = composed(TreeTransform(node).to_albumentations())(**SAMPLE)
    assert_same(ours, composed(peer)(**SAMPLE))
    assert ours["mask"].dtype == np.int32


def test_a_turn_moves_boxes_and_keypoints_as_in_albumentations():
    ours = composed(TreeTransform(Node("rotate", (20, 20))).to_albumentations())(**SAMPLE)
    theirs = composed(A.Rotate((20, 20), p=1))(**SAMPLE)
    np.testing.assert_allclose(ours["bboxes"], theirs["bboxes"], atol=0.3)
    np.testing.assert_allclose(
        ours["keypoints"][0], [*theirs["keypoints"][0][:2], 50, 2], atol=0.01
    )


@pytest.mark.parametrize("kind", ["json", "yaml"])
def test_it_survives_save_and_load(kind, tmp_path):
    forest = ForestTransform({"a": RANDOM.with_settings(mask_fill=9), "b": Node("invert")})
    original = composed(forest.to_albumentations())
    A.save(original, tmp_path / "saved", kind)
    results = []
    for transform in (original, A.load(tmp_path / "saved", kind)):
        torch.manual_seed(0)
        results.append(transform(**SAMPLE, group="a"))
    assert_same(*results)
    assert results[0]["mask"][0, 0] == 9
    assert np.array_equal(original(**SAMPLE, group="b")["image"], 255 - IMAGE)


def test_a_seed_repeats_and_a_draw_replays():
    first, second = (composed(RANDOM.to_albumentations(), seed=3) for _ in range(2))
    assert_same(result := first(**SAMPLE), second(**SAMPLE))
    assert not np.array_equal(result["image"], first(**SAMPLE)["image"])
    result = A.ReplayCompose([RANDOM.to_albumentations()])(image=IMAGE)
    assert_same(result, A.ReplayCompose.replay(result["replay"], image=IMAGE), ["image"])


@pytest.mark.parametrize("seed", [None, 3])
def test_workers_and_epochs_draw_differently(seed):
    transform = A.Compose([RANDOM.to_albumentations()], seed=seed)

    def collate(images):
        return transform(image=images[0])["image"].tobytes()

    loader = DataLoader(
        [IMAGE] * 4, num_workers=2, collate_fn=collate, multiprocessing_context="fork"
    )
    assert len({image for _ in range(2) for image in loader}) == 8


def test_importing_the_adapter_opens_no_connection():
    script = """
import os, sys
sys.addaudithook(lambda event, _: event in ("socket.getaddrinfo", "socket.connect") and os._exit(7))
import augforest
augforest.load("randaugment").to_albumentations()
"""
    environment = {k: v for k, v in os.environ.items() if k != "NO_ALBUMENTATIONS_UPDATE"}
    assert subprocess.call([sys.executable, "-c", script], env=environment) == 0


@pytest.mark.parametrize(
    "mirror",
    [
        v2.RandomHorizontalFlip(0.9),
        K.RandomHorizontalFlip(p=0.9),
        A.HorizontalFlip(p=0.9),
        A.Compose([A.HorizontalFlip(p=0.9)]),
    ],
)
def test_another_librarys_transform_can_win_a_search(mirror):
    register_op("theirs", mirror)
    options = {"train": bars(64, 0, 0), "val": bars(64, 1), "ops": ["theirs", "invert"]}
    policy = fit(max_depth=1, **options)
    assert policy.root.op == "theirs"
    assert evidence(policy) == evidence(fit(max_depth=1, **options))


@pytest.mark.parametrize(("masked", "expected"), [(False, [200, 100, 50]), (True, [200, 0, 100])])
def test_sample_pairing_blends_with_the_last_image_unless_it_has_targets(masked, expected):
    steps = A.Compose([TreeTransform(Node("sample_pairing", 0.5)).to_albumentations()])
    images = (np.full((8, 9, 3), level, np.uint8) for level in (200, 0, 100))
    targets = {"mask": np.zeros((8, 9), np.uint8)} if masked else {}
    assert [steps(image=image, **targets)["image"].mean() for image in images] == expected


def test_whether_it_is_applied_follows_torchs_seed():
    def applied(seed):
        steps = A.Compose([TreeTransform(Node("invert")).to_albumentations(p=0.3)])
        torch.manual_seed(seed)
        return [not np.array_equal(steps(image=IMAGE)["image"], IMAGE) for _ in range(300)]

    assert applied(0) == applied(0) != applied(1)
    assert np.mean(applied(2)) == pytest.approx(0.3, abs=0.08)


def test_a_class_mask_gets_no_label_that_it_did_not_have():
    steps = A.Compose([TreeTransform(Node("rotate", 30)).to_albumentations()])
    assert (steps(image=IMAGE, mask=np.full((40, 56), 3, np.uint8))["mask"] == 3).all()
