"""What a search can do with the user's model and data, and the count of what that cost."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from augforest.domains import Domain
from augforest.policy.node import Node
from augforest.search.progress import Progress
from augforest.training.loop import Trainer
from augforest.training.samples import Samples
from augforest.training.seeding import derive_seed, seeded


@dataclass
class Workbench:
    make_model: Callable[[], nn.Module]
    domain: Domain
    trainer: Trainer
    train_set: Samples
    val_set: Samples
    epochs: int
    learning_rate: float
    seed: int
    progress: Progress
    epochs_trained: int = 0
    validation_passes: int = 0

    def expect(self, epochs: int, validation_passes: int) -> None:
        """Tell the progress bar how much work is left at most."""
        self.progress.expect(epochs * len(self.train_set), validation_passes * len(self.val_set))

    def train_fresh(self, tree: Node, epochs: int) -> nn.Module:
        """A model trained from scratch, always from the same initial weights."""
        with seeded(derive_seed(self.seed, "model"), self.trainer.device):
            made = self.make_model()
        if not isinstance(made, nn.Module):
            raise TypeError(f"make_model() must return an nn.Module, not {type(made).__name__}")
        if not any(parameter.requires_grad for parameter in made.parameters()):
            raise ValueError(
                "make_model() returned a model with nothing to train; unfreeze a layer"
            )
        model = self.train_further(made, tree, epochs, self.learning_rate, "fresh")
        if not all(parameter.isfinite().all() for parameter in model.parameters()):
            raise RuntimeError(
                f"training diverged; pass a learning_rate below {self.learning_rate:g}, "
                "and check that the model's output is finite"
            )
        return model

    def train_further(
        self, model: nn.Module, tree: Node, epochs: int, learning_rate: float, run: object
    ) -> nn.Module:
        """A trained copy. Calls that name the same `run` see the same batches."""
        # Fresh models are copied too: a factory may share a backbone with its owner.
        trained = copy.deepcopy(model).to(self.trainer.device)
        self.trainer.train(
            trained,
            self.train_set,
            self._transform(tree),
            epochs=epochs,
            learning_rate=learning_rate,
            seed=derive_seed(self.seed, "train", run),
        )
        self.epochs_trained += epochs
        return trained

    def predict(self, model: nn.Module, tree: Node) -> Tensor:
        """Predictions for the validation set, augmented from the same seed for every tree."""
        self.validation_passes += 1
        seed = derive_seed(self.seed, "validate")
        return self.trainer.predict(model, self.val_set, self._transform(tree), seed=seed)

    def change(self, tree: Node) -> float:
        """How much a tree changes a batch of the validation set."""
        batch, _ = next(self.val_set.batches(self.trainer.batch_size, self.trainer.device))
        with seeded(derive_seed(self.seed, "change"), self.trainer.device):
            return self.domain.change(batch, self._transform(tree)(batch))

    def _transform(self, tree: Node) -> Any:
        return self.domain.transform(tree)
