import copy
import json
import pickle
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.utils.data import DataLoader
from torch_geometric.data import Batch, HeteroData
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

import augforest
import augforest_graph
from augforest import Node
from augforest.policy.sampling import GroupQueues
from augforest_graph import SizeAndDegree
from augforest_vision import ColourOrGrey, ForestTransform, presets
from tests.graph.test_fit import rings
from tests.helpers import needs_cuda, photo

TREES = {"flip": Node("horizontal_flip"), "invert": Node("invert"), 7: Node("identity")}
EFFECTS = {"flip": F.horizontal_flip, "invert": F.invert, 7: torch.clone}
FOREST = ForestTransform(TREES, {"flip": 6, "invert": 3, 7: 1})


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@given(groups=st.lists(st.sampled_from(list(TREES)), min_size=1, max_size=9))
def test_each_image_of_a_mixed_batch_gets_its_own_tree(groups, device):
    batch = torch.randint(256, (len(groups), 3, 4, 5), dtype=torch.uint8, device=device)
    expected = torch.stack([EFFECTS[g](image) for g, image in zip(groups, batch, strict=True)])
    assert torch.equal(FOREST(batch, group=groups), expected)
    images, labels = FOREST(tv_tensors.Image(batch), "labels", group=tuple(groups))
    assert (type(images), labels) == (tv_tensors.Image, "labels")
    assert torch.equal(images, expected)


@pytest.mark.parametrize("label", [7, 7.0, np.int16(7), torch.tensor(7), torch.tensor([7])])
def test_a_label_may_come_in_any_container(label):
    picture = F.to_pil_image(photo())
    assert FOREST(picture, group=label) == picture


def test_an_unknown_group_is_refused():
    for call in (
        lambda: FOREST(photo(), group="flop"),
        lambda: FOREST.sampler(["flip", "flop"]),
        lambda: FOREST.loss_weights(["flop"]),
        lambda: FOREST.dataset([photo()], ["flop"]),
    ):
        with pytest.raises(ValueError, match="no tree for the group 'flop'"):
            call()
    with pytest.raises(ValueError, match="2 labels for 3 samples"):
        FOREST(torch.rand(3, 1, 2, 2), group=["flip", 7])


@pytest.mark.parametrize("names", [["a", "b"], [0, 1], list(range(25))])
def test_a_forest_of_groups_never_guesses_a_samples_group(names, tmp_path):
    ForestTransform(dict.fromkeys(names, Node("vertical_flip"))).save(tmp_path / "forest.json")
    images = augforest.load(tmp_path / "forest.json")
    graphs = augforest_graph.ForestTransform(dict.fromkeys(names, Node("drop_nodes")))
    for forest, sample in (
        (v2.Compose([images]), photo()),
        (images, torch.rand(2, 1, 4, 4)),
        (graphs, rings(1)[0]),
        (graphs, Batch.from_data_list(rings(2))),
    ):
        with pytest.raises(ValueError, match=r"call it with group=.*mixture=True"):
            forest(sample)


def test_in_a_mixture_each_image_draws_a_tree_by_weight(tmp_path):
    ForestTransform(TREES, FOREST.weights, mixture=True).save(tmp_path / "forest.json")
    mixture = augforest.load(tmp_path / "forest.json").with_settings(fill=1)
    image = torch.tensor([[[10, 20]]], dtype=torch.uint8)
    batched = mixture(image.repeat(2000, 1, 1, 1))
    for results in (batched, torch.stack([mixture(image) for _ in range(2000)])):
        counts = Counter(results[:, 0, 0, 0].tolist())
        assert [counts[v] / 2000 for v in (20, 245, 10)] == pytest.approx([0.6, 0.3, 0.1], abs=0.04)


def test_a_grouper_tells_grey_from_colour_in_every_container():
    trees = {"colour": Node("identity"), "grey": Node("invert")}
    forest = ForestTransform(trees, grouper=ColourOrGrey())
    colour, grey = photo(), F.jpeg(F.rgb_to_grayscale(photo(), 3), 50)
    assert torch.equal(forest(torch.stack([colour, grey])), torch.stack([colour, F.invert(grey)]))
    for convert in (F.to_pil_image, lambda x: x / 255, lambda x: x.permute(1, 2, 0).numpy()):
        found = [forest.grouper((convert(x), 0)) for x in (colour, grey, grey[:1])]
        assert found == [["colour"], ["grey"], ["grey"]]


