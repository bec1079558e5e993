"""One yes-or-no label for each sample."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from augforest.training.tasks.multilabel import MultiLabel


class Binary(MultiLabel):
    name = "binary"

    @classmethod
    def suits(cls, targets: Sequence[Any]) -> bool:
        return targets[0].numel() == 1 and super().suits(targets)

    def strata(self, targets: Tensor) -> Tensor:
        return targets[:, 0].nan_to_num(-1).long()

    def _checked(self, outputs: Tensor) -> Tensor:
        has_two_logits = outputs.shape[1] == 2
        return outputs[:, 1:] - outputs[:, :1] if has_two_logits else super()._checked(outputs)
