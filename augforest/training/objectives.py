"""What a model is trained to do. Whichever it is, the trained model predicts the targets."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, TypeAlias

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from augforest.data.batches import Augment, Batch, BatchLoader
from augforest.data.samples import Samples
from augforest.training.probe import EncoderWithHeads
from augforest.training.tasks.base import Task
from augforest.training.tasks.labels import as_rows

ObjectiveName: TypeAlias = Literal["supervised", "contrastive", "semi_supervised"]
BatchMaker: TypeAlias = Callable[[Samples], Batch]

LABEL_SMOOTHING = 0.1
CONTRASTIVE_TEMPERATURE = 0.2
UNLABELED_FOR_EACH_LABELED = 2


@dataclass(frozen=True)
class Objective:
    """Supervised learning, which the other objectives depart from."""

    name: ClassVar[ObjectiveName] = "supervised"
    # Whether training without any augmentation would defeat the objective.
    needs_augmentation: ClassVar[bool] = False

    unlabeled: Samples | None = None

    def extend(self, model: nn.Module, task: Task, batch: Batch) -> nn.Module:
        """The model to train, once the user's has been checked on a batch."""
        task.predict(model, batch.inputs, len(batch.targets))
        return model

    def users_part(self, model: nn.Module) -> nn.Module:
        return model

    def epoch_of(self, samples: Samples) -> Samples:
        """The samples that an epoch goes through, given the training set."""
        return samples

    def batch_maker(
        self, loader: BatchLoader, augment: Augment, order: torch.Generator
    ) -> BatchMaker:
        """A function from some samples to what `loss` takes."""
        return lambda part: loader.load(part, augment)

    def loss(self, model: Callable[..., Any], task: Task, batch: Batch) -> Tensor:
        predictions = task.predict(model, batch.inputs, len(batch.targets))
        return task.loss(predictions, batch.targets, LABEL_SMOOTHING)

    def sample_losses(
        self, model: Any, task: Task, view: Callable[[], Batch], groups: Tensor, training: bool
    ) -> Tensor:
        """The terms of the loss that a forest's weights apply to. `view()` loads the samples."""
        inputs, targets = view()
        predictions = task.predict(model, inputs, len(targets))
        if task.own_loss is None:
            return task.sample_losses(predictions, targets, LABEL_SMOOTHING * training)
        # The user's loss gives only a mean, so each sample has that of its group.
        masks = (groups == group for group in groups.unique())
        return torch.stack([m * task.own_loss(predictions[m], targets[m]) for m in masks]).sum(0)

    def finish(self, model: nn.Module, task: Task, loader: BatchLoader, samples: Samples) -> None:
        """Whatever else the trained model needs before it can predict."""


class Contrastive(Objective):
    """InfoNCE on two views. That loss is lowest for equal views, so a linear probe is scored."""

    name = "contrastive"
    needs_augmentation = True

    def extend(self, model: nn.Module, task: Task, batch: Batch) -> nn.Module:
        features = as_rows(model(batch.inputs), len(batch.targets))
        return EncoderWithHeads(model, features.shape[1], task.shape[0])

    def users_part(self, model: Any) -> nn.Module:
        return model.encoder

    def epoch_of(self, samples: Samples) -> Samples:
        return self.unlabeled or samples

    def batch_maker(
        self, loader: BatchLoader, augment: Augment, order: torch.Generator
    ) -> BatchMaker:
        def two_views(part: Samples) -> Batch:
            first, second = loader.load(part, augment), loader.load(part, augment)
            return Batch((first.inputs, second.inputs), first.targets)

        return two_views

    def loss(self, model: Any, task: Task, batch: Batch) -> Tensor:
        return info_nce(*map(model.project, batch.inputs))

    def sample_losses(
        self, model: Any, task: Task, view: Callable[[], Batch], groups: Tensor, training: bool
    ) -> Tensor:
        first, second = (model.project(view().inputs) for _ in range(2))
        return info_nce(first, second, "none").view(2, -1).mean(0)

    def finish(self, model: Any, task: Task, loader: BatchLoader, samples: Samples) -> None:
        with torch.no_grad():
            parts = [model.features(loader.load(part).inputs) for part in loader.in_order(samples)]
        targets = task.collate(samples.targets).to(loader.device)
        model.fit_probe(torch.cat(parts), targets, task.on(loader.device))


class SemiSupervised(Objective):
    """UDA: an augmented unlabeled sample must get the prediction that the clean one gets."""

    name = "semi_supervised"

    def batch_maker(
        self, loader: BatchLoader, augment: Augment, order: torch.Generator
    ) -> BatchMaker:
        assert self.unlabeled is not None
        size = UNLABELED_FOR_EACH_LABELED * loader.batch_size
        others = replace(loader, batch_size=size).shuffled(self.unlabeled, None, order)

        def three_views(part: Samples) -> Batch:
            other, labeled = next(others).redrawn(order), loader.load(part, augment)
            clean, augmented = loader.load(other), loader.load(other, augment)
            return Batch((labeled.inputs, clean.inputs, augmented.inputs), labeled.targets)

        return three_views

    def loss(self, model: Callable[..., Any], task: Task, batch: Batch) -> Tensor:
        labeled, clean, augmented = batch.inputs
        # Autocast caches the weights that it casts, so a pass without gradients must come last.
        student = task.predict(model, augmented)
        supervised = super().loss(model, task, Batch(labeled, batch.targets))
        with torch.no_grad():
            teacher = task.predict(model, clean)
        return supervised + task.consistency(student, teacher)


OBJECTIVES: dict[str, type[Objective]] = {
    kind.name: kind for kind in (Objective, Contrastive, SemiSupervised)
}


def info_nce(first: Tensor, second: Tensor, reduction: str = "mean") -> Tensor:
    """Each of the 2N views must pick out its sample's other view from the other 2N - 1."""
    views = F.normalize(torch.cat([first, second]).float())
    similarity = (views @ views.T).float().fill_diagonal_(-torch.inf) / CONTRASTIVE_TEMPERATURE
    partners = torch.arange(len(views), device=views.device).roll(len(first))
    return F.cross_entropy(similarity, partners, reduction=reduction)
