import itertools
import json
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import augforest
from augforest import Node
from augforest.forest import weights
from augforest.forest.weights import Reweighting
from augforest_graph import GIN, SizeAndDegree
from augforest_vision import ForestTransform, register_op
from tests.forest.toy import GROUPS, TRAIN, VAL, VAL_GROUPS, evidence, fit
from tests.graph.test_fit import rings
from tests.helpers import needs_cuda
from tests.search.toy import QUICK, bars, linear, watched


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_each_group_gets_the_symmetry_that_it_has(device, tmp_path):
    forest = fit(device=device)
    roots = {group: tree.root.op for group, tree in forest.trees.items()}
    assert roots == {"rows": "horizontal_flip", "columns": "vertical_flip"}
    assert forest.importances()["rows"]["horizontal_flip"] > 0
    assert sum(forest.weights.values()) == pytest.approx(1)
    history = forest.report.groups["rows"].weights
    assert (len(history), history[0], history[-1]) == (7, 0.5, forest.weights["rows"])
    assert 0 < forest.report.similarity["rows", "columns"] < 1
    images, labels = torch.stack([x for x, _ in VAL]), torch.tensor([y for _, y in VAL])
    assert (forest.model(images.to(device)).argmax(1).cpu() == labels).double().mean() > 0.8
    forest.save(tmp_path / "forest.json")
    loaded = augforest.load(tmp_path / "forest.json")
    assert (str(loaded), loaded.weights, loaded.model) == (str(forest), forest.weights, None)


def three_groups(noisy):
    pairs = bars(384, 0)
    groups = np.arange(384) // 128
    labels = torch.randint(4, (384,)).tolist()
    return [(x, labels[i] if groups[i] == noisy else y) for i, (x, y) in enumerate(pairs)], groups


@pytest.mark.parametrize("loss", [None, nn.CrossEntropyLoss()])
@pytest.mark.parametrize("noisy", [0, 2])
def test_a_group_with_corrupted_labels_loses_weight(noisy, loss):
    train, groups = three_groups(noisy)
    options = {"val_groups": np.arange(90) % 3, "ops": ["color"], "epochs": 20, "loss": loss}
    found = fit(linear, train, bars(90, 1), groups=groups, weight_interval=50, **options).weights
    assert found.pop(noisy) < 0.15 < 0.35 < min(found.values())


def test_the_worst_group_target_favours_the_group_that_is_left_behind():
    """The two groups disagree on the labels, so the larger one's loss falls at the other's cost."""

    def pairs(seed):
        return bars(240, seed) + [(x, (y + 1) % 4) for x, y in bars(60, seed + 1)]

    groups = ["many"] * 240 + ["few"] * 60
    options = {"groups": groups, "val_groups": groups, "ops": ["color"], "epochs": 30}
    average, worst = (
        fit(linear, pairs(0), pairs(2), target=target, weight_interval=25, **options)
        for target in ("average", "worst_group")
    )
    assert average.weights["few"] == pytest.approx(0.2, abs=0.07)
    assert worst.weights["few"] > 0.45
    before, after = ([g.loss for g in forest.report.groups.values()] for forest in (average, worst))
    assert max(before) > 4 * min(before)
    assert max(after) < min(1.5 * min(after), 0.7 * max(before))


def test_an_update_changes_nothing_in_the_model(monkeypatch):
    update, checked = Reweighting._update, []

    def state(model):
        flags = [m.training for m in model.modules()], [p.requires_grad for p in model.parameters()]
        return [value.tolist() for value in model.state_dict().values()], flags

    def checking(self):
        before = state(self._model)
        update(self)
        checked.append(state(self._model) == before)

    def make_model():
        frozen = nn.Conv2d(1, 1, 1).requires_grad_(False)
        return nn.Sequential(frozen, nn.BatchNorm2d(1), linear(8), nn.BatchNorm1d(8), linear(4, 8))

    monkeypatch.setattr(Reweighting, "_update", checking)
    assert 0 < fit(make_model).weights["rows"] != 0.5
    assert checked == [True] * 6


