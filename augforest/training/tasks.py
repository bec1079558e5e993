"""What the labels ask a model to predict, and the loss for it."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, get_args

import torch
import torch.nn.functional as F
from torch import Tensor, nn

TaskName: TypeAlias = Literal["classes", "binary", "multilabel", "regression"]
Loss: TypeAlias = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Task:
    """`width` is the number of classes, or of values in a label. NaN marks an unknown value."""

    name: TaskName
    width: int
    own_loss: Loss | None = None

    @classmethod
    def of(cls, labels: Tensor, name: TaskName | None = None) -> "Task":
        """The task for an (N, K) tensor of labels; `name` overrides what they suggest."""
        if name is not None and name not in get_args(TaskName):
            raise ValueError(f"task must be one of {get_args(TaskName)}, not {name!r}")
        known = labels[~labels.isnan()].double()
        if not len(known) or known.isinf().any():
            raise ValueError("the labels are all NaN, or some are infinite; correct them")
        yes_or_no = bool(((known == 0) | (known == 1)).all())
        single = labels.shape[1] == 1
        if name is None:
            if single and not labels.is_floating_point():
                name = "classes"
            else:
                name = ("binary" if single else "multilabel") if yes_or_no else "regression"
        if name in ("binary", "multilabel") and not yes_or_no:
            raise ValueError(f"task={name!r} needs labels of 0, 1 or NaN; recode them")
        if name == "classes" and not (
            single and ((labels >= 0) & (labels.double() % 1 == 0)).all()
        ):
            raise ValueError(
                "class labels must be single whole numbers from 0 up; renumber them, "
                "or pass task='regression'"
            )
        if known.min() == known.max():
            raise ValueError(f"every label is {known[0]:g}; a search needs labels that differ")
        return cls(name, int(known.max()) + 1 if name == "classes" else labels.shape[1])

    def predictions(self, output: object, count: int) -> Tensor:
        """A model's output for `count` samples as float (N, K), or an error that says why not."""
        logits = as_rows(output, count)
        width = logits.shape[1]
        # Two classes may come as one logit or two, whichever way the labels are written.
        if (self.name, self.width, width) == ("classes", 2, 1):
            return F.pad(logits, (1, 0))
        if (self.name, width) == ("binary", 2):
            return logits[:, 1:] - logits[:, :1]
        if width < self.width or (width > self.width and self.name != "classes"):
            raise ValueError(
                f"the model returns {width} values a sample, but the labels need {self.width} "
                f"(task={self.name!r}); resize its last layer, or pass another task="
            )
        return logits

    def targets(self, labels: Tensor) -> Tensor:
        """(N, K) labels as torch's losses take them: (N,) class numbers, or else (N, K) floats."""
        return labels[:, 0].long() if self.name == "classes" else labels.float()

    def loss(self, predictions: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
        if self.own_loss is not None:
            return self.own_loss(predictions, targets)
        if self.name == "classes":
            return F.cross_entropy(predictions, targets, label_smoothing=smoothing)
        losses, known = self._each_value(predictions, targets)
        return losses.sum() / known.sum().clamp_min(1)

    def sample_losses(
        self, predictions: Tensor, targets: Tensor, groups: Tensor, smoothing: float
    ) -> Tensor:
        """The user's loss gives only a mean, so each sample then has that of its group."""
        if self.own_loss is not None:
            masks = (groups == group for group in groups.unique())
            parts = [mask * self.own_loss(predictions[mask], targets[mask]) for mask in masks]
            return torch.stack(parts).sum(0)
        if self.name == "classes":
            return F.cross_entropy(
                predictions, targets, reduction="none", label_smoothing=smoothing
            )
        losses, known = self._each_value(predictions, targets)
        return losses.sum(1) * len(known) / known.sum().clamp_min(1)

    def on(self, device: torch.device) -> "Task":
        """With the tensors of the user's loss, such as class weights, on `device`."""
        if not isinstance(self.own_loss, nn.Module):
            return self
        return replace(self, own_loss=copy.deepcopy(self.own_loss).to(device))

    def average(self, first: Tensor, second: Tensor, share: float) -> Tensor:
        """Two predictions averaged as probabilities, with `share` of the weight on the second."""
        if self.name == "regression":
            return first.lerp(second, share)
        weights = torch.tensor([1 - share, share]).log().view(2, 1, 1)
        both = torch.stack([first, second])
        if self.name == "classes":
            return (both.log_softmax(-1) + weights).logsumexp(0)
        yes, no = ((F.logsigmoid(logits) + weights).logsumexp(0) for logits in (both, -both))
        return yes - no

    def _each_value(self, predictions: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        known = ~targets.isnan()
        measure = F.mse_loss if self.name == "regression" else F.binary_cross_entropy_with_logits
        return measure(predictions, targets.nan_to_num(), reduction="none") * known, known


def as_rows(output: object, count: int) -> Tensor:
    if not isinstance(output, Tensor):
        raise TypeError(f"the model must return a tensor, not {type(output).__name__}")
    if output.ndim == 0 or len(output) != count:
        raise ValueError(
            f"the model returned shape {tuple(output.shape)} for {count} samples; "
            "it must return a row for each"
        )
    return output.reshape(count, -1).float()
