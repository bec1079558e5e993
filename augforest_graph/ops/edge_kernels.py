"""Compiled loops that check, remove and add edges. They skip each graph whose `share` is 0.

One that changes the edges returns the arguments of `EdgeSet.replace`. New edges are passed around
as rows of (source, target, the old edge whose attributes it copies, graph).
"""

from typing import Any

import numpy as np

from augforest.jit.compiling import helper, inlined, kernel
from augforest.jit.draws import round_at_random, scrambled, uniform
from augforest_graph.structure import Floats, Ints, Mask

_EMPTY = -1


@kernel("i8[:, ::1], i8[::1], i8[::1]")
def edge_ptr(edge_index: Ints, source_ptr: Ints, target_ptr: Ints) -> tuple[Ints, bool, bool]:
    """The edges' `ptr`, whether they are valid, and whether they are sorted by target.

    They are valid if each joins two nodes of one graph, and they come in the order of the graphs.
    """
    ptr, edge = np.zeros_like(source_ptr), 0
    for graph in range(len(ptr) - 1):
        while (
            edge < edge_index.shape[1]
            and source_ptr[graph] <= edge_index[0, edge] < source_ptr[graph + 1]
            and target_ptr[graph] <= edge_index[1, edge] < target_ptr[graph + 1]
        ):
            edge += 1
        ptr[graph + 1] = edge
    in_order = 1
    while in_order < edge and edge_index[1, in_order - 1] <= edge_index[1, in_order]:
        in_order += 1
    return ptr, edge == edge_index.shape[1], in_order >= edge


@kernel("i8[::1], i8[:, ::1], i8[::1], i8[::1]")
def induced_edges(ptr: Ints, edges: Ints, sources: Ints, targets: Ints) -> tuple[Ints, Ints, Ints]:
    """The edges whose nodes both have a new number in `sources` and `targets`, where -1 is none."""
    new_ptr, positions, count = np.zeros_like(ptr), np.empty(ptr[-1], np.int64), 0
    for graph in range(len(ptr) - 1):
        for edge in range(ptr[graph], ptr[graph + 1]):
            positions[count] = edge
            count += (sources[edges[0, edge]] | targets[edges[1, edge]]) >= 0
        new_ptr[graph + 1] = count
    kept = np.empty((2, count), np.int64)
    for new, old in enumerate(positions[:count]):
        kept[0, new], kept[1, new] = sources[edges[0, old]], targets[edges[1, old]]
    return new_ptr, kept, positions[:count]


@kernel("i8[::1], i8[:, ::1], f8[::1], b1[::1], i8, i8")
def dropout(
    ptr: Ints, edges: Ints, share: Floats, protected: Mask, source_seed: int, target_seed: int
) -> tuple[Ints, Ints, Ints]:
    """Drop each edge with the probability `share`. An empty `protected` protects none.

    An edge's random number is a hash of its two nodes in either order. So both directions, and a
    reverse relation, are dropped together without being matched up.
    """
    new_ptr, positions, count = np.zeros_like(ptr), np.empty(ptr[-1], np.int64), 0
    for graph in range(len(share)):
        for edge in range(ptr[graph], ptr[graph + 1]):
            positions[count] = edge
            if share[graph] == 0 or (len(protected) and protected[edge]):
                count += 1
            else:
                source, target = source_seed + edges[0, edge], target_seed + edges[1, edge]
                count += uniform(scrambled(source) + scrambled(target)) >= share[graph]
        new_ptr[graph + 1] = count
    kept = np.empty((2, count), np.int64)
    for new, old in enumerate(positions[:count]):
        kept[0, new], kept[1, new] = edges[0, old], edges[1, old]
    return new_ptr, kept, positions[:count]


@helper
def pair_key(source: Any, target: Any) -> Any:
    """One number for a pair of nodes, or for each pair of two arrays. Keys sort as pairs do."""
    return source << 31 | target


@helper
def _hash_table(entries: int) -> Ints:
    """An empty, open-addressed set of keys, with room for twice this many entries."""
    size = 16
    while size < 3 * entries:
        size *= 2
    return np.full(size, _EMPTY)


@helper
def _slot(table: Ints, key: int) -> int:
    """Where the key is, or the empty slot where it belongs."""
    slot = scrambled(key) & (len(table) - 1)
    while table[slot] != _EMPTY and table[slot] != key:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@inlined
def _add_pair(table: Ints, source: int, target: int, one_type: bool, both_ways: bool) -> bool:
    """Put the pair in the table, and say whether it was free to become an edge until now."""
    if (both_ways and source > target) or (one_type and source == target):
        return False
    slot = _slot(table, pair_key(source, target))
    was_free = table[slot] == _EMPTY
    table[slot] = pair_key(source, target)
    return was_free


