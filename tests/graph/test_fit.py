import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch_geometric.data import Batch, Data

import augforest
from augforest.training.metrics import mean_auroc
from augforest_graph import GIN, TreeTransform
from augforest_graph.domain import GRAPHS
from tests.graph.samples import ring
from tests.helpers import needs_cuda

QUICK = {"epochs": 2, "batch_size": 16, "max_depth": 1, "progress": False, "device": "cpu"}


def rings(count, label=lambda kind: torch.tensor([kind]), x=lambda size: torch.rand(size, 3)):
    sizes = [4 + index % 6 for index in range(count)]
    return [Data(x(n), ring(n).edge_index, y=label(n % 3), num_nodes=n) for n in sizes]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_it_finds_the_op_that_removes_a_shortcut(device, tmp_path):
    """Every column tells the class in training, but most are missing from validation."""

    def graphs(count, shown):
        result = []
        for index in range(count):
            x = torch.randn(1, 8) * 0.3 + (index % 2) * torch.tensor([4.0] * 4 + [1.0] * 4)
            x[:, :4] *= shown
            result.append(Data(x.repeat(5, 1), ring(5).edge_index, y=torch.tensor([index % 2])))
        return result

    train, val = graphs(128, 1), graphs(64, 1) + graphs(64, 0)
    options = {**QUICK, "epochs": 20, "device": device, "ops": ["mask_features", "drop_edges"]}
    policy = augforest.fit_tree(lambda: GIN(8, 2, layers=1), train, val, **options)
    assert policy.root.op == "mask_features"
    assert train[0].y.tolist() == [0]
    policy.save(tmp_path / "policy.json")
    loaded = augforest.load(tmp_path / "policy.json")
    assert (type(loaded), str(loaded)) == (TreeTransform, str(policy))


@pytest.mark.parametrize(
    ("task", "dataset"),
    [
        ("classes", rings(30, x=lambda size: None)),
        ("binary", rings(30, lambda kind: torch.tensor([float(kind > 0)]))),
        ("regression", rings(30, lambda kind: kind * 1.5, lambda size: torch.arange(size))),
        ("multilabel", rings(30, lambda kind: torch.tensor([[kind % 2, [0, 1, torch.nan][kind]]]))),
    ],
)
def test_a_data_set_alone_is_enough(task, dataset):
    policy = augforest.fit_tree(lambda: GIN.for_dataset(dataset), dataset, **QUICK)
    assert policy.provenance["task"] == task
    candidates = policy.report.steps[0].candidates
    assert all(0 <= candidate.loss < 100 for candidate in candidates)
    assert any(c.node.op == "mask_nodes" for c in candidates) == (dataset[0].x is not None)


def test_the_papers_space_has_20_options():
    policy = augforest.fit_tree(lambda: GIN(3, 3), rings(30), search="paper", **QUICK)
    assert len(set(GRAPHS.paper_space)) == 20
    assert len(policy.report.steps[0].candidates) == 21


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        (rings(9, lambda kind: None), "has no label"),
        (rings(9, lambda kind: torch.zeros(4, 2)), "one label for the whole graph"),
        (rings(9, x=lambda size: torch.rand(size, size)), "graphs differ"),
    ],
)
def test_unfit_data_is_named(dataset, message):
    with pytest.raises(ValueError, match=message):
        augforest.fit_tree(lambda: GIN(3, 3), dataset, **QUICK)


def test_gin_scores_each_graph_on_its_own():
    graphs = rings(4, x=lambda size: torch.randint(5, (size, 2)))
    model = GIN.for_dataset(graphs).eval()
    together = model(Batch.from_data_list(graphs))
    assert together.shape == (4, 3)
    assert torch.allclose(together, torch.cat([model(graph) for graph in graphs]), atol=1e-5)
    assert model.train()(Batch.from_data_list(graphs[:1])).isfinite().all()


def test_mean_auroc_skips_unknown_labels_and_one_class_tasks():
    scores, labels = torch.rand(40, 3), torch.randint(2, (40, 3)).float()
    labels[:10, 0], labels[:, 2] = torch.nan, 1
    areas = roc_auc_score(labels[10:, 0], scores[10:, 0]), roc_auc_score(labels[:, 1], scores[:, 1])
    assert mean_auroc(scores, labels) == pytest.approx(sum(areas) / 2)
    with pytest.raises(ValueError, match="both"):
        mean_auroc(scores[:, 2:], labels[:, 2:])
