"""A TU data set on disk, as the command line reads it."""

import io
import shutil
import tempfile
import zipfile
from contextlib import ExitStack, redirect_stderr
from functools import partial
from pathlib import Path
from typing import Any

from augforest.datasets import Problem

_EDGES = "_A.txt"


def read_tu(path: Path) -> list[Any]:
    """The graphs in a folder or zip with `NAME_A.txt` and its companions."""
    if not (graphs := _graphs_if_any(path)):
        raise ValueError(f"{path} holds no TU data set; pass a folder or zip with NAME{_EDGES}")
    return graphs


def _graphs_if_any(path: Path) -> list[Any]:
    with ExitStack() as stack:
        files: dict[str, Any]
        if path.is_dir():
            found = [
                p for pattern in ("*.txt", "raw/*.txt", "*/raw/*.txt") for p in path.glob(pattern)
            ]
            files = {file.name: partial(file.open, "rb") for file in found}
        elif zipfile.is_zipfile(path):
            archive = stack.enter_context(zipfile.ZipFile(path))
            files = {Path(name).name: partial(archive.open, name) for name in archive.namelist()}
        else:
            return []
        names = [n.removesuffix(_EDGES) for n in files if n.endswith(_EDGES) and n[0] != "."]
        if not names:
            return []
        if len(names) > 1:
            raise ValueError(f"{path} holds the data sets {names}; pass the folder of one")
        (name,) = names
        if (needed := f"{name}_graph_indicator.txt") not in files:  # PyG would go online for it.
            raise ValueError(f"{path} has no {needed}; unpack the whole data set")
        root = stack.enter_context(tempfile.TemporaryDirectory())
        raw = Path(root, name, "raw")
        raw.mkdir(parents=True)
        for file, opener in files.items():
            if file.startswith(f"{name}_") and file.endswith(".txt"):
                with opener() as source, (raw / file).open("wb") as target:
                    shutil.copyfileobj(source, target)

        from torch_geometric.datasets import TUDataset

        with redirect_stderr(io.StringIO()):
            return [graph.clone() for graph in TUDataset(root, name)]


def read_folder(path: Path) -> Problem | None:
    if not (graphs := _graphs_if_any(path)):
        return None
    from augforest_graph.models import GIN

    return Problem(
        partial(GIN.for_dataset, graphs), graphs, None, f"{len(graphs):,} graphs, with a GIN"
    )
