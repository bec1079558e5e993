"""The shortcut through linearity, against Algorithm 1 read literally."""

import random
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

import augforest
from augforest import Node, sequence
from augforest.runtime.trials import Trial
from augforest_vision import TreeTransform, register_op
from augforest_vision.domain import VISION
from tests.helpers import path_probabilities
from tests.search.toy import QUICK, bars, linear

# Deterministic ops, so that a path's expected loss is one exact number.
FUNCTIONS = {
    "horizontal_flip": lambda x: x.flip(-1),
    "invert": lambda x: 1 - x,
    "lift": lambda x: x.roll(-1, -2),
    "vertical_flip": lambda x: x.flip(-2),
}


def as_tree(nodes, i=1):
    if i in nodes:
        return replace(nodes[i], left=as_tree(nodes, 2 * i), right=as_tree(nodes, 2 * i + 1))


def literal_algorithm(train_with, val, depth, seed):
    images, labels = torch.stack([x for x, _ in val]), torch.tensor([y for _, y in val])

    @torch.no_grad()
    def equation_2(model, nodes):
        total = 0.0
        for path, share in path_probabilities(as_tree(nodes)).items():
            batch = images
            for op in path:
                batch = FUNCTIONS[op](batch)
            total += share * F.cross_entropy(model(batch), labels).item()
        return total

    nodes, frontier, best, choices = {}, [1], float("inf"), []
    picker = random.Random(seed)
    while (as_tree(nodes).depth if nodes else 0) < depth and frontier:
        i = frontier.pop(picker.randrange(len(frontier)))
        model = train_with(as_tree(nodes) or Node("identity")).eval()
        sibling = nodes.get(i + 1 if i % 2 == 0 else i - 1)
        grid = [1 - sibling.p] if sibling else [h / 10 for h in range(11)]
        options = [Node(op, p=p) for op in ["identity", *FUNCTIONS] for p in grid]
        losses = [equation_2(model, nodes | {i: option}) for option in options]
        loss = min(losses)
        nodes[i] = next(o for o, x in zip(options, losses, strict=True) if x < loss + 1e-9)
        choices.append(nodes[i])
        if loss < best - 1e-9:
            best = loss
            frontier += [2 * i, 2 * i + 1]
    return as_tree(nodes), choices


@pytest.mark.parametrize(
    ("seed", "undone_by"),
    [(0, []), (1, ["horizontal_flip"]), (2, ["lift", "invert"]), (3, ["vertical_flip"])],
)
def test_it_chooses_what_literal_enumeration_chooses(seed, undone_by, monkeypatch):
    register_op("lift", FUNCTIONS["lift"])
    # Density matching adds an op only where it brings validation data closer to training data.
    val = bars(40, 1, mirrored_share=0)
    for op in undone_by:
        undo = (lambda x: x.roll(1, -2)) if op == "lift" else FUNCTIONS[op]
        val = [(undo(x), y) for x, y in val]
    runs, run = [], Trial.run
    monkeypatch.setattr(Trial, "run", lambda *args: runs.append(args) or run(*args))
    train = bars(48, 0, mirrored_share=0)
    policy = augforest.fit_tree(
        linear, train, val, search="paper", ops=list(FUNCTIONS), seed=seed, **QUICK
    )
    first, experiment = runs[0][:2]

    def train_with(tree):
        model, augment = experiment.fresh_model(seed), TreeTransform(tree)
        experiment.trainer.train(
            model, experiment.train_set, augment, epochs=first.epochs, seed=first.seed
        )
        return model

    tree, choices = literal_algorithm(train_with, val, 4, seed)
    assert [step.chosen for step in policy.report.steps] == choices
    assert path_probabilities(policy.root) == path_probabilities(tree)
    assert set(policy.importances()) == {node.op for node in choices} - {"identity"}
    assert bool(policy.importances()) == bool(undone_by)


def test_it_builds_deep_trees_as_literal_enumeration_does():
    """With the model held fixed, each op that undoes a part of the shift is a gain."""
    register_op("lift", FUNCTIONS["lift"])
    model = linear()
    rows = torch.arange(8.0).view(1, 8, 1).expand(4, 8, 8)
    weights = -(rows - torch.tensor([0.0, 8, 8, 8]).view(4, 1, 1)).abs()
    model[1].weight.data, model[1].bias.data = weights.flatten(1), torch.zeros(4)
    images = torch.zeros(2, 1, 8, 8)
    images[0, 0, 3, 0], images[1, 0, 4, 0] = 0.5, 0.01
    val = [(images[0], 0), (images[1], 1)]
    for seed in range(4):
        options = {"ops": list(FUNCTIONS), "seed": seed, "train_fn": lambda *args: None, **QUICK}
        policy = augforest.fit_tree(lambda: model, bars(8, 0), val, search="paper", **options)
        _, choices = literal_algorithm(lambda tree: model, val, 4, seed)
        assert [step.chosen for step in policy.report.steps] == choices
        assert policy.root == sequence(*[Node("lift")] * 3)
        total = sum(step.gain for step in policy.report.steps)
        assert policy.importances() == {"lift": pytest.approx(total)}


def test_a_step_costs_one_pass_for_each_of_the_80_options_at_most():
    assert len(VISION.paper_space) == 80
    assert len({node.op for node in VISION.paper_space}) == 16
    policy = augforest.fit_tree(linear, bars(16, 0), search="paper", max_depth=1, **QUICK)
    (step,) = policy.report.steps
    assert len(step.candidates) == 81
    assert policy.report.validation_passes == 1 + len(set(VISION.paper_space))


def test_an_op_that_makes_training_diverge_is_taken_out_again():
    def train_fn(model, loader, epochs):
        for images, labels in (batch for _ in range(epochs) for batch in loader):
            gradients = torch.autograd.grad(F.cross_entropy(model(images), labels), model[1].weight)
            mirrored = images[..., :3].mean() < images[..., -3:].mean()
            model[1].weight.data -= gradients[0] * (torch.nan if mirrored else 1)

    train, val = bars(48, 0, mirrored_share=0), bars(40, 1, mirrored_share=1)
    options = {"search": "paper", "ops": ["horizontal_flip"], **QUICK}
    assert augforest.fit_tree(linear, train, val, **options).root.op == "horizontal_flip"
    policy = augforest.fit_tree(linear, train, val, train_fn=train_fn, **options)
    assert policy.root == Node("identity")
