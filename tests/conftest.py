import os

import pytest
import torch
from hypothesis import HealthCheck, settings

import augforest_graph.ops
import augforest_vision.ops
from augforest.training.tasks import TASKS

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
    """Seed each test, and forget the ops, tasks and number of threads that it sets."""
    torch.manual_seed(0)
    threads = torch.get_num_threads()
    tables = augforest_graph.ops.OPS, augforest_vision.ops.OPS, augforest_vision.ops.BUILT_IN, TASKS
    registries = [(table, dict(table)) for table in tables]
    yield
    torch.set_num_threads(threads)
    for registry, before in registries:
        registry.clear()
        registry.update(before)
