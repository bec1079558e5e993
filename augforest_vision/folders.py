"""A folder of images with a subfolder for each class, as the command line reads it."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps, UnidentifiedImageError
from torch import Tensor
from torchvision.transforms.v2 import functional as F

from augforest.datasets import Problem
from augforest_vision.checks import DEEP_WHITE
from augforest_vision.models import small_cnn

_SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_LEAST_SIDE, _MOST_SIDE = 16, 64


class Images:
    """Files as RGB squares of one size."""

    def __init__(self, files: Sequence[tuple[Path, int]], side: int) -> None:
        self._files, self._side = files, side

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        path, label = self._files[index]
        with _opened(path) as opened:
            opened.draft("RGB", (2 * self._side,) * 2)  # A large JPEG decodes faster at a fraction.
            try:
                picture = ImageOps.exif_transpose(opened)
            except OSError as error:
                raise ValueError(f"{path} is damaged ({error}); replace or remove it") from None
        if picture.mode.startswith("I;16"):  # PIL's conversion would clip it to white.
            image = torch.tensor(np.asarray(picture, np.float32) / DEEP_WHITE).expand(3, -1, -1)
        elif picture.mode in ("I", "F"):
            raise ValueError(f"{path} has 32-bit values of no known range; save it with 8 or 16")
        else:
            image = F.pil_to_tensor(picture.convert("RGB"))
        image = F.to_dtype(F.resize(image, [self._side] * 2), torch.float32, scale=True)
        return image.clamp(0, 1), label


def read_folder(folder: Path) -> Problem | None:
    """`folder` holds the classes; or `train/` does, perhaps beside `val/`. No test part is read."""
    parts = {path.name.lower(): path for path in _visible(folder)}
    # A `train` with no subfolders is a class, of trains.
    split = next((_by_class(parts[name]) for name in ("train", "training") if name in parts), {})
    if not (train := split or _by_class(folder)):
        return None
    if len(train) < 2:
        raise ValueError(f"{folder} has one class, {min(train)!r}; give each class a subfolder")
    names = ("val", "valid", "validation") if split else ()
    val_folder = next((parts[name] for name in names if name in parts), None)
    val = _by_class(val_folder) if val_folder else {}
    if unknown := set(val) - set(train):
        raise ValueError(f"{val_folder} has the class {min(unknown)!r}, and train not; rename it")
    with _opened(next(iter(train.values()))[0]) as first:
        side = min(max(min(first.size), _LEAST_SIDE), _MOST_SIDE)
    train_set, val_set = (
        Images([(path, n) for n, name in enumerate(train) for path in part.get(name, ())], side)
        for part in (train, val)
    )
    summary = f"{len(train_set):,} images in {len(train)} classes, at {side} px, with a small CNN"
    return Problem(partial(small_cnn, 3, len(train)), train_set, val_set or None, summary)


def _opened(path: Path) -> Image.Image:
    try:
        return Image.open(path)
    except UnidentifiedImageError:
        raise ValueError(f"{path} is no image that Pillow can read; replace or remove it") from None


def _by_class(folder: Path) -> dict[str, list[Path]]:
    found = {path.name: _images_under(path) for path in _visible(folder) if path.is_dir()}
    return {name: files for name, files in found.items() if files}


def _images_under(folder: Path) -> list[Path]:
    files = (path for path in folder.rglob("*") if path.suffix.lower() in _SUFFIXES)
    return sorted(
        path for path in files if not any(map(_is_hidden, path.relative_to(folder).parts))
    )


def _visible(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if not _is_hidden(p.name)) if folder.is_dir() else []


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"
