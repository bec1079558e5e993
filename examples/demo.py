"""Fit a tree on scikit-learn's digits with few labels, save it, and train with it."""

import statistics

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import augforest
from augforest_vision.models import small_cnn
from examples.small_protocol import accuracy, train

SETTINGS = {"epochs": 60, "batch_size": 20}
SEEDS = range(5)


def make_model():
    return small_cnn(channels=1, classes=10)


def digits():
    """60 training, 200 validation and 1,537 test images, enlarged from 8 to 24 px."""
    data = load_digits()
    images = [Image.fromarray((image * (255 / 16)).astype(np.uint8)) for image in data.images]
    pairs = [(x.resize((24, 24)), int(y)) for x, y in zip(images, data.target, strict=True)]
    parts = []
    for size in (60, 200):
        labels = [label for _, label in pairs]
        part, pairs = train_test_split(pairs, train_size=size, stratify=labels, random_state=0)
        parts.append(part)
    return *parts, pairs


def main():
    torch.set_num_threads(1)  # The model is too small to gain from more.
    train_set, val_set, test_set = digits()
    policy = augforest.fit_tree(make_model, train_set, val_set, seed=0, **SETTINGS)
    print(policy, policy.report, sep="\n\n")
    policy.save("policy.json")

    print(f"\nAccuracy on {len(test_set):,} held-out digits, trained on {len(train_set)}:")
    for name, augment in (
        ("no augmentation", None),
        ("policy.json", augforest.load("policy.json")),
    ):
        models = (train(make_model, train_set, augment, seed, **SETTINGS) for seed in SEEDS)
        scores = [accuracy(model, test_set) for model in models]
        mean, spread = statistics.mean(scores), statistics.stdev(scores)
        print(f"  {name:<16} {mean:.1f}%  (standard deviation {spread:.1f}, {len(SEEDS)} seeds)")


if __name__ == "__main__":
    main()
