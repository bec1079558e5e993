"""Reading a data set from disk with whichever domain knows it."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from augforest.policy.domain import all_domains


@dataclass(frozen=True)
class DatasetOnDisk:
    """A data set that was found on disk, with a model that suits it.

    Attributes:
        make_model: Builds a new, small model for these inputs and labels.
        train: The training samples.
        val: The validation samples, or `None` where a fit must hold out a part of `train`.
        summary: One line that counts what was read and what was skipped.
        classes: The name of each class, in the order of their numbers. Empty for other tasks.
        skipped: The name of everything that was not read, with the reason.
        settings: What a policy needs for the files themselves, such as their `white_level`.
    """

    make_model: Callable[[], Any] = field(repr=False)
    train: Any = field(repr=False)
    val: Any = field(repr=False)
    summary: str
    classes: Sequence[str] = field(default=(), repr=False)
    skipped: Mapping[str, str] = field(default_factory=dict, repr=False)
    settings: Mapping[str, Any] = field(default_factory=dict, repr=False)


def summary_of(read: str, skipped: Mapping[str, str]) -> str:
    """`read`, and then the number of things that were skipped for each reason."""
    counts = [f"{count:,} ({reason})" for reason, count in Counter(skipped.values()).most_common()]
    return f"{read}; skipped {', '.join(counts)}" if counts else read


class FolderDomain(Protocol):
    def read_folder(self, path: Path) -> DatasetOnDisk | None:
        """`None` says that the path holds no data of this domain."""


def read_dataset(path: str | os.PathLike[str]) -> DatasetOnDisk:
    """Read a folder of images, or a TU data set's folder or zip, as `augforest fit` does.

    The result has `make_model`, `train` and `val` for a fit, and the names of its `classes`.
    Whatever was not read is counted in its `summary`, and named in `skipped`.
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise ValueError(f"{path} does not exist; check the path")
    domains: list[FolderDomain] = all_domains()
    for domain in domains:
        if found := domain.read_folder(path):
            return found
    raise ValueError(
        f"{path} holds no data set; pass an unpacked folder with a subfolder of images for each "
        "class, in formats that Pillow reads, or the folder or zip of a TU data set, with "
        "NAME_A.txt"
    )
