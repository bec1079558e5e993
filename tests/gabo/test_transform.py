import copy
import json
import pickle

import networkx
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.loader import DataLoader

import augforest
from augforest_graph import GaboTransform
from augforest_graph.gabo import centrality
from augforest_graph.gabo.augmenter import Augmenter, Shape
from tests.gabo.toy import Net, fit, graphs, values
from tests.helpers import needs_cuda


@pytest.fixture(scope="module")
def on_x():
    return fit()


@pytest.fixture(scope="module")
def on_embeddings():
    return fit(True)


def untrained(generator="gin", transform="bias"):
    shape = Shape(generator=generator, transform=transform, generator_layers=2, width=3)
    return GaboTransform(Augmenter(shape))


@st.composite
def any_graph(draw):
    nodes = draw(st.integers(1, 7))
    edges = draw(st.lists(st.tuples(*[st.integers(0, nodes - 1)] * 2), max_size=14))
    return Data(torch.randn(nodes, 3), torch.tensor(edges, dtype=torch.long).view(-1, 2).T)


@given(st.lists(any_graph(), min_size=1, max_size=4), st.sampled_from(["noise", "classic", "gin"]))
def test_a_batch_equals_its_graphs_one_after_another(parts, generator):
    policy, batch = untrained(generator, "shifted_scale"), Batch.from_data_list(parts)
    before = batch.x.clone()
    torch.manual_seed(0)
    together = policy(batch)
    torch.manual_seed(0)
    for ours, graph in zip(together.to_data_list(), parts, strict=True):
        torch.testing.assert_close(ours.x, policy(graph).x)
    assert torch.equal(batch.x, before)
    assert not torch.equal(together.x, before)


@given(any_graph())
def test_centralities_are_those_of_networkx(graph):
    peer = networkx.empty_graph(graph.num_nodes)
    peer.add_edges_from((a, b) for a, b in graph.edge_index.T.tolist() if a != b)
    measures = [dict(peer.degree), networkx.pagerank(peer, max_iter=1000)]
    measures += [networkx.betweenness_centrality(peer), networkx.closeness_centrality(peer)]
    expected = torch.tensor([[float(each[node]) for each in measures] for node in peer])
    expected[:, :2] = (expected[:, :2] * torch.tensor([1, len(peer)])).log1p()
    torch.testing.assert_close(centrality.centralities(graph), expected, atol=1e-3, rtol=0)


def test_centralities_are_computed_once_and_refused_past_the_limit(monkeypatch):
    batch = Batch.from_data_list(graphs(10))
    first = centrality.centralities(batch)
    with pytest.raises(ValueError, match="10,000 nodes"):
        centrality.centralities(Data(edge_index=batch.edge_index, num_nodes=10_001))
    monkeypatch.setattr(centrality, "_compute", None)
    assert torch.equal(centrality.centralities(batch[7]), first[batch.batch == 7])


@pytest.mark.parametrize("transform", ["bias", "scale", "shifted_scale"])
def test_each_transform_is_the_papers_formula(transform):
    graph = graphs(1)[0]
    result, phi = untrained("noise", transform).augmenter(graph.x, graph)
    factor = {"bias": 1, "scale": phi[:, :3], "shifted_scale": 1 + phi[:, :3]}[transform]
    torch.testing.assert_close(result, factor * graph.x + phi[:, -3:])


class Transformed(list):
    def __getitem__(self, index):
        return self.policy(super().__getitem__(index))


def test_workers_draw_differently(on_x):
    dataset = Transformed(graphs(1) * 4)
    dataset.policy = pickle.loads(pickle.dumps(on_x))
    assert dataset.policy.model is None
    loader = DataLoader(dataset, num_workers=2)
    assert len({batch.x.sum().item() for _ in range(2) for batch in loader}) == 8


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float64])
def test_the_type_and_the_device_are_kept(on_x, dtype, device):
    graph = graphs(1)[0].to(device)
    graph.x = graph.x.to(dtype)
    result = on_x(graph).x
    assert (result.dtype, result.device.type, result.requires_grad) == (dtype, device, False)


def test_autocast_does_not_change_the_result():
    policy, graph = untrained(), graphs(1)[0]

    def augmented(autocast):
        torch.manual_seed(0)
        with torch.autocast("cpu", enabled=autocast):
            return policy(graph).x

    assert torch.equal(augmented(True), augmented(False))