def test_weights_cost_under_15_percent_more_work():
    work = []
    make_model = watched(lambda training, batch: work.append(len(batch) * (3 if training else 1)))
    groups = np.arange(320) % 16
    options = {"groups": groups, "val_groups": groups, "epochs": 10, "weight_interval": 50}
    options |= {"search": "paper", "ops": ["color"]}
    forest = fit(make_model, bars(320, 0), bars(320, 1), **options)
    searching = 3 * 320 * 10 + 320 * (1 + forest.trees[0].report.validation_passes)
    assert 1 < (sum(work) - searching) / (3 * 320 * 10) < 1.15


def test_groups_that_cannot_have_a_search_get_the_pooled_tree_and_say_why():
    one_class = [(x, 0) for x, y in bars(240, 5) if y == 0]
    train = TRAIN + bars(6, 2) + bars(60, 3) + one_class
    groups = GROUPS + ["tiny"] * 6 + ["not in val"] * 60 + ["one class"] * 60
    val = VAL + bars(4, 4) + bars(30, 6) + [(x, 0) for x, y in bars(240, 7) if y == 0]
    val_groups = VAL_GROUPS + ["tiny"] * 4 + ["not in train"] * 30 + ["one class"] * 60
    forest = fit(linear, train, val, groups=groups, val_groups=val_groups)
    reasons = {name: group.pooled_because for name, group in forest.report.groups.items()}
    assert reasons == {
        "rows": None,
        "columns": None,
        "tiny": "a search needs 50 training and 25 validation samples",
        "not in val": "it has no validation samples",
        "not in train": "it has no training samples",
        "one class": "all its training or validation samples have one label",
    }
    assert forest.trees["tiny"].provenance["train_samples"] == len(train)
    assert forest.weights["not in train"] == 0
    assert forest.loss_weights(["not in train"]).tolist() == [1]
    assert "the pooled tree, since it has no validation" in str(forest.report)


def test_a_function_gives_what_its_labels_give_and_each_group_is_held_out():
    def kind(sample):
        return "bright" if sample[0].mean() > 0.3 else "dark"

    pairs = [(x * (0.5 if i % 8 < 4 else 1), y) for i, (x, y) in enumerate(bars(240, 0))]
    by_function = fit(linear, pairs, None, groups=kind)
    assert evidence(by_function) == evidence(fit(linear, pairs, None, groups=map_of(kind, pairs)))
    for group in by_function.report.groups.values():
        assert group.val_samples == pytest.approx(group.train_samples / 3, abs=3)


def map_of(function, pairs):
    return np.array([function(pair) for pair in pairs])


@pytest.mark.parametrize("objective", ["supervised", "contrastive", "semi_supervised"])
def test_graphs_are_grouped_by_a_grouper_that_is_saved(objective, tmp_path):
    graphs = rings(240)
    unlabeled = None if objective == "supervised" else rings(60)
    options = {"ops": ["drop_nodes"], "epochs": 2, "objective": objective, "unlabeled": unlabeled}
    options |= {"groups": SizeAndDegree(2, 2), "weight_interval": 3}
    forest = fit(lambda: GIN(3, 3, layers=1), graphs, None, **options)
    assert forest.grouper == SizeAndDegree([6], [])  # Every ring has the degree 2.
    assert isinstance(forest.model, GIN)
    assert 0.5 != forest.weights["size 1, degree 1"] > 0.1
    assert len(forest.report.similarity) == 4
    forest.save(tmp_path / "forest.json")
    assert augforest.load(tmp_path / "forest.json").grouper(graphs[5]) == ["size 2, degree 1"]


