"""Checking, removing and adding edges.

A kernel that changes edges returns their new `ptr` and `ends`, and for each edge the old position
from which it takes its attributes.
"""

import numpy as np

from augforest.jit.compiling import helper, kernel
from augforest.jit.draws import round_at_random, scrambled, uniform
from augforest_graph.kernels.base import Floats, Ints, Mask

_EMPTY = -1


@kernel("i8[:, ::1], i8[::1], i8[::1]")
def offsets(ends: Ints, source_ptr: Ints, target_ptr: Ints) -> tuple[Ints, bool]:
    """The edges' `ptr`, and whether each joins two nodes of one graph, in the graphs' order."""
    ptr = np.zeros_like(source_ptr)
    edge = 0
    for graph in range(len(ptr) - 1):
        while (
            edge < ends.shape[1]
            and source_ptr[graph] <= ends[0, edge] < source_ptr[graph + 1]
            and target_ptr[graph] <= ends[1, edge] < target_ptr[graph + 1]
        ):
            edge += 1
        ptr[graph + 1] = edge
    return ptr, edge == ends.shape[1]


@kernel("i8[::1], i8[:, ::1], i8[::1], i8[::1]")
def induced(ptr: Ints, ends: Ints, sources: Ints, targets: Ints) -> tuple[Ints, Ints, Ints]:
    """The edges whose ends both have a new number in `sources` and `targets`."""
    new_ptr, rows = np.zeros_like(ptr), np.empty(ptr[-1], np.int64)
    count = 0
    for graph in range(len(ptr) - 1):
        for edge in range(ptr[graph], ptr[graph + 1]):
            rows[count] = edge
            count += (sources[ends[0, edge]] | targets[ends[1, edge]]) >= 0
        new_ptr[graph + 1] = count
    kept = np.empty((2, count), np.int64)
    for place in range(count):
        kept[0, place], kept[1, place] = (
            sources[ends[0, rows[place]]],
            targets[ends[1, rows[place]]],
        )
    return new_ptr, kept, rows[:count]


@kernel("i8[::1], i8[:, ::1], f8[::1], b1[::1], i8, i8")
def thinned(
    ptr: Ints, ends: Ints, share: Floats, safe: Mask, source_seed: int, target_seed: int
) -> tuple[Ints, Ints, Ints]:
    """Each edge is dropped with the probability `share`, unless a non-empty `safe` marks it.

    Its draw is a hash of its two ends in either order. So both directions, and a reverse relation,
    go together without being matched up.
    """
    new_ptr, rows = np.zeros_like(ptr), np.empty(ptr[-1], np.int64)
    count = 0
    for graph in range(len(share)):
        for edge in range(ptr[graph], ptr[graph + 1]):
            rows[count] = edge
            if share[graph] == 0 or (len(safe) and safe[edge]):
                count += 1
            else:
                both = scrambled(source_seed + ends[0, edge]) + scrambled(
                    target_seed + ends[1, edge]
                )
                count += uniform(both) >= share[graph]
        new_ptr[graph + 1] = count
    kept = np.empty((2, count), np.int64)
    for place in range(count):
        kept[0, place], kept[1, place] = ends[0, rows[place]], ends[1, rows[place]]
    return new_ptr, kept, rows[:count]


@helper
def _table(entries: int) -> Ints:
    """An open-addressed set of pairs, with room to spare for twice as many entries."""
    size = 16
    while size < 3 * entries:
        size *= 2
    return np.full(size, _EMPTY)


@helper
def _slot(table: Ints, pair: int) -> int:
    """Where the pair is, or the empty slot where it belongs."""
    slot = scrambled(pair) & (len(table) - 1)
    while table[slot] != _EMPTY and table[slot] != pair:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@helper
def _pair(source: int, target: int) -> int:
    return source << 31 | target


@kernel("i8[::1], i8[:, ::1], i8[::1], i8[:, ::1], f8[::1]")
def twins(
    ptr: Ints, ends: Ints, other_ptr: Ints, other_ends: Ints, share: Floats
) -> tuple[Mask, Ints]:
    """Whether each graph's edges are the other's reversed, and if so where each one's twin is."""
    mirrored, positions = np.ones(len(share), np.bool_), np.empty(ptr[-1], np.int64)
    for graph in range(len(share)):
        if share[graph] == 0:
            continue
        count = other_ptr[graph + 1] - other_ptr[graph]
        mirrored[graph] = count == ptr[graph + 1] - ptr[graph]
        table = _table(count)
        owners = np.empty_like(table)
        for edge in range(other_ptr[graph], other_ptr[graph + 1]):
            pair = _pair(other_ends[1, edge], other_ends[0, edge])
            slot = _slot(table, pair)
            table[slot], owners[slot] = pair, edge
        for edge in range(ptr[graph], ptr[graph + 1]):
            slot = _slot(table, _pair(ends[0, edge], ends[1, edge]))
            mirrored[graph] &= table[slot] != _EMPTY
            positions[edge] = owners[slot]
    return mirrored, positions


