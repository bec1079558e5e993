"""The default search against the free policies, on test data.

python -m benchmarks.quality path/to/cifar10 path/to/retinamnist.npz path/to/PROTEINS.zip
python -m benchmarks.quality path/to/eurosat --pretrained --out runs/pretrained
"""

from functools import partial

import numpy as np
import torch
from torchvision.transforms import v2

from augforest.policy.domain import domain_named
from augforest_graph import GIN
from augforest_graph.datasets.tu import read_tu
from augforest_graph.presets import graphcl
from augforest_vision.models import small_cnn
from benchmarks import records
from benchmarks.splits import FOLDS, graph_fold, image_split, shape_of
from benchmarks.trees import random_tree

SIZES = (1500, 1000, 5000)
EPOCHS = 40
PRETRAINED = "resnet18.a1_in1k"
NOT_FIXED = ("random tree", "search=paper", "learned")


def torchvision_policies(side):
    def on_pil(transform):  # faster than on tensors
        return v2.Compose([v2.ToPILImage(), transform, v2.PILToTensor()])

    return {
        "flip and crop": v2.Compose([v2.RandomHorizontalFlip(), v2.RandomCrop(side, side // 8)]),
        "TrivialAugment": on_pil(v2.TrivialAugmentWide()),
        "RandAugment": on_pil(v2.RandAugment()),
        "AutoAugment": on_pil(v2.AutoAugment(v2.AutoAugmentPolicy.CIFAR10)),
    }


def pretrained_resnet(classes):
    import timm

    model = timm.create_model(PRETRAINED, pretrained=True, num_classes=classes)
    return model.to(memory_format=torch.channels_last)


def measure(folder, make_model, train, val, test, controls, seed, repeats, searches, **options):
    """One split: its searches, then `repeats` trainings with each policy."""
    learned = {
        name: records.fitted(folder / s, make_model, train, val, search=s, seed=seed, **options)
        for name, s in searches.items()
    }
    return records.compared(
        folder / "trainings",
        make_model,
        {"none": None, **controls, **learned},
        train,
        test,
        seeds=range(seed * repeats, (seed + 1) * repeats),
        **options,
    )


def image_run(args, path, seed, folder):
    train, val, test = image_split(path, seed, SIZES, 64 if args.pretrained else 32)
    channels, classes = shape_of(train)
    controls = torchvision_policies(train[0][0].shape[-1])
    if args.pretrained:
        make_model, searches = partial(pretrained_resnet, classes), {"learned": "race"}
        normalise = v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        options = {"epochs": 6, "batch_size": 50, "learning_rate": 2e-3}
        options |= {"post_transform": normalise, "mixed_precision": True}
    else:
        make_model, options = partial(small_cnn, channels, classes), {"epochs": EPOCHS}
        searches = {"search=paper": "paper", "learned": "race"}
        controls["random tree"] = domain_named("vision").transform(random_tree(seed))
    return measure(folder, make_model, train, val, test, controls, seed, 1, searches, **options)


def graph_run(args, graphs, fold, folder):
    domain = domain_named("graph")
    train, test = graph_fold(graphs, fold)
    random = domain.transform(random_tree(fold, list(domain.ops.values())))
    controls = {"GraphCL": graphcl(), "random tree": random}
    searches = {"search=paper": "paper", "learned": "race"}
    return measure(
        *(folder, partial(GIN.for_dataset, train), train, None, test, controls),
        *(fold, args.seeds, searches),
        epochs=EPOCHS,
        batch_size=100,
    )


def summarise(scores):
    """A column of the table, and the learned policy's gains over the best fixed one."""
    fixed = [name for name in scores[0] if name not in NOT_FIXED]
    best = max(fixed, key=lambda name: np.mean([run[name] for run in scores]))
    gains = records.gains(scores, "learned", best)
    cells = records.score_cells(scores, []) | {"learned minus best fixed": records.cell(gains, "+")}
    return cells, gains


def main():
    parser = records.parser_for("Measure the default search against fixed policies.", "quality")
    parser.add_argument("--pretrained", action="store_true", help=f"fine-tune timm's {PRETRAINED}")
    args = parser.parse_args()
    images, graphs, image_gains = {}, {}, []
    for path in args.paths:
        name = records.name_of(path)
        if path.suffix == ".zip":
            runs = records.each_run(args.out, name, FOLDS, partial(graph_run, args, read_tu(path)))
            graphs[name], _ = summarise(runs)
        else:
            runs = records.each_run(args.out, name, args.seeds, partial(image_run, args, path))
            images[name], gains = summarise(runs)
            image_gains.append(gains)
    for table in filter(None, (images, graphs)):
        records.print_table(table)
    if image_gains:
        mean_gain = records.cell(np.mean(image_gains, axis=0), "+")
        print(f"\nLearned minus each set's best fixed policy, mean over image sets: {mean_gain}")


if __name__ == "__main__":
    main()
