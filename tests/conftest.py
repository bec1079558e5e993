import os

import pytest
import torch
from hypothesis import HealthCheck, settings

import augforest_graph.ops
import augforest_vision.ops

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("repeatable")


@pytest.fixture(autouse=True)
def _isolated():
    """Seed each test, and forget the ops that it registers and the threads that it sets."""
    torch.manual_seed(0)
    threads = torch.get_num_threads()
    registries = [
        (module.OPS, dict(module.OPS)) for module in (augforest_graph.ops, augforest_vision.ops)
    ]
    yield
    torch.set_num_threads(threads)
    for registry, before in registries:
        registry.clear()
        registry.update(before)
