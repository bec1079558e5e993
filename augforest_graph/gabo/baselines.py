"""What GABO is measured against: plain training, uniform noise and FLAG."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, Unpack

import torch
from torch import Tensor, nn

from augforest.arguments import check_choice
from augforest.data.batches import Batch
from augforest.training.config import BasicOptions, TrainingConfig
from augforest.training.optimization import Optimization
from augforest_graph.gabo.early_stopping import EarlyStopping
from augforest_graph.gabo.experiment import graph_experiment, sample_embeddings
from augforest_graph.gabo.method import EmbeddingMethod
from augforest_graph.gabo.report import GaboReport

BaselineName: TypeAlias = Literal["plain", "noise", "flag"]

FLAG_PASSES = 3
_STRENGTHS = {"plain": 0.0, "noise": 1.0, "flag": 0.01}


class Baseline(NamedTuple):
    model: nn.Module
    report: GaboReport


class UniformNoise(EmbeddingMethod):
    def __init__(self, encoder: str | None, strength: float) -> None:
        super().__init__(encoder)
        self._strength = strength

    def change(self, embeddings: Tensor, graphs: Any) -> Tensor:
        self._record_norm(phi := self._draw(embeddings))
        return embeddings + phi

    def _draw(self, like: Tensor) -> Tensor:
        return torch.empty_like(like).uniform_(-self._strength, self._strength)


class Flag(UniformNoise):
    """Kong et al. (2020): several passes a step. After each, the noise moves to raise the loss."""

    _phi: Tensor | None = None

    def change(self, embeddings: Tensor, graphs: Any) -> Tensor:
        if self._phi is None:
            self._phi = self._draw(embeddings).requires_grad_()
        self._record_norm(self._phi)
        return embeddings + self._phi

    def gradients(self, optimization: Optimization, batch: Batch) -> None:
        for _ in range(FLAG_PASSES):
            optimization.backward(batch.with_cloned_inputs(), 1 / FLAG_PASSES)
            if self._phi is not None and self._phi.grad is not None:
                moved = self._phi.detach() + self._strength * self._phi.grad.sign()
                self._phi = moved.requires_grad_()
        self._phi = None


def fit_baseline(
    make_model: Callable[[], nn.Module],
    train: Any,
    val: Any = None,
    *,
    method: BaselineName = "plain",
    strength: float | None = None,
    encoder: str | None = None,
    patience: int | None = 30,
    rate_drops: Sequence[int] = (),
    seed: int = 0,
    **options: Unpack[BasicOptions],
) -> Baseline:
    """Train a classifier as `fit_gabo` does, but on all of `train`, and with no learned augmenter.

    Args:
        method: `"plain"`; `"noise"`, which is uniform; or `"flag"`, which is adversarial.
        strength: The bound of the noise, 1 by default; or FLAG's step, 0.01 by default.

    Returns:
        The best epoch's `.model`, and a `.report`.
    """
    check_choice("method", method, _STRENGTHS)
    if strength is not None and (method == "plain" or not 0 < strength < math.inf):
        raise ValueError("strength must be a positive number, with method='noise' or 'flag'")
    strength = _STRENGTHS[method] if strength is None else strength
    stopping = EarlyStopping(patience, rate_drops)
    config = TrainingConfig.of(fit_baseline, options, seed=seed)
    experiment = graph_experiment(make_model, train, val, config)
    model = experiment.fresh_model(config.seed).to(experiment.device)
    hook = EmbeddingMethod(encoder)
    if method != "plain":
        sample_embeddings(experiment, model, encoder)  # for its checks
        hook = (Flag if method == "flag" else UniformNoise)(encoder, strength)
    settings = {"method": method, "strength": strength}
    report = stopping.train("fit_baseline", experiment, model, hook, settings)
    report.warn_if_not_learned()
    return Baseline(model, report)
