"""A small model, so that a data set alone is enough to start."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.nn import BatchNorm, GINConv, global_add_pool, global_mean_pool
from torch_geometric.utils import degree

_MOST_DEGREE = 63
# Up to this many categories, a matrix product is faster than looking rows up.
_MOST_FOR_A_PRODUCT = 256
# A loader's last batch may hold one graph, which has no statistics of its own.
batch_norm = partial(BatchNorm, allow_single_element=True)


class GIN(nn.Module):
    """A graph isomorphism network that maps a `Batch` to a row of logits for each graph.

    It reads `x` and `edge_index`. Where graphs have no `x`, it embeds each node's degree, which is
    counted after any augmentation.

    Args:
        features: The width of a float `x`; or, for an integer `x`, the number of categories in
            each column; or 0 if there is no `x`.
        outputs: The number of classes, tasks or regression targets.
        width: The size of a node's hidden state.
        layers: The number of rounds of message passing.
    """

    def __init__(
        self, features: int | Sequence[int], outputs: int, width: int = 32, layers: int = 3
    ) -> None:
        super().__init__()
        self.encoder: nn.Module
        self.features = features
        if isinstance(features, int) and features:
            self.encoder = nn.Linear(features, width)
        else:
            sizes = [_MOST_DEGREE + 1] if isinstance(features, int) else features
            self.encoder = CategoricalEncoder(sizes, width)
        self.convolutions = nn.ModuleList(GINConv(_mlp(width)) for _ in range(layers))
        self.head = nn.Sequential(
            batch_norm(2 * width),
            nn.Linear(2 * width, width),
            nn.ReLU(),
            nn.Linear(width, outputs),
        )
        self.register_load_state_dict_pre_hook(migrate_state_dict)

    @classmethod
    def for_dataset(cls, dataset: Any, outputs: int | None = None, **sizes: int) -> Self:
        """A GIN that fits a data set's features and labels. It reads every graph if it must."""
        first = dataset[0]
        if not isinstance(first, Data):
            raise TypeError(f"GIN takes homogeneous Data, not {type(first).__name__}")
        features: int | list[int] = first.num_node_features
        if features and not first.x.is_floating_point():
            rows = (g.x.reshape(len(g.x), -1).amax(0) for g in dataset if len(g.x))
            features = (torch.stack(list(rows)).amax(0).long() + 1).tolist()
        if outputs is None:
            label = torch.as_tensor(first.y)
            outputs = label.numel()
            if outputs == 1 and not label.is_floating_point():
                outputs = 1 + max(int(graph.y) for graph in dataset)
        return cls(features, outputs, **sizes)

    def forward(self, batch: Any) -> Tensor:
        if self.features == 0:
            x = degree(batch.edge_index[1], batch.num_nodes, torch.long)
        else:
            x = batch.x
        state = self.encoder(x[:, None] if x.ndim == 1 else x)
        for convolution in self.convolutions:
            state = state + convolution(state, batch.edge_index)
        graphs = getattr(batch, "num_graphs", None)
        pooled = [pool(state, batch.batch, graphs) for pool in (global_add_pool, global_mean_pool)]
        return self.head(torch.cat(pooled, 1))


class CategoricalEncoder(nn.Module):
    """The sum of an embedding for each column. A value past a column's last counts as its last."""

    def __init__(self, sizes: Sequence[int], width: int) -> None:
        super().__init__()
        # GABO needs a second derivative, which `nn.EmbeddingBag` lacks.
        self.table = nn.Embedding(sum(sizes), width)
        nn.init.xavier_uniform_(self.table.weight)
        counts = torch.tensor(sizes)
        self.first = nn.Buffer(counts.cumsum(0) - counts)
        self.last = nn.Buffer(counts - 1)

    def forward(self, x: Tensor) -> Tensor:
        rows, table = self.first + x.long().minimum(self.last), self.table.weight
        if len(table) > _MOST_FOR_A_PRODUCT:
            return self.table(rows).sum(1)
        return table.new_zeros(len(rows), len(table)).scatter_(1, rows, 1) @ table


def migrate_state_dict(model: nn.Module, saved: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Rename the keys of files from before the models used PyG's `BatchNorm` and `GINEConv`."""
    for key in model.state_dict():
        old = prefix + key.replace(".module.", ".").replace("gine.eps", "epsilon")
        if old in saved:
            value = saved.pop(old)
            saved[prefix + key] = value.view(1) if key.endswith("gine.eps") else value


def _mlp(width: int) -> nn.Module:
    first, second = ([nn.Linear(width, width), batch_norm(width), nn.ReLU()] for _ in range(2))
    return nn.Sequential(*first, *second)
