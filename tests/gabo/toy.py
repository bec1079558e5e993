"""Small graph problems, and models that are not ours."""

import torch
from torch import nn
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv, global_mean_pool

import augforest
from tests.graph.samples import ring

QUICK = {"epochs": 3, "batch_size": 16, "learning_rate": 0.03, "progress": False, "device": "cpu"}


def graphs(count, seed=0, categorical=False):
    """The label shows in the first column of x."""
    generator = torch.Generator().manual_seed(seed)
    result = []
    for index in range(count):
        nodes, label = 4 + index % 5, index // 5 % 2
        x = torch.randn(nodes, 3, generator=generator)
        x[:, 0] += 2 * label - 1
        x = (x[:, 0] + 2.5).clamp(0, 4).long() if categorical else x
        result.append(Data(x, ring(nodes).edge_index, y=torch.tensor([label])))
    return result


class Net(nn.Module):
    """It writes to its batch, as users' models do."""

    def __init__(self, categorical=False, width=8):
        super().__init__()
        self.embed = nn.Embedding(6, width) if categorical else nn.Linear(3, width, bias=False)
        self.convolution = GCNConv(width, width, bias=False)
        self.norm = nn.BatchNorm1d(width)
        self.dropout = nn.Dropout(0.2)
        self.head = nn.Linear(width, 2)
        self.unused = nn.Linear(1, 1)

    def forward(self, batch):
        batch.x = self.embed(batch.x)
        state = self.norm(self.convolution(batch.x, batch.edge_index)).tanh()
        return self.head(global_mean_pool(self.dropout(state), batch.batch))


def fit(categorical=False, make_model=None, train=None, **options):
    settings = {**QUICK, "update_interval": 2, "encoder": "embed" if categorical else None}
    return augforest.fit_gabo(
        make_model or (lambda: Net(categorical)),
        train or graphs(70, 0, categorical),
        graphs(30, 1, categorical),
        **{**settings, **options},
    )


def values(module):
    return {name: value.tolist() for name, value in module.state_dict().items()}


def evidence(policy):
    report = policy.report
    return values(policy.augmenter), values(policy.model), report.scores, report.phi_norms
