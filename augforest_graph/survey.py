"""Working out the roles of attributes from all the graphs of a data set."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from torch_geometric.data import Data

from augforest_graph import roles
from augforest_graph.roles import Evidence
from augforest_graph.stores.draft import read_structure
from augforest_graph.stores.matrices import is_sparse


@dataclass(frozen=True)
class _Attribute:
    """`highest` is the largest node number that it holds, and `fewest` the least count of nodes."""

    name: str
    typed: bool
    may_name_edges: bool
    seen: Evidence
    highest: int
    fewest: int

    def __and__(self, other: "_Attribute") -> "_Attribute":
        highest, fewest = max(self.highest, other.highest), min(self.fewest, other.fewest)
        return replace(self, seen=self.seen & other.seen, highest=highest, fewest=fewest)


def surveyed_roles(graphs: Iterable[Any]) -> dict[str, str]:
    """The roles that these graphs settle, and that one of them alone might leave open.

    The graphs are a fit's, so each had a `y` of its own, which has been taken out.
    """
    found: dict[str, str] = {}
    attributes: dict[str, _Attribute] = {}
    for graph in graphs:
        if isinstance(graph, Data):
            found["y"] = "graph"
        try:
            observed = dict(_observed(graph))
        except (TypeError, ValueError):  # An op that needs the structure will raise this again.
            continue
        for key, attribute in observed.items():
            attributes[key] = attributes.get(key, attribute) & attribute
    for key, attribute in attributes.items():
        if role := _role(attribute):
            found[key] = role
    return dict(sorted(found.items()))


def _observed(graph: Any) -> Iterator[tuple[str, _Attribute]]:
    draft = read_structure(graph)
    for store in draft.stores:
        names = [name for name in draft.unread(store) if name != "x"] if store.sets else []
        (attributes, numbering), indices = draft.attributes(store), {}
        for name in names:
            lines = numbering.counted.get(name, ["edge"])
            if (_is_numbered(name) or "edge" not in lines) and (index := numbering.as_index(name)):
                indices[name] = index
        tuples = {name: index for name, index in indices.items() if len(index.rows) > 1}
        store.sets |= tuples | {name: own for name, own in indices.items() if roles.is_split(name)}
        for name in names:
            value = store.values[name]
            if name in store.sets or name in numbering.counted or attributes.is_bookkeeping(name):
                continue
            has_rows = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
            if not (has_rows or is_sparse(value) or _is_numbered(name)):
                continue
            seen = replace(attributes.evidence(name), node_numbers=name in indices)
            highest = int(indices[name].rows.max(initial=-1)) if name in indices else -1
            count = store.sets["node"].total if "node" in store.sets else 0
            typed, edges = store.key is not None, numbering.may_name_edges(name)
            yield store.qualified(name), _Attribute(name, typed, edges, seen, highest, count)


def _is_numbered(name: str) -> bool:
    return roles.is_index(name) or roles.is_split(name) or roles.may_be_index(name)


def _role(attribute: _Attribute) -> str | None:
    name, seen = attribute.name, attribute.seen
    if roles.USUAL_ROLES.get(name) in seen.fits or attribute.may_name_edges:
        return None
    possible = roles.roles_by_length(name, seen, attribute.typed, node_task=False)
    if roles.is_index(name) and ("edge" in seen.fits or (seen.node_numbers and seen.fits)):
        return None  # Each node or edge may name another.
    if seen.node_numbers and "graph" in possible:
        # Classes, say, would not reach higher in larger graphs than the smallest graph allows.
        if attribute.highest >= attribute.fewest and not roles.numbers_something_else(name):
            return "node_index"
        # With this role an index keeps both its value and its nodes, which is right either way.
        return "graph" if roles.is_index(name) else None
    return possible[0] if len(possible) == 1 and roles.is_role(possible[0]) else None
