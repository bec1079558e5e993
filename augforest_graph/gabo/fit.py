"""`fit_gabo`: learn an augmenter of node embeddings while training a classifier on them."""

import math
import os
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import version
from typing import Any, Literal, TypeAlias, get_args

import torch
from torch import Tensor, nn

from augforest.policy.network_file import checked
from augforest.search.fingerprint import key_of
from augforest.search.progress import Progress
from augforest.search.setup import whole
from augforest.search.splits import hold_out_samples
from augforest.search.trials import Rig
from augforest.training.loop import MakeOptimizer
from augforest.training.scoring import Metric
from augforest.training.seeding import derive_seed, seeded
from augforest.training.tasks import Loss, TaskName
from augforest_graph.gabo.augmenter import Augmenter, GeneratorName, Shape, TransformName
from augforest_graph.gabo.bilevel import Bilevel
from augforest_graph.gabo.centrality import centralities
from augforest_graph.gabo.epochs import Course
from augforest_graph.gabo.setup import graph_rig, sample_embeddings
from augforest_graph.gabo.space import Space
from augforest_graph.gabo.transform import GaboTransform
from augforest_graph.gabo.unrolling import check_optimizer

PseudoSplit: TypeAlias = Literal["random", "scaffold"]

# The hypergradient is noisy. With AdamW's usual decay, phi wanders until it harms the classifier.
_AUGMENTER_DECAY = 0.5


def fit_gabo(
    make_model: Callable[[], nn.Module],
    train: Any,
    val: Any = None,
    *,
    encoder: str | None = None,
    generator: GeneratorName = "gin",
    transform: TransformName = "bias",
    generator_layers: int = 1,
    pseudo_split: PseudoSplit = "random",
    pseudo_share: float = 0.1,
    update_interval: int = 16,
    unrolled_steps: int = 1,
    augmenter_rate: float = 3e-3,
    augmenter_optimizer: MakeOptimizer | None = None,
    epochs: int = 40,
    patience: int | None = 30,
    rate_drops: Sequence[int] = (),
    batch_size: int = 100,
    learning_rate: float = 6e-3,
    seed: int = 0,
    device: str | torch.device | None = None,
    progress: bool = True,
    checkpoint: str | os.PathLike[str] | None = None,
    pre_transform: Callable[[Any], Any] | None = None,
    loss: Loss | None = None,
    metric: Metric | None = None,
    optimizer: MakeOptimizer | None = None,
    task: TaskName | None = None,
) -> GaboTransform:
    """Learn a neural augmenter for graphs, by GABO's bilevel optimisation.

    The other arguments are those of `fit_tree`. All of the data is used.

    Args:
        val: Used only to choose the best epoch, and to stop early.
        encoder: The name of the model's layer that embeds each node. By default, a float `x`
            is augmented itself.
        generator: What phi is made from: `"noise"`; `"classic"`, which adds centralities; or
            `"gin"`, which adds an embedding from `generator_layers` rounds of message passing.
        transform: How phi is applied: `"bias"`, `"scale"` or `"shifted_scale"`.
        pseudo_split: How the graphs that the augmenter is scored on are carved from `train`:
            `"random"`, or `"scaffold"` for molecules with a `smiles`.
        pseudo_share: Their share of `train`.
        update_interval: The classifier's steps for each of the augmenter's: the paper's k.
        unrolled_steps: How many of those the gradient goes through: the paper's j.
        augmenter_rate: The peak rate of the augmenter's AdamW.
        augmenter_optimizer: `augmenter_optimizer(parameters)` returns another optimiser for it.
        patience: Stop after this many epochs without a better score. `None` never stops early.
        rate_drops: Epochs after which both rates fall to a fifth, in place of one cycle.
        metric: By default accuracy, mean AUROC or negative RMSE, by the task.
        optimizer: It must return SGD, Adam or AdamW.

    Returns:
        The best epoch's augmenter, with its classifier as `.model`, and a `.report`.
    """
    course = Course(epochs, patience, rate_drops, metric, seed)
    layers = whole("generator_layers", generator_layers, 1)
    names = {"generator": generator, "transform": transform, "generator_layers": layers}
    shape = checked(Shape, {**names, "width": 1})
    interval = whole("update_interval", update_interval, 1)
    unrolled = whole("unrolled_steps", unrolled_steps, 1, interval)
    _check_settings(pseudo_split, pseudo_share, augmenter_rate, augmenter_optimizer)
    rig = graph_rig(
        *(make_model, train, val, course.seed),
        batch_size=batch_size,
        learning_rate=learning_rate,
        device=device,
        progress=progress,
        pre_transform=pre_transform,
        loss=loss,
        optimizer=optimizer,
        task=task,
    )
    trainer, feed = rig.trainer, rig.trainer.feed
    model = rig.fresh_model(course.seed).to(feed.device)
    check_optimizer(trainer.make_optimizer(model))
    carved = _carve(rig, pseudo_split, pseudo_share, derive_seed(course.seed, "pseudo"))
    pseudo_val, rig.train_set = (rig.train_set.at(m.nonzero()[:, 0]) for m in (carved, ~carved))
    if (steps := trainer.steps(rig.train_set, course.epochs)) < interval:
        raise ValueError(
            f"training takes {steps} steps, and the augmenter learns at every {interval}; "
            "raise epochs, or lower batch_size or update_interval"
        )
    embeddings = sample_embeddings(rig, model, encoder)
    _space_of(rig, model, encoder)  # so that an encoder that cannot be saved is known now
    if generator == "classic":  # and so is a graph past the limit
        for batch, _ in feed.once(rig.train_set):
            centralities(batch)
    with seeded(derive_seed(course.seed, "augmenter"), feed.device):
        augmenter = Augmenter(shape.model_copy(update={"width": embeddings.shape[1]}))
    augmenter.to(embeddings).calibrate(embeddings)
    make_optimizer = augmenter_optimizer or partial(
        torch.optim.AdamW, lr=augmenter_rate, weight_decay=_AUGMENTER_DECAY
    )
    outer = key_of(repr(make_optimizer(list(augmenter.parameters()))))
    method = Bilevel(trainer, model, augmenter, pseudo_val, make_optimizer, interval, unrolled)
    settings = {
        **names,
        "pseudo_split": pseudo_split,
        "pseudo_share": float(pseudo_share),
        "update_interval": interval,
        "unrolled_steps": unrolled,
    }
    with Progress("fit_gabo", progress) as bar:
        identity = {"method": "gabo", **settings, "augmenter_optimizer or augmenter_rate": outer}
        report = course.run(rig, model, method, encoder, checkpoint, bar, identity)

    policy = GaboTransform(augmenter.cpu().float(), _space_of(rig, model, encoder))
    policy.model, policy.report = model, report
    policy.provenance = {
        "augforest": version("augforest"),
        "torch": str(torch.__version__),
        **settings,
        "epochs": course.epochs,
        "epoch_kept": report.best_epoch + 1,
        "seed": course.seed,
        "batch_size": feed.batch_size,
        "task": trainer.task.name,
        "train_samples": len(rig.train_set),
        "pseudo_val_samples": len(pseudo_val),
        "val_samples": len(rig.held_out),
    }
    return policy


