"""What a fit decides for CUDA, with torch's answers about GPUs made up."""

from contextlib import nullcontext

import pytest
import torch

from augforest.data.datasets import Datasets
from augforest.runtime import experiment, workers
from augforest.training import config
from augforest_graph import GIN
from tests.graph.test_fit import rings
from tests.search.toy import bars, linear


@pytest.fixture
def on_cuda(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(experiment, "seeded", lambda *_: nullcontext())
    return lambda make_model, train: experiment.prepare_experiment(
        make_model, Datasets({"train": train}, None, None), config.TrainingConfig(progress=False)
    )


def test_graphs_train_in_float32_by_default_and_images_in_mixed_precision(on_cuda):
    assert on_cuda(linear, bars(16, 0)).trainer.mixed_precision
    assert not on_cuda(lambda: GIN(3, 3), rings(16)).trainer.mixed_precision


@pytest.mark.parametrize(("chosen", "expected"), [(0, 2), (3, 3)])
def test_each_rank_takes_its_own_gpu(chosen, expected, on_cuda, monkeypatch):
    monkeypatch.setattr(config, "rank_and_count", lambda: (6, 8))
    monkeypatch.setattr(torch.cuda, "current_device", lambda: chosen)
    monkeypatch.setenv("LOCAL_RANK", "2")
    assert on_cuda(linear, bars(16, 0)).device == torch.device("cuda", expected)


def test_workers_share_out_the_gpus_and_one_without_any_says_how_to_ask(on_cuda, monkeypatch):
    parcel = workers.packed(on_cuda(linear, bars(16, 0)))
    assert workers.on_worker(parcel, 5, lambda own: own.device.index) == 1
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(RuntimeError, match="num_gpus"):
        workers.on_worker(parcel, 0, bool)
