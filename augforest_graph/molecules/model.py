"""The GABO paper's classifier."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import global_add_pool, global_mean_pool

from augforest_graph.models import BatchNorm, Categories
from augforest_graph.molecules.encoding import ATOM_COLUMNS, BOND_COLUMNS


class MoleculeGIN(nn.Module):
    """A GIN with a virtual node, for graphs with OGB's atom and bond features.

    Its atom encoder is the layer `encoder`. The defaults are the paper's size.

    Args:
        outputs: The number of tasks or classes, which is `len(molecules.tasks)`.
    """

    def __init__(
        self, outputs: int = 1, width: int = 256, layers: int = 5, dropout: float = 0.5
    ) -> None:
        super().__init__()
        self.encoder = Categories([column.size for column in ATOM_COLUMNS], width)
        self.convolutions = nn.ModuleList(_Convolution(width) for _ in range(layers))
        self.virtual = nn.Parameter(torch.zeros(width))
        self.virtual_updates = nn.ModuleList(_perceptron(width) for _ in range(layers - 1))
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(width, outputs)

    def forward(self, batch: Any) -> Tensor:
        state, graphs = self.encoder(batch.x), getattr(batch, "num_graphs", 1)
        owners = batch.x.new_zeros(len(state)) if batch.batch is None else batch.batch
        virtual = self.virtual.expand(graphs, -1)
        for convolution, update in zip(
            self.convolutions, [*self.virtual_updates, None], strict=True
        ):
            before = state + virtual.index_select(0, owners)
            state = convolution(before, batch.edge_index, batch.edge_attr)
            if update is not None:
                state = state.relu()
                heard = global_add_pool(before, owners, graphs) + virtual
                virtual = self.dropout(update(heard).relu())
            state = self.dropout(state)
        return self.head(global_mean_pool(state, owners, graphs))


class _Convolution(nn.Module):
    """Each message is the sender's state and the bond's embedding, through a ReLU."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.bonds = Categories([column.size for column in BOND_COLUMNS], width)
        self.epsilon = nn.Parameter(torch.zeros(()))
        self.perceptron = _perceptron(width)

    def forward(self, state: Tensor, edge_index: Tensor, edge_attr: Tensor) -> Tensor:
        messages = F.relu(state.index_select(0, edge_index[0]) + self.bonds(edge_attr))
        return self.perceptron(
            torch.index_add((1 + self.epsilon) * state, 0, edge_index[1], messages)
        )


def _perceptron(width: int) -> nn.Module:
    # Batch norm cancels a bias, whose gradient would then be rounding noise for Adam to amplify.
    return nn.Sequential(
        nn.Linear(width, 2 * width, bias=False),
        BatchNorm(2 * width),
        nn.ReLU(),
        nn.Linear(2 * width, width, bias=False),
        BatchNorm(width),
    )
