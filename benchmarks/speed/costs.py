"""What is paid once, and how each cost grows at ten times the usual size."""

import gzip
import os
import shutil
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from scipy.spatial import KDTree
from torch_geometric.data import Batch, Data
from torch_geometric.utils import to_undirected

import augforest
import augforest_graph
import augforest_vision
from augforest import Node, sequence
from augforest_graph.ops import OPS as GRAPH_OPS
from benchmarks.speed import graphs
from benchmarks.speed.meter import peak_bytes
from benchmarks.speed.pictures import BATCHES, as_tensor, batch_of, photographs
from benchmarks.speed.timing import seconds_per_call
from benchmarks.trees import SHARED_OPS, random_tree

LARGEST_PROTEIN = 34_350
MOLECULES = 4000
# The second has ten times the pixels.
SIDES = 1024, 3238

START = """
import time
times = [time.perf_counter()]
import torch, augforest, {library}
times.append(time.perf_counter())
policy = augforest.load({name!r})
times.append(time.perf_counter())
sample = {sample}
times.append(time.perf_counter())
policy(sample)
times.append(time.perf_counter())
augforest.load({name!r})
times.append(time.perf_counter())
print(*(after - before for before, after in zip(times, times[1:])))
"""
SAMPLES = {
    "cifar10": ("torchvision", "torch.zeros(3, 32, 32, dtype=torch.uint8)"),
    "graphcl": (
        "torch_geometric",
        "torch_geometric.data.Data(torch.ones(2, 1), torch.eye(2).long())",
    ),
}


def starts(options):
    """Each in a new process. The first has no compiled code on disk."""
    for name, (library, sample) in SAMPLES.items():
        command = [sys.executable, "-c", START.format(library=library, name=name, sample=sample)]
        with tempfile.TemporaryDirectory() as cache:
            env = os.environ | {"NUMBA_CACHE_DIR": cache}
            cold, warm = (subprocess.check_output(command, env=env).split() for _ in range(2))
        imports, load, _, first, again = map(float, warm)
        yield {
            "Policy": name,
            "Importing torch and its library, s": imports,
            "First `load` and call ever, s": float(cold[1]) + float(cold[3]),
            "First `load`, s": load,
            "Later, ms": 1e3 * again,
            "First call, ms": 1e3 * first,
        }


def folded_chain(count):
    """Like a protein's contact graph: a random coil with steps of 3.8, joined within 6."""
    steps = np.random.default_rng(0).normal(size=(count, 3))
    positions = (3.8 * steps / np.linalg.norm(steps, axis=1, keepdims=True)).cumsum(0)
    pairs = torch.from_numpy(KDTree(positions).query_pairs(6, output_type="ndarray"))
    return Data(torch.eye(21)[torch.randint(21, (count,))], to_undirected(pairs.T))


def _growth(work, function, inputs, rounds, memory=True):
    contestants = {size: (function, [own]) for size, own in enumerate(inputs)}
    usual, large = seconds_per_call(contestants, rounds, warm_up=rounds > 1).values()
    row = {"Work": work, "ms": 1e3 * usual, "Time at 10x": large / usual}
    if not memory:
        return row | {"MB": "", "Memory at 10x": ""}
    usual, large = (peak_bytes(function, own) for own in inputs)
    return row | {"MB": usual / 1e6, "Memory at 10x": large / usual}


def _structures(folder, copies, home):
    """A folder with each structure file under `copies` names, and labels for them."""
    files = [p for p in folder.rglob("*") if {".pdb", ".cif"} & set(p.suffixes)] * copies
    (own := home / f"structures-{copies}").mkdir()
    for number, path in enumerate(files):
        shutil.copy(path, own / f"P{number}{''.join(path.suffixes)}")
    (own / "labels.csv").write_text("".join(f"P{n},GO:0000001\n" for n in range(len(files))))
    return own


def _build_proteins(folder):
    with tempfile.TemporaryDirectory() as cache:
        labels = folder / "labels.csv"
        augforest_graph.ProteinDataset(cache, folder, labels, min_proteins=1, progress=False)


def _molecules(path, count, home):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as lines:
        (own := home / f"{count}.csv").write_text("".join(islice(lines, count + 1)))
    return own


def _forest_file(groups, home):
    forest = augforest_vision.ForestTransform({n: random_tree(n) for n in range(groups)})
    forest.save(path := home / f"{groups}.json")
    return path


def growth(options):
    rounds = options.rounds
    every_op = augforest_vision.TreeTransform(sequence(*map(Node, SHARED_OPS)))
    images = [as_tensor(photographs(1, side, options.photos)[0]) for side in SIDES]
    yield _growth(f"Every op in turn, on {SIDES[0]:,} px", every_op, images, rounds)
    for side, count in BATCHES.items():
        batch = batch_of(photographs(count, side, options.photos))
        batches = [batch, batch.repeat(10, 1, 1, 1)]
        yield _growth(f"The same on {count} x {side} px", every_op, batches, rounds)
    every_op = augforest_graph.TreeTransform(sequence(*map(Node, GRAPH_OPS)))
    chains = [folded_chain(count) for count in (LARGEST_PROTEIN, 10 * LARGEST_PROTEIN)]
    yield _growth(f"Every op, on a coil of {LARGEST_PROTEIN:,} nodes", every_op, chains, rounds)
    for path in options.graphs[:1]:
        some = graphs.graphs_in(path)[: graphs.BATCH_SIZE]
        batches = [Batch.from_data_list(some * copies) for copies in (1, 10)]
        yield _growth(f"The same on {len(some)} of {path.stem}", every_op, batches, rounds)
    with tempfile.TemporaryDirectory() as home:
        files = [_forest_file(groups, Path(home)) for groups in (16, 160)]
        yield _growth("`load`, a forest of 16", augforest.load, files, rounds)
        if options.structures:
            folders = [_structures(options.structures, n, Path(home)) for n in (1, 10)]
            work = f"`ProteinDataset`, {len(list(folders[0].iterdir())) - 1} files"
            yield _growth(work, _build_proteins, folders, 2)
        if options.smiles:
            files = [_molecules(options.smiles, n * MOLECULES, Path(home)) for n in (1, 10)]
            work = f"`load_molecules`, {MOLECULES:,} SMILES"
            yield _growth(work, augforest_graph.load_molecules, files, 1, memory=False)


def memory(options):
    """The worst peak among the ops, alone and three at random, over the batch's float32 size."""
    ops = [Node(name) for name in augforest_vision.ops.OPS]
    roots = [*ops, sequence(*[Node("any_of", choices=ops)] * 3)]
    policies = list(map(augforest_vision.TreeTransform, roots))
    for side, count in BATCHES.items():
        levels, row = batch_of(photographs(count, side, options.photos)), {}
        for back_end, device in (("CPU", "cpu"), ("kornia", "meta")):
            for name, batch in (("uint8", levels), ("float", levels / 255)):
                peak = max(peak_bytes(policy, batch.to(device)) for policy in policies)
                row[f"{back_end}, {name}"] = peak / (4 * levels.numel())
        yield {"Batch": f"{count} x {side} px", **row}
