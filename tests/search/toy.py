"""Small problems whose right policy is known."""

import torch
from torch import nn

import augforest


def bars(count, seed, mirrored_share=0.5, side=8):
    """The class is the row of a bar. The bar is on the left, or mirrored on the right."""
    generator = torch.Generator().manual_seed(seed)
    pairs = []
    for index in range(count):
        label = index % 4
        image = torch.rand(1, side, side, generator=generator) * 0.5
        image[0, 2 * label : 2 * label + 2, :3] += 0.4
        mirrored = torch.rand((), generator=generator) < mirrored_share
        pairs.append((image.flip(2) if mirrored else image, label))
    return pairs


def linear(outputs=4, inputs=64):
    return nn.Sequential(nn.Flatten(), nn.Linear(inputs, outputs))


QUICK = {"epochs": 8, "batch_size": 16, "learning_rate": 0.05, "progress": False, "device": "cpu"}
FEW = ["horizontal_flip", "vertical_flip", "invert", "color"]


def fit(make_model=linear, train=None, val=None, **options):
    train = bars(48, 0) if train is None else train
    return augforest.fit_tree(make_model, train, val, **{**QUICK, "ops": FEW, **options})


def evidence(policy):
    """All of a result but its times."""
    return policy.root, policy.settings, policy.report.steps, policy.report.standings


def watched(on_forward):
    """A model factory whose models call `on_forward(training, batch)`."""

    def make_model():
        model = linear()
        model.register_forward_pre_hook(lambda module, args: on_forward(module.training, args[0]))
        return model

    return make_model
