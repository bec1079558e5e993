"""`load_molecules`: a table of SMILES, or OGB's data set, as graphs in a scaffold split."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from torch_geometric.data import Data

from augforest_graph.datasets.molecules.labels import LabelKind, read_labels
from augforest_graph.datasets.molecules.scaffolds import scaffold_of, scaffold_split
from augforest_graph.datasets.molecules.smiles import molecule_to_graph, parse, smiles_fault
from augforest_graph.datasets.molecules.table import MAX_LINES, Table, read_table
from augforest_graph.datasets.text_files import count_lines, lines_of

_PARTS = ("train", "valid", "test")


@dataclass(frozen=True, repr=False)
class Molecules:
    """Each graph has OGB's `x` and `edge_attr`, its `smiles`, and a label `y`.

    `tasks` names the outputs that a model needs: the label columns, for a float `y` of shape
    (1, tasks); or the classes of one column, for an integer `y` of shape (1,).
    `reasons` says for each line of the file that was left out why it was.
    """

    train: list[Data]
    val: list[Data]
    test: list[Data]
    tasks: list[str]
    reasons: dict[int, str]

    @property
    def skipped(self) -> list[int]:
        """The lines whose rows are in none of the three parts."""
        return sorted(self.reasons)

    def __repr__(self) -> str:
        sizes = f"train={len(self.train)}, val={len(self.val)}, test={len(self.test)}"
        return f"Molecules({sizes}, tasks={self.tasks}, skipped={len(self.reasons)})"


def load_molecules(
    source: Any,
    *,
    smiles: str | None = None,
    labels: str | Sequence[str] | None = None,
    task: LabelKind | None = None,
    skip_invalid: bool = False,
) -> Molecules:
    """Read molecules, and split them 80/10/10 by scaffold unless they come with a split.

    Args:
        source: A CSV file, which may be gzipped; OGB's `PygGraphPropPredDataset`; or a folder with
            `split/scaffold/{train,valid,test}.csv.gz`, and either one CSV file or OGB's
            `mapping/mol.csv.gz`.
        smiles: The column of SMILES. By default, the one that is named so.
        labels: The column or columns to predict. By default, the only column of numbers that is
            not an identifier; or all of them, if all hold yes or no.
        task: Whether a table's labels are "classes" or "regression" targets. It is needed only for
            small whole numbers that could be either.
        skip_invalid: Leave out rows without a valid molecule, instead of raising.
    """
    if task is not None and task not in get_args(LabelKind):
        raise ValueError(f"task must be one of {get_args(LabelKind)}, not {task!r}")
    if hasattr(source, "get_idx_split"):
        return _from_ogb(source)
    path, split_folder = Path(os.fspath(source)).expanduser(), None
    if path.is_dir():
        path, split_folder = _table_in(path), path / "split"
    try:
        table = read_table(path, smiles)
        split = None
        if split_folder and split_folder.is_dir():
            split = [_read_part(split_folder, name, list(table.rows)) for name in _PARTS]
            if sum(map(len, split)) != len(set().union(*split)):
                raise ValueError("the split lists a row twice; keep each in one part")
        return _from_table(table, split, labels, task, skip_invalid)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _from_table(
    table: Table,
    split: list[list[int]] | None,
    labels: str | Sequence[str] | None,
    task: LabelKind | None,
    skip_invalid: bool,
) -> Molecules:
    """`split` has the lines of each part. The quick checks come before any graph is built."""
    texts = table.cells(table.position(table.smiles))
    reasons: dict[int, str] = {}

    def reject(line: int, fault: str) -> None:
        reasons[line] = f"{texts[line][:80]!r} {fault}"
        if not skip_invalid:
            raise ValueError(f"line {line}: {reasons[line]}; correct it, or pass skip_invalid=True")

    listed = texts if split is None else {line for part in split for line in part}
    for line, text in texts.items():
        if line not in listed:
            reasons[line] = "the split does not list it"
        elif fault := smiles_fault(text):
            reject(line, fault)
    # Units, totals and notes are gone by now, so they do not affect the choice of labels.
    table.rows = {line: row for line, row in table.rows.items() if line not in reasons}
    if not table.rows:
        raise ValueError(f"no row has a molecule in {table.smiles!r}; choose a column with smiles=")
    tasks, targets = read_labels(table, labels, task)

    graphs, scaffolds = {}, []
    for line in table.rows:
        if line not in targets:
            reasons[line] = "its class is unknown"
        elif molecule := parse(texts[line]):
            graphs[line] = molecule_to_graph(molecule)
            graphs[line].y, graphs[line].smiles = targets[line], texts[line]
            if split is None:
                scaffolds.append(scaffold_of(molecule))
        else:
            reject(line, "is no SMILES that RDKit can sanitise")
    if split is None:
        lines = list(graphs)
        split = [[lines[row] for row in part] for part in scaffold_split(scaffolds)]
    train, val, test = ([graphs[line] for line in part if line in graphs] for part in split)
    if not (train and val and test):
        raise ValueError(
            f"the split has {len(train)}, {len(val)} and {len(test)} molecules; "
            "it needs more molecules, with more scaffolds"
        )
    return Molecules(train, val, test, tasks, reasons)


def _from_ogb(dataset: Any) -> Molecules:
    """Its own features and split, with the SMILES that it keeps in a separate file."""
    if list(dataset.indices()) != list(range(dataset.len())):
        raise ValueError("pass OGB's whole data set, neither sliced nor shuffled")
    graphs = [graph.clone().update({"y": graph.y.float()}) for graph in dataset]
    tasks = [str(number) for number in range(graphs[0].y.numel())]
    if (mapping := Path(dataset.root, "mapping", "mol.csv.gz")).is_file():
        table = read_table(mapping, None)
        texts = table.cells(table.position(table.smiles)).values()
        for graph, text in zip(graphs, texts, strict=True):
            graph.smiles = text
    split = dataset.get_idx_split()
    train, val, test = ([graphs[row] for row in split[part].tolist()] for part in _PARTS)
    return Molecules(train, val, test, tasks, {})


def _table_in(folder: Path) -> Path:
    tables = (p for p in folder.glob("[!.]*") if p.name.lower().endswith((".csv", ".csv.gz")))
    if len(found := [*folder.glob("mapping/mol.csv.gz")] or list(tables)) != 1:
        raise ValueError(f"{folder} holds {len(found)} CSV files; pass the path of one")
    return found[0]


def _read_part(folder: Path, name: str, lines: Sequence[int]) -> list[int]:
    """The table's lines for one part of a given split, whose file counts rows from 0."""
    paths = [folder / "scaffold" / f"{name}{suffix}" for suffix in (".csv.gz", ".csv")]
    if (path := next(filter(Path.is_file, paths), None)) is None:
        raise ValueError(f"{paths[0]} is missing; add it, or pass the table to split by scaffold")
    part: list[int] = []
    try:
        count_lines(path, MAX_LINES)
        for word in (word for text in lines_of(path) for word in text.split()):
            if not word.isdecimal() or int(word) >= len(lines) or len(part) == len(lines):
                raise ValueError(f"it must list rows from 0 to {len(lines) - 1}, each on one line")
            part.append(lines[int(word)])
    except ValueError as error:
        raise ValueError(f"the split's {path.name}: {error}") from None
    return part
