"""Fine-tune a pretrained timm model on photographs, with a policy where RandAugment would stand.

python -m examples.finetune_timm path/to/hymenoptera   # train/<class>/ and val/<class>/
"""

import argparse
from functools import partial
from pathlib import Path

import timm
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import augforest

BATCH_SIZE, RATE = 16, 1e-3
NORMALISE = v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def fine_tuned(make_model, images, epochs):
    torch.manual_seed(0)
    model = make_model()
    loader = DataLoader(images, BATCH_SIZE, shuffle=True, drop_last=True)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, RATE, epochs * len(loader))
    for _ in range(epochs):
        for batch, labels in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(batch), labels, label_smoothing=0.1).backward()
            optimizer.step()
            schedule.step()
    return model.eval()


def main():
    parser = argparse.ArgumentParser(description="Fit a policy for a pretrained model.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="resnet18.a1_in1k")
    parser.add_argument("--side", type=int, default=128)
    parser.add_argument("--epochs", type=int, default=6)
    args = parser.parse_args()
    resize = v2.Compose([v2.Resize(args.side), v2.CenterCrop(args.side)])
    finish = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), NORMALISE]
    photos = ImageFolder(args.folder / "train")
    make_model = partial(
        timm.create_model, args.model, pretrained=True, num_classes=len(photos.classes)
    )
    # The search holds out a part of train, which leaves val for the score below.
    policy = augforest.fit_tree(
        make_model,
        photos,
        epochs=args.epochs,
        batch_size=BATCH_SIZE,
        learning_rate=RATE,
        pre_transform=resize,
        post_transform=NORMALISE,
    )
    print(policy, policy.report, sep="\n")

    unseen = ImageFolder(args.folder / "val", v2.Compose([resize, *finish]))
    for name, augment in {"RandAugment": v2.RandAugment(), "learned": policy}.items():
        images = ImageFolder(args.folder / "train", v2.Compose([resize, augment, *finish]))
        model = fine_tuned(make_model, images, args.epochs)
        with torch.no_grad():
            right = sum(int((model(x).argmax(1) == y).sum()) for x, y in DataLoader(unseen, 64))
        print(f"{name}: {right} of {len(unseen)} right")


if __name__ == "__main__":
    main()
