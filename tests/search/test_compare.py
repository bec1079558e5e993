from functools import partial

import numpy as np
import pytest
import torch
from scipy import stats
from torch_geometric.transforms import NormalizeFeatures, RemoveIsolatedNodes
from torchvision import transforms as v1
from torchvision.transforms import v2

import augforest
from augforest import Node
from augforest_graph import GIN, presets
from augforest_vision import TreeTransform
from tests.graph.test_fit import rings
from tests.search.toy import QUICK, bars, linear, watched

TRAIN, TEST = bars(64, 0, 0), bars(100, 1)
FLIP = TreeTransform(Node("horizontal_flip", p=0.5))


def compare(policies, make_model=linear, **options):
    return augforest.compare(make_model, policies, TRAIN, TEST, **QUICK | options)


def test_trainings_are_paired_and_the_interval_is_scipys():
    result = compare({"none": None, "same": torch.clone, "flip": FLIP}, seeds=4)
    assert result.scores["same"] == result.scores["none"]
    assert len(set(result.scores["none"])) > 1
    low, high = stats.ttest_rel(result.scores["flip"], result.scores["none"]).confidence_interval()
    assert result.difference("flip", "none") == pytest.approx(((low + high) / 2, (high - low) / 2))
    assert low > 0
    _, _, same, flip = str(result).splitlines()
    assert "within noise" in same
    assert "within noise" not in flip


def test_another_librarys_transform_draws_for_each_sample_and_may_work_in_place():
    shares = []

    def on_forward(training, batch):
        if training and len(batch) == 16:
            left, right = batch[..., :3].sum((1, 2, 3)), batch[..., -3:].sum((1, 2, 3))
            shares.append((left < right).double().mean())

    in_place = v2.Compose([v2.RandomHorizontalFlip(), lambda image: image.mul_(0.5)])
    result = compare([in_place, None], watched(on_forward), seeds=1)
    assert all(0 < share < 1 for share in shares[:8])
    assert result.scores["none"] == compare([None], seeds=1).scores["none"]


def test_a_checkpoint_reuses_only_the_same_policies(tmp_path):
    first = compare({"a": FLIP, "b": lambda x: x.flip(-2)}, seeds=1, checkpoint=tmp_path)
    changed = {"a": FLIP, "b": lambda x: x.flip(-1)}
    second = compare(changed, seeds=2, checkpoint=tmp_path)
    assert second.seconds["a"][0] == first.seconds["a"][0]
    assert second.scores == compare(changed, seeds=2).scores


def test_a_policy_that_diverges_is_said_to():
    result = compare({"none": None, "broken": lambda image: image * torch.nan}, seeds=2)
    assert np.isnan(result.scores["broken"]).all()
    assert "diverged on 2" in str(result)


@pytest.mark.parametrize(
    ("label", "metric"),
    [
        (lambda kind: torch.tensor([kind]), "accuracy"),
        (lambda kind: torch.tensor([float(kind > 0)]), "AUROC"),
        (lambda kind: torch.tensor([kind * 1.5]), "RMSE"),
    ],
)
def test_graphs_are_scored_by_their_tasks_usual_metric(label, metric):
    train, policies = rings(30, label), [None, presets.graphcl(), RemoveIsolatedNodes()]
    result = augforest.compare(
        lambda: GIN.for_dataset(train), policies, train, rings(12, label), seeds=1, **QUICK
    )
    assert metric in result.metric
    assert result.scores["RemoveIsolatedNodes"] == result.scores["none"]


@pytest.mark.parametrize(
    ("policies", "options", "message"),
    [
        (FLIP, {}, "a dict or a list"),
        ({"mine": "policy.json"}, {}, "load it first"),
        ({"mine": Node("invert")}, {}, "TreeTransform"),
        ({"mine": v2.ToPILImage()}, {}, "(?s)v2.ToImage.*'mine'"),
        ([None], {"seeds": [1, 1]}, "different seeds"),
    ],
)
def test_bad_arguments_name_the_cause_and_the_cure(policies, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        compare(policies, **options)


NORMALIZE = v2.Normalize([0.3], [0.2])


@pytest.mark.parametrize("post_transform", [None, NORMALIZE, lambda x: (x - 0.3) / 0.2])
@pytest.mark.parametrize(
    "pipeline",
    [
        v2.Compose([v2.RandomHorizontalFlip(), NORMALIZE]),
        v1.Compose([v1.RandomHorizontalFlip(), v1.Compose([v1.Normalize([0.3], [0.2])])]),
        torch.nn.Sequential(v2.RandomHorizontalFlip(), NORMALIZE),
    ],
)
def test_training_and_test_data_are_both_normalised_once(pipeline, post_transform):
    lowest = {True: [], False: []}
    make_model = watched(lambda training, batch: lowest[training].append(batch.min().item()))
    compare([pipeline], make_model, seeds=1, epochs=1, post_transform=post_transform)
    assert lowest[True][-4:] + lowest[False][-7:] == pytest.approx([-1.5] * 11, abs=0.05)


@pytest.mark.parametrize(
    ("pipeline", "options", "message"),
    [
        (NORMALIZE, {"post_transform": v2.Normalize([0.5], [0.5])}, "keep one of them"),
        (v2.Compose([NORMALIZE, v2.RandomErasing()]), {}, "only training data.*post_transform"),
        (lambda image: (image - 0.5) / 0.5, {}, "rescales values.*post_transform"),
        (lambda image: image * 255, {"post_transform": NORMALIZE}, "rescales values"),
        (None, {"post_transform": v2.RandomErasing(0.2)}, "post_transform is random"),
    ],
)
def test_any_other_normalisation_of_one_side_alone_is_refused(pipeline, options, message):
    with pytest.raises(ValueError, match=message):
        compare([pipeline], **options)


def test_a_graph_pipeline_may_normalise_only_what_is_normalised_already():
    train, test, steps = rings(30), rings(12), [NormalizeFeatures()]
    run = partial(augforest.compare, lambda: GIN(3, 3), steps, train, test, seeds=1, **QUICK)
    with pytest.raises(ValueError, match="NormalizeFeatures"):
        run(epochs=1)
    for graph in train + test:
        graph.x = torch.eye(3)[graph.x.argmax(1)]
    assert len(run(epochs=1).scores["NormalizeFeatures"]) == 1
