import math

import pytest
import torch

import augforest
from augforest import Node
from augforest_vision import TreeTransform, presets, register_op
from augforest_vision.domain import Vision
from tests.search.toy import bars, fit, linear, watched

ONE_SIDED = {"train": bars(64, 0, mirrored_share=0), "val": bars(200, 1)}


def offer(monkeypatch, **roots):
    policies = {name: TreeTransform(root, fill=0.5) for name, root in roots.items()}
    monkeypatch.setattr(Vision, "fixed_policies", lambda *args: policies)


@pytest.mark.parametrize("epochs", [5, 40])
def test_80_candidates_cost_under_six_trainings_however_short_a_training_is(epochs):
    work = []
    make_model = watched(lambda training, batch: work.append(len(batch) * (3 if training else 1)))
    train, val = ([(torch.cat([x[:, :, :4]] * 2, 2), y) for x, y in bars(n, n)] for n in (640, 300))
    colour = [(x.repeat(3, 1, 1) * torch.rand(3, 1, 1), y) for x, y in train + val]
    policy = fit(
        make_model,
        colour[:640],
        colour[640:],
        ops=None,
        epochs=epochs,
        batch_size=64,
        post_transform=lambda batch: batch.mean(1),
    )
    assert policy.provenance["options"] >= 80
    assert 2 < sum(work) / (3 * 640 * epochs) < 6


def test_the_report_stands_the_result_against_every_fixed_policy():
    report = fit(**ONE_SIDED, ops=None).report
    standings = {standing.name: standing for standing in report.standings}
    fixed = {"no augmentation", "flip and crop", "RandAugment", "TrivialAugment", "AutoAugment"}
    assert set(standings) == fixed
    assert standings["no augmentation"].lead > 0
    assert not standings["no augmentation"].within_noise
    assert "optimistic" in str(report)
    assert report.seconds > 0


def test_a_tie_is_called_noise(monkeypatch):
    offer(monkeypatch, twin=Node("horizontal_flip", p=0.5))
    report = fit(**ONE_SIDED, ops=["horizontal_flip"]).report
    assert "within noise" in next(line for line in str(report).splitlines() if "twin" in line)


def test_a_fixed_policy_that_wins_is_returned_whole(monkeypatch, tmp_path):
    register_op("mirror", lambda image: image.flip(-1))
    offer(monkeypatch, mirrors=Node("mirror", p=0.5))
    options = [Node("invert")]
    monkeypatch.setattr("augforest.search.config.SearchConfig.options", lambda *args, **_: options)
    policy = fit(**ONE_SIDED, ops=None)
    assert (policy.root.op, policy.settings["fill"]) == ("mirror", 0.5)
    assert "No learned tree did better than mirrors" in str(policy.report)
    policy.save(tmp_path / "policy.json")
    assert augforest.load(tmp_path / "policy.json").provenance["fixed_policy"] == "mirrors"


def test_a_fixed_policy_outside_the_users_ops_is_reported_and_not_returned(monkeypatch):
    offer(monkeypatch, flips=Node("horizontal_flip", p=0.5))
    policy = fit(**ONE_SIDED, ops=["invert"])
    assert "horizontal_flip" not in {node.op for node in policy.root.nodes()}
    assert "WORSE" in next(line for line in str(policy.report).splitlines() if "flips" in line)


@pytest.mark.parametrize("depth", [1, 2, 3, 6])
def test_no_path_is_longer_than_max_depth(depth):
    assert 1 <= fit(**ONE_SIDED, ops=None, max_depth=depth).root.most_ops() <= depth


@pytest.mark.parametrize("search", ["race", "retrain", "exhaustive"])
def test_an_op_that_only_breaks_training_loses(search):
    register_op("poison", lambda image: image.flip(-1).index_fill(-1, torch.tensor(4), 0))

    def poisoned_in_training(training, batch):
        return batch * math.nan if training and (batch[..., 4].amax(-1) == 0).any() else None

    ops = ["poison", "horizontal_flip"]
    policy = fit(watched(poisoned_in_training), **ONE_SIDED, ops=ops, search=search, max_depth=1)
    assert policy.root.op == "horizontal_flip"
    losses = {c.node.op: c.loss for c in policy.report.steps[-1].candidates}
    assert losses["poison"] == math.inf


def test_the_references_train_each_candidate_from_scratch():
    ops = [Node("horizontal_flip"), Node("invert"), Node("cutout", 0.25)]
    options = {**ONE_SIDED, "ops": ops, "max_depth": 2, "epochs": 3}
    exhaustive, retrain = (fit(linear, **options, search=s) for s in ("exhaustive", "retrain"))
    (step,) = exhaustive.report.steps
    # Nothing; 6 roots, alone or with one of 6 children; 3 forks under each root, or under none.
    assert len({candidate.node for candidate in step.candidates}) == 1 + 6 * 7 + 3 * 7
    assert exhaustive.report.epochs_trained == 3 * len(step.candidates)
    assert exhaustive.root == min(step.candidates, key=lambda c: c.loss).node
    losses = {candidate.node: candidate.loss for candidate in step.candidates}
    assert retrain.root.op == "horizontal_flip"
    assert losses[retrain.root] == min(c.loss for c in retrain.report.steps[-1].candidates)


def test_the_presets_all_fit_the_default_depth():
    policies = Vision().fixed_policies(torch.zeros(3, 32, 32), "contrastive")
    assert [policy.root.most_ops() for policy in policies.values()] == [4, 2]
    assert presets.auto_augment().root.most_ops() == 2
