import argparse
import random
from itertools import chain
from pathlib import Path

import cv2
import torch

from benchmarks.speed import graphs, images
from benchmarks.speed.timing import print_table

PARTS = ["singles", "targets", "batches", "loaders", "presets", "graphs"]


def main():
    parser = argparse.ArgumentParser(description="Time augforest against its peers.")
    parser.add_argument("--photos", type=Path, help="a folder of JPEG files")
    parser.add_argument("--graphs", type=Path, nargs="+", default=[], help="TUDataset .zip files")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    parser.add_argument(
        "--seeds", type=int, nargs="*", default=[11, 12, 13], help="of random trees"
    )
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    torch.manual_seed(0)
    random.seed(0)
    rows = (getattr(images, part)(options) for part in PARTS[:4] if part in options.only)
    print_table("Images", chain.from_iterable(rows))
    if "presets" in options.only:
        print_table("Presets", images.presets(options))
    if "graphs" in options.only:
        print_table("Graphs", graphs.rows(options))


if __name__ == "__main__":
    main()
