"""Graphs, as the core sees them. Importing this module loads neither PyG nor the kernels."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from augforest.data.domain import FitDomain, SearchHints
from augforest.lazy import imported
from augforest.policy.node import Node
from augforest.transforms import Tree
from augforest_graph.policies import SHIPPED

PAPER_OPS = ("drop_nodes", "permute_edges", "subgraph", "mask_nodes")


class Graphs:
    """Inputs are `Data` or `HeteroData` without their `y`. Each policy is given `roles`."""

    paper_space = tuple(Node(op, tenths / 10) for op in PAPER_OPS for tenths in range(1, 6))
    shipped = SHIPPED
    hints = SearchHints(family_sets=[{"nodes", "edges"}, {"masks", "noise"}])

    ops = imported("augforest_graph.ops:OPS")
    tree_type = imported("augforest_graph:TreeTransform")
    forest = imported("augforest_graph:ForestTransform")
    groupers = imported("augforest_graph.groupers:GROUPERS")
    networks = imported("augforest_graph.gabo.transform:NETWORKS")
    viewer = imported("augforest_graph.viewer")
    read_folder = imported("augforest_graph.datasets.tu:read_folder")

    def __init__(self, roles: Mapping[str, str] | None = None) -> None:
        self._roles = dict(roles or {})

    def fitted(self, inputs: Iterable[Any]) -> "Graphs":
        from augforest_graph.transforms.roles.dataset import infer_roles

        return Graphs(infer_roles(inputs))

    def fixed_policies(self, item: Any, objective: str) -> dict[str, Tree[Any]]:
        from augforest_graph import presets

        return {"GraphCL": self.transform(presets.graphcl().root)}

    def recognises(self, sample: Any) -> bool:
        # Whoever holds a graph has imported PyG already.
        pyg = sys.modules.get("torch_geometric.data")
        return pyg is not None and isinstance(sample, pyg.Data | pyg.HeteroData)

    def prepare(self, sample: Any, pre_transform: Callable[[Any], Any] | None) -> tuple[Any, Any]:
        if not self.recognises(sample):
            raise TypeError(f"expected a PyG Data or HeteroData, not {type(sample).__name__}")
        graph = sample.clone()
        graph = (graph if pre_transform is None else pre_transform(graph)).cpu()
        label = graph.stores[0].pop("y", None)
        if isinstance(label, Tensor) and label.ndim > 1 and len(label) > 1:
            raise ValueError(
                f"y has shape {tuple(label.shape)}, but a search needs one label for the whole "
                "graph; give y the shape (1,) or (1, tasks)"
            )
        return graph, label

    def tensors(self, item: Any) -> list[Tensor]:
        from augforest_graph.transforms.matrices import dense_parts

        # By name, since the order in which attributes were set is no part of a graph.
        values = (store[key] for store in item.stores for key in sorted(store))
        return [part for value in values for part in dense_parts(value)]

    def collate(self, inputs: Sequence[Any]) -> Any:
        from torch_geometric.data import Batch

        try:
            return Batch.from_data_list(list(inputs))
        except (KeyError, RuntimeError) as error:
            raise ValueError(
                f"graphs differ ({error}); give them the same attributes and feature widths"
            ) from error

    def separate(self, batch: Any) -> list[Any]:
        from augforest_graph.transforms.separation import SeparatedBatch

        return SeparatedBatch(batch, self._roles).graphs

    def model_input(self, batch: Any) -> Any:
        return batch

    def change(self, before: Any, after: Any) -> float:
        olds, news = self.tensors(before), self.tensors(after)
        same = (old is new or torch.equal(old, new) for old, new in zip(olds, news, strict=True))
        return float(len(olds) != len(news) or not all(same))

    def transform(self, root: Node, **settings: Any) -> Tree[Any]:
        return self.tree_type(root, **{"roles": self._roles, **settings})


GRAPHS: FitDomain = Graphs()
