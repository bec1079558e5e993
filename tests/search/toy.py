"""Small problems whose right policy is known."""

import torch
from torch import nn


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
