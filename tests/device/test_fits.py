"""Each fit gives the same result on a device as on the CPU."""

import itertools
from functools import partial

import joblib
import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch_geometric.data import Batch
from torch_geometric.nn import global_add_pool
from torchvision.transforms import v2

import augforest
import augforest_graph
import augforest_vision
from augforest import Node
from augforest_graph import GIN, fit_baseline
from augforest_vision.models import small_cnn
from tests.device.backend import DEVICE
from tests.gabo.toy import graphs
from tests.search.toy import bars, linear

# A few steps show a difference between devices, though they teach a model little.
pytestmark = pytest.mark.filterwarnings("ignore:The model did not learn")

# With no index, as users write it, so that it does not equal a tensor's `.device`.
NAME = DEVICE.type
QUICK = {"epochs": 2, "batch_size": 64, "learning_rate": 0.05, "progress": False}


class Sums(nn.Module):
    """The smallest graph model that has an encoder and batch norm."""

    def __init__(self, categorical=False):
        super().__init__()
        self.embed = nn.Embedding(6, 4) if categorical else nn.Linear(3, 4, bias=False)
        self.norm = nn.BatchNorm1d(4)
        self.head = nn.Linear(4, 2)

    def forward(self, batch):
        state = self.norm(self.embed(batch.x)).tanh()
        return self.head(global_add_pool(state, batch.batch, len(batch)))


DOMAINS = {
    "images": (linear, bars, "horizontal_flip"),
    "graphs": (Sums, graphs, "drop_nodes"),
}


def watched(make_model, on_output):
    def make():
        model = make_model()
        model.register_forward_hook(lambda _, __, output: on_output(output))
        return model

    return make


def on(device, fit, make_model, *data, **options):
    devices = set()
    make_model = watched(make_model, lambda output: devices.add(output.device.type))
    result = fit(make_model, *data, **{**QUICK, **options, "device": device})
    assert device in devices
    return result


def on_both(*arguments, **options):
    return [on(device, *arguments, **options) for device in (NAME, "cpu")]


def problem(domain):
    make_model, make_data, _ = DOMAINS[domain]
    return make_model, make_data(24, 0), make_data(16, 1)


def search(domain, objective="supervised"):
    _, make_data, op = DOMAINS[domain]
    unlabeled = None if objective == "supervised" else make_data(16, 2)
    return {"ops": [op], "max_depth": 1, "objective": objective, "unlabeled": unlabeled}


def assert_near(found, expected):
    assert_close(found, expected, rtol=2e-3, atol=2e-4, check_device=False)


def assert_same_search(found, expected):
    assert found.root == expected.root
    losses = [[c.loss for s in p.report.steps for c in s.candidates] for p in (found, expected)]
    assert losses[1]
    assert_near(*losses)


@pytest.mark.parametrize("domain", DOMAINS)
@pytest.mark.parametrize("name", ["race", "paper", "retrain", "exhaustive"])
def test_each_search(name, domain):
    fit = partial(augforest.fit_tree, search=name, **search(domain))
    assert_same_search(*on_both(fit, *problem(domain)))


@pytest.mark.parametrize("domain", DOMAINS)
@pytest.mark.parametrize("objective", ["contrastive", "semi_supervised"])
def test_each_objective(objective, domain, monkeypatch):
    monkeypatch.setattr("augforest.training.probe._PROBE_ITERATIONS", 2)
    fit = partial(augforest.fit_tree, search="paper", **search(domain, objective))
    assert_same_search(*on_both(fit, *problem(domain)))


def own_loop(model, loader, epochs):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(epochs):
        for inputs, targets in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(inputs), targets).backward()
            optimizer.step()


def weighted_loss(device):
    return nn.CrossEntropyLoss(torch.tensor([1.0, 2, 3, 4], device=device))


OWN = {
    "a loss with weights on the host": lambda device: {"loss": weighted_loss("cpu")},
    "a loss with weights on the device": lambda device: {"loss": weighted_loss(device)},
    "a function for a loss": lambda device: {"loss": weighted_loss(device).forward},
    "metric": lambda device: {"metric": lambda logits, y: (logits.numpy()[:, 0] * y.numpy()).sum()},
    "train_fn": lambda device: {"train_fn": own_loop},
    "optimizer": lambda device: {"optimizer": partial(torch.optim.SGD, lr=0.1, momentum=0.9)},
    "post_transform": lambda device: {"post_transform": v2.Normalize([0.5], [0.2])},
}


@pytest.mark.parametrize("name", OWN)
def test_the_users_own_parts(name):
    fit = partial(augforest.fit_tree, search="paper", **search("images"))
    results = (on(device, fit, *problem("images"), **OWN[name](device)) for device in (NAME, "cpu"))
    assert_same_search(*results)


