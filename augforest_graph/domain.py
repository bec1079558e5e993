"""Graphs, as the core sees them. Importing this module loads neither PyG nor the kernels."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from augforest.data.domain import SearchHints
from augforest.data.on_disk import DatasetOnDisk
from augforest.policy.groups import Grouper
from augforest.policy.node import Node
from augforest.policy.ops import Op
from augforest_graph.policies import SHIPPED

if TYPE_CHECKING:
<<<<<<< HEAD
    from augforest.data.domain import FitDomain
    from augforest.plots.previews import Viewer
    from augforest_graph.forest import ForestTransform
    from augforest_graph.transform import TreeTransform
=======
    from augforest.domains import Domain
    from augforest_graph.transforms.forest import ForestTransform
    from augforest_graph.transforms.tree import TreeTransform
>>>>>>> graphs14

PAPER_OPS = ("drop_nodes", "permute_edges", "subgraph", "mask_nodes")


class Graphs:
    """Inputs are `Data` or `HeteroData` without their `y`. Each policy is given `roles`."""

    paper_space = tuple(Node(op, tenths / 10) for op in PAPER_OPS for tenths in range(1, 6))
    shipped = SHIPPED
    hints = SearchHints(family_sets=[{"nodes", "edges"}, {"masks", "noise"}])

    def __init__(self, roles: Mapping[str, str] | None = None) -> None:
        self._roles = dict(roles or {})

    @property
    def ops(self) -> Mapping[str, Op]:
        from augforest_graph.ops import OPS

        return OPS

    @property
    def groupers(self) -> dict[str, type[Grouper]]:
        from augforest_graph.groupers import SizeAndDegree

        return {SizeAndDegree.name: SizeAndDegree}

    @property
    def networks(self) -> dict[str, Callable[..., Any]]:
        from augforest_graph.gabo.transform import KIND, restore

        return {KIND: restore}

    @property
    def viewer(self) -> "Viewer":
        from augforest_graph import viewer

        return viewer

<<<<<<< HEAD
    def read_folder(self, path: Path) -> DatasetOnDisk | None:
        from augforest_graph.folders import read_folder
=======
    def read_folder(self, path: Path) -> Problem | None:
        from augforest_graph.datasets.tu import read_folder
>>>>>>> graphs14

        return read_folder(path)

    def fitted(self, inputs: Iterable[Any]) -> "Graphs":
        from augforest_graph.transforms.roles.dataset import infer_roles

        return Graphs(infer_roles(inputs))

    def fixed_policies(self, item: Any, objective: str) -> dict[str, "TreeTransform"]:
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

    def transform(self, root: Node, **settings: Any) -> "TreeTransform":
        from augforest_graph.transforms.tree import TreeTransform

        return TreeTransform(root, **{"roles": self._roles, **settings})

    def forest(self, *arguments: Any, **options: Any) -> "ForestTransform":
        from augforest_graph.transforms.forest import ForestTransform

        return ForestTransform(*arguments, **options)


GRAPHS: "FitDomain" = Graphs()
