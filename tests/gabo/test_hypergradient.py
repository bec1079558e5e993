"""The reference is torch's own optimisers, stepped from nudged augmenters."""

import copy
from functools import partial

import pytest
import torch
from torch.nn.utils import parameters_to_vector, vector_to_parameters
from torch.optim import SGD, Adam, AdamW

from augforest.seeding import seeded
from augforest.training.config import TrainingConfig
from augforest.training.tasks import labels
from augforest_graph.gabo.augmenter import Augmenter, Shape
from augforest_graph.gabo.bilevel import Bilevel
from augforest_graph.gabo.experiment import graph_experiment
from augforest_graph.gabo.hooks import EmbeddingHook
from tests.gabo.toy import Net, evidence, fit, graphs, values

OPTIMIZERS = {
    "momentum": partial(SGD, lr=0.2, momentum=0.9, weight_decay=0.05, dampening=0.1),
    "nesterov": partial(SGD, lr=0.2, momentum=0.9, nesterov=True),
    "Adam": partial(Adam, lr=0.05, weight_decay=0.05),
    "default": None,
    "AdamW": partial(AdamW, lr=0.05, weight_decay=0.3),
}
CPU = torch.device("cpu")


class Watched(Bilevel):
    def after_step(self, optimization):
        pass


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize(
    ("generator", "transform", "encoder", "unrolled"),
    [("gin", "bias", "embed", 3), ("classic", "scale", "embed", 1), ("noise", "bias", None, 2)],
)
def test_it_matches_finite_differences(
    optimizer, generator, transform, encoder, unrolled, monkeypatch
):
    monkeypatch.setattr(labels, "as_rows", lambda output, count: output)  # stays float64
    data = graphs(40, categorical=encoder is not None)
    for graph in data:
        graph.x = graph.x if encoder else graph.x.double()
    options = {"device": "cpu", "progress": False}
    options |= {"batch_size": 8, "learning_rate": 0.05, "optimizer": OPTIMIZERS[optimizer]}
    experiment = graph_experiment(
        lambda: Net(encoder is not None).double(), data, None, TrainingConfig(**options)
    )
    trainer, clean = experiment.trainer, experiment.held_out
    shape = {"generator": generator, "transform": transform, "generator_layers": 2}
    original = Augmenter(Shape(**shape, width=8 if encoder else 3)).double()
    theta = parameters_to_vector(original.parameters()).detach()

    def train(nudge, measure):
        """Four steps, of which the last `unrolled` have the nudged augmenter."""
        model, augmenter = experiment.fresh_model(0).train(), copy.deepcopy(original)
        method = Watched(trainer, model, encoder, augmenter, clean, Adam, 4, unrolled)
        optimization = trainer.optimization(model, 10)
        batches = trainer.batches(experiment.train_set, None, 0)
        with seeded(0, CPU), EmbeddingHook(model, encoder, method.change):
            optimization.run([next(batches) for _ in range(4 - unrolled)], method)
            vector_to_parameters(theta + nudge, augmenter.parameters())
            optimization.run([next(batches) for _ in range(unrolled)], method)
            return measure(model, method)

    def slopes(model, method):
        before = values(model)
        found = parameters_to_vector(method.hypergradient(clean))
        assert values(model) == before
        assert model.training
        return found

    gradient = train(0, slopes)

    def loss(model, method):
        return trainer.objective.loss(model.eval(), trainer.task, trainer.loader.load(clean)).item()

    for _ in range(2):
        direction = torch.randn_like(theta)
        expected = (train(1e-6 * direction, loss) - train(-1e-6 * direction, loss)) / 2e-6
        assert abs(expected) > 1e-5
        assert (gradient @ direction).item() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("enabled", [True, False])
def test_it_turns_off_cudnn_alone_and_only_meanwhile(enabled, monkeypatch, request):
    cudnn, seen = torch.backends.cudnn, set()

    def make_model():
        model = Net()
        model.register_forward_pre_hook(lambda *_: seen.add(cudnn.enabled))
        return model

    expected = evidence(fit(epochs=1))
    monkeypatch.setattr(cudnn, "enabled", enabled)
    request.addfinalizer(partial(setattr, cudnn.conv, "fp32_precision", cudnn.conv.fp32_precision))
    cudnn.conv.fp32_precision = "ieee"
    assert evidence(fit(make_model=make_model, epochs=1)) == expected
    assert seen == {enabled, False}
    assert (cudnn.enabled, cudnn.conv.fp32_precision) == (enabled, "ieee")
