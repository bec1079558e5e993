"""`load_molecules`: a table of SMILES, or OGB's data set, as graphs in a scaffold split."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch_geometric.data import Data

from augforest_graph.molecules.scaffolds import scaffold_split
from augforest_graph.molecules.smiles import MAX_LENGTH, graph_of, parse, scaffold_of
from augforest_graph.molecules.table import opened, read_table

_PARTS = ("train", "valid", "test")


@dataclass(frozen=True, repr=False)
class Molecules:
    """Each graph has OGB's `x` and `edge_attr`, a float (1, tasks) `y`, and its `smiles`.

    `skipped` has the lines of the file that `skip_invalid` left out.
    """

    train: list[Data]
    val: list[Data]
    test: list[Data]
    tasks: list[str]
    skipped: list[int] = field(default_factory=list)

    def __repr__(self) -> str:
        sizes = f"train={len(self.train)}, val={len(self.val)}, test={len(self.test)}"
        return f"Molecules({sizes}, tasks={self.tasks}, skipped={len(self.skipped)})"


def load_molecules(
    source: Any,
    *,
    smiles: str | None = None,
    labels: str | Sequence[str] | None = None,
    skip_invalid: bool = False,
) -> Molecules:
    """Read molecules, and split them 80/10/10 by scaffold unless they come with a split.

    Args:
        source: A CSV file, which may be gzipped; OGB's `PygGraphPropPredDataset`; or a folder with
            `split/scaffold/{train,valid,test}.csv.gz`, and either one CSV file or OGB's
            `mapping/mol.csv.gz`.
        smiles: The column of SMILES. By default, the one that is named so.
        labels: The column or columns to predict. By default, all that hold only 0, 1 or nothing;
            or the only measurement.
        skip_invalid: Leave out rows that are no molecule, instead of raising.
    """
    if hasattr(source, "get_idx_split"):
        return _from_ogb(source)
    path, folder = Path(os.fspath(source)).expanduser(), None
    if path.is_dir():
        path, folder = _table_in(path), path / "split" / "scaffold"
    try:
        table = read_table(path, smiles, labels)
        given = _read_split(folder, len(table.smiles)) if folder and folder.is_dir() else None
        graphs, scaffolds, invalid = {}, [], []
        for row, (text, label) in enumerate(zip(table.smiles, table.labels, strict=True)):
            if molecule := parse(text):
                graphs[row] = graph_of(molecule).update({"y": torch.tensor([label])})
                graphs[row].smiles = text
                scaffolds.append("" if given else scaffold_of(molecule))
            elif skip_invalid:
                invalid.append(table.lines[row])
            else:
                raise ValueError(
                    f"line {table.lines[row]}: {text[:80]!r} is no SMILES of up to {MAX_LENGTH:,} "
                    "characters; correct it, or pass skip_invalid=True"
                )
        if given is None:
            rows = list(graphs)
            given = [[rows[i] for i in part] for part in scaffold_split(scaffolds)]
        train, val, test = ([graphs[row] for row in part if row in graphs] for part in given)
        if not (train and val and test):
            raise ValueError(
                f"the split has {len(train)}, {len(val)} and {len(test)} molecules; "
                "it needs more molecules, with more scaffolds"
            )
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return Molecules(train, val, test, table.tasks, invalid)


def _from_ogb(dataset: Any) -> Molecules:
    """Its own features and split, with the SMILES that it keeps in a file apart."""
    graphs = [graph.clone() for graph in dataset]
    for graph in graphs:
        graph.y = graph.y.float()
    tasks = [str(number) for number in range(graphs[0].y.numel())]
    mapping = Path(dataset.root, "mapping", "mol.csv.gz")
    if mapping.is_file():
        texts = read_table(mapping, None, ()).smiles
        if len(texts) != len(graphs):
            raise ValueError("pass OGB's whole data set, and no slice of it")
        for graph, text in zip(graphs, texts, strict=True):
            graph.smiles = text
    split = dataset.get_idx_split()
    train, val, test = ([graphs[row] for row in split[part].tolist()] for part in _PARTS)
    return Molecules(train, val, test, tasks)


def _table_in(folder: Path) -> Path:
    found = [*folder.glob("mapping/mol.csv.gz")] or sorted(
        path for path in folder.glob("[!.]*") if path.name.lower().endswith((".csv", ".csv.gz"))
    )
    if len(found) != 1:
        raise ValueError(f"{folder} holds {len(found)} CSV files; pass the path of one")
    return found[0]


def _read_split(folder: Path, count: int) -> list[list[int]]:
    parts = []
    for name in _PARTS:
        with opened(folder / f"{name}.csv.gz") as stream:
            words = stream.read().split()
        if not all(word.isdecimal() and int(word) < count for word in words):
            raise ValueError(f"the split's {name} must list rows from 0 to {count - 1}, one a line")
        parts.append(list(map(int, words)))
    if sum(map(len, parts)) != len({row for part in parts for row in part}):
        raise ValueError("the split lists a row twice; keep each in one part")
    return parts
