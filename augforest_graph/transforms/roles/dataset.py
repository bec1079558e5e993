"""Working out the roles of attributes from all the graphs of a data set."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from torch_geometric.data import Data

from augforest_graph.transforms.editor import read_structure
from augforest_graph.transforms.matrices import is_sparse
from augforest_graph.transforms.roles import names
from augforest_graph.transforms.roles.shapes import Shape, possible_roles


@dataclass
class _Attribute:
    """What holds for an attribute in all the graphs so far."""

    name: str
    typed: bool
    shape: Shape
    node_numbers: bool  # Its values could be the numbers of nodes.
    highest: int  # the largest of those numbers
    fewest_nodes: int

    def update(self, other: "_Attribute") -> None:
        self.shape &= other.shape
        self.node_numbers &= other.node_numbers
        self.highest = max(self.highest, other.highest)
        self.fewest_nodes = min(self.fewest_nodes, other.fewest_nodes)

    def role(self) -> str | None:
        name, fits = self.name, self.shape.fits
        if names.USUAL_ROLES.get(name) in fits:
            return None
        if names.is_index(name) and ("edge" in fits or (self.node_numbers and fits)):
            return None  # Each node or edge may name another.
        possible = possible_roles(name, self.shape, self.typed, node_task=False)
        if self.node_numbers and "graph" in possible:
            # Classes, say, would not reach higher in larger graphs than the smallest graph allows.
            if self.highest >= self.fewest_nodes and not names.is_other_number(name):
                return "node_index"
            # With this role an index keeps both its value and its nodes, which is right either way.
            return "graph" if names.is_index(name) else None
        return possible[0] if len(possible) == 1 and names.is_role(possible[0]) else None


def infer_roles(graphs: Iterable[Any]) -> dict[str, str]:
    """The roles that are clear from all these graphs, though perhaps not from one alone.

    The graphs are a fit's, so each had a `y` of its own, which has been taken out.
    """
    roles: dict[str, str] = {}
    attributes: dict[str, _Attribute] = {}
    for graph in graphs:
        if isinstance(graph, Data):
            roles["y"] = "graph"
        try:
            measured = dict(_measure_attributes(graph))
        except (TypeError, ValueError):  # An op that needs the structure will raise this again.
            continue
        for key, attribute in measured.items():
            attributes.setdefault(key, attribute).update(attribute)
    roles |= {key: role for key, attribute in attributes.items() if (role := attribute.role())}
    return dict(sorted(roles.items()))


def _measure_attributes(graph: Any) -> Iterator[tuple[str, _Attribute]]:
    editor = read_structure(graph)
    for store in editor.stores:
        finder, indices = editor.role_finder(store), {}
        others = [name for name in store.other_names() if name != "x"] if store.sets else []
        for name in others:
            shifted_by_nodes = "edge" not in editor.counted.get(name, ["edge"])
            if (_suggests_index(name) or shifted_by_nodes) and (index := finder.read_index(name)):
                indices[name] = index
        store.sets |= {name: own for name, own in indices.items() if len(own.numbers) > 1}
        store.sets |= {name: own for name, own in indices.items() if names.is_split(name)}
        for name in others:
            value, index = store.values[name], indices.get(name)
            if name in store.sets or name in editor.counted or finder.is_bookkeeping(name):
                continue
            has_rows = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
            has_role = has_rows or is_sparse(value) or _suggests_index(name)
            if has_role and not finder.may_name_edges(name):
                highest = int(index.numbers.max(initial=-1)) if index else -1
                count = store.sets["node"].num_rows if "node" in store.sets else 0
                facts = store.key is not None, finder.shape(name), bool(index), highest, count
                yield store.full_name(name), _Attribute(name, *facts)


def _suggests_index(name: str) -> bool:
    return names.is_index(name) or names.is_split(name) or names.may_be_index(name)
