"""Reading a data set that is already divided into train and test."""

import numpy as np
from PIL import Image
from torchvision.datasets import ImageFolder


def read_part(folder, name):
    """`name.npz` with `images` (N, H, W, C) and `labels`, or `name/<class>/<image files>`."""
    if (folder / name).is_dir():
        return ImageFolder(folder / name)
    if not (folder / f"{name}.npz").is_file():
        raise SystemExit(f"{folder} holds neither {name}.npz nor a folder {name}/; unpack it first")
    with np.load(folder / f"{name}.npz") as arrays:
        pairs = zip(arrays["images"], arrays["labels"].tolist(), strict=True)
        return [(Image.fromarray(image.squeeze()), label) for image, label in pairs]
