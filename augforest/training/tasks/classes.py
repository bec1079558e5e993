"""One class for each sample. Collated labels are (N,) class numbers."""

from collections.abc import Sequence
from typing import Any, Self

import torch.nn.functional as F
from torch import Tensor

from augforest.training.tasks import labels


class Classes(labels.LabelTask):
    name, metric_name = "classes", "accuracy, %"

    @classmethod
    def suits(cls, targets: Sequence[Any]) -> bool:
        return targets[0].numel() == 1 and not any(t.is_floating_point() for t in targets)

    @classmethod
    def of(cls, targets: Sequence[Any]) -> Self:
        numbers = labels.as_table(targets).double()
        if super().of(targets).shape != (1,) or not ((numbers >= 0) & (numbers % 1 == 0)).all():
            raise ValueError(
                "class labels must be single whole numbers from 0 up; renumber them, "
                "or pass task='regression'"
            )
        return cls((int(numbers.max()) + 1,))

    def collate(self, targets: Sequence[Any]) -> Tensor:
        return labels.as_table(targets)[:, 0].long()

    def strata(self, targets: Tensor) -> Tensor:
        return targets

    def sample_losses(self, predictions: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        return F.cross_entropy(predictions, targets, reduction="none", label_smoothing=smoothing)

    def metric(self, predictions: Tensor, targets: Tensor) -> Tensor:
        return 100 * (predictions.argmax(1) == targets).double().mean()

    def average(self, first: Tensor, second: Tensor, share: float) -> Tensor:
        return labels.log_average(first.log_softmax(1), second.log_softmax(1), share)

    def consistency(self, student: Tensor, teacher: Tensor) -> Tensor:
        sharpened = (teacher / labels.TEACHER_TEMPERATURE).softmax(1)
        confident = teacher.softmax(1).amax(1) > labels.TEACHER_CONFIDENCE
        return (F.cross_entropy(student, sharpened, reduction="none") * confident).mean()

    def _checked(self, outputs: Tensor) -> Tensor:
        if (self.shape[0], outputs.shape[1]) == (2, 1):  # Two classes may have one logit.
            return F.pad(outputs, (1, 0))
        # The model may know classes that these samples lack.
        return outputs if outputs.shape[1] > self.shape[0] else super()._checked(outputs)