def test_images_are_grouped_by_colour_and_a_missing_group_is_kept():
    pairs = [(x.repeat(3, 1, 1), y) for x, y in bars(120, 0)]
    forest = fit(lambda: linear(inputs=192), pairs, None, groups="colour_or_grey")
    assert forest.weights == {"colour": 0, "grey": 1}
    assert forest.report.groups["colour"].pooled_because


def test_a_training_function_gets_the_weighted_batches():
    def train_fn(model, loader, epochs):
        optimizer = torch.optim.Adam(model.parameters(), 0.03)
        for images, labels in itertools.chain.from_iterable([loader] * epochs):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()

    train, groups = three_groups(noisy=1)
    options = {"val_groups": np.arange(90) % 3, "ops": ["color"], "train_fn": train_fn}
    assert fit(linear, train, bars(90, 1), groups=groups, **options).weights[1] < 0.15


def test_the_result_does_not_depend_on_n_jobs():
    register_op("mirror", lambda image: image.flip(-1))
    options = {"ops": ["mirror", "vertical_flip"]}
    assert evidence(fit(n_jobs=2, **options)) == evidence(fit(**options))


@pytest.mark.parametrize("share", [0.3, 0.7, 0.95])
def test_an_interrupted_fit_resumes(share, tmp_path):
    def counted_fit(stop_at=None, **options):
        calls = itertools.count()

        def on_forward(*args):
            if next(calls) == stop_at:
                raise KeyboardInterrupt

        return evidence(fit(watched(on_forward), **options)), next(calls)

    whole, calls = counted_fit()
    with pytest.raises(KeyboardInterrupt) as interrupt:
        counted_fit(int(share * calls), checkpoint=tmp_path)
    assert re.findall("checkpoint='(.*)'", "\n".join(interrupt.value.__notes__)) == [str(tmp_path)]
    resumed, resumed_calls = counted_fit(checkpoint=tmp_path)
    assert resumed == whole
    assert resumed_calls < 0.8 * calls
    assert counted_fit(checkpoint=tmp_path)[1] < 20
    with pytest.raises(ValueError, match="another groups"):
        fit(groups=GROUPS[::-1], checkpoint=tmp_path)


def test_a_budget_is_shared_out(monkeypatch):
    clock = [0]
    monkeypatch.setattr(time, "time", lambda: clock[0])
    forest = fit(watched(lambda *args: clock.append(clock.pop() + 1)), budget=150)
    assert forest.report.out_of_time
    assert clock[0] <= 150 + 12  # and a last pass over the validation set
    assert all(tree.root.most_ops() for tree in forest.trees.values())


