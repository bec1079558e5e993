"""A small model, so that a folder of images alone is enough to start."""

import torch
from torch import nn


def small_cnn(channels: int, classes: int) -> nn.Module:
    """Four convolutions, for images of about 28 to 64 pixels a side."""
    layers: list[nn.Module] = []
    for width, pooled in ((16, True), (32, True), (64, True), (64, False)):
        layers.append(nn.Conv2d(channels, width, 3, padding=1, bias=False))
        if pooled:
            layers.append(nn.MaxPool2d(2))
        layers += [nn.BatchNorm2d(width), nn.ReLU()]
        channels = width
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, classes))
    # On the CPU, pooling is faster with the channels last.
    return model.to(memory_format=torch.channels_last)
