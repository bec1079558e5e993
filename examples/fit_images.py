"""Fit a tree on real images, save it, and measure the reloaded file on test data.

python -m examples.fit_images path/to/cifar10
"""

import argparse
import statistics
from pathlib import Path

import torch
from torch.utils.data import Subset
from torchvision.transforms import v2

import augforest
from augforest_vision.models import small_cnn
from examples.image_data import read_part
from examples.small_protocol import EPOCHS, accuracy, train

TRAIN, VAL, TEST = 1500, 1000, 5000


def fixed_policies(side):
    crop = v2.RandomCrop(side, padding=side // 8)
    return {
        "flip and crop": v2.Compose([v2.RandomHorizontalFlip(), crop]),
        "TrivialAugment": v2.TrivialAugmentWide(),
    }


def run(args, seed):
    """One split, one search, and one training for each policy. Returns the test accuracies."""
    pool, test_pool = read_part(args.folder, "train"), read_part(args.folder, "test")
    generator = torch.Generator().manual_seed(seed)
    order = torch.randperm(len(pool), generator=generator).tolist()
    train_set, val_set = Subset(pool, order[:TRAIN]), Subset(pool, order[TRAIN : TRAIN + VAL])
    test_set = Subset(
        test_pool, torch.randperm(len(test_pool), generator=generator)[:TEST].tolist()
    )
    resize = v2.Resize((args.side, args.side))
    channels, classes = len(pool[0][0].getbands()), 1 + max(label for _, label in train_set)

    def make_model():
        return small_cnn(channels, classes)

    policy = augforest.fit_tree(
        make_model,
        train_set,
        val_set,
        epochs=EPOCHS,
        seed=seed,
        search=args.search,
        pre_transform=resize,
    )
    print(policy, policy.report, sep="\n")
    path = args.out / f"{args.folder.resolve().name}-{seed}.json"
    policy.save(path)

    policies = {"none": None, "learned": augforest.load(path)}
    policies |= fixed_policies(args.side) if args.compare else {}
    train_set, test_set = ([(resize(x), y) for x, y in part] for part in (train_set, test_set))
    return {
        name: accuracy(train(make_model, train_set, augment, seed), test_set)
        for name, augment in policies.items()
    }


def main():
    parser = argparse.ArgumentParser(description="Fit a tree and measure it on test data.")
    parser.add_argument("folder", type=Path, help="holds train and test, as .npz or as folders")
    parser.add_argument("--side", type=int, default=32, help="images are resized to this")
    parser.add_argument("--seeds", type=int, default=3, help="each has its own split and search")
    parser.add_argument("--search", choices=["race", "paper"], default="race")
    parser.add_argument("--compare", action="store_true", help="also train with fixed policies")
    parser.add_argument("--out", type=Path, default=Path("runs"), help="where policies are saved")
    args = parser.parse_args()

    results = []
    for seed in range(args.seeds):
        results.append(run(args, seed))
        print(f"seed {seed}:", *(f"{k} {v:.1f}%" for k, v in results[-1].items()), sep="  ")
    print("\nMean test accuracy, and the gain over no augmentation on each seed:")
    for name in results[0]:
        mean = statistics.mean(result[name] for result in results)
        gains = " ".join(f"{result[name] - result['none']:+.1f}" for result in results)
        print(f"  {name:<15} {mean:.1f}%  {gains}")


if __name__ == "__main__":
    main()