def _check_settings(split: str, share: float, rate: float, make_optimizer: object) -> None:
    if split not in get_args(PseudoSplit):
        raise ValueError(f"pseudo_split must be 'random' or 'scaffold', not {split!r}")
    if not 0 < share < 1:
        raise ValueError(f"pseudo_share must be between 0 and 1, not {share!r}")
    if not 0 <= rate < math.inf:
        raise ValueError(f"augmenter_rate must be a number from 0 up, not {rate!r}")
    if make_optimizer is not None and not callable(make_optimizer):
        raise TypeError("augmenter_optimizer must be a function from parameters to an optimiser")


def _space_of(rig: Rig, model: nn.Module, encoder: str | None) -> Space | None:
    if encoder is None:
        return None
    feed = rig.trainer.feed
    with seeded(0, feed.device):
        batch = feed.view(rig.train_set.first(feed.batch_size))
        return Space.of(model, encoder, batch)


def _carve(rig: Rig, split: PseudoSplit, share: float, seed: int) -> Tensor:
    """A mask of the training samples that become the pseudo-validation set."""
    samples, generator = rig.train_set, torch.Generator().manual_seed(seed)
    if split == "random":
        carved = hold_out_samples(samples, rig.trainer.task, share, generator)
    else:
        from augforest_graph.datasets.molecules.scaffolds import hold_out_scaffolds

        smiles = [getattr(samples.source[i], "smiles", None) for i in samples.indices.tolist()]
        if not all(isinstance(text, str) for text in smiles):
            raise ValueError(
                "pseudo_split='scaffold' needs a smiles on each graph; use load_molecules, "
                "or pseudo_split='random'"
            )
        carved = hold_out_scaffolds(smiles, share, generator)
    if not carved.any():
        raise ValueError(
            f"pseudo_split={split!r} found nothing to carve from train; raise pseudo_share, or "
            "pass more varied data"
        )
    return carved
