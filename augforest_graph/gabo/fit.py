"""`fit_gabo`: learn an augmenter of node embeddings while training a classifier on them."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, TypeAlias, Unpack, get_args

import torch
from torch import Tensor, nn

from augforest.arguments import check_choice, checked_int
from augforest.data.splits import hold_out_samples
from augforest.policy.network_file import checked
from augforest.runtime.experiment import Experiment
from augforest.runtime.fingerprint import key_of, provenance_of
from augforest.seeding import derive_seed, seeded
from augforest.training.config import BasicOptions, MakeOptimizer, TrainingConfig
from augforest_graph.gabo.augmenter import Augmenter, GeneratorName, Shape, TransformName
from augforest_graph.gabo.bilevel import Bilevel
from augforest_graph.gabo.centrality import centralities
from augforest_graph.gabo.early_stopping import EarlyStopping
from augforest_graph.gabo.experiment import graph_experiment, sample_embeddings
from augforest_graph.gabo.saved_encoder import SavedEncoder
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
    patience: int | None = 30,
    rate_drops: Sequence[int] = (),
    seed: int = 0,
    **options: Unpack[BasicOptions],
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
        pseudo_split: How the graphs that the augmenter is scored on are taken from `train`:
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
    stopping = EarlyStopping(patience, rate_drops)
    layers = checked_int("generator_layers", generator_layers, 1)
    names = {"generator": generator, "transform": transform, "generator_layers": layers}
    shape = checked(Shape, {**names, "width": 1})
    interval = checked_int("update_interval", update_interval, 1)
    unrolled = checked_int("unrolled_steps", unrolled_steps, 1, interval)
    _check_settings(pseudo_split, pseudo_share, augmenter_rate, augmenter_optimizer)
    config = TrainingConfig.of(fit_gabo, options, seed=seed)
    experiment = graph_experiment(make_model, train, val, config)
    trainer, loader = experiment.trainer, experiment.trainer.loader
    model = experiment.fresh_model(config.seed).to(loader.device)
    check_optimizer(trainer.make_optimizer(model))
    held = _pseudo_validation(
        experiment, pseudo_split, pseudo_share, derive_seed(config.seed, "pseudo")
    )
    pseudo_val, experiment.train_set = (experiment.train_set.at(m) for m in (held, ~held))
    if (steps := trainer.steps(experiment.train_set, config.epochs)) < interval:
        raise ValueError(
            f"training takes {steps} steps, and the augmenter learns at every {interval}; "
            "raise epochs, or lower batch_size or update_interval"
        )
    embeddings = sample_embeddings(experiment, model, encoder)
    # An encoder that cannot be saved, or a graph past the limit, must fail before the training.
    _saved_encoder(experiment, model, encoder)
    if generator == "classic":
        for part in loader.in_order(experiment.train_set):
            centralities(part.collated_inputs())
    with seeded(derive_seed(config.seed, "augmenter"), loader.device):
        augmenter = Augmenter(shape.model_copy(update={"width": embeddings.shape[1]}))
    augmenter.to(embeddings).calibrate(embeddings)
    make_optimizer = augmenter_optimizer or partial(
        torch.optim.AdamW, lr=augmenter_rate, weight_decay=_AUGMENTER_DECAY
    )
    outer = key_of(repr(make_optimizer(list(augmenter.parameters()))))
    method = Bilevel(
        trainer, model, encoder, augmenter, pseudo_val, make_optimizer, interval, unrolled
    )
    settings = {
        **names,
        "pseudo_split": pseudo_split,
        "pseudo_share": float(pseudo_share),
        "update_interval": interval,
        "unrolled_steps": unrolled,
    }
    identity = {"method": "gabo", **settings, "augmenter_optimizer or augmenter_rate": outer}
    report = stopping.train("fit_gabo", experiment, model, method, identity)
    report.warn_if_not_learned()

    policy = GaboTransform(augmenter.cpu().float(), _saved_encoder(experiment, model, encoder))
    policy.model, policy.report = model, report
    facts = {"epoch_kept": report.best_epoch + 1, "pseudo_val_samples": len(pseudo_val)}
    policy.provenance = provenance_of(experiment, **settings, **facts)
    return policy


def _check_settings(split: str, share: float, rate: float, make_optimizer: object) -> None:
    check_choice("pseudo_split", split, get_args(PseudoSplit))
    if not 0 < share < 1:
        raise ValueError(f"pseudo_share must be between 0 and 1, not {share!r}")
    if not 0 <= rate < math.inf:
        raise ValueError(f"augmenter_rate must be a number from 0 up, not {rate!r}")
    if make_optimizer is not None and not callable(make_optimizer):
        raise TypeError("augmenter_optimizer must be a function from parameters to an optimiser")


def _saved_encoder(
    experiment: Experiment, model: nn.Module, encoder: str | None
) -> SavedEncoder | None:
    if encoder is None:
        return None
    loader = experiment.trainer.loader
    with seeded(0, loader.device):
        batch = loader.load(experiment.train_set.first(loader.batch_size)).inputs
        return SavedEncoder.of(model, encoder, batch)


def _pseudo_validation(
    experiment: Experiment, split: PseudoSplit, share: float, seed: int
) -> Tensor:
    """A mask of the training samples that become the pseudo-validation set."""
    samples, generator = experiment.train_set, torch.Generator().manual_seed(seed)
    task = experiment.trainer.task
    if split == "random":
        held = hold_out_samples(
            samples, task.strata(task.collate(samples.targets)), share, generator
        )
    else:
        from augforest_graph.datasets.molecules.scaffolds import hold_out_scaffolds

        smiles = [getattr(samples.store[i], "smiles", None) for i in samples.indices.tolist()]
        if not all(isinstance(text, str) for text in smiles):
            raise ValueError(
                "pseudo_split='scaffold' needs a smiles on each graph; use load_molecules, "
                "or pseudo_split='random'"
            )
        held = hold_out_scaffolds(smiles, share, generator)
    if not held.any():
        raise ValueError(
            f"pseudo_split={split!r} found nothing to hold out of train; raise pseudo_share, or "
            "pass more varied data"
        )
    return held
