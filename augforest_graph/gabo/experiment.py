"""The experiment that GABO and its baselines run on."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from augforest.runtime.experiment import Experiment, prepare_experiment
from augforest.seeding import seeded
from augforest.training.config import TrainingConfig
from augforest_graph.gabo.hooks import embeddings_in

_CALIBRATION_BATCHES = 8


def graph_experiment(
    make_model: Callable[[], nn.Module], train: Any, val: Any, config: TrainingConfig
) -> Experiment:
    config = replace(config, domain="graph")
    return prepare_experiment(make_model, config.datasets(train, val=val), config)


def sample_embeddings(experiment: Experiment, model: nn.Module, encoder: str | None) -> Tensor:
    """The embeddings of the nodes of some training graphs."""
    loader = experiment.trainer.loader
    some = experiment.train_set.shuffled(torch.Generator().manual_seed(0))
    parts = loader.in_order(some.first(_CALIBRATION_BATCHES * loader.batch_size))
    with seeded(0, loader.device):
        embeddings = torch.cat(
            [embeddings_in(model, encoder, loader.load(p).inputs) for p in parts]
        )
    if not embeddings.isfinite().all():
        raise ValueError("some node features are NaN or infinite; fill them in")
    return embeddings
