import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from augforest.forest.hypergradient import solve, weight_gradient
from augforest.forest.similarity import feature_similarity
from augforest.forest.weights import WeightUpdates, updated

WEIGHTS = torch.tensor([0.5, 0.3, 0.2], dtype=torch.float64)


def test_it_is_the_gradient_of_ridge_regressions_closed_form():
    x, y = torch.randn(4, 30, 5, dtype=torch.float64), torch.randn(4, 30, dtype=torch.float64)

    def optimum(weights):
        curvature = torch.einsum("g,gni,gnj->ij", weights, x[:3], x[:3]) / 30
        moment = torch.einsum("g,gni,gn->i", weights, x[:3], y[:3]) / 30
        return torch.linalg.solve(curvature + 0.1 * weights.sum() * torch.eye(5), moment)

    def errors(theta):
        return (x @ theta - y).square().mean(1)

    expected = torch.func.grad(lambda weights: errors(optimum(weights))[3])(WEIGHTS)
    theta = optimum(WEIGHTS).requires_grad_()
    inner = errors(theta)[:3] + 0.1 * theta @ theta
    found = weight_gradient(errors(theta)[3], inner, WEIGHTS, [theta], iterations=5, damping=0)
    torch.testing.assert_close(found, expected)


def test_it_matches_finite_differences_on_a_network():
    x, y = torch.randn(4, 40, 3, dtype=torch.float64), torch.randint(2, (4, 40))
    y = torch.where(torch.rand(4, 40) < 0.3, y, x[..., 0] * x[..., 1] > 0)
    model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)).double()

    def losses():
        each = F.cross_entropy(model(x).mT, y, reduction="none").mean(1)
        return each[3], each[:3] + 0.002 * sum(p.square().sum() for p in model.parameters())

    def outer_at_the_optimum(weights):
        options = {"tolerance_grad": 1e-11, "tolerance_change": 0, "line_search_fn": "strong_wolfe"}
        solver = torch.optim.LBFGS(model.parameters(), max_iter=300, **options)

        def closure():
            solver.zero_grad()
            (loss := losses()[1] @ weights).backward()
            return loss.detach()

        solver.step(closure)
        return losses()[0].item()

    outer_at_the_optimum(WEIGHTS)
    found = weight_gradient(*losses(), WEIGHTS, [*model.parameters()], iterations=200, damping=0)
    steps = 1e-3 * torch.eye(3, dtype=torch.float64)
    expected = [
        (outer_at_the_optimum(WEIGHTS + step) - outer_at_the_optimum(WEIGHTS - step)) / 2e-3
        for step in steps
    ]
    assert max(map(abs, expected)) > 0.01
    assert found.tolist() == pytest.approx(expected, abs=1e-3)


@given(st.lists(st.sampled_from([-5, -1, -1e-9, 0, 1e-9, 1, 5]), min_size=1, max_size=8))
def test_the_solution_is_bounded_and_descends_whatever_the_curvature(eigenvalues):
    scales = torch.tensor(eigenvalues, dtype=torch.float64)
    target = torch.ones_like(scales)
    solution = solve(lambda v: scales * v, target, 8, 0.01)
    assert solution @ target >= 0
    assert solution.norm() * (scales * target).norm() <= 201 * len(scales)


def test_the_update_is_equation_6():
    slopes, seen = torch.tensor([1.0, -2.0, 0.5], dtype=torch.float64), torch.ones(3, dtype=bool)
    expected = WEIGHTS * (-0.1 * slopes).exp()
    average, worst = WeightUpdates(50, 0.1, "average"), WeightUpdates(50, 0.1, "worst_group")
    torch.testing.assert_close(updated(WEIGHTS, slopes, seen, average), expected / expected.sum())
    assert updated(WEIGHTS, slopes * 1e30, seen, average).min() > 0.05
    faded = updated(WEIGHTS, slopes * 1e-4, seen, worst)
    torch.testing.assert_close(faded, updated(WEIGHTS, slopes, seen, worst))
    assert faded[1] > 1.05 * WEIGHTS[1]


def test_similarity_is_equation_11():
    scales = torch.tensor([5, 3, 2, 0.01])
    features = {"a": torch.randn(50, 4) * scales, "b": torch.randn(70, 4) * scales.flip(0)}

    def root(rows):
        values, vectors = np.linalg.eigh((rows.T @ rows).double().numpy())
        return vectors[:, 1:] * values[1:] ** 0.5  # The last 1% is dropped.

    a, b = map(root, features.values())
    expected = np.linalg.norm(a.T @ b) / np.linalg.norm(a) / np.linalg.norm(b)
    found = feature_similarity(features)
    assert found["a", "b"] == pytest.approx(expected, 1e-4) == found["b", "a"]
    assert found["a", "a"] > found["a", "b"]
