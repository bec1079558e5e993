"""Choosing and removing nodes."""

import numpy as np

from augforest.jit.compiling import kernel
from augforest.jit.draws import round_at_random, uniform
from augforest_graph.kernels.base import Floats, Ints, Mask


@kernel("i8[::1], f8[::1], i8, i8")
def spared_at_random(ptr: Ints, share: Floats, least: int, seed: int) -> Mask:
    """False for a random `share` of each graph's nodes, but true for at least `least` of them."""
    spared = np.ones(ptr[-1], np.bool_)
    for graph in range(len(share)):
        node, stop = ptr[graph], ptr[graph + 1]
        seed += 1
        wanted = min(round_at_random(share[graph] * (stop - node), seed), stop - node - least)
        while wanted > 0:
            seed += 1
            taken = uniform(seed) * (stop - node) < wanted
            spared[node] = not taken
            wanted -= taken
            node += 1
    return spared


@kernel("i8[::1], i8[:, ::1], i8[::1], f8[::1], i8")
def walk(ptr: Ints, ends: Ints, roots: Ints, share: Floats, seed: int) -> Mask:
    """The nodes that a random walk visits before only `share` of each graph is left.

    As in GraphCL, each step crosses a random edge out of any visited node, in either direction. A
    walk that had to retrace its steps would take quadratic time on a chain, such as a protein.
    When a component is used up, the walk jumps to a random node. It starts from all the `roots`,
    which are sorted, and `share` is of the other nodes.
    """
    first = np.zeros(ptr[-1] + 2, np.int64)
    for node in ends.ravel():
        first[node + 2] += 1
    first = first.cumsum()
    neighbours = np.empty(ends.size, np.int64)
    for edge in range(ends.shape[1]):
        for side in range(2):
            node = ends[side, edge]
            neighbours[first[node + 1]] = ends[1 - side, edge]
            first[node + 1] += 1

    visited = np.ones(ptr[-1], np.bool_)
    frontier = np.empty(ends.size, np.int64)
    unjumped = np.arange(ptr[-1])
    last_root = 0
    for graph in range(len(share)):
        start, stop, root = ptr[graph], ptr[graph + 1], last_root
        while last_root < len(roots) and roots[last_root] < stop:
            last_root += 1
        seed += 1
        others = stop - start - (last_root - root)
        wanted = max(stop - start - round_at_random(share[graph] * others, seed), 1)
        if wanted >= stop - start:
            continue
        visited[start:stop] = False
        waiting = 0
        while wanted:
            seed += 1
            if root < last_root:
                node = roots[root]
                root += 1
            elif waiting:
                place = int(uniform(seed) * waiting)
                waiting -= 1
                node, frontier[place] = frontier[place], frontier[waiting]
            else:
                place = start + int(uniform(seed) * (stop - start))
                stop -= 1
                node, unjumped[place] = unjumped[place], unjumped[stop]
            if not visited[node]:
                visited[node] = True
                wanted -= 1
                for place in range(first[node], first[node + 1]):
                    frontier[waiting] = neighbours[place]
                    waiting += not visited[neighbours[place]]
    return visited


@kernel("i8[::1], b1[::1]")
def renumbered(ptr: Ints, kept: Mask) -> tuple[Ints, Ints, Ints]:
    """The new `ptr`, the kept nodes, and each node's new number or -1."""
    new_ptr, rows, numbers = (
        np.zeros_like(ptr),
        np.empty(len(kept), np.int64),
        np.empty(len(kept), np.int64),
    )
    count = 0
    for graph in range(len(ptr) - 1):
        for node in range(ptr[graph], ptr[graph + 1]):
            rows[count] = node
            numbers[node] = count if kept[node] else -1
            count += kept[node]
        new_ptr[graph + 1] = count
    return new_ptr, rows[:count], numbers


@kernel("f8[::1], i8, i8")
def random_columns(share: Floats, width: int, seed: int) -> Mask:
    """For each graph, each of `width` columns with the probability `share`."""
    chosen = np.empty((len(share), width), np.bool_)
    for graph in range(len(share)):
        for column in range(width):
            seed += 1
            chosen[graph, column] = uniform(seed) < share[graph]
    return chosen
