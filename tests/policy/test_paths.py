from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from scipy import stats

from augforest import Node
from augforest.policy.ops import resolve
from augforest.policy.paths import PathSampler, walk
from augforest_vision.ops import OPS
from tests.helpers import path_probabilities, trees


def draw(root, count):
    sampler = PathSampler([resolve(root, OPS)], OPS)
    uniforms = np.random.default_rng(0).random((count, sampler.width))
    return sampler, uniforms, [sampler.one(row[None]) for row in uniforms.copy()]


@given(trees())
def test_paths_come_as_often_as_the_tree_says(root):
    _, _, paths = draw(root, 4000)
    counts = Counter(tuple(op.name for op, _ in path) for path in paths)
    expected = path_probabilities(root)
    assert set(counts) <= set(expected)
    for path, share in expected.items():
        assert stats.binomtest(counts[path], len(paths), min(share, 1)).pvalue > 1e-6


@given(trees())
def test_a_batch_draws_what_its_samples_would(root):
    sampler, uniforms, expected = draw(root, 50)
    paths = [[] for _ in uniforms]
    for groups in sampler.many(uniforms):
        for op, rows, arguments in groups:
            for i, row in enumerate(rows):
                paths[row].append((op, [values[i] for values in arguments]))
    assert paths == expected


@given(trees(), trees())
def test_numpy_walks_exactly_as_the_compiled_code_does(first, second):
    sampler = PathSampler([resolve(first, OPS), resolve(second, OPS)], OPS)
    compiled, roots = np.random.default_rng(0).random((50, sampler.width)), np.arange(50) % 2
    plain = compiled.copy()
    sampler.many(compiled, roots)
    walk(sampler.table, roots, plain.T, sampler.stride, sampler.axes)
    assert np.array_equal(plain, compiled)


def magnitudes(node):
    return np.array([path[0][1] for path in draw(node, 2000)[2]])


def test_a_number_gets_a_fair_sign_only_where_the_op_is_symmetric():
    angles = magnitudes(Node("rotate", 20))
    assert set(angles.flat) == {-20, 20}
    assert (angles > 0).mean() == pytest.approx(0.5, abs=0.04)
    assert set(magnitudes(Node("solarize", 0.3)).flat) == {0.3}


def test_a_pair_is_drawn_uniformly_and_each_axis_apart():
    right, down = magnitudes(Node("translate", (0.1, 0.3))).T
    assert stats.kstest(right, stats.uniform(0.1, 0.2).cdf).pvalue > 0.001
    assert abs(np.corrcoef(right, down)[0, 1]) < 0.1
