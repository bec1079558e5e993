"""The user's loss, metric, optimiser and training function, and mixed precision."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from augforest import Node
from augforest.training.trainer import Trainer
from augforest_graph import GIN
from tests.graph.test_fit import rings
from tests.helpers import needs_cuda
from tests.search.toy import bars, fit, linear

ONE_SIDED = {"train": bars(64, 0, mirrored_share=0), "val": bars(200, 1)}


def accuracy(logits, targets):
    return (logits.argmax(1) == targets).double().mean()


def test_the_users_loss_trains_and_scores():
    """To a loss that is ten times another, AdamW's steps are the same."""
    plain, scaled = (
        fit(**ONE_SIDED, loss=lambda z, y, s=scale: s * F.cross_entropy(z, y)) for scale in (1, 10)
    )
    for step, other in zip(plain.report.steps, scaled.report.steps, strict=True):
        expected = [10 * candidate.loss for candidate in step.candidates]
        assert [candidate.loss for candidate in other.candidates] == pytest.approx(expected, 0.01)
    assert plain.report.steps != fit(**ONE_SIDED).report.steps


def test_the_users_metric_decides():
    policy = fit(**ONE_SIDED, metric=accuracy, max_depth=1)
    assert policy.root.op == "horizontal_flip"
    assert all(-1 <= candidate.loss <= 0 for candidate in policy.report.steps[-1].candidates)
    contrary = fit(**ONE_SIDED, metric=lambda z, y: -accuracy(z, y), max_depth=1)
    assert contrary.root.op != "horizontal_flip"


def test_the_users_optimiser_peaks_at_its_own_rate():
    rates = []

    def optimizer(parameters):
        made = torch.optim.Adagrad(parameters, lr=0.3)
        made.register_step_pre_hook(lambda own, *args: rates.append(own.param_groups[0]["lr"]))
        return made

    assert fit(**ONE_SIDED, optimizer=optimizer, epochs=20).root.op == "horizontal_flip"
    assert max(rates) == pytest.approx(0.3, 0.01)


@pytest.mark.filterwarnings("ignore")
def test_lightning_can_do_the_training():
    lightning = pytest.importorskip("lightning")

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = linear()

        def forward(self, images):
            return self.net(images)

        def training_step(self, batch):
            return F.cross_entropy(self(batch[0]), batch[1])

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 0.05)

    def train_fn(model, loader, epochs):
        lightning.Trainer(max_epochs=epochs, accelerator="cpu", barebones=True).fit(model, loader)

    assert fit(Module, **ONE_SIDED, train_fn=train_fn, epochs=20).root.op == "horizontal_flip"


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16])
def test_mixed_precision_runs_the_model_in_half_floats(device, half, monkeypatch):
    monkeypatch.setattr(Trainer, "_half_type", lambda self: half)
    types = set()

    def make_model():
        model = linear()
        # The checks before the search are in float32, on 8 samples.
        model.register_forward_hook(lambda m, _, z: types.add((m.training and len(z) > 8, z.dtype)))
        return model

    policy = fit(make_model, **ONE_SIDED, mixed_precision=True, device=device)
    assert policy.root.op == "horizontal_flip"
    assert {dtype for training, dtype in types if training} == {half}


@pytest.mark.parametrize("objective", ["supervised", "contrastive"])
def test_graph_models_run_in_mixed_precision(objective):
    options = {"ops": [Node("drop_nodes", 0.2)], "epochs": 2, "objective": objective}
    policy = fit(lambda: GIN(3, 3), rings(30), mixed_precision=True, **options)
    assert all(0 < candidate.loss < 10 for candidate in policy.report.steps[1].candidates)


def test_a_lazy_model_works():
    policy = fit(lambda: nn.Sequential(nn.Flatten(), nn.LazyLinear(4)), **ONE_SIDED)
    assert policy.root.op == "horizontal_flip"