@kernel("i8[::1], i8[:, ::1], i8[::1], i8[:, ::1], f8[::1]")
def find_reverse_edges(
    ptr: Ints, edges: Ints, other_ptr: Ints, others: Ints, share: Floats
) -> tuple[Mask, Ints]:
    """Whether each graph's `others` are its `edges` reversed, and if so where each edge is."""
    has_reverse, positions = np.ones(len(share), np.bool_), np.empty(ptr[-1], np.int64)
    for graph in range(len(share)):
        if share[graph] == 0:
            continue
        count = other_ptr[graph + 1] - other_ptr[graph]
        has_reverse[graph] = count == ptr[graph + 1] - ptr[graph]
        table = _hash_table(count)
        edge_in_slot = np.empty_like(table)
        for edge in range(other_ptr[graph], other_ptr[graph + 1]):
            key = pair_key(others[1, edge], others[0, edge])
            slot = _slot(table, key)
            table[slot], edge_in_slot[slot] = key, edge
        for edge in range(ptr[graph], ptr[graph + 1]):
            slot = _slot(table, pair_key(edges[0, edge], edges[1, edge]))
            has_reverse[graph] &= table[slot] != _EMPTY
            positions[edge] = edge_in_slot[slot]
    return has_reverse, positions


@kernel("i8[::1], i8[:, ::1], i8[::1], i8[::1], b1, b1[::1], i8[:, ::1], f8[::1], i8")
def new_edges(
    ptr: Ints,
    edges: Ints,
    source_ptr: Ints,
    target_ptr: Ints,
    one_type: bool,
    undirected: Mask,
    forbidden: Ints,
    share: Floats,
    seed: int,
) -> Ints:
    """Draw `share` more edges, or as many as fit. An undirected edge counts and is drawn once.

    No loop or duplicate is drawn, nor any of the `forbidden` pairs, which are sorted by source.
    """
    new = np.empty((ptr[-1], 4), np.int64)
    count = last = 0
    for graph in range(len(share)):
        first = last
        while last < forbidden.shape[1] and forbidden[0, last] < source_ptr[graph + 1]:
            last += 1
        num_edges = ptr[graph + 1] - ptr[graph]
        if share[graph] == 0 or num_edges == 0:
            continue
        both_ways = one_type and undirected[graph]
        table, present, blocked = _hash_table(num_edges + last - first), 0, 0
        for edge in range(ptr[graph], ptr[graph + 1]):
            present += _add_pair(table, edges[0, edge], edges[1, edge], one_type, both_ways)
        for i in range(first, last):
            if target_ptr[graph] <= forbidden[1, i] < target_ptr[graph + 1]:
                blocked += _add_pair(table, forbidden[0, i], forbidden[1, i], one_type, both_ways)
        sources = source_ptr[graph + 1] - source_ptr[graph]
        targets = target_ptr[graph + 1] - target_ptr[graph]
        free = sources * (targets - one_type) // (1 + both_ways) - present - blocked
        seed += 1
        stop = count + min(round_at_random(share[graph] * present, seed), free, present)
        while count < stop:
            seed += 3
            source = source_ptr[graph] + int(uniform(seed - 2) * sources)
            target = target_ptr[graph] + int(uniform(seed - 1) * targets)
            if both_ways and source > target:
                source, target = target, source
            if _add_pair(table, source, target, one_type, both_ways):
                new[count, 0], new[count, 1] = source, target
                new[count, 2], new[count, 3] = ptr[graph] + int(uniform(seed) * num_edges), graph
                count += 1
    return new[:count]


@kernel("i8[:, ::1], b1[::1], i8[::1], b1")
def reverse_new_edges(new: Ints, has_reverse: Mask, positions: Ints, with_originals: bool) -> Ints:
    """The reverse of each new edge, in the graphs where `find_reverse_edges` found a reverse."""
    rows, count = np.empty((2 * len(new), 4), np.int64), 0
    for row in range(len(new)):
        source, target, copied, graph = new[row]
        if with_originals:
            rows[count, 0], rows[count, 1], rows[count, 2], rows[count, 3] = new[row]
            count += 1
        if has_reverse[graph]:
            rows[count, 0], rows[count, 1] = target, source
            rows[count, 2], rows[count, 3] = positions[copied], graph
            count += 1
    return rows[:count]


@kernel("i8[::1], i8[:, ::1], i8[:, ::1], b1")
def insert_edges(ptr: Ints, old: Ints, new: Ints, by_target: bool) -> tuple[Ints, Ints, Ints, Mask]:
    """Each graph's edges stay together, and sorted ones stay sorted. The mask marks the new."""
    major, minor = int(by_target), 1 - by_target
    keys, added = np.empty(len(new), np.int64), np.zeros_like(ptr)
    for row in range(len(new)):
        keys[row] = pair_key(new[row, major], new[row, minor])
        added[new[row, 3] + 1] += 1
    order, total, edge = keys.argsort(), ptr[-1] + len(new), 0
    edges, positions = np.empty((2, total), np.int64), np.empty(total, np.int64)
    is_new = np.zeros(total, np.bool_)
    for i in range(total):
        inserted = i - edge
        if edge == ptr[-1] or (
            inserted < len(new)
            and keys[order[inserted]] < pair_key(old[major, edge], old[minor, edge])
        ):
            row = order[inserted]
            edges[0, i], edges[1, i] = new[row, 0], new[row, 1]
            positions[i], is_new[i] = new[row, 2], True
        else:
            edges[0, i], edges[1, i], positions[i] = old[0, edge], old[1, edge], edge
            edge += 1
    return ptr + added.cumsum(), edges, positions, is_new
