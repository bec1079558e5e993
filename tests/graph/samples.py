import torch
from hypothesis import strategies as st
from torch_geometric.data import Data, HeteroData
from torch_geometric.utils import to_undirected

from augforest import Node, sequence
from augforest_graph.ops import OPS

BUILT_IN = sorted(OPS)
STRUCTURAL = ["drop_nodes", "subgraph", "drop_edges", "add_edges", "permute_edges"]


def labelled(edge_index, count, with_x=True):
    """A graph whose attributes say which node or edge they belong to."""
    kinds = edge_index.sum(0) % 3
    return Data(
        x=torch.arange(1.0, count + 1).view(-1, 1).repeat(1, 2) if with_x else None,
        edge_index=edge_index,
        edge_attr=torch.stack([*edge_index, kinds], 1),
        node_id=torch.arange(count),
        node_names=[f"n{i}" for i in range(count)],
        y=torch.tensor([[count, 0.5]]),
        title="a graph",
        num_nodes=count,
    )


def ring(count):
    nodes = torch.arange(count)
    return labelled(to_undirected(torch.stack([nodes, nodes.roll(1)])), count)


@st.composite
def graphs(draw, with_x=True):
    count = draw(st.integers(1, 9))
    generator = torch.Generator().manual_seed(draw(st.integers(0, 999)))
    adjacency = torch.rand(count, count, generator=generator) < draw(
        st.sampled_from([0, 0.2, 0.6, 1])
    )
    if draw(st.booleans()):
        adjacency = adjacency | adjacency.T
    edge_index = adjacency.nonzero().T
    return labelled(
        edge_index[:, torch.randperm(edge_index.shape[1], generator=generator)], count, with_x
    )


@st.composite
def policies(draw, names=tuple(BUILT_IN)):
    steps = st.builds(
        Node, st.sampled_from(names), st.sampled_from([0.2, 0.5, 1]), st.sampled_from([0.5, 1])
    )
    return sequence(*draw(st.lists(steps, min_size=1, max_size=4)))


def library(authors=8, papers=12):
    data = HeteroData(y=torch.tensor([1]))
    for kind, count in (("author", authors), ("paper", papers)):
        data[kind].x = torch.rand(count, 3) + 1
        data[kind].number = torch.arange(count)
    writes = (torch.rand(authors, papers) < 0.3).nonzero().T
    data["author", "writes", "paper"].edge_index = writes
    data["author", "writes", "paper"].ends = writes.T.clone()
    data["paper", "by", "author"].edge_index = writes.flip(0)
    data["paper", "cites", "paper"].edge_index = (torch.rand(papers, papers) < 0.2).nonzero().T
    return data


def random_graph(count=30, density=0.12, undirected=True, **attributes):
    """`node_id` and `edge_attr` say which node or edge a row belongs to."""
    adjacency = (torch.rand(count, count) < density).fill_diagonal_(False)
    adjacency = adjacency.triu() | adjacency.triu().T if undirected else adjacency
    index = adjacency.nonzero().T.contiguous()
    names = {"node_id": torch.arange(count), "edge_attr": index.sum(0).float()}
    return Data(torch.rand(count, 3) + 1, index, **(names | attributes))


def pairs(edge_index):
    return [tuple(pair) for pair in edge_index.T.tolist()]
