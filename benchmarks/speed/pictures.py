"""Real images in each container, and the quickest conversions between those, for the peers."""

import random
from functools import cache

import cv2
import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_sample_images

# For each side, the images of a batch on the CPU.
BATCHES = {32: 256, 224: 64}


@cache
def _sources(folder):
    if folder is None:
        return load_sample_images().images
    return [np.asarray(Image.open(path).convert("RGB")) for path in sorted(folder.rglob("*.jpg"))]


def photographs(count, side, folder=None):
    """Random squares of a folder's photographs, or of scikit-learn's two, as (H, W, 3) arrays."""
    rng, squares = random.Random(side), []
    for _ in range(count):
        source = rng.choice(_sources(folder))
        size = round(min(source.shape[:2]) * rng.uniform(0.6, 1))
        top, left = (rng.randint(0, own - size) for own in source.shape[:2])
        crop = source[top : top + size, left : left + size]
        way = cv2.INTER_AREA if side < size else cv2.INTER_CUBIC
        squares.append(cv2.resize(crop, (side, side), interpolation=way))
    return squares


def as_array(tensor):
    planes = tensor.numpy()
    return cv2.merge((planes[0], planes[1], planes[2]))


def as_tensor(array, planes=None):
    planes = np.empty((3, *array.shape[:2]), array.dtype) if planes is None else planes
    cv2.split(array, (planes[0], planes[1], planes[2]))
    return torch.from_numpy(planes)


def batch_of(arrays):
    return torch.stack(list(map(as_tensor, arrays)))


TO_ARRAY = {"array": None, "PIL": np.asarray, "tensor": as_array}
FROM_ARRAY = {"array": None, "PIL": Image.fromarray, "tensor": as_tensor}


def conversion(given, wanted):
    first, second = TO_ARRAY[given], FROM_ARRAY[wanted]
    return (lambda image: second(first(image))) if first and second else first or second


def converted(function, given, native):
    """`function` on images of its native container, for a caller who has another."""
    if given == native:
        return function
    there, back = conversion(given, native), conversion(native, given)
    return lambda image: back(function(there(image)))
