"""Reading molecules with PyG's own features."""

import csv
import gzip

import torch
from torch_geometric.data import Data
from torch_geometric.utils import from_rdmol


def read_moleculenet(path):
    """A gzipped table of `smiles` and yes-or-no tasks, such as Tox21. An empty cell is unknown."""
    from rdkit import Chem, RDLogger

    RDLogger.DisableLog("rdApp.*")
    with gzip.open(path, "rt", encoding="utf-8-sig", newline="") as lines:
        rows = list(csv.DictReader(lines, strict=True))
    tasks = [name for name in rows[0] if all(row[name] in ("", "0", "1") for row in rows)]
    graphs = []
    for row in rows:
        if molecule := Chem.MolFromSmiles(row["smiles"]):
            graph = from_rdmol(molecule)
            y = torch.tensor([[float(row[task] or "nan") for task in tasks]])
            graphs.append(Data(graph.x, graph.edge_index, graph.edge_attr, y))
    print(f"{len(graphs)} molecules, {len(tasks)} tasks; RDKit refused {len(rows) - len(graphs)}")
    return graphs
