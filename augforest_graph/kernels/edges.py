"""Checking, removing and adding edges.

A kernel that changes edges returns their new `ptr` and `ends`, and for each edge the old position
from which it takes its attributes.
"""

from typing import Any

import numpy as np

from augforest.jit.compiling import helper, inlined, kernel
from augforest.jit.draws import round_at_random, scrambled, uniform
from augforest_graph.kernels.base import Floats, Ints, Mask

_EMPTY = -1


@kernel("i8[:, ::1], i8[::1], i8[::1]")
def offsets(ends: Ints, source_ptr: Ints, target_ptr: Ints) -> tuple[Ints, bool, bool]:
    """The edges' `ptr`; whether each joins two nodes of one graph, in the graphs' order; and
    whether they are sorted by target.
    """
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
    rising = 1
    while rising < edge and ends[1, rising - 1] <= ends[1, rising]:
        rising += 1
    return ptr, edge == ends.shape[1], rising >= edge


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
def pair_key(source: Any, target: Any) -> Any:
    """One number for a pair of nodes, or for each pair of two arrays. Keys sort as pairs do."""
    return source << 31 | target


@inlined
def _occupy(table: Ints, source: int, target: int, one_type: bool, once: bool) -> bool:
    """Put the pair in the table, and say whether it could have been drawn until now."""
    if (once and source > target) or (one_type and source == target):
        return False
    slot = _slot(table, pair_key(source, target))
    was_free = table[slot] == _EMPTY
    table[slot] = pair_key(source, target)
    return was_free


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
            pair = pair_key(other_ends[1, edge], other_ends[0, edge])
            slot = _slot(table, pair)
            table[slot], owners[slot] = pair, edge
        for edge in range(ptr[graph], ptr[graph + 1]):
            slot = _slot(table, pair_key(ends[0, edge], ends[1, edge]))
            mirrored[graph] &= table[slot] != _EMPTY
            positions[edge] = owners[slot]
    return mirrored, positions


@kernel("i8[::1], i8[:, ::1], i8[::1], i8[::1], b1, b1[::1], i8[:, ::1], f8[::1], i8")
def free_pairs(
    ptr: Ints,
    ends: Ints,
    source_ptr: Ints,
    target_ptr: Ints,
    one_type: bool,
    undirected: Mask,
    forbidden: Ints,
    share: Floats,
    seed: int,
) -> Ints:
    """Rows of (source, target, donor edge, graph) for `share` more edges, or as many as fit.

    No loop or duplicate is drawn, nor any of the `forbidden` pairs, which are sorted by source.
    An undirected graph's edge counts once, and is drawn once.
    """
    added = np.empty((ptr[-1], 4), np.int64)
    count = last = 0
    for graph in range(len(share)):
        first = last
        while last < forbidden.shape[1] and forbidden[0, last] < source_ptr[graph + 1]:
            last += 1
        edges = ptr[graph + 1] - ptr[graph]
        if share[graph] == 0 or edges == 0:
            continue
        once = one_type and undirected[graph]
        table, present, blocked = _table(edges + last - first), 0, 0
        for edge in range(ptr[graph], ptr[graph + 1]):
            present += _occupy(table, ends[0, edge], ends[1, edge], one_type, once)
        for pair in range(first, last):
            if target_ptr[graph] <= forbidden[1, pair] < target_ptr[graph + 1]:
                blocked += _occupy(table, forbidden[0, pair], forbidden[1, pair], one_type, once)
        sources = source_ptr[graph + 1] - source_ptr[graph]
        targets = target_ptr[graph + 1] - target_ptr[graph]
        free = sources * (targets - one_type) // (1 + once) - present - blocked
        seed += 1
        stop = count + min(round_at_random(share[graph] * present, seed), free, present)
        while count < stop:
            seed += 3
            source = source_ptr[graph] + int(uniform(seed - 2) * sources)
            target = target_ptr[graph] + int(uniform(seed - 1) * targets)
            if once and source > target:
                source, target = target, source
            if _occupy(table, source, target, one_type, once):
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


@kernel("i8[::1], i8[:, ::1], i8[:, ::1], b1")
def merged(ptr: Ints, ends: Ints, added: Ints, by_target: bool) -> tuple[Ints, Ints, Ints, Mask]:
    """Also marks the new edges. Each graph's edges stay together, and sorted ones stay sorted."""
    major, minor = int(by_target), 1 - by_target
    pairs = np.empty(len(added), np.int64)
    new_ptr = np.zeros_like(ptr)
    for row in range(len(added)):
        pairs[row] = pair_key(added[row, major], added[row, minor])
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
            waiting < len(added)
            and pairs[order[waiting]] < pair_key(ends[major, old], ends[minor, old])
        ):
            row = order[waiting]
            joined[0, place], joined[1, place] = added[row, 0], added[row, 1]
            rows[place], new[place] = added[row, 2], True
        else:
            joined[0, place], joined[1, place], rows[place] = ends[0, old], ends[1, old], old
            old += 1
    return ptr + new_ptr.cumsum(), joined, rows, new
