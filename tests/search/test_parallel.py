import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

from augforest_vision import register_op
from tests.helpers import needs_cuda
from tests.search.toy import bars, evidence, fit

LOOPBACK_ONLY = ["unshare", "--map-root-user", "--net"]


def search(folder=None, **options):
    """With a user's op, dropout and batch norm. Each process leaves its number in `folder`."""

    def make_model():
        layers = [nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.Dropout(0.2), nn.Flatten()]
        model = nn.Sequential(*layers, nn.Linear(288, 4))
        if folder:
            model.register_forward_hook(lambda *_: Path(folder, str(os.getpid())).touch())
        return model

    register_op("mirror", lambda image: image.flip(-1))
    ops = ["mirror", "rotate", "gaussian_noise", "brightness", "contrast"]
    return evidence(fit(make_model, bars(64, 0, 0), bars(48, 1), ops=ops, **options))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_the_result_does_not_depend_on_n_jobs(device, tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    torch.set_num_threads(2)  # joblib would give its workers fewer
    before = os.environ.get("OMP_WAIT_POLICY"), torch.get_num_threads()
    assert search(tmp_path, n_jobs=2, device=device) == search(device=device)
    assert len(list(tmp_path.iterdir())) > 1
    assert (os.environ.get("OMP_WAIT_POLICY"), torch.get_num_threads()) == before


ON_RAY = """
import fcntl, socket, struct, sys
# A new network namespace starts with its loopback down.
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH14x", b"lo", 0x41))
import joblib, ray
from ray.util.joblib import register_ray
from tests.search.test_parallel import search

ray.init("local", num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1",
         object_store_memory=2**27)
register_ray()
with joblib.parallel_config(backend="ray", n_jobs=2):
    on_ray = search(sys.argv[1], max_depth=1)
assert on_ray == search(max_depth=1)
"""


def test_a_ray_cluster_gives_the_same_result(tmp_path):
    pytest.importorskip("ray")
    if not shutil.which("unshare") or subprocess.call([*LOOPBACK_ONLY, "true"]):
        pytest.skip("Ray looks for cloud services, so it runs only in a loopback-only namespace")
    root = str(Path(__file__).parents[2])
    environment = {**os.environ, "RAY_USAGE_STATS_ENABLED": "0", "PYTHONPATH": root}
    environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # listen on loopback alone
    environment["RAY_worker_niceness"] = "0"  # or a busy machine starves the workers
    command = [*LOOPBACK_ONLY, sys.executable, "-c", ON_RAY, tmp_path]
    subprocess.run(command, env=environment, check=True, timeout=200)
    assert len(list(tmp_path.iterdir())) > 1
