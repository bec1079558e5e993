"""`x` is edited by kernels in host memory, and by torch if it needs gradients or has gaps."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Batch, Data, HeteroData

from augforest import Node, sequence
from augforest_graph import TreeTransform
from tests.graph.samples import ring

STEPS = st.lists(
    st.sampled_from(["mask_nodes", "mask_features", "drop_nodes"]), min_size=1, max_size=4
)


def batch_with(x):
    sizes = [4, 9, len(x) - 13]
    batch = Batch.from_data_list(
        [Data(part, ring(len(part)).edge_index) for part in x.split(sizes)]
    )
    batch.x = x
    return batch


@pytest.mark.parametrize("dtype", [torch.bool, torch.float16, torch.float32, torch.int64])
@given(ops=STEPS, shape=st.sampled_from([(), (1,), (5,), (2, 3), (0,)]))
def test_kernels_mask_as_torch_does(ops, shape, dtype):
    policy = TreeTransform(sequence(*(Node(op, 0.4, p=0.8) for op in ops)))
    values = torch.randint(1, 99, (20, *shape))
    torch.manual_seed(0)
    result = policy(batch_with(values.to(dtype))).x
    torch.manual_seed(0)
    expected = policy(batch_with(values.double().requires_grad_())).x
    assert torch.equal(result, expected.detach().to(dtype))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_only_the_graphs_that_drew_noise_get_it(dtype):
    graphs = [Data(torch.zeros(50, 40, dtype=dtype), ring(50).edge_index) for _ in range(30)]
    result = TreeTransform(Node("feature_noise", 0.3, p=0.5))(Batch.from_data_list(graphs))
    rows = result.x.view(30, -1)
    noisy = rows[rows.any(1)]
    assert 5 < len(noisy) < 25
    assert (noisy.std(1) - 0.3).abs().max() < 0.02
    assert (noisy.corrcoef() - torch.eye(len(noisy))).abs().max() < 0.1


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_each_node_type_gets_noise_of_its_own(dtype):
    graph = HeteroData({kind: {"x": torch.zeros(6, 3, dtype=dtype)} for kind in "ab"})
    result = TreeTransform(Node("feature_noise"))(graph)
    assert (result["a"].x != result["b"].x).all()


class NodesInColumns(Data):
    def __cat_dim__(self, key, value, *args):
        return 1

    def __inc__(self, key, value, *args):
        return self.x_s.size(1) if key == "edge_index_s" else 0


@pytest.mark.parametrize("op", ["mask_nodes", "mask_features", "feature_noise"])
def test_features_without_a_row_for_each_node_are_not_written_to(op):
    graph = NodesInColumns(x_s=torch.ones(2, 500), edge_index_s=ring(500).edge_index)
    assert torch.equal(TreeTransform(Node(op, 0.5))(graph).x_s, graph.x_s)
