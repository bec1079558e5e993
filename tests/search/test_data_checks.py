"""Data that is random, or that overlaps, and models that learn nothing or refuse an op."""

import itertools
import random
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.utils.data import Subset
from torchvision.transforms import v2

import augforest
from augforest.data import samples
from augforest.data.splits import hold_out
from augforest_graph import GIN, fit_baseline
from augforest_vision import register_op
from tests.graph.test_fit import rings
from tests.search.toy import QUICK, bars, evidence, fit, linear, watched

TRAIN, TEST = bars(64, 0), bars(60, 1)


class Transformed:
    def __init__(self, pairs, transform):
        self.pairs, self.transform = pairs, transform

    def __len__(self):
        return len(self.pairs)

    def __getitem__(self, index):
        return self.transform(*self.pairs[index])


def compare(train=TRAIN, test=TEST, policies=(None,), make_model=linear, **options):
    return augforest.compare(make_model, policies, train, test, **{"seeds": 1, **QUICK, **options})


def trained_on(seen):
    def on_forward(training, batch):
        if training and len(batch) > 8:
            seen.extend(image.numpy().tobytes() for image in batch)

    return watched(on_forward)


@pytest.mark.parametrize("cache", [2**30, 1000])
@pytest.mark.parametrize(
    "draw", [lambda: torch.rand(()), random.random, np.random.rand, np.random.default_rng(0).random]
)
def test_a_data_sets_own_random_transform_is_drawn_anew_in_each_epoch(draw, cache, monkeypatch):
    monkeypatch.setattr(samples, "CACHE_BYTES", cache)
    train, seen = Transformed(TRAIN, lambda x, y: (x * draw(), y)), []
    compare(train, make_model=trained_on(seen), epochs=3)
    assert len(set(seen)) == 3 * 64


def test_a_rare_draw_in_pre_transform_is_too_and_every_policy_gets_the_same_draws():
    seen, rare = [], v2.RandomInvert(0.01)
    compare(policies=[None, torch.clone], make_model=trained_on(seen), pre_transform=rare)
    assert seen[: len(seen) // 2] == seen[len(seen) // 2 :]
    assert 64 < len(set(seen)) < 80


def test_a_random_label_stays_with_its_image():
    def turned(image, _):
        turns = random.randrange(4)
        return image.rot90(turns, (1, 2)), turns

    train, test = (Transformed([p for p in bars(256, s, 0) if p[1] == 0], turned) for s in (0, 1))
    assert compare(train, test).scores["none"][0] > 95


def test_a_fit_draws_anew_and_resumes_even_if_no_seed_reaches_the_generator(tmp_path):
    generator, seen = np.random.default_rng(), []
    train = Transformed(TRAIN, lambda x, y: (x * generator.uniform(0.9, 1), y))
    first = fit(trained_on(seen), train, TEST, checkpoint=tmp_path)
    assert len(set(seen)) == len(seen) > 500
    assert evidence(fit(trained_on(seen), train, TEST, checkpoint=tmp_path)) == evidence(first)


FLIPPED = Transformed(TRAIN, v2.RandomHorizontalFlip())


@pytest.mark.parametrize(
    ("train", "held_out"),
    [
        (TRAIN, TRAIN[:20]),
        (TRAIN, [(x.clone(), y) for x, y in TRAIN] + TEST[:10]),
        (TRAIN * 3, TRAIN[:20]),
        (FLIPPED, Subset(FLIPPED, range(63, 20, -1))),
    ],
)
def test_held_out_data_that_was_not_split_off_is_refused(train, held_out):
    with pytest.raises(ValueError, match="of test are also in train"):
        compare(train, held_out)
    with pytest.raises(ValueError, match="of val are also in train"):
        fit(train=train, val=held_out)


def test_a_few_duplicates_are_counted_and_not_scored():
    flipped_labels = [(x, (y + 1) % 4) for x, y in TRAIN[:5]]
    result = compare(test=TEST + flipped_labels)
    assert (result.scores, result.duplicates) == (compare().scores, 5)
    assert "duplicates of training samples: 5" in str(result)
    policy = fit(train=TRAIN, val=TEST + TRAIN[:3], epochs=1)
    assert (policy.report.duplicates, policy.provenance["val_samples"]) == (3, 60)
    train = rings(24)
    _, report = fit_baseline(
        lambda: GIN(3, 3), train, rings(9) + train[:2], **QUICK | {"epochs": 1}
    )
    assert report.duplicates == 2


def test_inputs_that_often_repeat_anyway_are_no_sign_of_a_leak():
    assert compare(TRAIN[:16] * 3 + TRAIN[16:32], TRAIN[:16] * 3 + TEST[:16]).duplicates == 48


def test_data_with_only_a_handful_of_inputs_is_scored_on_those():
    assert compare(TRAIN[:4] * 16, TRAIN[:4]).scores["none"] == [100]
    assert fit(train=TRAIN[:4] * 16).provenance["val_samples"] == 16


def test_copies_of_a_sample_are_held_out_together():
    seen = {True: set(), False: set()}

    def on_forward(training, batch):
        if len(batch) > 8:
            seen[training].update(image.numpy().tobytes() for image in batch)

    policy = fit(watched(on_forward), TRAIN * 3, ops=["color"], search="paper")
    assert policy.provenance["val_samples"] == 48
    assert (len(seen[True]), len(seen[False]), seen[True] & seen[False]) == (48, 16, set())


@given(st.lists(st.tuples(st.integers(-1, 5), st.integers(0, 3)), min_size=1, max_size=200))
def test_a_quarter_is_held_out_across_groups_and_strata_and_no_stratum_whole(cells):
    strata, groups = zip(*cells, strict=True)
    held = hold_out(torch.tensor(strata), 0.25, torch.Generator().manual_seed(0), groups).tolist()
    chosen = Counter(itertools.compress(cells, held))
    assert all(abs(chosen[cell] - size / 4) <= 1 for cell, size in Counter(cells).items())
    assert {s for s, is_held in zip(strata, held, strict=True) if not is_held} == set(strata)
    if min(Counter(strata).values()) > 3:
        assert abs(sum(held) - len(cells) / 4) <= 1


def shuffled_labels(pairs):
    return [(x, int(torch.randint(4, ()))) for x, _ in pairs]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"learning_rate": 1e-12}, "hardly changed its weights"),
        ({"train_fn": lambda model, loader, epochs: None}, "hardly changed its weights"),
        ({"train": shuffled_labels(TRAIN), "val": shuffled_labels(TEST)}, "one answer"),
    ],
)
def test_a_model_that_did_not_learn_is_said_to(options, cause):
    options = {"train": TRAIN, "val": TEST, **options}
    with pytest.warns(UserWarning, match=f"did not learn.*{cause}"):
        report = (policy := fit(**options)).report
    assert (policy.root.op, policy.importances()) == ("identity", {})
    assert str(report).startswith("The model did not learn")
    assert "No learned tree did better" not in str(report)
    with pytest.warns(UserWarning, match=cause):
        assert "did not learn" in str(compare(test=options.pop("val"), **options))


