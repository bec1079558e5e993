"""Reading a data set from disk with whichever domain knows it."""

import os
from pathlib import Path

from augforest.datasets import Problem
from augforest.domains import all_domains


def read_dataset(path: str | os.PathLike[str]) -> Problem:
    """Read a folder of images, or a TU data set's folder or zip, as `augforest fit` does.

    The result has `make_model`, `train` and `val` for a fit, and the names of its `classes`.
    Whatever was not read is counted in its `summary`, and named in `skipped`.
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise ValueError(f"{path} does not exist; check the path")
    for domain in all_domains():
        if problem := domain.read_folder(path):
            return problem
    raise ValueError(
        f"{path} holds no data set; pass an unpacked folder with a subfolder of images for each "
        "class, in formats that Pillow reads, or the folder or zip of a TU data set, with "
        "NAME_A.txt"
    )
