"""A forest's time over a tree's. Every group has that same tree, so the ops are the same."""

import random

import augforest
import augforest_graph
import augforest_vision
from augforest_graph.presets import graphcl
from benchmarks.speed import graphs
from benchmarks.speed.pictures import BATCHES, batch_of, photographs
from benchmarks.speed.timing import seconds_per_call


def _row(work, tree, forest_type, grouper, inputs, count, rounds):
    """`count` is the size of each input, if it is a batch."""
    trees = dict.fromkeys(grouper.groups, tree)
    plain, asking = forest_type(trees, mixture=True), forest_type(trees, grouper=grouper)
    labels = [random.choices(grouper.groups, k=count or 1) for _ in inputs]
    pairs = [(item, own if count else own[0]) for item, own in zip(inputs, labels, strict=True)]
    contestants = {
        "tree": lambda pair: tree(pair[0]),
        "`group=`": lambda pair: plain(pair[0], group=pair[1]),
        "By weight": lambda pair: plain(pair[0]),
        "By grouper": lambda pair: asking(pair[0]),
    }
    seconds = seconds_per_call({n: (f, pairs) for n, f in contestants.items()}, 3 * rounds)
    alone = seconds.pop("tree")
    return {"Work": work, **{name: f"{own / alone:.2f}" for name, own in seconds.items()}}


def rows(options):
    setup = (
        augforest.load("cifar10"),
        augforest_vision.ForestTransform,
        augforest_vision.ColourOrGrey(),
    )
    for side, count in BATCHES.items():
        batch = batch_of(photographs(count, side, options.photos))
        yield _row(f"{side} px tensor", *setup, list(batch) * 4, 0, options.rounds)
        yield _row(f"{count} x {side} px", *setup, [batch] * 4, count, options.rounds)
    for path in options.graphs[:2]:
        singles, count = graphs.graphs_in(path), graphs.BATCH_SIZE
        grouper = augforest_graph.SizeAndDegree().fitted(singles)
        setup = graphcl(), augforest_graph.ForestTransform, grouper
        yield _row(f"One of {path.stem}", *setup, singles, 0, options.rounds)
        batches = graphs.batches_of(singles)
        yield _row(f"{count} of {path.stem}", *setup, batches, count, options.rounds)
