"""What PyG's node and link loaders record about the batch that they sampled."""

from typing import Any

import numpy as np
from torch import Tensor

from augforest_graph.structure import EdgeSet, Ints, NodeSet, ptr_to_batch
from augforest_graph.transforms.arrays import like, to_numpy
from augforest_graph.transforms.store import Store

_HOP_COUNTS = {"node": "num_sampled_nodes", "edge": "num_sampled_edges"}
# These describe the seeds or the hops, whatever their lengths.
RECORDS = frozenset({"batch_size", "input_id", "seed_time", *_HOP_COUNTS.values()})


def read_sampling(store: Store, graphs: int) -> None:
    """Protect the seeds, and note the hop of each node and edge."""
    values = store.values
    for role, name in _HOP_COUNTS.items():
        if name in values and (own := store.sets.get(role)):
            counts = _counts(values[name], graphs)
            # After a transform that added edges, the counts no longer hold.
            if (counts.sum(1) == np.diff(own.ptr)).all():
                own.hops = np.tile(np.arange(counts.shape[1]), graphs).repeat(counts.ravel())
    if not (nodes := store.sets.get("node")):
        return
    if "batch_size" in values:
        stops = nodes.ptr[:-1] + _counts(values["batch_size"], graphs)[:, 0]
        nodes.protect(np.arange(nodes.num_rows) < stops.repeat(nodes.counts()))
    elif nodes.hops is not None:
        nodes.protect(nodes.hops == 0)
    if "batch" in values and not store.slices:
        nodes.subgraphs = to_numpy(values["batch"])
        if "n_id" in values:
            nodes.n_id = np.unique(to_numpy(values["n_id"]), return_inverse=True)[1]


def write_sampling(store: Store, graphs: int) -> None:
    """Count the hops again. This may reorder the edges, so it comes before they are written."""
    for role, name in _HOP_COUNTS.items():
        own = store.sets.get(role)
        if own is None or own.hops is None or own.rows is None:
            continue
        old = store.values[name]
        num_hops = _counts(old, graphs).shape[1]
        bins = ptr_to_batch(own.ptr) * num_hops + own.hops[own.rows]
        if isinstance(own, EdgeSet):
            order = bins.argsort(kind="stable")
            own.replace(own.ptr, own.edge_index.take(order, 1), order)
        counts = np.bincount(bins, minlength=graphs * num_hops)
        if name in store.slices and not isinstance(old, Tensor):
            store.values[name] = list(map(like, old, counts.reshape(graphs, num_hops)))
        else:
            store.values[name] = like(old, counts)


def triplet_pairs(stores: list[Store]) -> list[tuple[NodeSet, NodeSet, Ints]]:
    """Each `src_index` with its positive and negative targets, which may be of another type."""
    indices = {name: own for store in stores for name, own in store.sets.items()}
    pairs = []
    for name in ("dst_pos_index", "dst_neg_index"):
        if (sources := indices.get("src_index")) and (targets := indices.get(name)):
            rows = targets.in_own_shape(targets.numbers)
            if len(rows) == sources.numbers.size:
                both = np.stack(np.broadcast_arrays(sources.numbers.T, rows.reshape(len(rows), -1)))
                pairs.append((sources.node_sets[0], targets.node_sets[0], both.reshape(2, -1)))
    return pairs


def _counts(value: Any, graphs: int) -> Ints:
    counts = to_numpy(value) if isinstance(value, Tensor) else np.array(value, np.int64)
    return counts.reshape(graphs, -1)
