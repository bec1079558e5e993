"""Who imports Numba and kornia, and when."""

import os
from pathlib import Path

import pytest

from augforest.jit import compiling
from augforest.policy import paths
from augforest_vision import checks
from augforest_vision.backends import draws, layouts
from augforest_vision.ops import color, filters, geometric, mixing
from tests.test_imports import modules_after_each

ON_A_DEVICE = """
import os, pickle, sys, torch, augforest, augforest_vision
from torch.utils.data import DataLoader
from torchvision.tv_tensors import Mask
os.environ["RANK"] = "1"
batch = torch.empty(64, 3, 16, 16, device="meta")
for name, options in (("trivialaugment", {}), ("photos_and_tiles", {"group": "grey"})):
    policy = pickle.loads(pickle.dumps(augforest.load(name)))
    policy(batch, Mask(batch[:, 0].long()), **options)
    policy(batch[0], **options)
# A grouper must read values, which the meta device has none of. Half precision goes the same way.
assert augforest_vision.ColourOrGrey()(torch.ones(3, 4, 4).half()) == ["grey"]
list(DataLoader([0], num_workers=1, multiprocessing_context="fork"))
assert "kornia" in sys.modules and "numba" not in sys.modules

def inherited_kernels(images):
    inherited = "numba" in sys.modules
    policy(images[0], group="grey")
    return inherited

options = {"collate_fn": inherited_kernels, "num_workers": 1, "multiprocessing_context": "fork"}
loader = DataLoader([torch.rand(3, 8, 8)], **options)
assert [*loader, *loader] == [False, True]
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_device_needs_no_kernel_and_workers_load_them_in_the_first_epoch_only():
    assert "numba" in modules_after_each(ON_A_DEVICE)[0]


@pytest.mark.parametrize(
    "module", [paths, checks, draws, layouts, color, filters, geometric, mixing]
)
def test_editing_plain_code_that_the_kernels_use_compiles_them_again(module):
    source = Path(module.__file__).read_bytes()
    assert compiling._HOLDS_COMPILED_CODE.search(source)
