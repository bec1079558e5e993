"""What the shape of an attribute says about its role."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.typing import TensorFrame

from augforest_graph.transforms.arrays import as_integers, is_dense
from augforest_graph.transforms.matrices import is_sparse
from augforest_graph.transforms.roles.names import USUAL_ROLES, named_after, words
from augforest_graph.transforms.store import Store

# A graph's own values are mostly vectors and matrices in space. They have up to 4 rows, or up to 9
# floats when flattened, and so may match the nodes of a small graph by chance.
_MOST_CHANCE_ROWS, _MOST_CHANCE_FLOATS = 4, 9


class Shape(NamedTuple):
    """What holds for an attribute in each of some graphs."""

    fits: tuple[str, ...] = ()  # the roles whose number of rows it has
    shortest: int = 1  # its least number of rows in a graph
    longest: int = 1
    flat: bool = True
    floats: bool = False
    square: bool = False  # It has a row and a column for each node.
    symmetric: bool = False  # It is also its own transpose, and not just a diagonal.
    multi_hot: bool = False  # It could be a vector of labels: it holds floats, or only 0 and 1.

    def __and__(self, other: "Shape") -> "Shape":
        fits = tuple(role for role in self.fits if role in other.fits)
        shortest, longest = min(self.shortest, other.shortest), max(self.longest, other.longest)
        return Shape(fits, shortest, longest, *map(all, zip(self[3:], other[3:], strict=True)))


def measure(store: Store, name: str, value: Any, dim: Any, graphs: int) -> Shape:
    """`dim` is the one along which PyG concatenates the attribute."""
    if is_sparse(value):
        shape, dim = tuple(value.shape if isinstance(value, Tensor) else value.sizes()), 0
    elif getattr(value, "ndim", 0) and isinstance(dim, int):  # also from pandas or SciPy
        shape = value.shape
    elif isinstance(value, list | tuple | TensorFrame):
        shape = (len(value),)
    else:
        return Shape()
    length, first = shape[dim], value
    if (ptr := store.recorded_ptr(name, length)) is not None:
        sizes = np.diff(ptr)
        if isinstance(value, list):  # with an item for each graph
            if not all(isinstance(part, list | tuple) or np.ndim(part) for part in value):
                return Shape()
            sizes, first = np.array([len(part) for part in value]), value[0]
            shape = getattr(first, "shape", shape)
        fits = tuple(role for role, own in store.sets.items() if (np.diff(own.ptr) == sizes).all())
        shortest, longest = int(sizes.min()), int(sizes.max())
    else:
        fits = tuple(role for role, own in store.sets.items() if own.ptr.item(-1) == length)
        # A graph's own value has the same length in each.
        shortest, longest = length // graphs, -(-length // graphs)
    if not fits:
        return Shape(fits, shortest, longest, len(shape) == 1)
    floats = _holds_floats(first)
    square = "node" in fits and dim == 0 and len(shape) > 1 and shortest == longest == shape[1]
    symmetric = square and name != "x" and _is_symmetric(value, longest)
    multi_hot = name == "y" and (floats or _is_binary(first))
    return Shape(fits, shortest, longest, len(shape) == 1, floats, square, symmetric, multi_hot)


def possible_roles(name: str, shape: Shape, typed: bool, node_task: bool) -> list[str]:
    """The roles that remain possible for an attribute that holds no node numbers.

    Args:
        typed: A store of one type, or a loader, has put the attribute with the nodes or edges.
        node_task: Other attributes show that the graph's nodes or links are to be predicted.
    """
    if USUAL_ROLES.get(name) in shape.fits:
        return [USUAL_ROLES[name]]
    varies = shape.shortest != shape.longest
    if shape.square and (varies or (shape.symmetric and shape.longest > _MOST_CHANCE_ROWS)):
        return ["node_pair"]
    if named := named_after(name, shape.fits):
        return list(named)
    if name == "y" and node_task and "node" in shape.fits:
        return ["node"]
    fits = [role for role in shape.fits if role in ("node", "edge")] or list(shape.fits)
    if not fits or (name == "y" and shape.longest <= 1 and not typed):
        return ["graph"]
    if shape.longest == 0:
        return fits[-1:]
    if shape.square and shape.longest > 1:
        fits.append("node_pair")
    if not (varies or typed or (name == "y" and node_task)) and _could_be_chance(name, shape):
        fits.append("graph")
    return fits


def _could_be_chance(name: str, shape: Shape) -> bool:
    if (name == "y" and shape.flat and shape.multi_hot) or words(name) & {"graph", "global"}:
        return True
    most = _MOST_CHANCE_FLOATS if shape.flat and shape.floats else _MOST_CHANCE_ROWS
    return shape.longest <= most


def _holds_floats(value: Any) -> bool:
    if isinstance(value, Tensor):
        return value.is_floating_point()
    if isinstance(value, np.ndarray):
        return value.dtype.kind == "f"
    return isinstance(value, list | tuple) and any(isinstance(item, float) for item in value)


def _is_binary(value: Any) -> bool:
    return (numbers := as_integers(value)) is None or not (numbers > 1).any()


def _is_symmetric(value: Any, nodes: int) -> bool:
    if not (is_dense(value) or (isinstance(value, np.ndarray) and value.dtype.kind in "biuf")):
        return is_sparse(value)  # Directed or not, a sparse matrix relates nodes to nodes.
    matrix = value.detach().cpu() if isinstance(value, Tensor) else torch.tensor(value)
    blocks = matrix.float().unflatten(0, (-1, nodes))
    symmetric = blocks.isclose(blocks.transpose(1, 2), 1e-3, 1e-5, equal_nan=True).all()
    return bool(symmetric and blocks.count_nonzero() > blocks.diagonal(0, 1, 2).count_nonzero())