@pytest.mark.parametrize("size", [20, 10, 4])
def test_a_quarter_of_each_small_group_is_held_out(size):
    pairs = [(torch.rand(1, 8, 8), row % 10) for row in range(8 * size)]
    forest = fit(lambda: linear(10), pairs, None, groups=np.arange(8 * size) // size, epochs=1)
    held = [group.val_samples for group in forest.report.groups.values()]
    assert sum(held) == 2 * size
    assert max(held) - min(held) <= 1


class Transformer(nn.Module):
    """As in any ViT, the root owns parameters that are used first."""

    def __init__(self, bare_head=False):
        super().__init__()
        self.head = nn.Parameter(torch.randn(8, 4) / 8) if bare_head else nn.Linear(8, 4)
        self.positions = nn.Parameter(torch.randn(1, 8, 8) / 8)
        self.block = nn.TransformerEncoderLayer(8, 2, 16, 0, batch_first=True)

    def forward(self, images):
        features = self.block(images[:, 0] + self.positions).mean(1)
        return self.head(features) if callable(self.head) else features @ self.head


@pytest.mark.parametrize("bare_head", [False, True])
def test_the_weights_gradient_goes_through_the_last_layer_of_a_transformer(bare_head, monkeypatch):
    shapes, gradient = [], weights.weight_gradient

    def spy(*arguments, **options):
        shapes.append([tuple(parameter.shape) for parameter in arguments[3]])
        return gradient(*arguments, **options)

    monkeypatch.setattr(weights, "weight_gradient", spy)
    forest = fit(lambda: Transformer(bare_head), ops=["color"], epochs=2, learning_rate=0.01)
    assert shapes == [[(8, 4)] if bare_head else [(4, 8), (4,)]]
    assert 0 < forest.weights["rows"] != 0.5
    assert len(forest.report.similarity) == (0 if bare_head else 4)


def test_only_a_prompt_before_frozen_attention_may_be_trainable():
    def make_model():
        model = Transformer().requires_grad_(False)
        model.positions.requires_grad_()
        return model

    assert 0 < fit(make_model, ops=["color"], epochs=2).weights["rows"] != 0.5


ON_EACH_RANK = """
import json, sys, torch, torch.distributed as dist
from torch.utils.data import DataLoader
from tests.forest.test_fit import *

rank, folder = int(sys.argv[1]), Path(sys.argv[2])
dist.init_process_group("gloo", (folder / "store").as_uri(), rank=rank, world_size=2)
torch.manual_seed(0)
train, groups = three_groups(noisy=0)
torch.manual_seed(rank)
model = lambda: nn.Sequential(nn.BatchNorm2d(1), linear())
forest = fit(model, train, bars(90, 1), groups=groups, val_groups=np.arange(90) % 3, epochs=12)
found = {
    "agreed": [str(forest), forest.weights, [p.tolist() for p in forest.model.parameters()]],
    "drawn": list(forest.sampler([1] * 101)),
}
(folder / f"{rank}.json").write_text(json.dumps(found))
dist.destroy_process_group()
"""


def test_two_ranks_agree_on_the_weights_and_share_out_an_epoch(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    command, root = [sys.executable, "-c", ON_EACH_RANK], Path(__file__).parents[2]
    ranks = [subprocess.Popen([*command, str(rank), tmp_path], cwd=root) for rank in range(2)]
    try:
        assert [rank.wait(120) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))
    assert first["agreed"] == second["agreed"]
    assert first["agreed"][1]["0"] < 0.2
    assert len(first["drawn"]) == len(second["drawn"]) == 51
    assert set(first["drawn"] + second["drawn"]) == set(range(101))


def test_compare_uses_a_forests_trees_and_weights_and_scores_each_group():
    right = {"rows": Node("horizontal_flip", p=0.5), "columns": Node("vertical_flip", p=0.5)}
    policies = {
        "swapped": ForestTransform(dict(zip(right, reversed(right.values()), strict=True))),
        "right": ForestTransform(right),
        "rows alone": ForestTransform(right, {"rows": 1, "columns": 0}),
    }
    options = {"groups": GROUPS, "test_groups": VAL_GROUPS, "seeds": 1, **QUICK}
    result = augforest.compare(linear, policies, TRAIN, VAL, **options)
    assert result.scores["right"][0] > result.scores["swapped"][0] + 10
    assert result.worst_group("rows alone").mean == result.by_group["columns"]["rows alone"][0] < 50
    assert "worst group" in str(result)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": GROUPS[1:]}, "127 labels for 128 samples"),
        ({"val_groups": None}, "pass those of val as val_groups"),
        ({"groups": "size_and_degree"}, "colour_or_grey"),
        ({"groups": SizeAndDegree()}, "no grouper for this data"),
        ({"groups": "colour_or_grey"}, "val_groups has nothing to label"),
        ({"groups": np.linspace(0, 1, 128)}, "bin fractions"),
        ({"groups": [None] * 128}, "name missing values"),
        ({"groups": [1] * 128, "val_groups": ["1"] * 128}, "one type"),
        ({"target": "worst"}, "worst_group"),
        ({"weight_rate": -1}, "weight_rate must be"),
        ({"objective": "contrastive", "unlabeled": VAL}, "unlabeled_groups"),
    ],
)
def test_bad_arguments_name_the_cause_and_the_cure(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit(**arguments)
