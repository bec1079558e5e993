"""What GABO is measured against: plain training, uniform noise and FLAG."""

import math
import os
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import torch
from torch import Tensor, nn

from augforest.search.progress import Progress
from augforest.training.descent import Descent
from augforest.training.loop import MakeOptimizer
from augforest.training.scoring import Metric
from augforest.training.tasks import Loss, TaskName
from augforest_graph.gabo.epochs import Course
from augforest_graph.gabo.method import Method
from augforest_graph.gabo.report import GaboReport
from augforest_graph.gabo.setup import graph_rig, sample_embeddings

BaselineName: TypeAlias = Literal["plain", "noise", "flag"]

FLAG_PASSES = 3
_STRENGTHS = {"plain": 0.0, "noise": 1.0, "flag": 0.01}


class Baseline(NamedTuple):
    model: nn.Module
    report: GaboReport


class UniformNoise(Method):
    def __init__(self, strength: float) -> None:
        super().__init__()
        self._strength = strength

    def change(self, embeddings: Tensor, graphs: Any) -> Tensor:
        self._note(phi := self._draw(embeddings))
        return embeddings + phi

    def _draw(self, like: Tensor) -> Tensor:
        return torch.empty_like(like).uniform_(-self._strength, self._strength)


class Flag(UniformNoise):
    """Kong et al. (2020): several passes a step, between which the noise climbs the loss."""

    _phi: Tensor | None = None

    def change(self, embeddings: Tensor, graphs: Any) -> Tensor:
        if self._phi is None:
            self._phi = self._draw(embeddings).requires_grad_()
        self._note(self._phi)
        return embeddings + self._phi

    def gradients(self, descent: Descent, inputs: Any, targets: Tensor) -> None:
        for _ in range(FLAG_PASSES):
            descent.backward(inputs.clone(), targets, 1 / FLAG_PASSES)
            if self._phi is not None and self._phi.grad is not None:
                climbed = self._phi.detach() + self._strength * self._phi.grad.sign()
                self._phi = climbed.requires_grad_()
        self._phi = None


def fit_baseline(
    make_model: Callable[[], nn.Module],
    train: Any,
    val: Any = None,
    *,
    method: BaselineName = "plain",
    strength: float | None = None,
    encoder: str | None = None,
    epochs: int = 40,
    patience: int | None = 30,
    rate_drops: Sequence[int] = (),
    batch_size: int = 100,
    learning_rate: float = 6e-3,
    seed: int = 0,
    device: str | torch.device | None = None,
    progress: bool = True,
    checkpoint: str | os.PathLike[str] | None = None,
    pre_transform: Callable[[Any], Any] | None = None,
    loss: Loss | None = None,
    metric: Metric | None = None,
    optimizer: MakeOptimizer | None = None,
    task: TaskName | None = None,
) -> Baseline:
    """Train a classifier as `fit_gabo` does, but on all of `train`, and with no learned augmenter.

    Args:
        method: `"plain"`; `"noise"`, which is uniform; or `"flag"`, which is adversarial.
        strength: The bound of the noise, 1 by default; or FLAG's step, 0.01 by default.

    Returns:
        The best epoch's `.model`, and a `.report`.
    """
    if method not in get_args(BaselineName):
        raise ValueError(f"method must be one of {list(get_args(BaselineName))}, not {method!r}")
    if strength is not None and (method == "plain" or not 0 < strength < math.inf):
        raise ValueError("strength must be a positive number, with method='noise' or 'flag'")
    strength = _STRENGTHS[method] if strength is None else strength
    course = Course(epochs, patience, rate_drops, metric, seed)
    rig = graph_rig(
        *(make_model, train, val, course.seed),
        batch_size=batch_size,
        learning_rate=learning_rate,
        device=device,
        progress=progress,
        pre_transform=pre_transform,
        loss=loss,
        optimizer=optimizer,
        task=task,
    )
    model = rig.fresh_model(course.seed).to(rig.trainer.feed.device)
    plugin = Method()
    if method != "plain":
        sample_embeddings(rig, model, encoder)  # for its checks
        plugin = (Flag if method == "flag" else UniformNoise)(strength)
    with Progress("fit_baseline", progress) as bar:
        settings = {"method": method, "strength": strength}
        return Baseline(model, course.run(rig, model, plugin, encoder, checkpoint, bar, settings))
