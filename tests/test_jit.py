import os
import subprocess
import sys

import numpy as np
from scipy import stats

from augforest.jit.draws import normal

KERNEL = """
from augforest.jit.compiling import kernel
from toy.parts import amount

@kernel("i8")
def more(number):
    return number + amount()
"""
HELPER = """
from augforest.jit.compiling import helper

@helper
def amount():
    return {}
"""


def test_a_kernel_is_read_from_disk_until_a_helper_in_another_file_changes(tmp_path):
    (package := tmp_path / "toy").mkdir()
    (package / "__init__.py").write_text(KERNEL)
    script = "from toy import more; print(more(1), len(more.stats.cache_hits))"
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