def test_each_graph_of_a_batch_gets_its_own_tree():
    trees = {"size 1, degree 1": Node("drop_edges", 1), "size 2, degree 1": Node("drop_nodes", 0.5)}
    forest = augforest_graph.ForestTransform(trees, grouper=SizeAndDegree([6], []))
    graphs = [graph for graph in rings(12) if graph.num_nodes % 2 == 0]
    expected = [n if n <= 6 else n // 2 for n in (graph.num_nodes for graph in graphs)]
    for results in (forest(Batch.from_data_list(graphs)).to_data_list(), list(map(forest, graphs))):
        assert [graph.num_nodes for graph in results] == expected
        assert all(r.num_edges == 0 for r, g in zip(results, graphs, strict=True) if len(g.x) <= 6)
    assert forest.with_roles(pos="node")(graphs[0], group="size 2, degree 1").num_nodes == 2


def test_size_and_degree_cuts_at_quantiles_and_measures_a_batch_as_its_graphs():
    graphs = []
    for _ in range(160):
        graph, users, items = HeteroData(), *torch.randint(2, 40, (2,)).tolist()
        graph["user"].x, graph["item"].x = torch.rand(users, 1), torch.rand(items, 1)
        graph["user", "buys", "item"].edge_index = torch.randint(2, (2, int(torch.randint(99, ()))))
        graphs.append(graph)
    grouper = SizeAndDegree().fitted(graphs)
    groups = [grouper(graph)[0] for graph in graphs]
    assert len(grouper.groups) == 16
    assert grouper(Batch.from_data_list(graphs)) == groups
    assert all(abs(n - 40) <= 8 for n in Counter(g.split(",")[0] for g in groups).values())
    assert all(abs(n - 40) <= 8 for n in Counter(g.split(",")[1] for g in groups).values())


LABELS = ["flip"] * 20 + ["invert"] * 30 + [7] * 50


def test_the_sampler_and_the_loss_weights_give_each_group_its_weight():
    loader = DataLoader(range(100), 100, sampler=FOREST.sampler(LABELS))
    first, second = (next(iter(loader)).tolist() for _ in range(2))
    assert first != second
    assert Counter(LABELS[i] for i in first) == {"flip": 60, "invert": 30, 7: 10}
    assert {first.count(i) for i in range(20)} == {3}
    with pytest.raises(ValueError, match="with_shares"):
        FOREST.loss_weights(["flip"] * 4)
    counted = FOREST.with_shares(LABELS)
    assert counted.loss_weights(["flip"] * 4).tolist() == pytest.approx([3] * 4)
    factors = counted.loss_weights(LABELS)
    assert [part.sum().item() for part in factors.split([20, 30, 50])] == pytest.approx(
        [60, 30, 10]
    )
    fitted = ForestTransform(TREES, FOREST.weights, shares=Counter(LABELS))
    assert fitted.loss_weights([7, "flip"]).tolist() == pytest.approx([0.2, 3])


@given(
    sizes=st.lists(st.integers(0, 6), min_size=1, max_size=5).filter(any),
    counts=st.lists(st.integers(0, 20), min_size=1, max_size=4),
)
def test_queues_keep_the_weights_and_repeat_no_sample_early(sizes, counts):
    numbers = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    weights = torch.rand(len(sizes)) + 0.01
    queues, times = GroupQueues(numbers, len(sizes), torch.default_generator), 0
    shares = weights * (queues.sizes > 0) / (weights * (queues.sizes > 0)).sum()
    for count in counts:
        drawn = queues.draw(count, weights)
        assert (numbers[drawn].bincount(minlength=len(sizes)) - shares * count).abs().max() < 1
        times += drawn.bincount(minlength=len(numbers))
    assert all(part.max() - part.min() <= 1 for part in times.split(sizes) if len(part))


def test_the_wrapped_data_set_works_in_a_loader_with_workers():
    pairs = [(F.to_pil_image(photo()), number) for number in range(100)]
    data = FOREST.dataset(pairs, LABELS, transform=v2.PILToTensor())
    loader = DataLoader(data, 25, sampler=FOREST.sampler(data.groups), num_workers=1)
    images, numbers = next(iter(loader))
    assert torch.equal(images, torch.stack([EFFECTS[LABELS[n]](photo()) for n in numbers]))


def test_a_copy_works_and_leaves_the_model_behind():
    forest = ForestTransform(TREES)
    forest.keep_model(nn.Linear(2, 2))
    assert not list(v2.Compose([forest]).parameters()) + list(forest.parameters())
    for other in (copy.deepcopy(forest), pickle.loads(pickle.dumps(forest))):
        assert torch.equal(other(photo(), group="invert"), F.invert(photo()))
        assert other.model is None


def test_autoaugment_is_a_mixture_of_25_equal_trees_in_a_file_that_does_not_say_so_too(tmp_path):
    presets.auto_augment_forest(v2.AutoAugmentPolicy.SVHN).save(path := tmp_path / "forest.json")
    fields = json.loads(path.read_text())
    assert fields.pop("mixture")
    path.write_text(json.dumps(fields))
    forest = augforest.load(path)
    assert forest(photo()).shape == photo().shape
    assert forest.weights == dict.fromkeys(range(25), pytest.approx(0.04))
    assert [node.op for node in forest.trees[0].root.nodes()] == ["shear_x", "invert"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda f: f["trees"][1].update(group="flip"), "trees.1.*appears twice"),
        (lambda f: f["trees"][1].update(group=[1, 2]), "trees.1.*whole number or a string"),
        (lambda f: f["trees"][1].update(weight=-1), "from 0 up"),
        (lambda f: f["trees"][1].update(wieght=1), "trees.1.wieght.*'weight'"),
        (lambda f: f["trees"][1].update(share=0.5), "shares and trees differ"),
        (lambda f: f["trees"][1]["tree"].update(op="invrt"), "trees.1.*'invert'"),
        (lambda f: f["trees"][1]["tree"].update(prob=1), "trees.1.tree.prob"),
        (lambda f: f["trees"].append(3), "trees.3.*object"),
        (lambda f: f.update(trees=[]), "from 1 to"),
        (lambda f: f.update(trees=f["trees"] * 400), "at most 1,000 groups"),
        (lambda f: f.update(kind="wood"), '"tree" or "forest"'),
        (lambda f: f.update(grouper={"name": "colour"}), "colour_or_grey"),
        (lambda f: f.update(grouper={"name": "colour_or_grey"}), "can return 'colour'"),
        (lambda f: f.update(grouper={"name": "colour_or_grey", "settings": {"a": 1}}), "Remove"),
    ],
)
def test_a_faulty_file_is_explained(edit, message, tmp_path):
    FOREST.save(path := tmp_path / "forest.json")
    edit(fields := json.loads(path.read_text()))
    path.write_text(json.dumps(fields))
    with pytest.raises(ValueError, match=f"forest.json: .*{message}"):
        augforest.load(path)
