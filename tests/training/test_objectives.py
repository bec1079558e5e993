import math

import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from torch import nn
from torch_geometric.loader import DataLoader

import augforest
from augforest.training import objectives, probe
from augforest.training.tasks import TASKS, task_for
from augforest_graph import GIN
from augforest_graph.presets import graphcl
from tests.graph.test_fit import rings
from tests.search.toy import QUICK, bars, fit, linear


def test_info_nce_is_its_definition():
    first, second = torch.randn(2, 5, 3)
    views, total = [*first, *second], 0
    for i, view in enumerate(views):
        odds = [
            math.exp(torch.cosine_similarity(view, other, 0) / objectives.CONTRASTIVE_TEMPERATURE)
            for other in views
        ]
        total -= math.log(odds[(i + 5) % 10] / (sum(odds) - odds[i]))
    assert objectives.info_nce(first, second).item() == pytest.approx(total / 10, 1e-4)


def test_the_probe_is_scikit_learns_logistic_regression():
    labels = torch.randint(3, (200, 1))
    features = torch.randn(200, 4) * torch.tensor([1, 5, 0.1, 1]) + labels + 7
    model = probe.EncoderWithHeads(nn.Identity(), 4, 3)
    model.fit_probe(features, labels[:, 0], task_for(labels, None))
    standard = StandardScaler().fit_transform(features)
    reference = LogisticRegression(C=1 / (2 * 200 * probe._PROBE_PENALTY), tol=1e-8)
    expected = reference.fit(standard, labels[:, 0]).predict_proba(standard)
    assert model(features).softmax(1).numpy() == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("name", ["classes", "multilabel"])
def test_consistency_pulls_only_where_the_teacher_is_confident(name):
    teacher = torch.tensor([[4.0, -4.0], [0.3, -0.3]])
    student = torch.zeros(2, 2, requires_grad=True)
    TASKS[name]((2,)).consistency(student, teacher).backward()
    assert student.grad.sign().tolist() == [[-1, 1], [0, 0]]


def encoder():
    return nn.Sequential(linear(32), nn.ReLU(), nn.Linear(32, 4))


@pytest.mark.parametrize("search", ["race", "retrain"])
def test_a_contrastive_search_never_makes_the_views_equal(search):
    """Nothing here helps, and equal views have the lowest InfoNCE."""
    options = {"objective": "contrastive", "search": search, "max_depth": 1}
    policy = fit(encoder, bars(64, 0), ops=["vertical_flip"], **options)
    first, second = augforest.TwoViews(policy)(torch.stack([x for x, _ in bars(32, 2)]))
    assert policy.root.op == "vertical_flip"
    assert not torch.equal(first, second)


def test_a_contrastive_search_finds_the_invariance_that_the_probe_needs():
    data = {"train": bars(64, 0, 0), "val": bars(200, 1), "unlabeled": bars(256, 2)}
    policy = fit(encoder, **data, objective="contrastive", epochs=20, max_depth=2)
    assert policy.root.op == "horizontal_flip"


def test_unlabeled_samples_teach_what_the_labeled_ones_lack():
    """A second cue sits on the right, but only in unlabeled images. The policy hides the first."""

    def both_cues(count, seed):
        return [((x.maximum(x.flip(2)) > 0.5).float(), y) for x, y in bars(count, seed, 0)]

    def hide_the_left(image):
        return image.index_fill(2, torch.arange(4), 0) if torch.rand(()) < 0.5 else image

    train = [(x.index_fill(2, torch.arange(4, 8), 0), y) for x, y in both_cues(64, 0)]
    test = [(x.index_fill(2, torch.arange(4), 0), y) for x, y in both_cues(200, 1)]
    data, options = (linear, {"hide": hide_the_left}, train, test), {**QUICK, "epochs": 60}
    alone = augforest.compare(*data, seeds=1, **options)
    options |= {"objective": "semi_supervised", "unlabeled": [x for x, _ in both_cues(200, 2)]}
    helped = augforest.compare(*data, seeds=1, **options)
    assert alone.mean("hide").mean < 50 < 80 < helped.mean("hide").mean


@pytest.mark.parametrize("objective", ["contrastive", "semi_supervised"])
def test_unlabeled_graphs_need_no_y_and_their_labels_are_never_read(objective):
    labeled = rings(40, lambda kind: torch.tensor([kind]))
    bare = [graph.clone() for graph in labeled]
    for graph in bare:
        del graph.y
    train, options = rings(30), {"objective": objective, "ops": ["drop_nodes"], "epochs": 2}
    first, second = (fit(lambda: GIN(3, 3), train, unlabeled=u, **options) for u in (labeled, bare))
    assert first.report.steps == second.report.steps
    assert first.provenance["objective"] == objective


def test_two_views_of_graphs_pass_through_a_pyg_loader():
    two_views = augforest.TwoViews(graphcl())
    first, second = next(iter(DataLoader([two_views(graph) for graph in rings(20)], 20)))
    assert torch.equal(first.y, second.y)
    assert not torch.equal(first.x, second.x)