def test_other_inputs_are_refused(on_x, on_embeddings):
    graph = graphs(1)[0]
    with pytest.raises(ValueError, match="3 features a node, not 2"):
        on_x(Data(graph.x[:, :2], graph.edge_index))
    with pytest.raises(TypeError, match="HeteroData"):
        on_x(HeteroData())
    with pytest.raises(TypeError, match=r"attach\(model\)"):
        on_embeddings(Data(torch.rand(4, 8), graph.edge_index))


def embeddings(model):
    batch = Batch.from_data_list(graphs(6, categorical=True))
    torch.manual_seed(0)
    model(batch)
    return batch.x


def test_an_attached_augmenter_brings_its_encoder_and_is_off_in_eval_mode(on_embeddings, tmp_path):
    on_embeddings.save(tmp_path / "gabo.safetensors")
    loaded = augforest.load(tmp_path / "gabo.safetensors")
    assert (repr(loaded), loaded.provenance) == (repr(on_embeddings), on_embeddings.provenance)
    model, clean = loaded.attach(Net(True)), embeddings(on_embeddings.model)
    assert list(model.state_dict()) == list(Net(True).state_dict())
    assert not model.embed.weight.requires_grad
    assert torch.equal(embeddings(model.eval()), clean)
    augmented = embeddings(model.train())
    assert not torch.equal(augmented, clean)
    for same in (
        on_embeddings.attach(Net(True)),
        copy.deepcopy(model),
        pickle.loads(pickle.dumps(model)),
    ):
        assert torch.equal(embeddings(same), augmented)
    with pytest.raises(ValueError, match="detach"):
        loaded.attach(model)
    assert torch.equal(embeddings(loaded.detach(model)), clean)
    assert loaded.attach(Net(True), freeze=False).embed.weight.requires_grad


class Doubled(nn.Embedding):
    def forward(self, x):
        return 2 * super().forward(x)


@pytest.mark.parametrize("encoder", [nn.Embedding(6, 4), nn.Linear(8, 6), Doubled(6, 8)])
def test_another_space_is_refused_and_left_as_it_was(on_embeddings, encoder):
    model = Net(True)
    model.embed, before = encoder, values(encoder)
    with pytest.raises(ValueError, match="saved encoder; build it like"):
        on_embeddings.attach(model)
    assert values(encoder) == before


def test_a_saved_transform_draws_the_same(on_x, tmp_path):
    on_x.save(path := tmp_path / "any name.json")
    results = []
    for policy in (on_x, augforest.load(path)):
        torch.manual_seed(0)
        results.append(policy(graphs(1)[0]).x)
    assert torch.equal(*results)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda fields, tensors: fields.update(version=2), "upgrade augforest"),
        (lambda fields, tensors: fields.update(kind="other"), "no 'other'"),
        (lambda fields, tensors: fields["settings"].update(width=2**20), "do not fit"),
        (lambda fields, tensors: fields["settings"].update(generator_layers=10**9), "16"),
        (lambda fields, tensors: fields["settings"].update(encoder=3), "damaged"),
        (lambda fields, tensors: tensors["augmenter.spread"].fill_(torch.nan), "not finite"),
        (lambda fields, tensors: tensors.pop("augmenter.spread"), "do not fit"),
    ],
)
def test_a_faulty_file_is_refused_by_name(on_x, edit, message, tmp_path):
    on_x.save(path := tmp_path / "gabo.safetensors")
    tensors = safetensors.torch.load(path.read_bytes())
    with safetensors.safe_open(path, "pt") as opened:
        fields = json.loads(opened.metadata()["augforest"])
    edit(fields, tensors)
    safetensors.torch.save_file(tensors, path, {"augforest": json.dumps(fields)})
    with pytest.raises(ValueError, match=f"gabo.safetensors: .*{message}"):
        augforest.load(path)


def test_a_cut_file_and_other_weights_are_refused(on_x, tmp_path):
    on_x.save(path := tmp_path / "gabo.safetensors")
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(ValueError, match="cut short"):
        augforest.load(path)
    safetensors.torch.save_file(Net().state_dict(), path)
    with pytest.raises(ValueError, match="no augmenter"):
        augforest.load(path)