@pytest.mark.parametrize("domain", DOMAINS)
def test_samples_and_a_model_that_are_on_the_device_already(domain):
    def moved(sample):
        if domain == "graphs":
            return sample.clone().to(DEVICE)
        return sample[0].to(DEVICE), torch.tensor(sample[1], device=DEVICE)

    fit = partial(augforest.fit_tree, search="paper", **search(domain))
    make_model, *data = problem(domain)
    sets = [list(map(moved, samples)) for samples in data]
    found = on(NAME, fit, lambda: make_model().to(DEVICE), *sets)
    assert_same_search(found, on("cpu", fit, make_model, *data))
    if domain == "graphs":
        assert {graph.x.device for samples in sets for graph in samples} == {DEVICE}


def test_a_search_with_workers():
    fit = partial(augforest.fit_tree, search="retrain", **search("images"))
    with joblib.parallel_config("sequential"):  # Another process would have no such device.
        assert_same_search(*on_both(fit, *problem("images"), n_jobs=2))


LABELS = {
    "binary": (1, lambda label: label % 2),
    "multilabel": (2, lambda label: torch.tensor([label % 2, label // 2 if label else torch.nan])),
    "regression": (1, lambda label: torch.tensor(label + 0.5, dtype=torch.float64)),
}


@pytest.mark.parametrize("task", LABELS)
def test_each_task(task):
    outputs, relabel = LABELS[task]
    _, *data = problem("images")
    data = [[(image, relabel(label)) for image, label in samples] for samples in data]
    fit = partial(augforest.fit_tree, search="paper", task=task, **search("images"))
    assert_same_search(*on_both(fit, partial(linear, outputs), *data))


def compare(make_model, *data, policies, **options):
    def margin(logits, targets):
        return logits.gather(1, targets.view(-1, 1)).mean()

    return augforest.compare(make_model, policies, *data, seeds=1, metric=margin, **options)


@pytest.mark.parametrize("domain", DOMAINS)
def test_compare(domain):
    package = augforest_vision if domain == "images" else augforest_graph
    tree = package.TreeTransform(Node(DOMAINS[domain][2], p=0.5))
    policies = {
        "nothing": None,
        "tree": tree,
        "forest": package.ForestTransform({0: tree, 1: Node("identity")}, {0: 0.7, 1: 0.3}),
        "a function of one sample": lambda sample: tree(sample),
    }
    groups = {"groups": torch.arange(24, device=DEVICE) % 2, "test_groups": [0, 1] * 8}
    found, expected = on_both(compare, *problem(domain), policies=policies, **groups)
    assert_near([found.scores, found.by_group], [expected.scores, expected.by_group])


@pytest.mark.parametrize("domain", DOMAINS)
def test_the_built_in_models(domain):
    _, *data = problem(domain)
    make_model = partial(small_cnn, 1, 4) if domain == "images" else partial(GIN, 3, 2, 4, 1)

    def without_dropout():
        model = make_model()
        for layer in model.modules():
            if isinstance(layer, nn.Dropout):
                layer.p = 0  # A device has random numbers of its own.
        return model

    options = {"policies": [None], "epochs": 1, "optimizer": partial(torch.optim.SGD, lr=0.1)}
    assert_near(*(result.scores for result in on_both(compare, without_dropout, *data, **options)))


def test_a_seed_repeats_the_devices_draws_and_leaves_its_stream_alone():
    def make_model():
        return nn.Sequential(nn.Dropout(), linear())

    def scores():
        _, *data = problem("images")
        policy = augforest_vision.TreeTransform(Node("gaussian_noise"))
        return on(NAME, compare, make_model, *data, policies=[policy]).scores

    state = partial(torch.get_device_module(DEVICE).get_rng_state, DEVICE)
    before, first = state(), scores()
    assert torch.equal(state(), before)
    torch.rand(1, device=DEVICE)
    assert scores() == first


def assert_same_forest(found, expected):
    assert [t.root for t in found.trees.values()] == [t.root for t in expected.trees.values()]
    assert expected.weights != expected.shares
    assert_near(found.weights, expected.weights)
    assert_near(found.report.similarity, expected.report.similarity)
    assert_near(found.model.state_dict(), expected.model.state_dict())


def forest_options(domain, objective="supervised"):
    groups = {"groups": [0] * 10 + [1] * 14, "val_groups": [0, 1] * 8}
    if objective != "supervised":
        groups["unlabeled_groups"] = [0, 1] * 8
    return {"search": "paper", "weight_interval": 1, **search(domain, objective), **groups}


@pytest.mark.parametrize(
    ("domain", "objective", "target"),
    [
        ("images", "supervised", "worst_group"),
        ("images", "contrastive", "average"),
        ("images", "semi_supervised", "average"),
        ("graphs", "supervised", "average"),
    ],
)
def test_a_forest(domain, objective, target, monkeypatch):
    monkeypatch.setattr("augforest.training.probe._PROBE_ITERATIONS", 2)
    options = forest_options(domain, objective)
    assert_same_forest(*on_both(augforest.fit_forest, *problem(domain), target=target, **options))


def test_a_forest_with_a_search_for_each_group_and_the_users_loss():
    options = {**forest_options("images"), "loss": weighted_loss("cpu"), "batch_size": 128}
    options |= {"groups": [0] * 52 + [1] * 52, "val_groups": [0] * 28 + [1] * 28}
    found, expected = on_both(augforest.fit_forest, linear, bars(104, 0), bars(56, 1), **options)
    assert [group.pooled_because for group in found.report.groups.values()] == [None, None]
    assert_same_forest(found, expected)


def assert_same_gabo(found, expected):
    assert_near(found.augmenter.state_dict(), expected.augmenter.state_dict())
    assert_near(found.model.state_dict(), expected.model.state_dict())
    assert_near(found.report.phi_norms, expected.report.phi_norms)


def gabo_problem(encoder):
    categorical = encoder is not None
    return partial(Sums, categorical), graphs(20, 0, categorical), graphs(10, 1, categorical)


# Adam would blow up the rounding errors in gradients that are zero.
GABO = {"update_interval": 1, "augmenter_optimizer": partial(torch.optim.SGD, lr=1)}


@pytest.mark.parametrize("encoder", [None, "embed"])
@pytest.mark.parametrize(
    ("generator", "transform"), [("noise", "scale"), ("classic", "shifted_scale"), ("gin", "bias")]
)
def test_gabo(generator, transform, encoder, tmp_path):
    make_model, train, val = gabo_problem(encoder)
    options = {**GABO, "generator": generator, "transform": transform, "encoder": encoder}
    found, expected = on_both(augforest.fit_gabo, make_model, train, val, **options)
    assert_same_gabo(found, expected)

    found.save(tmp_path / "policy")
    outputs = []
    for policy in (augforest.load(tmp_path / "policy"), expected):
        torch.manual_seed(0)
        outputs.append(policy.attach(make_model())(Batch.from_data_list(val)))
    assert_near(*outputs)


def test_gabo_with_the_users_loss_and_several_unrolled_steps():
    options = {**GABO, "update_interval": 2, "unrolled_steps": 2, "batch_size": 10}
    options["loss"] = nn.CrossEntropyLoss(torch.tensor([1.0, 3.0]))
    options["optimizer"] = partial(torch.optim.SGD, lr=0.1, momentum=0.9)
    assert_same_gabo(*on_both(augforest.fit_gabo, *gabo_problem(None), **options))


@pytest.mark.parametrize(
    ("method", "encoder"), [("plain", None), ("noise", None), ("flag", "embed")]
)
def test_a_baseline(method, encoder):
    """A device draws other noise, so the noise is too weak to change the model."""
    strength = None if method == "plain" else 1e-6
    options = {"method": method, "encoder": encoder, "strength": strength}
    found, expected = on_both(fit_baseline, *gabo_problem(encoder), **options)
    assert_near(found.model.state_dict(), expected.model.state_dict())
    assert found.report.phi_norms == pytest.approx(expected.report.phi_norms, rel=0.2)


RESUMED = {
    "tree": (
        partial(augforest.fit_tree, search="retrain", **search("graphs")),
        problem("graphs"),
        assert_same_search,
    ),
    "forest": (
        partial(augforest.fit_forest, **forest_options("images")),
        problem("images"),
        assert_same_forest,
    ),
    "gabo": (
        partial(augforest.fit_gabo, encoder="embed", update_interval=1),
        gabo_problem("embed"),
        assert_same_gabo,
    ),
}


@pytest.mark.parametrize("kind", RESUMED)
def test_an_interrupted_fit_resumes_on_the_device(kind, tmp_path):
    fit, (make_model, *data), assert_same = RESUMED[kind]

    def counted_fit(stop_at=None, **options):
        calls = itertools.count()

        def count(_):
            if next(calls) == stop_at:
                raise KeyboardInterrupt

        return on(NAME, fit, watched(make_model, count), *data, **options), next(calls)

    whole, calls = counted_fit(checkpoint=tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        counted_fit(calls - 3, checkpoint=tmp_path / "stopped")
    resumed, resumed_calls = counted_fit(checkpoint=tmp_path / "stopped")
    assert_same(resumed, whole)
    assert resumed_calls < calls


def test_a_search_on_a_device_needs_no_compiled_kernel(monkeypatch):
    monkeypatch.setattr("augforest_vision.transforms.runner._compiled", None)
    options = {"ops": ["rotate", "invert"], "max_depth": 1, **QUICK}
    report = augforest.fit_tree(linear, bars(32, 0), device=NAME, **options).report
    assert report.steps
    assert not report.left_out
