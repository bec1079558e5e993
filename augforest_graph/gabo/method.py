"""What GABO and its baselines have in common: each changes the embeddings during training."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from augforest.training.optimization import StepHook
from augforest_graph.gabo.hooks import EmbeddingHook


class EmbeddingMethod(StepHook):
    """This one changes nothing. `encoder` names the layer that embeds the nodes, if any."""

    def __init__(self, encoder: str | None = None) -> None:
        self.encoder = encoder
        self._norms: list[Tensor] = []

    def attached(self, model: nn.Module) -> AbstractContextManager[object]:
        """While this lasts, the model's embeddings go through `change` in training."""
        if type(self).change is EmbeddingMethod.change:  # Any model will do for plain training.
            return nullcontext()
        return EmbeddingHook(model, self.encoder, self.change)

    def change(self, embeddings: Tensor, graphs: Any) -> Tensor:
        return embeddings

    def state(self) -> dict[str, Tensor]:
        return {}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        pass

    def end_epoch(self) -> float:
        """The mean norm of a node's phi in the epoch."""
        norms, self._norms = self._norms, []
        return float(torch.stack(norms).nanmean()) if norms else 0.0

    def _record_norm(self, phi: Tensor) -> None:
        self._norms.append(torch.linalg.vector_norm(phi.detach(), dim=1).mean())