def test_forests_and_gabo_say_so_too_and_a_model_that_learned_is_not_said_to():
    options = QUICK | {"learning_rate": 1e-12, "epochs": 2}
    with pytest.warns(UserWarning, match="did not learn"):
        forest = augforest.fit_forest(linear, TRAIN, groups=[0, 1] * 32, ops=["invert"], **options)
    with pytest.warns(UserWarning, match="did not learn"):
        gabo = augforest.fit_gabo(lambda: GIN(3, 3), rings(40), update_interval=2, **options)
    assert forest.report.not_learned == gabo.report.not_learned
    assert fit(train=TRAIN, val=TEST).report.not_learned is compare().not_learned is None


def fails_on_one_sample(image):
    if torch.equal(image, TEST[41][0]):
        raise ValueError("not this one")
    return image.flip(2)


@pytest.mark.parametrize("search", ["race", "paper"])
def test_an_op_that_cannot_take_the_data_is_left_out_unless_it_was_asked_for(search):
    register_op("for_rgb", lambda image: image[[2, 1, 0]])
    register_op("rarely", fails_on_one_sample)
    options = {"train": TRAIN, "val": TEST, "search": search, "epochs": 2, "max_depth": 1}
    if search == "race":  # The paper's search has only the paper's ops.
        policy = fit(ops=None, **options)
        assert set(policy.report.left_out) == {"for_rgb", "rarely"}
        assert "Left out rarely: ValueError: not this one" in str(policy.report)
        assert not {"for_rgb", "rarely"} & {node.op for node in policy.root.nodes()}
    with pytest.raises(IndexError):
        fit(ops=["for_rgb"], **options)


class NeedsItsCentre(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(3, 3)

    def forward(self, batch):
        return self.head(batch.x[batch.node_is_centre])


@pytest.mark.parametrize(
    ("ops", "left_out"),
    [(["drop_edges"], {"GraphCL"}), (None, {"GraphCL", "drop_nodes", "subgraph"})],
)
def test_a_baseline_or_op_that_the_model_cannot_take_drops_out(ops, left_out):
    graphs = rings(80)
    for graph in graphs:
        graph.node_is_centre = torch.arange(graph.num_nodes) == 0
    policy = fit(NeedsItsCentre, graphs, ops=ops, epochs=2)
    assert set(policy.report.left_out) == left_out
    assert "GraphCL" not in [standing.name for standing in policy.report.standings]
    assert all(policy(graph).node_is_centre.any() for graph in graphs)
