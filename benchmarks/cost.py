"""The wall time of the default search, in plain trainings of the same model.

python -m benchmarks.cost path/to/cifar10 path/to/PROTEINS.zip
"""

import argparse
from functools import partial
from pathlib import Path

import augforest
from augforest_graph import GIN
from benchmarks import records
from benchmarks.quality import EPOCHS, SIZES
from benchmarks.splits import image_split, shape_of
from examples.graph_data import read_tu
from examples.small_protocol import small_cnn


def measure(path):
    if path.suffix == ".zip":
        graphs = read_tu(path)
        train, val = [graph for i, graph in enumerate(graphs) if i % 4], graphs[::4]
        make_model = partial(GIN.for_dataset, graphs)
    else:
        train, val, _ = image_split(path, 0, SIZES, 32)
        make_model = partial(small_cnn, *shape_of(train))
    # The library's own loop on cached samples, which is faster than one over a DataLoader.
    plain = augforest.compare(
        make_model, [None], train, val, seeds=1, epochs=EPOCHS, progress=False
    )
    report = augforest.fit_tree(make_model, train, val, epochs=EPOCHS, progress=False).report
    (seconds,) = plain.seconds["none"]
    distinct = {candidate.node for step in report.steps for candidate in step.candidates}
    return {
        "candidates": str(len(distinct)),
        "one training, s": f"{seconds:.1f}",
        "the search, s": f"{report.seconds:.1f}",
        "ratio": f"{report.seconds / seconds:.1f}",
    }


def main():
    parser = argparse.ArgumentParser(description="Time the default search.")
    parser.add_argument("paths", type=Path, nargs="+", help="the data sets")
    records.print_table(
        {records.name_of(path): measure(path) for path in parser.parse_args().paths}
    )


if __name__ == "__main__":
    main()
