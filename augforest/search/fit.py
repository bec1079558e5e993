"""`fit_tree`: from a model factory and data to a transform."""

import math
import operator
import time
from collections.abc import Callable, Iterable
from functools import partial
from importlib.metadata import version
from typing import Any, Literal

import torch
from torch import nn

from augforest.policy.node import Node
from augforest.search.data import find_domain, read_data
from augforest.search.options import options_from
from augforest.search.paper import search_paper
from augforest.search.progress import Progress
from augforest.search.race import search_race
from augforest.search.report import Report
from augforest.search.workbench import Workbench
from augforest.training.loop import Trainer
from augforest.training.seeding import derive_seed, seeded
from augforest.training.tasks import TaskName

_SEARCHES = {"race": search_race, "paper": search_paper}
# A full tree of this depth still fits in a policy file.
MAX_SEARCH_DEPTH = 12


def fit_tree(
    make_model: Callable[[], nn.Module],
    train: Any,
    val: Any = None,
    *,
    epochs: int = 40,
    batch_size: int = 100,
    learning_rate: float = 6e-3,
    seed: int = 0,
    device: str | torch.device | None = None,
    progress: bool = True,
    search: Literal["race", "paper"] = "race",
    ops: Iterable[str | Node] | None = None,
    max_depth: int = 4,
    pre_transform: Callable[[Any], Any] | None = None,
    post_transform: Callable[[Any], Any] | None = None,
    task: TaskName | None = None,
    domain: str | None = None,
) -> Any:
    """Learn a tree of augmentation ops, and return it as a transform for the data's domain.

    The data, whatever `make_model` returns, and the global random state are left as they were.

    Args:
        make_model: Returns a fresh model. An image model gets a float (B, C, H, W) batch in
            [0, 1], and a graph model a PyG `Batch`. Both return logits.
        train: A map-style data set of `(image, label)` or of PyG graphs with a `y`, without
            random transforms of its own.
        val: Likewise. By default, a seeded, stratified quarter of `train` is held out.
        epochs: The length of one plain training of this model. The search scales its work to it.
        batch_size: The most samples in a batch.
        learning_rate: The peak of AdamW's one-cycle schedule. Lower it for a pretrained model.
        seed: The same seed gives the same tree, on the same hardware and libraries.
        device: Where to train. By default, CUDA if it is available.
        progress: Whether to show a progress bar.
        search: `"race"`, or `"paper"` for Algorithm 1 as published.
        ops: What to choose from: names of ops, or nodes that also fix a magnitude. By default,
            every op, or the paper's options under `search="paper"`.
        max_depth: The most ops on a path.
        pre_transform: Deterministic; applied to each sample before the policy, such as a resize.
        post_transform: Deterministic; applied to each batch after the policy, such as a
            normalisation. Neither transform becomes part of the result.
        task: `"classes"`, `"binary"`, `"multilabel"` or `"regression"`. By default it follows
            from the labels.
        domain: `"vision"` or `"graph"`. By default it follows from the samples.

    Returns:
        The domain's `TreeTransform`, with `.report`, `.importances()` and `.save(path)`.
    """
    started = time.perf_counter()
    if isinstance(make_model, nn.Module) or not callable(make_model):
        raise TypeError("make_model must be a function that returns a model: lambda: MyModel()")
    if search not in _SEARCHES:
        raise ValueError(f"search must be one of {list(_SEARCHES)}, not {search!r}")
    epochs, batch_size = _whole("epochs", epochs, 1), _whole("batch_size", batch_size, 1)
    max_depth = _whole("max_depth", max_depth, 1, MAX_SEARCH_DEPTH)
    seed = _whole("seed", seed, 0)
    if not 0 < learning_rate < math.inf:
        raise ValueError(f"learning_rate must be a positive number, not {learning_rate}")
    device = _device(device)

    # Data sets and their transforms may draw random numbers too.
    with seeded(derive_seed(seed, "data"), device):
        found = find_domain(train, val, domain)
        options = options_from(ops, found, paper=search == "paper")
        train_set, val_set, found_task = read_data(
            train,
            val,
            found,
            task=task,
            pre_transform=pre_transform,
            seed=derive_seed(seed, "split"),
            progress=progress,
        )
    with Progress(progress) as bar:
        model_input = partial(found.model_input, post_transform=post_transform)
        trainer = Trainer(found_task, device, batch_size, model_input, bar.advance)
        bench = Workbench(
            make_model, found, trainer, train_set, val_set, epochs, learning_rate, seed, bar
        )
        root, steps = _SEARCHES[search](bench, options, max_depth)

    policy = found.transform(root)
    seconds = time.perf_counter() - started
    policy.report = Report(
        search, tuple(steps), seconds, bench.epochs_trained, bench.validation_passes
    )
    provenance = {
        "augforest": version("augforest"),
        "torch": str(torch.__version__),
        "search": search,
        "options": len(options),
        "max_depth": max_depth,
        "seed": seed,
        "epochs": epochs,
        "batch_size": batch_size,
        "learning_rate": float(learning_rate),
        "task": found_task.name,
        "train_samples": len(train_set),
        "val_samples": len(val_set),
    }
    policy.annotate(policy.report.importances(), provenance)
    return policy


def _whole(name: str, value: Any, least: int, most: float = math.inf) -> int:
    if not hasattr(value, "__index__") or not least <= value <= most:
        span = f"{least} or more" if most == math.inf else f"{least} to {most}"
        raise ValueError(f"{name} must be a whole number, {span}, not {value!r}")
    return operator.index(value)


def _device(device: str | torch.device | None) -> torch.device:
    if device is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    device = torch.device(device)
    if device.type == "cuda" and not torch.cuda.is_available():
        raise ValueError("device is CUDA, but torch finds no GPU; pass device='cpu'")
    return device
