"""Print the speed tables. A row whose data is not given is left out."""

import argparse
import random
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import cv2
import torch

from benchmarks.speed import costs, fits, forests, gpu, graphs
from benchmarks.speed.timing import print_table


def _images(*parts):
    def rows(options):
        from benchmarks.speed import images  # A GPU machine need not have albumentations.

        return chain.from_iterable(getattr(images, part)(options) for part in parts)

    return rows


TABLES = {
    "images": ("The best peer's time over ours", _images("singles", "targets", "batches")),
    "loaders": ("An epoch: the best peer's time over ours", _images("loaders")),
    "presets": ("torchvision's transform's time over ours", _images("presets")),
    "graphs": ("PyG's time over ours", graphs.rows),
    "forests": ("A forest's time over a tree's (goal 1.2)", forests.rows),
    "fits": ("Searching and training", fits.rows),
    "starts": ("Starting", costs.starts),
    "growth": ("Ten times the size", costs.growth),
    "memory": ("Peak memory over the batch's float32 size (goal 4)", costs.memory),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, help="a folder of JPEG files")
    parser.add_argument("--graphs", type=Path, nargs="+", default=[], help="TUDataset .zip files")
    parser.add_argument("--structures", type=Path, help="a folder of .pdb or .cif files")
    parser.add_argument("--smiles", type=Path, help="a CSV file of 40,000 molecules or more")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--only", choices=TABLES, nargs="+", default=list(TABLES))
    parser.add_argument("--seeds", type=int, nargs="*", default=[11, 12, 13], help="of the trees")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    torch.manual_seed(0)
    random.seed(0)
    libraries = ("torch", "torchvision", "torch-geometric", "kornia", "numba", "pillow")
    print(*(f"{name} {version(name)}" for name in libraries), f"OpenCV {cv2.__version__}", sep=", ")
    if options.device == "cuda":
        print_table(f"{torch.cuda.get_device_name()}: kornia's time over ours", gpu.rows(options))
        return
    for name in options.only:
        title, rows = TABLES[name]
        print_table(title, rows(options))


if __name__ == "__main__":
    main()
