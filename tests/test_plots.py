import io
from itertools import combinations

import pytest
import torch
from PIL import Image
from torch_geometric.data import Batch

import augforest
import augforest_graph
from augforest import Node
from augforest_vision import ForestTransform, TreeTransform
from benchmarks.trees import random_tree
from tests.forest import toy as forests
from tests.gabo import toy as gabo
from tests.helpers import photo
from tests.search.toy import fit

pyplot = pytest.importorskip("matplotlib.pyplot")
pyplot.switch_backend("agg")


@pytest.fixture(autouse=True)
def _closed():
    yield
    pyplot.close("all")


def boxes_in(figure):
    figure.canvas.draw()
    framed = [text for text in figure.axes[0].texts if text.get_bbox_patch()]
    return [(text.get_text(), text.get_bbox_patch().get_window_extent()) for text in framed]


@pytest.mark.parametrize(
    "policy",
    [
        *(TreeTransform(random_tree(seed, depth=4)) for seed in range(2)),
        ForestTransform({f"$group {n}_^$": random_tree(n, depth=1 + n % 3) for n in range(16)}),
        augforest.load("randaugment"),
    ],
)
def test_every_node_and_probability_is_drawn_clear_of_the_others(policy):
    boxes = boxes_in(figure := policy.plot())
    nodes = [n for _, tree in policy.titled_trees() for n in tree.root.nodes() if n.children]
    assert len(boxes) == len(policy.titled_trees()) + 2 * sum(len(node.children) for node in nodes)
    assert all(figure.bbox.contains(*corner) for _, box in boxes for corner in box.corners())
    assert not [(a, b) for (a, one), (b, other) in combinations(boxes, 2) if one.overlaps(other)]


def test_a_fitted_tree_shows_its_importances_and_its_search():
    policy = fit(ops=["horizontal_flip", "invert"])
    importance = policy.importances()[policy.root.op]
    assert f"importance {importance:.3f}" in boxes_in(policy.plot())[0][0]
    screen = policy.report.plot().axes[0]
    losses = sorted(candidate.loss for candidate in policy.report.steps[0].candidates)
    assert screen.collections[0].get_offsets()[:, 0].tolist() == pytest.approx(losses)


def test_reports_plot_the_weights_and_the_norm_of_phi():
    report = forests.fit().report
    drawn = sorted(list(line.get_ydata()) for line in report.plot().axes[0].lines)
    assert drawn == sorted(list(group.weights) for group in report.groups.values())
    report = gabo.fit().report
    assert tuple(report.plot().axes[0].lines[0].get_ydata()) == report.phi_norms


def test_a_notebook_gets_a_picture_unless_it_would_be_unreadable():
    assert Image.open(io.BytesIO(augforest.load("simclr")._repr_png_())).format == "PNG"
    assert augforest.load("autoaugment")._repr_png_() is None
    assert not pyplot.get_fignums()


@pytest.mark.parametrize(
    ("samples", "rows"),
    [(photo(), 1), ((photo(), 3), 1), ([(photo(), 3)] * 9, 8), ([photo()[None], torch.ones(1)], 1)],
)
def test_each_preview_is_captioned_with_the_path_that_it_took(samples, rows):
    figure = TreeTransform(Node("invert", p=0.5)).preview(samples, draws=4)
    assert len(figure.axes) == 5 * rows
    for axes in figure.axes:
        inverted = abs(axes.images[0].get_array()[0, 0, 0] * 255 - photo()[0, 0, 0].item()) > 1
        assert inverted == (axes.get_xlabel() == "invert")


def test_a_graph_preview_keeps_the_nodes_where_they_were():
    trees = {"a": Node("drop_nodes", 0.5), "b": Node("add_edges", 0.5)}
    batch = Batch.from_data_list(gabo.graphs(5)[2::2])
    cells = augforest_graph.ForestTransform(trees).preview(batch, 1, ["a", "b"]).axes
    places = [set(map(tuple, axes.collections[0].get_offsets().tolist())) for axes in cells]
    assert (places[1] < places[0], places[3] == places[2]) == (True, True)
    assert cells[1].get_xlabel() == "[a]\ndrop_nodes 0.5"
    assert [len(axes.lines[1].get_xdata()) > 0 for axes in cells] == [False] * 3 + [True]
