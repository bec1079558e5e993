"""Telling which folders are splits, such as train and test, and which are classes."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from augforest_vision.datasets.folder_tree import Folder

_SPLIT_OF_WORD = {
    **dict.fromkeys(["train", "training", "trainval"], "train"),
    **dict.fromkeys(["val", "valid", "validate", "validation", "dev", "development"], "val"),
    **dict.fromkeys(["test", "tests", "testing", "eval", "evaluation", "holdout"], "test"),
    **dict.fromkeys(["pred", "predict", "prediction", "unlabeled", "unlabelled"], "test"),
}
_SELDOM_A_CLASS = {"test", "testing", "testset", "val", "validation", "unlabeled", "unlabelled"}
# Words that name a container, and no class.
_CONTAINER = "(?:jpeg)?images|imgs|data|dataset"
# Words that leave `train_images` and `public_test` splits, as `tube` does not leave `test_tube`.
_FILLER = f"{_CONTAINER}|image|img|set|split|files|public|private|final|stage|stg|[a-z]"


@dataclass(frozen=True)
class ClassFolders:
    """The folder of each class by its name, and the other folders with the reason to skip them."""

    train: dict[str, Folder]
    val: dict[str, Folder] = field(default_factory=dict)
    unused: list[tuple[Folder, str]] = field(default_factory=list)


def find_layout(root: Folder) -> ClassFolders:
    """Refuses a tree that could be read in two ways, since either might give wrong labels."""
    layout = _from_root(root)
    for name, folder in layout.train.items():
        if re.fullmatch(_CONTAINER, name.lower()):  # such as images/ beside masks/
            raise ValueError(
                f"{folder.path} is not named like a class; pass the folder whose subfolders are "
                "the classes, or rename it if it is one"
            )
    return layout


def _from_root(root: Folder) -> ClassFolders:
    top = _unwrapped(root)
    folders = top.subfolders
    if not folders:
        raise ValueError(
            f"{top.path} has one class, or images that are not sorted by class; give each of two "
            "or more classes a subfolder of images that Pillow reads"
        )
    # Such as test/ in cats/, dogs/ and test/cats/.
    beside = [folder for folder in folders if _is_split_of(folder, top)]
    has_train = any(_split(folder.name) == "train" for folder in folders)
    if _are_splits(folders) and (has_train or not beside):
        return _from_splits(top, folders)
    if all(_has_splits(folder) for folder in folders) and (splits := _splits_in_classes(top)):
        return _from_splits(top, splits)

    # The names of the folders that wrap the classes may say what they are.
    wrappers = {_split(name): name for name in top.path.relative_to(root.path).parts}
    if held_out := wrappers.get("test") or wrappers.get("val"):
        raise _no_train(root, [held_out], top.path)
    train = replace(top, subfolders=[folder for folder in folders if folder not in beside])
    if top.path.absolute().name.lower() not in ("train", "training"):
        _check_they_are_classes(train)
    return _with_train(top, train, beside)


def _from_splits(top: Folder, folders: Sequence[Folder]) -> ClassFolders:
    if (train := _one_split(top, folders, "train")) is None:
        raise _no_train(top, _names(folders), folders[0].path)
    return _with_train(top, train, folders)


def _with_train(top: Folder, train: Folder, folders: Sequence[Folder]) -> ClassFolders:
    val = _one_split(top, folders, "val")
    if not (classes := _by_name(_unwrapped(train))):
        raise ValueError(
            f"{train.path} is named like a split, but its images are not sorted by class; give "
            "each of two or more classes a subfolder in it, or rename it if it is a class"
        )
    others = [folder for folder in folders if folder is not train and folder is not val]
    unused = [(folder, f"in {folder.name}/") for folder in others]
    if val is None:
        return ClassFolders(classes, {}, unused)

    inner = val
    while len(inner.subfolders) == 1 and inner.subfolders[0].name not in classes:
        inner = inner.subfolders[0]
    val_classes = _by_name(inner)
    if not val_classes.keys() & classes.keys():
        reason = f"in {val.name}/, which is not sorted into the classes of {train.name}/"
        return ClassFolders(classes, {}, [*unused, (val, reason)])
    if unknown := val_classes.keys() - classes.keys():
        raise ValueError(
            f"{val_classes[min(unknown)].path} is a class of which {train.name}/ has no image; "
            "give it the name that it has there, or remove it"
        )
    return ClassFolders(classes, val_classes, unused)


def _one_split(top: Folder, folders: Sequence[Folder], split: str) -> Folder | None:
    found = [folder for folder in folders if _split(folder.name) == split]
    found = [folder for folder in found if _is_sorted(folder)] or found
    found = [folder for folder in found if not _other_words(folder.name)] or found
    if len(found) > 1:
        raise ValueError(
            f"{top.path} has several {split} splits, {_listed(_names(found))}; merge them, or "
            "pass the folder to train on"
        )
    return found[0] if found else None


def _are_splits(folders: Sequence[Folder]) -> bool:
    """One name is not enough: `train` and `test_tube` are classes, unless they hold classes."""
    named = [folder for folder in folders if _split(folder.name)]
    kinds = {(_split(folder.name), _other_words(folder.name)) for folder in named}
    if len(kinds) > len({words for _, words in kinds}):  # such as seg_train and seg_test
        return True
    splits = {split for split, _ in kinds}
    return len(named) == len(folders) and len(splits) > 1 and any(map(_is_sorted, named))


def _is_split_of(folder: Folder, top: Folder) -> bool:
    """Whether it is a held-out split with some of the classes that lie beside it."""
    if _split(folder.name) not in ("val", "test"):
        return False
    inside = {inner.name for inner in folder.walk() if not _split(inner.name)}
    return not inside.isdisjoint(_names(top.subfolders))


def _has_splits(folder: Folder) -> bool:
    return _are_splits(_unwrapped(folder).subfolders)


def _splits_in_classes(top: Folder) -> list[Folder]:
    """CLASS/train and CLASS/test as train/CLASS and test/CLASS, if they hold only images."""
    splits: dict[str, Folder] = {}
    for outer in top.subfolders:
        for inner in outer.subfolders:
            if inner.subfolders:
                return []
            new = Folder(top.path / inner.name, top.real_path / inner.name)
            splits.setdefault(inner.name, new).subfolders.append(replace(inner, path=outer.path))
    return list(splits.values())


def _check_they_are_classes(top: Folder) -> None:
    cure = (
        "Pass the folder whose subfolders are the classes to train on; or, if that is "
        f"{top.path}, put its classes in a folder named train"
    )
    for folder in top.subfolders:
        is_train = _split(folder.name) == "train" and _is_sorted(folder)
        words = set(_words(folder.name))
        is_held_out = words & _SELDOM_A_CLASS and not _other_words(folder.name)
        if is_train or is_held_out or _has_splits(folder):
            others = [name for name in _names(top.subfolders) if name != folder.name]
            raise ValueError(
                f"{folder.path} could be a class beside {_listed(others)}, or a part of the "
                f"data set. {cure}"
            )
    nested = [_unwrapped(folder) for folder in top.subfolders if _is_sorted(folder)]
    counts = Counter(name for folder in nested for name in _names(folder.subfolders))
    if len(shared := [name for name, count in counts.items() if count > 1]) > 1:
        raise ValueError(
            f"in {top.path}, {_listed(_names(top.subfolders))} could be classes, or splits with "
            f"the classes {_listed(shared)}. {cure}"
        )


def _unwrapped(folder: Folder) -> Folder:
    """Past the levels that hold one folder, as archives add them."""
    while len(folder.subfolders) == 1:
        folder = folder.subfolders[0]
    return folder


def _is_sorted(folder: Folder) -> bool:
    """Whether most of its images lie in two or more subfolders."""
    nested = sum(len(subfolder.all_images()) for subfolder in _unwrapped(folder).subfolders)
    return 2 * nested >= len(folder.all_images())


def _words(name: str) -> list[str]:
    """`TrainSet2017` gives train and set."""
    return [word.lower() for word in re.findall(r"[A-Z]?[^\W\dA-Z_]+|[A-Z]+(?![a-z])", name)]


def _split_of_word(word: str) -> str | None:
    return _SPLIT_OF_WORD.get(re.sub(f"(?:{_CONTAINER}|set)$", "", word))


def _split(name: str) -> str | None:
    return next(filter(None, map(_split_of_word, _words(name))), None)


def _other_words(name: str) -> tuple[str, ...]:
    return tuple(w for w in _words(name) if not (_split_of_word(w) or re.fullmatch(_FILLER, w)))


def _by_name(folder: Folder) -> dict[str, Folder]:
    return {subfolder.name: subfolder for subfolder in folder.subfolders}


def _names(folders: Iterable[Folder]) -> list[str]:
    return [folder.name for folder in folders]


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f"{name}/" for name in names[:4]) + (" and more" if names[4:] else "")


def _no_train(top: Folder, names: Sequence[str], example: Path) -> ValueError:
    return ValueError(
        f"{top.path} has {_listed(names)} but no train/ with images; add one, or pass the folder "
        f"to train on, such as {example}"
    )
