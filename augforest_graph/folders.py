"""The graphs of a TU data set, as `read_dataset` reads them."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

from augforest.data.on_disk import DatasetOnDisk, summary_of
from augforest_graph.tu_files import TUFiles, open_tu

# The largest sets have a quarter of a million graphs, and about 100 node labels.
MOST_GRAPHS = 1_000_000
MOST_ONE_HOT_WIDTH = 256
MOST_ONE_HOT_VALUES = 2**28

Integers: TypeAlias = NDArray[np.int64]


@dataclass
class _Graphs:
    graphs: list[Any] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    loops: int = 0
    repeats: int = 0


def read_tu(path: Path) -> list[Any]:
    """The graphs in a folder or zip with `NAME_A.txt` and its companions.

    As in most papers, nodes or edges that have labels get no attributes beside them.
    """
    with open_tu(path) as files:
        if files is None:
            raise ValueError(f"{path} holds no TU data set; pass a folder or zip with NAME_A.txt")
        return _read(files, all_features=False).graphs


def read_folder(path: Path) -> DatasetOnDisk | None:
    with open_tu(path) as files:
        if files is None:
            return None
        if "graph_labels" not in files and "graph_attributes" not in files:
            cure = f"add it, or {files.name('graph_attributes')} for regression"
            raise files.error("graph_labels", "is missing", cure)
        found = _read(files, all_features=True)
    from augforest_graph.models import GIN

    task = f"in {len(found.classes):,} classes" if found.classes else "with numeric targets"
    read = f"{len(found.graphs):,} graphs {task}, with a GIN"
    for number, what in ((found.loops, "self-loops"), (found.repeats, "repeated edges")):
        read += f"; dropped {number:,} {what}" if number else ""
    model, summary = partial(GIN.for_dataset, found.graphs), summary_of(read, found.skipped)
    return DatasetOnDisk(model, found.graphs, None, summary, found.classes, found.skipped)


def _read(files: TUFiles, all_features: bool) -> _Graphs:
    from torch_geometric.data import Data

    found = _Graphs()
    ids, graph_of_node, node_counts = _graphs_of_nodes(files)
    y = _targets(files, ids, found)
    x = _features(files, "node", len(graph_of_node), all_features)
    edges = _edges(files, graph_of_node)
    edge_attr = _features(files, "edge", len(edges), all_features)
    found.skipped |= dict.fromkeys(files.unread(), "unused file")

    # Renumber the nodes so that those of each graph are together.
    node_order = graph_of_node.argsort(kind="stable")
    sources, targets = node_order.argsort()[edges].T
    kept = _distinct_edges(sources, targets, len(node_order), found)
    edge_index = np.stack([sources[kept], targets[kept]])
    node_ptr = np.concatenate([[0], node_counts.cumsum()])
    edge_ptr = edge_index[0].searchsorted(node_ptr)

    for number in range(len(ids)):
        own_nodes, own_edges = (slice(*ptr[number : number + 2]) for ptr in (node_ptr, edge_ptr))
        arrays = {
            "x": None if x is None else x[node_order[own_nodes]],
            "edge_index": edge_index[:, own_edges] - own_nodes.start,
            "edge_attr": None if edge_attr is None else edge_attr[kept[own_edges]],
            "y": None if y is None else y[[number]],
        }
        graph = Data(**{key: torch.from_numpy(a) for key, a in arrays.items() if a is not None})
        if x is None:
            graph.num_nodes = int(node_counts[number])
        found.graphs.append(graph)
    return found


def _graphs_of_nodes(files: TUFiles) -> tuple[Integers, Integers, Integers]:
    """The ids of the graphs, each node's position among those, and each graph's node count."""
    table = files.integers("graph_indicator")
    if not table.size or table.shape[1] != 1:
        raise files.error("graph_indicator", "must have a line with one graph id for each node")
    ids, positions, counts = np.unique(table[:, 0], return_inverse=True, return_counts=True)
    if len(ids) > MOST_GRAPHS:
        problem = f"has {len(ids):,} graphs, and the limit is {MOST_GRAPHS:,}"
        raise files.error("graph_indicator", problem, "split the data set")
    return ids, positions, counts


def _targets(files: TUFiles, ids: Integers, found: _Graphs) -> NDArray[Any] | None:
    """A row for each graph. As in PyG, values for regression come before class labels."""
    table: NDArray[Any]
    if (part := "graph_attributes") in files:
        table = _floats(files, part, nan_allowed=True)
    elif (part := "graph_labels") in files:
        table = files.integers(part, f"for regression, rename it {files.name('graph_attributes')}")
    else:
        return None
    if ids[0] >= 1 and len(ids) < len(table) == ids[-1] <= MOST_GRAPHS:
        empty = np.setdiff1d(np.arange(1, len(table) + 1), ids)
        found.skipped |= {f"graph {number}": "graph with no nodes" for number in empty}
        table = table[ids - 1]
    _check_length(files, part, table, len(ids), "graph")
    if part == "graph_labels":
        values, table = np.unique(table, return_inverse=True)
        table = table.reshape(len(ids), -1)
        found.classes = [str(value) for value in values] if table.shape[1] == 1 else []
    return table[:, 0] if table.shape[1] == 1 else table


def _edges(files: TUFiles, graph_of_node: Integers) -> Integers:
    """(E, 2) nodes, numbered from 0."""
    table = files.integers("A")
    if table.size and table.shape[1] != 2:
        raise files.error("A", "must have two nodes on each line")
    table = table.reshape(-1, 2)
    if (missing := (table < 1) | (table > len(graph_of_node))).any():
        problem = (
            f"names node {table[missing][0]}, but {files.name('graph_indicator')} has the nodes "
            f"1 to {len(graph_of_node)}"
        )
        raise files.error("A", problem, "number them from 1, and give each a line there")
    table -= 1
    if (joins := graph_of_node[table[:, 0]] != graph_of_node[table[:, 1]]).any():
        first, second = table[joins][0] + 1
        raise files.error("A", f"has the edge {first}, {second}, which joins two graphs")
    return table


def _distinct_edges(sources: Integers, targets: Integers, nodes: int, found: _Graphs) -> Integers:
    """The rows to keep, sorted. As PyG does, it drops self-loops and repeats."""
    _, first = np.unique(sources * nodes + targets, return_index=True)
    loops = sources == targets
    kept = first[~loops[first]]
    found.loops = int(loops.sum())
    found.repeats = len(sources) - found.loops - len(kept)
    return kept


def _features(files: TUFiles, kind: str, count: int, all_features: bool) -> NDArray[Any] | None:
    """The attributes of nodes or edges, and then their labels, one-hot.

    Labels with too many values for that stay integers, which `GIN` embeds.
    """
    labels_part, attributes_part = f"{kind}_labels", f"{kind}_attributes"
    attributes = None
    if attributes_part in files and (all_features or labels_part not in files):
        attributes = _floats(files, attributes_part)
        _check_length(files, attributes_part, attributes, count, kind)
    if labels_part not in files:
        return attributes
    labels = files.integers(labels_part)
    _check_length(files, labels_part, labels, count, kind)
    if not count:
        return None
    if labels.shape[1] > MOST_ONE_HOT_WIDTH:
        problem = f"has {labels.shape[1]:,} columns, and the limit is {MOST_ONE_HOT_WIDTH}"
        raise files.error(labels_part, problem, f"rename it {files.name(attributes_part)}")
    codes = np.stack([_from_zero(column) for column in labels.T], 1)
    widths = codes.max(0) + 1
    width = int(widths.sum())
    if width > MOST_ONE_HOT_WIDTH or width * count > MOST_ONE_HOT_VALUES:
        if attributes is None:
            return codes
        problem = f"has {width:,} labels for {count:,} {kind}s, too many to join to the attributes"
        raise files.error(labels_part, problem, f"remove it, or {files.name(attributes_part)}")
    one_hot = np.zeros((count, width), np.float32)
    np.put_along_axis(one_hot, codes + widths.cumsum() - widths, 1, axis=1)
    return one_hot if attributes is None else np.hstack([attributes, one_hot])


def _from_zero(labels: Integers) -> Integers:
    """Values that no label takes keep their columns, as in PyG, unless there are too many."""
    if int(labels.max()) - int(labels.min()) < MOST_ONE_HOT_WIDTH:
        return labels - labels.min()
    return np.unique(labels, return_inverse=True)[1]


def _floats(files: TUFiles, part: str, nan_allowed: bool = False) -> NDArray[np.float32]:
    values = files.numbers(part)
    wrong = np.abs(values) > np.finfo(np.float32).max
    if not nan_allowed:
        wrong |= np.isnan(values)
    if wrong.any():
        problem = f"has {values[wrong][0]:g} in row {wrong.any(1).argmax() + 1:,}"
        raise files.error(part, problem, "replace it with a finite number")
    return values.astype(np.float32)


def _check_length(files: TUFiles, part: str, table: NDArray[Any], count: int, kind: str) -> None:
    if len(table) != count:
        problem = f"has {len(table):,} lines for {count:,} {kind}s"
        raise files.error(part, problem, f"give each {kind} one line")
