"""Time the same trees through augforest and its peers, and print Markdown tables.

python -m benchmarks.speed                  # CPU, one thread
python -m benchmarks.speed --device cuda    # batches on a GPU
"""

import argparse
import random
from importlib.metadata import version

import cv2
import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_sample_images

from augforest_vision import TreeTransform
from augforest_vision.layout import from_planes, to_planes
from benchmarks import trees
from benchmarks.peers import with_kornia, with_torchvision
from benchmarks.timing import seconds_per_call

LEVELS = ("transforms", "functions")
# Peers that need another type get the quickest conversions there are, and are timed with them.
TO_ARRAY = {"array": None, "PIL": np.asarray, "tensor": lambda image: from_planes(image.numpy())}
FROM_ARRAY = {
    "array": None,
    "PIL": Image.fromarray,
    "tensor": lambda image: torch.from_numpy(to_planes(image)),
}


def photographs(count, side):
    """Random crops of scikit-learn's two photographs, as (H, W, 3) arrays."""
    rng = random.Random(side)
    sources = load_sample_images().images
    crops = []
    for _ in range(count):
        top, left = rng.randrange(150), rng.randrange(350)
        crop = rng.choice(sources)[top : top + 256, left : left + 256]
        crops.append(cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA))
    return crops


def converted(function, given, native):
    """`function` on images of its native type, for a caller who has another."""
    if given == native:
        return function
    steps = [TO_ARRAY[given], FROM_ARRAY[native], function, TO_ARRAY[native], FROM_ARRAY[given]]
    steps = [step for step in steps if step]

    def run(image):
        for step in steps:
            image = step(image)
        return image

    return run


def per_image_peers(root, side, given):
    """Keyed by the level of the library's interface, and the library."""
    from benchmarks.peers import with_albumentations

    peers = {}
    for level in LEVELS:
        torchvision = getattr(with_torchvision, f"with_{level}")
        albumentations = getattr(with_albumentations, f"with_{level}")
        peers[level, "tv tensor"] = converted(torchvision(root, side, pil=False), given, "tensor")
        peers[level, "tv PIL"] = converted(torchvision(root, side, pil=True), given, "PIL")
        peers[level, "alb"] = converted(albumentations(root, side), given, "array")
    return peers


def print_table(title, rows, unit):
    """`rows` yields (tree, input, seconds by contestant). Each is printed as it arrives."""
    print(f"\n{title}\n")
    for number, (tree, given, seconds) in enumerate(rows):
        ours = seconds.pop("augforest")
        levels = [level for level in LEVELS if any(key[0] == level for key in seconds)]
        if not number:
            print(
                "| Tree | Input | augforest |", *(f"Fastest {level} | Ratio |" for level in levels)
            )
            print("|---|---|" + "---:|" * (1 + 2 * len(levels)))
        cells = [tree, given, f"{ours / unit:.3g}"]
        for level in levels:
            best = min((key for key in seconds if key[0] == level), key=seconds.get)
            cells += [f"{best[1]} {seconds[best] / unit:.3g}", f"{seconds[best] / ours:.2f}"]
        print("|", " | ".join(cells), "|", flush=True)


def single_images(roots, side, count, rounds):
    arrays = photographs(count, side)
    for name, root in roots.items():
        for given, convert in FROM_ARRAY.items():
            images = list(map(convert, arrays)) if convert else arrays
            contestants = {"augforest": TreeTransform(root), **per_image_peers(root, side, given)}
            yield name, given, seconds_per_call(contestants, images, rounds)


def through_floats(function):
    return lambda levels: (function(levels / 255) * 255).round_().byte()


def batches(roots, side, count, rounds, device):
    levels = torch.from_numpy(np.stack([to_planes(a) for a in photographs(count, side)])).to(device)
    for name, root in roots.items():
        on_floats = with_kornia.on_batches(root)
        for given, batch in (("uint8", levels), ("float32", levels / 255)):
            kornia = on_floats if given == "float32" else through_floats(on_floats)
            contestants = {"augforest": TreeTransform(root), ("functions", "kornia"): kornia}
            if device == "cpu":
                for key, peer in per_image_peers(root, side, "tensor").items():
                    # On floats, torchvision's thresholds have another scale, and PIL has no mode.
                    if given == "uint8" or key[1] == "alb":
                        contestants[key] = lambda x, f=peer: torch.stack([f(image) for image in x])
                yield name, given, seconds_per_call(contestants, [batch], rounds)
            else:
                finish = torch.cuda.synchronize
                yield name, given, seconds_per_call(contestants, [batch] * 3, rounds, finish)


def main():
    parser = argparse.ArgumentParser(description="Time augforest against its peers.")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", choices=["singles", "batches"])
    parser.add_argument("--trees", default="", help="time only the trees with this in their name")
    args = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    torch.manual_seed(0)
    random.seed(0)
    roots = {name: root for name, root in trees.all_trees().items() if args.trees in name}
    on_gpu = args.device == "cuda"
    libraries = [f"{name} {version(name)}" for name in ("torch", "torchvision", "kornia", "pillow")]
    print(*libraries, f"OpenCV {cv2.__version__}", sep=", ")
    print(torch.cuda.get_device_name() if on_gpu else "CPU, one thread")
    print("Ratio: the peer's time over augforest's. tv: torchvision. alb: albumentations.")
    if not on_gpu and args.only != "batches":
        for side, count in ((32, 500), (224, 150)):
            rows = single_images(roots, side, count, args.rounds)
            print_table(f"One {side} px image, in microseconds", rows, 1e-6)
    if args.only != "singles":
        for side, count in ((32, 1024), (224, 256)) if on_gpu else ((32, 256), (224, 64)):
            rows = batches(roots, side, count, args.rounds, args.device)
            print_table(f"A batch of {count} at {side} px, in milliseconds", rows, 1e-3)


if __name__ == "__main__":
    main()
