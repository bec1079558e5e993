"""From the arguments that GABO and its baselines share to a rig."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from augforest.search.setup import build_rig
from augforest.search.trials import Rig
from augforest.training.seeding import seeded
from augforest_graph.gabo.tap import embeddings_in

_CALIBRATION_BATCHES = 8


def graph_rig(
    make_model: Callable[[], nn.Module], train: Any, val: Any, seed: int, **options: Any
) -> Rig:
    return build_rig(
        make_model,
        {"train": train, "val": val},
        {},
        seed=seed,
        objective="supervised",
        post_transform=None,
        train_fn=None,
        mixed_precision=False,
        domain="graph",
        **options,
    )


def sample_embeddings(rig: Rig, model: nn.Module, encoder: str | None) -> Tensor:
    """The embeddings of the nodes of some training graphs."""
    feed = rig.trainer.feed
    some = rig.train_set.shuffled(torch.Generator().manual_seed(0))
    batches = feed.once(some.first(_CALIBRATION_BATCHES * feed.batch_size))
    with seeded(0, feed.device):
        embeddings = torch.cat([embeddings_in(model, encoder, batch) for batch, _ in batches])
    if not embeddings.isfinite().all():
        raise ValueError("some node features are NaN or infinite; fill them in")
    return embeddings
