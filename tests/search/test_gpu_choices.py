"""What a fit decides for CUDA, with torch's answers about GPUs made up."""

from contextlib import nullcontext

import pytest
import torch

from augforest.search import dispatch, setup
from augforest_graph import GIN
from tests.graph.test_fit import rings
from tests.search.toy import bars, linear


@pytest.fixture
def rig_on_cuda(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(setup, "seeded", lambda *_: nullcontext())
    names = (
        "device pre_transform post_transform loss optimizer train_fn mixed_precision task domain"
    )
    options = dict.fromkeys(names.split()) | {"objective": "supervised", "progress": False}
    options |= {"batch_size": 8, "learning_rate": 0.1, "seed": 0}
    return lambda make_model, train: setup.build_rig(make_model, {"train": train}, {}, **options)


def test_graphs_train_in_float32_by_default_and_images_in_mixed_precision(rig_on_cuda):
    assert rig_on_cuda(linear, bars(16, 0)).trainer.mixed_precision
    assert not rig_on_cuda(lambda: GIN(3, 3), rings(16)).trainer.mixed_precision


@pytest.mark.parametrize(("chosen", "expected"), [(0, 2), (3, 3)])
def test_each_rank_takes_its_own_gpu(chosen, expected, rig_on_cuda, monkeypatch):
    monkeypatch.setattr(setup, "rank_and_count", lambda: (6, 8))
    monkeypatch.setattr(torch.cuda, "current_device", lambda: chosen)
    monkeypatch.setenv("LOCAL_RANK", "2")
    assert rig_on_cuda(linear, bars(16, 0)).trainer.feed.device == torch.device("cuda", expected)


def test_workers_share_out_the_gpus_and_one_without_any_says_how_to_ask(rig_on_cuda, monkeypatch):
    parcel = dispatch.packed(rig_on_cuda(linear, bars(16, 0)))
    assert dispatch.on_worker(parcel, 5, lambda rig: rig.trainer.feed.device.index) == 1
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(RuntimeError, match="num_gpus"):
        dispatch.on_worker(parcel, 0, bool)
