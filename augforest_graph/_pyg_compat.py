"""Every use of PyG's private attributes.

PyG has no public way to update what a batch records in order to be split again. Its accessors also
take as long as a small graph's whole augmentation.
"""

import copy
import weakref
from typing import Any

from torch_geometric.data import Data

_BATCH_RECORDS = ("_slice_dict", "_inc_dict")


def key_and_values(storage: Any) -> tuple[Any, dict[str, Any]]:
    """A storage's node type, edge type or `None`, and the dict that holds its attributes."""
    return storage._key, storage._mapping


def slices_and_increments(batch: Any, key: Any) -> list[dict[str, Any]]:
    """By attribute, where each graph's rows start, and what collation added to its values."""
    records = [getattr(batch, name, {}) for name in _BATCH_RECORDS]
    return records if key is None else [record.get(key, {}) for record in records]


def num_collated_graphs(first_storage: Any) -> int | None:
    return vars(first_storage).get("_num_graphs")


def node_counts(storage: Any) -> list[int] | None:
    """Each graph's `num_nodes`, if the collated graphs had that attribute."""
    return vars(storage).get("_num_nodes")


def set_node_counts(storage: Any, counts: list[int]) -> None:
    storage._num_nodes = counts


def set_edge_index_parts(new: Any, old: Any, counts: list[int], sizes: list[Any]) -> None:
    """Let an `EdgeIndex` be split into those of its graphs, if the `old` one could be."""
    if old._cat_metadata is not None:
        new._cat_metadata = old._cat_metadata._replace(
            nnz=counts,
            sparse_size=sizes,
            sort_order=[new._sort_order] * len(sizes),
            is_undirected=[new.is_undirected] * len(sizes),
        )


def shallow_copy(data: Any) -> Any:
    """`copy.copy`, but quicker for a plain `Data`, and a batch does not share its records."""
    if type(data) is Data:
        old = data._store
        new, store = object.__new__(Data), object.__new__(type(old))
        store.__dict__.update(old.__dict__, _mapping=old._mapping.copy(), _parent=weakref.ref(new))
        store.__dict__.pop("_cached_attr", None)
        new.__dict__.update(data.__dict__, _store=store)
        return new
    new = copy.copy(data)
    records = vars(new.stores[0])
    for name in records.keys() & _BATCH_RECORDS:
        records[name] = {k: dict(v) if type(v) is dict else v for k, v in records[name].items()}
    return new
