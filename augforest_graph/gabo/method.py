"""What GABO and its baselines have in common: each changes the embeddings during training."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from augforest.training.descent import Plugin


class Method(Plugin):
    """This one changes nothing."""

    def __init__(self) -> None:
        self._norms: list[Tensor] = []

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

    def _note(self, phi: Tensor) -> None:
        self._norms.append(torch.linalg.vector_norm(phi.detach(), dim=1).mean())
