"""Streams differ between workers, epochs and ranks, and repeat under one seed."""

import pickle

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from augforest import Node, sequence
from augforest.policy.uniforms import Uniforms
from augforest_vision import TreeTransform
from examples.small_protocol import Transformed
from tests.helpers import photo

TREE = sequence(Node("rotate", (-90, 90)), Node("gaussian_noise"), Node("sample_pairing"))


def two_epochs(loader, seed):
    torch.manual_seed(seed)
    return torch.cat([images for _ in range(2) for images, _ in loader])


@pytest.mark.parametrize("workers", [0, 2])
def test_loader_streams_differ_and_repeat(workers):
    policy = TreeTransform(TREE)
    policy(photo(500, 500).repeat(4, 1, 1, 1))  # Threads have run when the workers fork.
    loader = DataLoader(Transformed([(photo(300, 300), 0)] * 4, policy), 2, num_workers=workers)
    images = two_epochs(loader, seed=1)
    assert len({image.numpy().tobytes() for image in images}) == 8
    assert torch.equal(images, two_epochs(loader, seed=1))
    assert not torch.equal(images, two_epochs(loader, seed=2))


def test_spawned_persistent_workers_differ_by_worker_and_epoch():
    dataset = Transformed([(photo(), 0)] * 4, TreeTransform(Node("rotate", (-90, 90))))
    loader = DataLoader(
        dataset, 2, num_workers=2, multiprocessing_context="spawn", persistent_workers=True
    )
    assert len(two_epochs(loader, seed=1).unique(dim=0)) == 8


def test_ranks_that_share_a_seed_draw_unrelated_uniforms(monkeypatch):
    def draws(source):
        torch.manual_seed(0)
        return source.one()[0].copy()

    source, streams, shipped = Uniforms(5000), [], []
    for rank in range(3):
        with monkeypatch.context() as patch:
            patch.setattr(torch.distributed, "is_initialized", lambda: True)
            patch.setattr(torch.distributed, "get_rank", lambda rank=rank: rank)
            streams.append(draws(source))
            shipped.append(pickle.dumps(source))
    assert abs(np.corrcoef(streams) - np.eye(3)).max() < 0.05
    assert np.mean(streams, axis=1) == pytest.approx([0.5] * 3, abs=0.02)
    # A spawned worker has no process group, and still draws as its rank.
    assert np.array_equal(draws(pickle.loads(shipped[2])), streams[2])
    monkeypatch.setenv("RANK", "1")
    assert np.array_equal(draws(Uniforms(5000)), streams[1])
