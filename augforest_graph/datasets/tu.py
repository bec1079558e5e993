"""The graphs of a TU data set. Looking for one in a folder of images must not import PyG."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from augforest.data.on_disk import DatasetOnDisk, summary_of
from augforest_graph.datasets.tu_files import TUFiles, find_tu
from augforest_graph.structure import Ints

# The largest sets have a quarter of a million graphs, and about 100 node labels.
MOST_GRAPHS = 1_000_000
MOST_ONE_HOT_WIDTH = 256
MOST_ONE_HOT_VALUES = 2**28


def read_tu(path: Path) -> list[Any]:
    """The graphs in a folder or zip with `NAME_A.txt` and its companions.

    As in most papers, nodes or edges that have labels get no attributes beside them.
    """
    if (files := find_tu(path)) is None:
        raise ValueError(f"{path} holds no TU data set; pass a folder or zip with NAME_A.txt")
    return _read(files, all_features=False).train


def read_folder(path: Path) -> DatasetOnDisk | None:
    if (files := find_tu(path)) is None:
        return None
    if "graph_labels" not in files and "graph_attributes" not in files:
        advice = f"add it, or {files.name('graph_attributes')} for regression"
        raise files.error("graph_labels", "is missing", advice)
    return _read(files, all_features=True)


def _read(files: TUFiles, all_features: bool) -> DatasetOnDisk:
    from torch_geometric.data import Data

    from augforest_graph.models.gin import GIN

    ids, batch, node_counts = _graphs_of_nodes(files)
    y, classes = _targets(files, ids)
    x = _features(files, "node", len(batch), all_features)
    edges = _edges(files, batch)
    edge_attr = _features(files, "edge", len(edges), all_features)

    # Renumber the nodes so that those of each graph are together.
    node_order = batch.argsort(kind="stable")
    sources, targets = edge_index = node_order.argsort()[edges].T
    # As PyG does, sort the edges, and drop self-loops and repeats.
    _, first = np.unique(sources * len(batch) + targets, return_index=True)
    loops = sources == targets
    kept = first[~loops[first]]
    node_ptr = np.append(0, node_counts.cumsum())
    edge_ptr = sources[kept].searchsorted(node_ptr)

    graphs = []
    for number in range(len(ids)):
        own_nodes, own_edges = (slice(*ptr[number : number + 2]) for ptr in (node_ptr, edge_ptr))
        arrays = {
            "x": None if x is None else x[node_order[own_nodes]],
            "edge_index": np.ascontiguousarray(edge_index[:, kept[own_edges]] - own_nodes.start),
            "edge_attr": None if edge_attr is None else edge_attr[kept[own_edges]],
            "y": None if y is None else y[[number]],
        }
        graphs.append(Data(**{k: torch.from_numpy(a) for k, a in arrays.items() if a is not None}))
        if x is None:
            graphs[-1].num_nodes = int(node_counts[number])

    task = f"in {len(classes):,} classes" if classes else "with numeric targets"
    dropped = {"self-loops": loops.sum(), "repeated edges": (~loops).sum() - len(kept)}
    notes = "".join(f"; dropped {count:,} {what}" for what, count in dropped.items() if count)
    summary = summary_of(f"{len(graphs):,} graphs {task}, with a GIN{notes}", files.skipped)
    return DatasetOnDisk(
        partial(GIN.for_dataset, graphs), graphs, None, summary, classes, files.skipped
    )


def _graphs_of_nodes(files: TUFiles) -> tuple[Ints, Ints, Ints]:
    """The ids of the graphs, each node's position among those, and each graph's node count."""
    table = files.integers("graph_indicator")
    if not table.size or table.shape[1] != 1:
        raise files.error("graph_indicator", "must have a line with one graph id for each node")
    ids, batch, counts = np.unique(table[:, 0], return_inverse=True, return_counts=True)
    if len(ids) > MOST_GRAPHS:
        problem = f"has {len(ids):,} graphs, and the limit is {MOST_GRAPHS:,}"
        raise files.error("graph_indicator", problem, "split the data set")
    return ids, batch, counts


def _targets(files: TUFiles, ids: Ints) -> tuple[NDArray[Any] | None, list[str]]:
    """Each graph's `y`, and any classes. As in PyG, values for regression come before labels."""
    table: NDArray[Any]
    if (part := "graph_attributes") in files:
        table = files.floats(part, allow_nan=True)
    elif (part := "graph_labels") in files:
        table = files.integers(part, f"for regression, rename it {files.name('graph_attributes')}")
    else:
        return None, []
    if ids[0] >= 1 and len(ids) < len(table) == ids[-1] <= MOST_GRAPHS:
        empty = np.setdiff1d(np.arange(1, len(table) + 1), ids)
        files.skipped |= {f"graph {number}": "graph with no nodes" for number in empty}
        table = table[ids - 1]
    files.check_length(part, table, len(ids), "graph")
    classes = np.unique(table) if part == "graph_labels" else np.empty(0)
    table = classes.searchsorted(table) if len(classes) else table
    return (table[:, 0], list(map(str, classes))) if table.shape[1] == 1 else (table, [])