@kernel("i8[::1], i8[:, ::1], i8[::1], i8[::1], b1, b1[::1], f8[::1], i8")
def free_pairs(
    ptr: Ints,
    ends: Ints,
    source_ptr: Ints,
    target_ptr: Ints,
    one_type: bool,
    undirected: Mask,
    share: Floats,
    seed: int,
) -> Ints:
    """Rows of (source, target, donor edge, graph) for `share` more edges, or as many as fit.

    No loop or duplicate is drawn. An undirected graph's edge counts once, and is drawn once.
    """
    added = np.empty((ptr[-1], 4), np.int64)
    count = 0
    for graph in range(len(share)):
        edges = ptr[graph + 1] - ptr[graph]
        if share[graph] == 0 or edges == 0:
            continue
        once = one_type and undirected[graph]
        table, present = _table(edges), 0
        for edge in range(ptr[graph], ptr[graph + 1]):
            source, target = ends[0, edge], ends[1, edge]
            if not ((once and source > target) or (one_type and source == target)):
                slot = _slot(table, _pair(source, target))
                present += table[slot] == _EMPTY
                table[slot] = _pair(source, target)
        sources = source_ptr[graph + 1] - source_ptr[graph]
        targets = target_ptr[graph + 1] - target_ptr[graph]
        free = sources * (targets - one_type) // (1 + once) - present
        seed += 1
        stop = count + min(round_at_random(share[graph] * present, seed), free, present)
        while count < stop:
            seed += 3
            source = source_ptr[graph] + int(uniform(seed - 2) * sources)
            target = target_ptr[graph] + int(uniform(seed - 1) * targets)
            if once and source > target:
                source, target = target, source
            slot = _slot(table, _pair(source, target))
            if table[slot] == _EMPTY and not (one_type and source == target):
                table[slot] = _pair(source, target)
                added[count, 0], added[count, 1] = source, target
                added[count, 2], added[count, 3] = ptr[graph] + int(uniform(seed) * edges), graph
                count += 1
    return added[:count]


@kernel("i8[:, ::1], b1[::1], i8[::1], b1")
def reflected(added: Ints, mirrored: Mask, positions: Ints, with_originals: bool) -> Ints:
    """The reverse of each row of `free_pairs` whose graph is mirrored."""
    rows = np.empty((2 * len(added), 4), np.int64)
    count = 0
    for row in range(len(added)):
        source, target, donor, graph = added[row]
        if with_originals:
            rows[count, 0], rows[count, 1], rows[count, 2], rows[count, 3] = added[row]
            count += 1
        if mirrored[graph]:
            rows[count, 0], rows[count, 1] = target, source
            rows[count, 2], rows[count, 3] = positions[donor], graph
            count += 1
    return rows[:count]


@kernel("i8[::1], i8[:, ::1], i8[:, ::1]")
def merged(ptr: Ints, ends: Ints, added: Ints) -> tuple[Ints, Ints, Ints, Mask]:
    """Also marks the new edges. Each graph's edges stay together, and sorted ones stay sorted."""
    pairs = np.empty(len(added), np.int64)
    new_ptr = np.zeros_like(ptr)
    for row in range(len(added)):
        pairs[row] = _pair(added[row, 0], added[row, 1])
        new_ptr[added[row, 3] + 1] += 1
    order = pairs.argsort()
    total = ptr[-1] + len(added)
    joined, rows, new = (
        np.empty((2, total), np.int64),
        np.empty(total, np.int64),
        np.zeros(total, np.bool_),
    )
    old = 0
    for place in range(total):
        waiting = place - old
        if old == ptr[-1] or (
            waiting < len(added) and pairs[order[waiting]] < _pair(ends[0, old], ends[1, old])
        ):
            row = order[waiting]
            joined[0, place], joined[1, place] = added[row, 0], added[row, 1]
            rows[place], new[place] = added[row, 2], True
        else:
            joined[0, place], joined[1, place], rows[place] = ends[0, old], ends[1, old], old
            old += 1
    return ptr + new_ptr.cumsum(), joined, rows, new
