"""A task is one class. One whose targets move with the image needs no change to the fit."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torchvision.transforms import v2
from torchvision.tv_tensors import Mask

import augforest
from augforest import Node
from augforest.training.tasks import TASKS
from augforest.training.tasks.base import Task
from augforest_vision import TreeTransform

QUICK = {"epochs": 10, "batch_size": 16, "learning_rate": 0.3, "progress": False, "device": "cpu"}
SIDE = 6


class Pixels(Task):
    name, metric_name = "pixels", "pixel accuracy, %"

    @classmethod
    def accepts(cls, target):
        return isinstance(target, Mask)

    @classmethod
    def check_alike(cls, target, first):
        assert target.shape == first.shape

    @classmethod
    def of(cls, targets):
        return cls((2, *targets[0].shape))

    def collate(self, targets):
        return Mask(torch.stack(list(targets)))

    def augment(self, policy, inputs, targets):
        return policy(inputs, targets)

    def predict(self, model, inputs, count=None):
        return model(inputs).float()

    def line_up(self, predict, targets):
        places = Mask(torch.arange(SIDE**2).view(SIDE, SIDE))
        predictions, sources = predict([places] * len(targets))
        flat, sources = predictions.flatten(2), sources.as_subclass(torch.Tensor).flatten(1)
        moved_back = torch.zeros_like(flat).scatter(2, sources[:, None].expand_as(flat), flat)
        return moved_back.view_as(predictions)

    def sample_losses(self, predictions, targets, smoothing):
        return F.cross_entropy(predictions, targets, reduction="none").mean((1, 2))

    def metric(self, predictions, targets):
        return 100 * (predictions.argmax(1) == targets).double().mean()


@pytest.fixture(autouse=True)
def _with_the_task(monkeypatch):
    monkeypatch.setitem(TASKS, Pixels.name, Pixels)


def bright_pixels(count):
    return [(image, Mask((image[0] > 0.5).long())) for image in torch.rand(count, 1, SIDE, SIDE)]


def make_model():
    return nn.Conv2d(1, 2, 1)


def test_masks_reach_the_loss_moved_as_their_images_are():
    policies = {"ours": TreeTransform(Node("rotate90")), "theirs": v2.RandomVerticalFlip(1)}
    result = augforest.compare(
        make_model, policies, bright_pixels(64), bright_pixels(16), seeds=1, **QUICK
    )
    assert result.metric == "pixel accuracy, %"
    assert min(result.scores["ours"] + result.scores["theirs"]) > 90


def test_predictions_on_a_view_are_scored_where_the_clean_mask_has_them():
    """The model treats all pixels alike, so a flip that is undone leaves its loss as it was."""
    seen = []

    def metric(predictions, targets):
        seen.append(float((predictions.argmax(1) == targets).double().mean()))
        return seen[-1]

    options = {"ops": ["horizontal_flip", "rotate90"], "search": "paper", "max_depth": 1, **QUICK}
    policy = augforest.fit_tree(make_model, bright_pixels(64), metric=metric, **options)
    assert policy.provenance["task"] == "pixels"
    assert seen[-3] == seen[-2] == seen[-1] > 0.9
