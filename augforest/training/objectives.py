"""What a model is trained to do. Whichever it is, the trained model predicts the labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, TypeAlias

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from augforest.training.feed import Augment, Feed
from augforest.training.probe import Probed
from augforest.training.samples import Samples
from augforest.training.tasks import Task, as_rows

ObjectiveName: TypeAlias = Literal["supervised", "contrastive", "semi_supervised"]

LABEL_SMOOTHING = 0.1
CONTRASTIVE_TEMPERATURE = 0.2
UNLABELED_FOR_EACH_LABELED = 2
UDA_TEMPERATURE = 0.4
UDA_CONFIDENCE = 0.8


@dataclass(frozen=True)
class Objective:
    """Supervised learning, which the other objectives depart from."""

    name: ClassVar[ObjectiveName] = "supervised"
    # Whether training without any augmentation would defeat the objective.
    needs_augmentation: ClassVar[bool] = False

    unlabeled: Samples | None = None

    def extend(self, model: nn.Module, task: Task, output: object, count: int) -> nn.Module:
        """The model to train, given what the user's model returned for `count` samples."""
        task.predictions(output, count)
        return model

    def users_part(self, model: nn.Module) -> nn.Module:
        return model

    def epoch_of(self, samples: Samples) -> Samples:
        return samples

    def inputs(
        self, feed: Feed, augment: Augment, order: torch.Generator
    ) -> Callable[[Samples], Any]:
        """A function from a batch's samples to what `loss` takes."""
        return lambda part: feed.view(part, augment)

    def loss(self, model: Callable[..., Any], task: Task, inputs: Any, targets: Tensor) -> Tensor:
        return task.loss(task.predictions(model(inputs), len(targets)), targets, LABEL_SMOOTHING)

    def sample_losses(
        self,
        model: nn.Module,
        task: Task,
        feed: Feed,
        part: Samples,
        augment: Augment,
        groups: Tensor,
        training: bool,
    ) -> Tensor:
        """The terms of the loss that a forest's weights apply to."""
        predictions = task.predictions(model(feed.view(part, augment)), len(part))
        targets = task.targets(feed.labels(part))
        return task.sample_losses(predictions, targets, groups, LABEL_SMOOTHING * training)

    def finish(self, model: nn.Module, task: Task, feed: Feed, samples: Samples) -> None:
        """Whatever else the trained model needs before it can predict."""


class Contrastive(Objective):
    """InfoNCE on two views. Equal views would ace that loss, so a linear probe is scored."""

    name = "contrastive"
    needs_augmentation = True

    def extend(self, model: nn.Module, task: Task, output: object, count: int) -> nn.Module:
        return Probed(model, as_rows(output, count).shape[1], task.width)

    def users_part(self, model: Any) -> nn.Module:
        return model.encoder

    def epoch_of(self, samples: Samples) -> Samples:
        return self.unlabeled or samples

    def inputs(
        self, feed: Feed, augment: Augment, order: torch.Generator
    ) -> Callable[[Samples], Any]:
        return lambda part: (feed.view(part, augment), feed.view(part, augment))

    def loss(self, model: Any, task: Task, inputs: Any, targets: Tensor) -> Tensor:
        return info_nce(*map(model.project, inputs))

    def sample_losses(
        self,
        model: Any,
        task: Task,
        feed: Feed,
        part: Samples,
        augment: Augment,
        groups: Tensor,
        training: bool,
    ) -> Tensor:
        first, second = (model.project(feed.view(part, augment)) for _ in range(2))
        return info_nce(first, second, "none").view(2, -1).mean(0)

    def finish(self, model: Any, task: Task, feed: Feed, samples: Samples) -> None:
        with torch.no_grad():
            features = torch.cat([model.features(inputs) for inputs, _ in feed.once(samples)])
        model.fit_probe(features, feed.labels(samples), task.on(feed.device))


class SemiSupervised(Objective):
    """UDA: an augmented unlabeled sample must get the prediction that the clean one gets."""

    name = "semi_supervised"

    def inputs(
        self, feed: Feed, augment: Augment, order: torch.Generator
    ) -> Callable[[Samples], Any]:
        assert self.unlabeled is not None
        size = UNLABELED_FOR_EACH_LABELED * feed.batch_size
        others = replace(feed, batch_size=size).endless(self.unlabeled, order)

        def three_views(part: Samples) -> tuple[Any, Any, Any]:
            other = next(others).redrawn(order)
            return feed.view(part, augment), feed.view(other), feed.view(other, augment)

        return three_views

    def loss(self, model: Callable[..., Any], task: Task, inputs: Any, targets: Tensor) -> Tensor:
        labeled, clean, augmented = inputs
        # Autocast caches the weights that it casts, so a pass without gradients must come last.
        student = model(augmented)
        supervised = super().loss(model, task, labeled, targets)
        with torch.no_grad():
            teacher = model(clean)
        pair = (task.predictions(output, len(output)) for output in (student, teacher))
        return supervised + consistency(task, *pair)


OBJECTIVES: dict[str, type[Objective]] = {
    kind.name: kind for kind in (Objective, Contrastive, SemiSupervised)
}


def info_nce(first: Tensor, second: Tensor, reduction: str = "mean") -> Tensor:
    """Each of the 2N views must pick out its sample's other view from the other 2N - 1."""
    views = F.normalize(torch.cat([first, second]).float())
    likeness = (views @ views.T).float().fill_diagonal_(-torch.inf) / CONTRASTIVE_TEMPERATURE
    partners = torch.arange(len(views), device=views.device).roll(len(first))
    return F.cross_entropy(likeness, partners, reduction=reduction)


def consistency(task: Task, student: Tensor, teacher: Tensor) -> Tensor:
    """The cross-entropy to the teacher's sharpened prediction, where the teacher is confident."""
    if task.name == "regression":
        return F.mse_loss(student, teacher)
    sharpened = teacher / UDA_TEMPERATURE
    if task.name == "classes":
        losses = F.cross_entropy(student, sharpened.softmax(1), reduction="none")
        confidence = teacher.softmax(1).amax(1)
    else:
        losses = F.binary_cross_entropy_with_logits(student, sharpened.sigmoid(), reduction="none")
        confidence = teacher.abs().sigmoid()
    return (losses * (confidence > UDA_CONFIDENCE)).mean()