def _edges(files: TUFiles, batch: Ints) -> Ints:
    """(edges, 2) nodes, numbered from 0."""
    table = files.integers("A")
    if table.size and table.shape[1] != 2:
        raise files.error("A", "must have two nodes on each line")
    table = table.reshape(-1, 2)
    if (missing := (table < 1) | (table > len(batch))).any():
        listed = f"{files.name('graph_indicator')} has the nodes 1 to {len(batch)}"
        problem = f"names node {table[missing][0]}, but {listed}"
        raise files.error("A", problem, "number them from 1, and give each a line there")
    table -= 1
    if (joins := batch[table[:, 0]] != batch[table[:, 1]]).any():
        first, second = table[joins][0] + 1
        raise files.error("A", f"has the edge {first}, {second}, which joins two graphs")
    return table


def _features(files: TUFiles, kind: str, count: int, all_features: bool) -> NDArray[Any] | None:
    """The attributes of nodes or edges, and then their labels, one-hot.

    Labels with too many values for that stay integers, which `GIN` embeds.
    """
    labels_part, attributes_part, attributes = f"{kind}_labels", f"{kind}_attributes", None
    if attributes_part in files and (all_features or labels_part not in files):
        attributes = files.floats(attributes_part)
        files.check_length(attributes_part, attributes, count, kind)
    if labels_part not in files:
        return attributes
    labels = files.integers(labels_part)
    files.check_length(labels_part, labels, count, kind)
    if not count:
        return None
    if labels.shape[1] > MOST_ONE_HOT_WIDTH:
        problem = f"has {labels.shape[1]:,} columns, and the limit is {MOST_ONE_HOT_WIDTH}"
        raise files.error(labels_part, problem, f"rename it {files.name(attributes_part)}")
    codes = np.stack([_from_zero(column) for column in labels.T], 1)
    widths = codes.max(0) + 1
    if (width := int(widths.sum())) > MOST_ONE_HOT_WIDTH or width * count > MOST_ONE_HOT_VALUES:
        if attributes is None:
            return codes
        problem = f"has {width:,} labels for {count:,} {kind}s, too many to join to the attributes"
        raise files.error(labels_part, problem, f"remove it, or {files.name(attributes_part)}")
    one_hot = np.zeros((count, width), np.float32)
    np.put_along_axis(one_hot, codes + widths.cumsum() - widths, 1, axis=1)
    return one_hot if attributes is None else np.hstack([attributes, one_hot])


def _from_zero(labels: Ints) -> Ints:
    """Values that no label takes keep their columns, as in PyG, unless there are too many."""
    if int(labels.max()) - int(labels.min()) < MOST_ONE_HOT_WIDTH:
        return labels - labels.min()
    return np.unique(labels, return_inverse=True)[1]
