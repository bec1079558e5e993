"""The GABO paper's classifier."""

from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.nn import GINEConv, global_add_pool, global_mean_pool

from augforest_graph.datasets.molecules.encoding import ATOM_COLUMNS, BOND_COLUMNS
from augforest_graph.models.gin import CategoricalEncoder, batch_norm, migrate_state_dict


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
        self.encoder = CategoricalEncoder([column.size for column in ATOM_COLUMNS], width)
        self.convolutions = nn.ModuleList(_Convolution(width) for _ in range(layers))
        self.virtual = nn.Parameter(torch.zeros(width))
        self.virtual_updates = nn.ModuleList(_mlp(width) for _ in range(layers - 1))
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(width, outputs)
        self.register_load_state_dict_pre_hook(migrate_state_dict)

    def forward(self, batch: Any) -> Tensor:
        state, graphs = self.encoder(batch.x), getattr(batch, "num_graphs", 1)
        graph_of_node = batch.x.new_zeros(len(state)) if batch.batch is None else batch.batch
        virtual = self.virtual.expand(graphs, -1)
        for convolution, update in zip_longest(self.convolutions, self.virtual_updates):
            before = state + virtual.index_select(0, graph_of_node)
            state = convolution(before, batch.edge_index, batch.edge_attr)
            if update is not None:
                state = state.relu()
                pooled = global_add_pool(before, graph_of_node, graphs) + virtual
                virtual = self.dropout(update(pooled).relu())
            state = self.dropout(state)
        return self.head(global_mean_pool(state, graph_of_node, graphs))


class _Convolution(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.bonds = CategoricalEncoder([column.size for column in BOND_COLUMNS], width)
        # Given the MLP, it would initialise that a second time.
        self.gine = GINEConv(nn.Identity(), train_eps=True)
        self.perceptron = _mlp(width)

    def forward(self, state: Tensor, edge_index: Tensor, edge_attr: Tensor) -> Tensor:
        return self.perceptron(self.gine(state, edge_index, self.bonds(edge_attr)))


def _mlp(width: int) -> nn.Module:
    # Batch norm cancels a bias, whose gradient would then be rounding noise for Adam to amplify.
    return nn.Sequential(
        nn.Linear(width, 2 * width, bias=False),
        batch_norm(2 * width),
        nn.ReLU(),
        nn.Linear(2 * width, width, bias=False),
        batch_norm(width),
    )
