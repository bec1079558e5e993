"""The paper's CIFAR-10 setting on a GPU: search on 4,000 images with WideResNet-28-10.

python -m benchmarks.wide_resnet path/to/cifar10
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

import augforest
from augforest import Node, sequence
from augforest_vision import TreeTransform, presets

BATCH_SIZE = 125
SEARCH_IMAGES = 4000


class Block(nn.Module):
    def __init__(self, before, after, stride):
        super().__init__()
        self.opening = nn.Sequential(nn.BatchNorm2d(before), nn.ReLU(inplace=True))
        self.body = nn.Sequential(
            nn.Conv2d(before, after, 3, stride, 1, bias=False),
            nn.BatchNorm2d(after),
            nn.ReLU(inplace=True),
            nn.Conv2d(after, after, 3, 1, 1, bias=False),
        )
        self.shortcut = nn.Conv2d(before, after, 1, stride, bias=False) if before != after else None

    def forward(self, x):
        opened = self.opening(x)
        return self.body(opened) + (self.shortcut(opened) if self.shortcut else x)


class WideResNet(nn.Sequential):
    def __init__(self):
        layers, before = [nn.Conv2d(3, 16, 3, 1, 1, bias=False)], 16
        for after, stride in ((160, 1), (320, 2), (640, 2)):
            layers += [Block(before, after, stride), *(Block(after, after, 1) for _ in range(3))]
            before = after
        head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(before, 10)]
        super().__init__(*layers, nn.BatchNorm2d(before), nn.ReLU(), *head)
        self.to(memory_format=torch.channels_last)

    def forward(self, images):
        with torch.autocast(images.device.type, torch.bfloat16):
            return super().forward((images - 0.5) * 4).float()


def read(path):
    with np.load(path) as arrays:
        images = torch.from_numpy(arrays["images"]).permute(0, 3, 1, 2).contiguous()
        return images, torch.from_numpy(arrays["labels"])


def trained_accuracy(policy, train, test, epochs, seed, device):
    """Train with SGD, augmenting each batch on the device."""
    torch.manual_seed(seed)
    model = WideResNet().to(device)
    images, labels = (part.to(device) for part in train)
    optimizer = torch.optim.SGD(
        model.parameters(), 0.1, momentum=0.9, weight_decay=5e-4, nesterov=True, fused=True
    )
    steps = epochs * -(-len(images) // BATCH_SIZE)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, steps, cycle_momentum=False)
    for _ in range(epochs):
        for rows in torch.randperm(len(images), device=device).split(BATCH_SIZE):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(policy(images[rows]) / 255), labels[rows]).backward()
            optimizer.step()
            schedule.step()
    model.eval()
    with torch.no_grad():
        guesses = torch.cat([model(x.to(device) / 255).argmax(1) for x in test[0].split(500)])
    return 100 * (guesses.cpu() == test[1]).double().mean().item()


def main():
    parser = argparse.ArgumentParser(description="Search and train with WideResNet-28-10.")
    parser.add_argument("folder", type=Path, help="holds train.npz and test.npz")
    parser.add_argument("--epochs", type=int, default=40)
    parser.add_argument("--seeds", type=int, default=2, help="trainings for each policy")
    parser.add_argument("--device", default="cuda")
    args = parser.parse_args()
    train, test = read(args.folder / "train.npz"), read(args.folder / "test.npz")
    rows = torch.randperm(len(train[0]), generator=torch.Generator().manual_seed(0))
    subset = torch.utils.data.TensorDataset(*(part[rows[:SEARCH_IMAGES]] for part in train))

    flip, crop = Node("horizontal_flip", p=0.5), Node("translate", (-0.125, 0.125))
    roots = {
        "none": Node("identity"),
        "flip and crop": sequence(flip, crop),
        "flip, crop, TrivialAugment": sequence(flip, crop, presets.trivial_augment(side=64).root),
    }
    policies = {name: TreeTransform(root) for name, root in roots.items()}
    for search in ("race", "paper"):
        policy = augforest.fit_tree(
            WideResNet,
            subset,
            epochs=args.epochs,
            batch_size=BATCH_SIZE,
            learning_rate=2e-3,
            search=search,
            device=args.device,
            progress=False,
        )
        print(policy, policy.report, sep="\n", flush=True)
        policies[f"search={search}"] = policy

    torch.backends.cudnn.benchmark = True
    for seed in range(args.seeds):
        known = {}  # A search may return a tree that is in the list already.
        for name, policy in policies.items():
            root, started = str(policy), time.perf_counter()
            if root not in known:
                known[root] = trained_accuracy(policy, train, test, args.epochs, seed, args.device)
            seconds = time.perf_counter() - started
            print(f"seed {seed}, {name}: {known[root]:.2f}% ({seconds:.0f} s)", flush=True)


if __name__ == "__main__":
    main()
