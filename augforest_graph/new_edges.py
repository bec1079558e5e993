"""Adding edges between nodes of one graph that have none yet."""

import numpy as np

from augforest_graph.union import Edges, Floats, Ints, Mask, Union, leading


def add_random_edges(union: Union, share: Floats) -> None:
    """Add `share` of each graph's edges, or as many as fit. No loop or duplicate is made."""
    pending = list(union.edge_sets)
    while pending:
        edges = pending.pop(0)
        width = len(edges.target.graph)
        codes, donors = _sorted_codes(edges, share, backwards=False)
        if not len(codes):
            continue
        graph = edges.source.graph.take(codes // width)
        mirror, mirrored, twins = _find_mirror(edges, pending, share, codes, graph)
        if mirror in pending:
            pending.remove(mirror)
        added = _draw_free_pairs(union, edges, share, codes, graph, mirrored & (mirror is edges))
        sources, targets = np.divmod(added, width)
        owners = edges.source.graph.take(sources)
        chosen = _one_of_each(union, np.bincount(graph, minlength=union.graphs), owners)
        edges.append(sources, targets, donors.take(chosen))
        if (both := mirrored.take(owners)).any():
            mirror.append(targets[both], sources[both], twins.take(chosen[both]))


def _sorted_codes(edges: Edges, share: Floats, backwards: bool) -> tuple[Ints, Ints]:
    """A number for each edge of the graphs that change, sorted; and those edges' positions."""
    sources, targets = edges.ends
    if backwards:
        codes = targets * len(edges.source.graph) + sources
    else:
        codes = sources * len(edges.target.graph) + targets
    if len(share) == 1:
        order = codes.argsort()
    else:
        positions = (edges.source.spread(share, sources) > 0).nonzero()[0]
        order = positions.take(codes.take(positions).argsort())
    return codes.take(order), order


def _find_mirror(
    edges: Edges, others: list[Edges], share: Floats, codes: Ints, graph: Ints
) -> tuple[Edges, Mask, Ints]:
    """The set that holds these edges reversed, the graphs where it does, and each edge's twin.

    An undirected graph is its own mirror. In a heterogeneous one it may be a reverse relation.
    """
    found = edges, np.zeros(len(share), bool), codes
    for other in (edges, *others):
        if other.source is edges.target and other.target is edges.source:
            backwards, twins = _sorted_codes(other, share, backwards=True)
            if len(backwards) == len(codes):
                mirrored = np.bincount(graph[backwards != codes], minlength=len(share)) == 0
                if mirrored.all():
                    return other, mirrored, twins
                if other is edges:
                    found = edges, mirrored, twins
    return found


def _draw_free_pairs(
    union: Union, edges: Edges, share: Floats, codes: Ints, graph: Ints, undirected: Mask
) -> Ints:
    """Rejection sampling, with as many tries as each graph's density calls for."""
    source, target = edges.source, edges.target
    width, one_type = len(target.graph), source is target
    counted = codes % (width + 1) != 0 if one_type else np.ones(len(codes), bool)  # no loops
    counted[1:] &= codes[1:] != codes[:-1]
    directions = 1 + undirected
    present = np.bincount(graph[counted], minlength=union.graphs) // directions
    pairs = source.counts * target.counts
    free = (pairs - source.counts * one_type) // directions - present
    wanted = np.minimum(union.round_at_random(share * present), free)

    added = codes[:0]
    while wanted.any():
        tries = (wanted + 2 * np.sqrt(wanted)) * pairs / (directions * np.maximum(free, 1))
        owners = np.arange(union.graphs).repeat(np.ceil(tries).astype(np.int64))
        starts = source.ids.take(_one_of_each(union, source.counts, owners))
        stops = target.ids.take(_one_of_each(union, target.counts, owners))
        drawn = starts * width + stops
        if one_type:
            drawn = np.where(undirected[owners] & (starts > stops), stops * width + starts, drawn)
            drawn = drawn[starts != stops]
        taken = np.sort(np.concatenate((codes, added))) if len(added) else codes
        drawn = drawn[taken.take(taken.searchsorted(drawn), mode="clip") != drawn]
        # In the order drawn, so that the first few are a fair sample.
        drawn = drawn.take(np.sort(np.unique(drawn, return_index=True)[1]))
        counts = np.bincount(source.graph.take(drawn // width), minlength=union.graphs)
        accepted = np.minimum(counts, wanted)
        added = np.concatenate((added, leading(drawn, counts, accepted)))
        wanted, free = wanted - accepted, free - accepted
    return added


def _one_of_each(union: Union, counts: Ints, owners: Ints) -> Ints:
    """For each graph in `owners`, the position of a random one of its `counts` items."""
    within = (union.random(len(owners)) * counts.take(owners)).astype(np.int64)
    return within if len(counts) == 1 else within + (counts.cumsum() - counts).take(owners)
