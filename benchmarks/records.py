"""Saving each result as it comes, so that a benchmark resumes, and tables of those results."""

import argparse
import json
import shutil
from functools import partial
from pathlib import Path

import augforest
from augforest.comparison import Interval


def parser_for(description, name):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("paths", type=Path, nargs="+", help="the data sets")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("runs", name), help="results so far")
    return parser


def name_of(path):
    return path.resolve().name.partition(".")[0]


def remembered(path, compute):
    """The JSON value at `path`, computed first if it is not there."""
    if not path.exists():
        text = json.dumps(compute())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".part").write_text(text)
        path.with_suffix(".part").replace(path)
    return json.loads(path.read_text())


def each_run(folder, name, count, run):
    """`run(number, folder)` for each number, or what it returned before."""
    results = []
    for number in range(count):
        own = folder / f"{name}-{number}"
        results.append(remembered(own / "result.json", partial(run, number, own)))
        print(name, number, results[-1], flush=True)
    return results


def fitted(stem, *arguments, **options):
    """`fit_tree`, once. The policy is read back from its file, with the epochs that it trained."""
    path = stem.with_suffix(".json")
    if not path.exists():
        policy = augforest.fit_tree(*arguments, checkpoint=stem, progress=False, **options)
        policy.provenance["epochs_trained"] = policy.report.epochs_trained
        policy.save(path)
        stem.with_suffix(".txt").write_text(f"{policy}\n{policy.report}\n")
        shutil.rmtree(stem)
    return augforest.load(path)


def compared(folder, *arguments, **options):
    """`compare`, as each policy's mean score."""
    result = augforest.compare(*arguments, checkpoint=folder, progress=False, **options)
    return {name: result.mean(name).mean for name in result.scores}


def cell(values, sign=""):
    mean, margin = Interval.of(values)
    return f"{mean:{sign}.1f} ± {margin:.1f}"


def gains(runs, name, baseline):
    return [run[name] - run[baseline] for run in runs]


def print_table(columns):
    """`columns` maps a heading to its cells by row."""
    rows = dict.fromkeys(row for cells in columns.values() for row in cells)
    print("\n| |", " | ".join(columns), "|\n|---|" + "---:|" * len(columns))
    for row in rows:
        print(f"| {row} |", " | ".join(cells.get(row, "") for cells in columns.values()), "|")


def score_cells(runs, baselines):
    """Each policy's mean over runs, then the learned policy's paired gain over some of them."""
    cells = {name: cell([run[name] for run in runs]) for name in runs[0]}
    return cells | {f"learned minus {b}": cell(gains(runs, "learned", b), "+") for b in baselines}
