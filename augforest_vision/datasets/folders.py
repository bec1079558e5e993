"""A folder of images with a subfolder for each class, as `read_dataset` reads it."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from torch import Tensor

from augforest.data.on_disk import DatasetOnDisk, summary_of
from augforest_vision.checks import white_level_of
from augforest_vision.datasets.folder_layout import ClassFolders, find_layout
from augforest_vision.datasets.folder_tree import LINKED_TWICE, Folder, list_images
from augforest_vision.datasets.image_files import MOST_SIDE, ImageReader
from augforest_vision.models import small_cnn

_LEAST_SIDE = 16


class Images:
    """Files as RGB squares of one size. `samples` holds the path and label of each."""

    def __init__(
        self, samples: Sequence[tuple[Path, int]], reader: ImageReader, side: int, white: int
    ) -> None:
        self.samples = samples
        self._read = partial(reader.square, side=side, white=white)

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        path, label = self.samples[index]
        return self._read(path), label


def read_folder(folder: Path) -> DatasetOnDisk | None:
    """`folder` holds the classes; or `train/` does, perhaps beside `val/`. No test part is read."""
    if not folder.is_dir():
        return None
    reader = ImageReader()
    tree, skipped = list_images(folder, reader.suffixes)
    if not (listed := tree.all_images()):
        return None
    layout = find_layout(tree)
    repeats = _repeats(layout)
    train, val = (_images_by_class(part, repeats) for part in (layout.train, layout.val))
    if len(train) < 2:
        raise ValueError(
            f"{folder} has one class, {min(layout.train)!r}; give each class a subfolder"
        )
    classes = list(train)
    train_samples, val_samples = (
        [(path, label) for label, name in enumerate(classes) for path in part.get(name, ())]
        for part in (train, val)
    )
    infos = {path: reader.info(path) for path, _ in (*train_samples, *val_samples)}

    skipped |= {path: "outside the class folders" for path in listed if path not in infos}
    skipped |= {path: why for unused, why in layout.unused for path in unused.all_images()}
    skipped |= dict.fromkeys(sorted(repeats), LINKED_TWICE)
    skipped |= {path: "frames after the first" for path, i in infos.items() if i.has_more_frames}
    named = {path.relative_to(folder).as_posix(): why for path, why in skipped.items()}

    side = min(max(min(infos[train_samples[0][0]].size), _LEAST_SIDE), MOST_SIDE)
    # One level for all files, so that a dark picture stays darker than a bright one.
    peak = max(info.peak for info in infos.values())
    white = white_level_of(peak)
    read = f"{len(train_samples):,} images in {len(classes):,} classes"
    if val_samples:
        read += f", and {len(val_samples):,} for validation"
    return DatasetOnDisk(
        partial(small_cnn, 3, len(classes)),
        Images(train_samples, reader, side, white),
        Images(val_samples, reader, side, white) if val_samples else None,
        summary_of(f"{read}, at {side} px, with a small CNN", named),
        classes,
        named,
        {"white_level": white} if peak > 1 else {},
    )


def _repeats(layout: ClassFolders) -> set[Path]:
    """The images in folders that a path with fewer links, or an earlier one, reaches too."""
    tops = (*layout.train.values(), *layout.val.values())
    seen: set[Path] = set()
    repeats: set[Path] = set()
    for folder in sorted((f for top in tops for f in top.walk()), key=lambda f: f.links):
        if folder.real_path in seen:
            repeats.update(folder.images)
        seen.add(folder.real_path)
    return repeats


def _images_by_class(folders: Mapping[str, Folder], repeats: set[Path]) -> dict[str, list[Path]]:
    found = {name: sorted(set(folder.all_images()) - repeats) for name, folder in folders.items()}
    return {name: images for name, images in found.items() if images}
