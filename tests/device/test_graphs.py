"""Graph policies give the same result on a device as in host memory."""

import copy
import pickle

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import Batch
from torch_geometric.transforms import NormalizeFeatures

from augforest import Node, sequence
from augforest_graph import (
    ForestTransform,
    GaboTransform,
    SizeAndDegree,
    TreeTransform,
    register_op,
)
from augforest_graph.gabo.augmenter import Augmenter, Shape
from augforest_graph.gabo.saved_encoder import SavedEncoder
from tests.device.backend import DEVICE
from tests.gabo.toy import Net, graphs
from tests.graph.samples import BUILT_IN, library, ring

INPUTS = {
    "data": lambda: ring(9),
    "batch": lambda: Batch.from_data_list([ring(9), ring(5), ring(7)], follow_batch=["edge_attr"]),
    "hetero": library,
    "hetero batch": lambda: Batch.from_data_list([library(), library(5, 7)]),
}


def assert_same_graph(found, expected):
    """`found` is wholly on the device, and so are the graphs that it splits into."""
    assert type(found) is type(expected)
    for ours, theirs in zip(found.stores, expected.stores, strict=True):
        assert sorted(ours) == sorted(theirs)
        for name, value in theirs.items():
            if isinstance(value, torch.Tensor):
                assert ours[name].device == DEVICE, name
                assert_close(ours[name].cpu(), value)
            else:
                assert ours[name] == value
    if isinstance(expected, Batch):
        for pair in zip(found.to_data_list(), expected.to_data_list(), strict=True):
            assert_same_graph(*pair)


def on_both(policy, graph):
    """The results under one seed: from the device, and from the host."""
    moved, results = graph.clone().to(DEVICE), []
    for given in (moved, graph):
        torch.manual_seed(0)
        results.append(policy(given))
    assert_same_graph(moved, graph)
    return results


@pytest.mark.parametrize("kind", INPUTS)
@pytest.mark.parametrize("op", [op for op in BUILT_IN if op != "feature_noise"])
def test_each_op(op, kind):
    assert_same_graph(*on_both(TreeTransform(Node(op, 0.5)), INPUTS[kind]()))


@pytest.mark.parametrize("dtype", [torch.float16, torch.int64])
def test_a_path_of_ops_on_other_types(dtype):
    batch = INPUTS["batch"]()
    batch.x, batch.edge_index = batch.x.to(dtype), batch.edge_index.int()
    names = "mask_nodes", "add_edges", "drop_nodes", "mask_features"
    policy = TreeTransform(sequence(*(Node(name, 0.4, 0.8) for name in names)))
    assert_same_graph(*on_both(policy, batch))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_noise_has_its_size_and_repeats(dtype):
    batch = Batch.from_data_list([library(100, 100)] * 2)
    batch["paper"].x = batch["paper"].x.to(dtype)
    policy = TreeTransform(Node("feature_noise", 0.3))
    noisy, again = (on_both(policy, batch)[0].cpu() for _ in range(2))
    for kind in batch.node_types:
        assert_close(noisy[kind].x, again[kind].x, atol=0, rtol=0)
        assert (noisy[kind].x - batch[kind].x).std().item() == pytest.approx(0.3, rel=0.1)


def test_attributes_stay_on_their_own_devices():
    policy, graph = TreeTransform(sequence(Node("drop_nodes"), Node("add_edges"))), ring(9)
    found, expected = on_both(lambda g: policy(g.clone().cpu("edge_index", "node_id")), graph)
    assert found.edge_index.is_cpu
    assert found.node_id.is_cpu
    assert_same_graph(found.to(DEVICE, "edge_index", "node_id"), expected)


@pytest.mark.parametrize("kind", INPUTS)
def test_a_registered_op(kind):
    register_op("normalize", NormalizeFeatures())
    policy = TreeTransform(sequence(Node("drop_nodes"), Node("normalize", p=0.7)))
    assert_same_graph(*on_both(policy, INPUTS[kind]()))


def forest(groups=(0, 1), **options):
    trees = TreeTransform(Node("drop_nodes", 0.5)), TreeTransform(Node("add_edges", 0.5))
    return ForestTransform({g: trees[n % 2] for n, g in enumerate(groups)}, **options)


@pytest.mark.parametrize("kind", INPUTS)
def test_a_forest(kind):
    def routed(graph):
        count = graph.num_graphs if isinstance(graph, Batch) else None
        groups = torch.arange(count) % 2 if count else torch.tensor(1)
        return forest()(graph, group=groups.to(graph.y.device))

    assert_same_graph(*on_both(routed, INPUTS[kind]()))


@pytest.mark.parametrize("kind", INPUTS)
def test_a_forest_asks_its_grouper(kind):
    grouper = SizeAndDegree([6.5, 15], [2.5])
    assert_same_graph(*on_both(forest(grouper.groups, grouper=grouper), INPUTS[kind]()))


def test_a_preview():
    def drawn(device):
        torch.manual_seed(0)
        figure = forest().preview(ring(6).to(device), 1, groups=0)
        return [[c.get_offsets().tolist() for c in axes.collections] for axes in figure.axes]

    assert drawn(DEVICE) == drawn("cpu") != []


def augmenter(generator="gin", transform="bias", width=3):
    shape = Shape(generator=generator, transform=transform, generator_layers=2, width=width)
    return Augmenter(shape)


@pytest.mark.parametrize(
    ("generator", "transform"), [("noise", "bias"), ("classic", "scale"), ("gin", "shifted_scale")]
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_gabo_transform(generator, transform, dtype):
    policy = GaboTransform(augmenter(generator, transform))
    for graph in (graphs(1)[0], Batch.from_data_list(graphs(3))):
        graph.x = graph.x.to(dtype)
        assert_same_graph(*on_both(policy, graph))


def attached():
    fitted, batch = Net(True), Batch.from_data_list(graphs(4, categorical=True))
    policy = GaboTransform(augmenter(width=8), SavedEncoder.of(fitted, "embed", batch.clone()))
    model = Net(True)
    model.dropout.p = 0  # A device has random numbers of its own.
    return policy, model, batch


@pytest.mark.parametrize("moved_first", [False, True])
def test_an_attached_augmenter_follows_the_model(moved_first):
    policy, model, batch = attached()

    def gradient(batch):
        device, own = batch.x.device, copy.deepcopy(model)
        own = policy.attach(own.to(device) if moved_first else own, freeze=False).to(device)
        own(batch.clone()).square().sum().backward()
        return own.embed.weight.grad.cpu()

    assert_close(*on_both(gradient, batch))


def test_a_first_call_in_inference_mode_does_not_spoil_training():
    policy = GaboTransform(augmenter())

    def gradient(graph):
        with torch.inference_mode():
            policy(graph)
        graph = graph.clone()
        return torch.autograd.grad(policy(graph.requires_grad_("x")).x.sum(), graph.x)[0].cpu()

    assert_close(*on_both(gradient, graphs(1)[0]))


def test_a_model_that_is_back_on_the_host_is_pickled_without_the_device():
    policy, model, batch = attached()
    policy.attach(model).to(DEVICE)(batch.to(DEVICE))
    assert b"tests.device" in pickle.dumps(model)
    assert b"tests.device" not in pickle.dumps((policy, model.cpu()))
