"""The rows for images on the CPU."""

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset
from torchvision import tv_tensors
from torchvision.transforms import v2

from benchmarks.peers import with_albumentations, with_kornia, with_torchvision
from benchmarks.speed import limit
from benchmarks.speed.pictures import (
    BATCHES,
    FROM_ARRAY,
    as_array,
    as_tensor,
    batch_of,
    conversion,
    converted,
    photographs,
)
from benchmarks.speed.timing import mean, race, ratio_row
from benchmarks.trees import image_policies

# For each side: the images of a round, and how many of those are distinct.
SINGLES = {32: (1000, 1000), 64: (500, 500), 224: (150, 150), 1024: (48, 12)}
# For each side: the images of an epoch.
EPOCHS = {32: 4096, 224: 512}
BOXES = 8


class Decoded(Dataset):
    def __init__(self, images, transform):
        self.images, self.transform = images, transform

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        return self.transform(self.images[index]), 0


def per_image_peers(policy, side, given):
    return {
        "tensor": converted(with_torchvision.for_images(policy, side, pil=False), given, "tensor"),
        "PIL": converted(with_torchvision.for_images(policy, side, pil=True), given, "PIL"),
        "albumentations": converted(with_albumentations.for_images(policy, side), given, "array"),
    }


def peers_with_targets(policy, side, given):
    """They take and return a plain tensor for the mask and for the boxes."""

    def through(function, native):
        if given == native:
            return function
        there, back = conversion(given, native), conversion(native, given)

        def run(sample):
            image, mask, boxes = function((there(sample[0]), *sample[1:]))
            return back(image), mask, boxes

        return run

    on_arrays = with_albumentations.for_targets(policy, side)

    def albumentations(sample):
        image, mask, boxes = on_arrays((sample[0], sample[1].numpy()[0], sample[2].numpy() / side))
        mask = np.ascontiguousarray(mask)
        return image, torch.from_numpy(mask[None]), torch.from_numpy(boxes * side)

    return {
        "tensor": through(with_torchvision.for_targets(policy, side, pil=False), "tensor"),
        "PIL": through(with_torchvision.for_targets(policy, side, pil=True), "PIL"),
        "albumentations": through(albumentations, "array"),
    }


def batch_peers(policy, side, dtype):
    on_array = with_albumentations.for_images(policy, side)

    def albumentations(batch):
        result = np.empty_like(batch.numpy())
        for image, planes in zip(batch, result, strict=True):
            as_tensor(on_array(as_array(image)), planes)
        return torch.from_numpy(result)

    singles = per_image_peers(policy, side, "tensor")
    peers = {"albumentations": albumentations, "kornia": with_kornia.on_batches(policy)}
    for name in ["tensor", "PIL"] if dtype is torch.uint8 else ["tensor"]:
        peers[name] = lambda batch, f=singles[name]: torch.stack([f(image) for image in batch])
    return peers


def _row(work, goal, side, options, contest):
    """`contest(policy)` gives our contestant, the peers' and the limit's."""
    results = {}
    for name, policy in image_policies(side, options.seeds).items():
        ours, peers, least = contest(policy)
        results[name] = race(ours, peers, options.rounds, {"limit": least})
    distance = mean(ours / least for ours, _, least in results.values())
    return ratio_row(work, goal, results, Limit=distance)


def _arrays(side, options):
    count, distinct = SINGLES[side]
    return photographs(distinct, side, options.photos), count // distinct


def singles(options):
    for side in SINGLES:
        arrays, repeats = _arrays(side, options)
        for given, convert in FROM_ARRAY.items():
            images = (list(map(convert, arrays)) if convert else arrays) * repeats

            def contest(policy, side=side, given=given, images=images, arrays=arrays * repeats):
                peers = {n: (f, images) for n, f in per_image_peers(policy, side, given).items()}
                return (policy, images), peers, limit.contestant(policy, arrays)

            yield _row(f"{side} px {given}", 3 if side < 100 else 2, side, options, contest)


def targets(options):
    for side in list(SINGLES)[-2:]:
        arrays, repeats = _arrays(side, options)
        masks = [torch.from_numpy(array[None, :, :, 0] // 64) for array in arrays]
        boxes = [(side * torch.rand(BOXES, 2, 2)).sort(1).values.flatten(1) for _ in arrays]
        for given in ("PIL", "tensor"):
            plain = list(zip(map(FROM_ARRAY[given], arrays), masks, boxes, strict=True)) * repeats
            wrapped = [
                (
                    tv_tensors.Image(image) if given == "tensor" else image,
                    tv_tensors.Mask(mask),
                    tv_tensors.BoundingBoxes(own, format="XYXY", canvas_size=(side, side)),
                )
                for image, mask, own in plain
            ]
            bare = arrays * repeats, [mask.numpy()[0] for mask in masks] * repeats

            def contest(policy, side=side, given=given, plain=plain, wrapped=wrapped, bare=bare):
                peers = {n: (f, plain) for n, f in peers_with_targets(policy, side, given).items()}
                return (policy, wrapped), peers, limit.contestant(policy, *bare)

            yield _row(f"{side} px {given}, mask, boxes", 2, side, options, contest)


def batches(options):
    for side, count in BATCHES.items():
        levels = photographs(count, side, options.photos)
        for name, arrays in (("uint8", levels), ("float", [a / np.float32(255) for a in levels])):
            inputs = [batch_of(arrays)] * (4 if side < 100 else 1)

            def contest(policy, side=side, arrays=arrays, inputs=inputs):
                peers = batch_peers(policy, side, inputs[0].dtype)
                run, jobs = limit.contestant(policy, arrays)
                least = lambda jobs: list(map(run, jobs)), [jobs] * len(inputs)
                return (policy, inputs), {n: (f, inputs) for n, f in peers.items()}, least

            yield _row(f"{count} x {side} px {name}", 2, side, options, contest)


def loaders(options):
    def epoch(loader):
        for _ in loader:
            pass

    for side, count in EPOCHS.items():
        arrays = photographs(count, side, options.photos)
        data = list(map(as_tensor, arrays))
        for workers in (0, 2):

            def epochs_of(transform, data=data, side=side, workers=workers):
                settings = {"num_workers": workers, "persistent_workers": workers > 0}
                return epoch, [DataLoader(Decoded(data, transform), BATCHES[side], **settings)]

            def contest(policy, side=side, data=data, epochs_of=epochs_of):
                peers = per_image_peers(policy, side, "tensor")
                del peers["PIL"]  # It would convert each image four times.
                peers = {name: epochs_of(peer) for name, peer in peers.items()}
                return epochs_of(policy), peers, epochs_of(lambda image: image)

            yield _row(f"{count:,} x {side} px, {workers} workers", 2, side, options, contest)


def presets(options):
    for side in (32, 224):
        arrays, repeats = _arrays(side, options)
        policies = image_policies(side, ())
        for given in ("PIL", "tensor"):
            images = list(map(FROM_ARRAY[given], arrays)) * repeats
            results = {
                name: race((policies[name], images), {"": (theirs, images)}, options.rounds)
                for name, theirs in (("RA", v2.RandAugment()), ("TA", v2.TrivialAugmentWide()))
            }
            yield ratio_row(f"{side} px {given}", 3, results)
