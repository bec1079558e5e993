"""The graph ops. Each edits a `Structure`, given a magnitude for each of its graphs and a seed."""

# Importing a module registers its ops. A seeded search depends on their order.
from augforest_graph.ops import nodes, edges, features  # noqa: F401, I001
from augforest_graph.ops.registry import OPS

__all__ = ["OPS"]
