import os
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from augforest.jit.draws import normal

KERNEL = """
from augforest.jit.compiling import kernel
from toy.parts import amount

@kernel("i8")
def more(number):
    return number + amount()
"""
PRINT_RESULT_AND_HITS = "from toy import more; print(more(1), len(more.stats.cache_hits))"
HELPER = """
from augforest.jit.compiling import helper

@helper
def amount():
    return {}
"""


def test_a_kernel_is_read_from_disk_until_a_helper_in_another_file_changes(tmp_path):
    (package := tmp_path / "toy").mkdir()
    (package / "__init__.py").write_text(KERNEL)
    script = PRINT_RESULT_AND_HITS
    env, printed = os.environ | {"PYTHONPATH": str(tmp_path)}, []
    for amount in (1, 1, 20):
        (package / "parts.py").write_text(HELPER.format(amount))
        printed.append(subprocess.check_output([sys.executable, "-c", script], env=env).split())
    assert printed == [[b"2", b"0"], [b"2", b"1"], [b"21", b"0"]]


def test_neighbouring_counters_draw_independent_normal_numbers():
    with np.errstate(over="ignore"):
        draws = np.array([normal(counter) for counter in range(20_000)])
    assert stats.kstest(draws, "norm").pvalue > 0.001
    assert abs(np.corrcoef(draws[1:], draws[:-1])[0, 1]) < 0.03


FULL_DISK = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
"""


def test_a_kernel_works_whatever_happens_to_its_cache_and_with_jit_disabled(tmp_path):
    (package := tmp_path / "toy").mkdir()
    (package / "__init__.py").write_text(KERNEL)
    (package / "parts.py").write_text(HELPER.format(1))

    def result_and_cache_hits(before="", **variables):
        script = f"import numba\n{before}\n{PRINT_RESULT_AND_HITS}"
        env = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output([sys.executable, "-c", script], env=env | variables).split()

    if sys.platform != "win32":
        assert result_and_cache_hits(FULL_DISK) == [b"2", b"0"]
    assert result_and_cache_hits(NUMBA_DISABLE_JIT="1") == [b"2", b"0"]
    for suffix in ("nbi", "nbc"):
        (path,) = tmp_path.rglob(f"*.{suffix}")
        path.write_bytes(path.read_bytes()[:40])
        assert result_and_cache_hits() == [b"2", b"0"]
    assert result_and_cache_hits() == [b"2", b"1"]


WAIT_FOR_BOTH = """
import multiprocessing, augforest.jit.compiling
context = multiprocessing.get_context("fork")
barrier = context.Barrier(2)

def work():
    barrier.wait()
    from toy import more
    print(len(more.stats.cache_hits), flush=True)

for _ in range(2):
    context.Process(target=work).start()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_of_workers_that_start_together_only_one_compiles(tmp_path):
    (package := tmp_path / "toy").mkdir()
    (package / "__init__.py").write_text(KERNEL)
    (package / "parts.py").write_text(HELPER.format(1))
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    hits = subprocess.check_output([sys.executable, "-c", WAIT_FOR_BOTH], env=env)
    assert sorted(hits.split()) == [b"0", b"1"]
