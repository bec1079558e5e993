"""The test device catches what it should, allows what CUDA allows, and computes as the CPU does."""

import copy
import pickle

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from tests.device.backend import DEVICE, DeviceError

HOST = torch.arange(6.0).view(2, 3)
ROWS = torch.tensor([1, 0])

REFUSED = {
    "same device": {
        "add": lambda x: x + HOST,
        "add to the host": lambda x: HOST.clone().add_(x),
        "add to a number on the host": lambda x: torch.tensor(1.0).add_(x.sum()),
        "one value with a dimension": lambda x: x * torch.ones(1),
        "a number from the device": lambda x: HOST * x.sum(),
        "cat": lambda x: torch.cat([x, HOST]),
        "stack numbers": lambda x: torch.stack([x.sum(), HOST.sum()]),
        "mask": lambda x: x.masked_fill(HOST > 1, 0),
        "index_select": lambda x: x.index_select(0, ROWS),
        "index the host": lambda x: HOST[ROWS.to(DEVICE)],
        "put host values": lambda x: x.index_put_([ROWS], HOST),
        "linear": lambda x: nn.Linear(3, 1)(x),
        "convolution": lambda x: nn.Conv1d(2, 1, 1)(x),
        "class weights": lambda x: nn.CrossEntropyLoss(HOST[0])(x, ROWS.to(DEVICE)),
        "generator": lambda x: x.normal_(generator=torch.Generator()),
    },
    "float64": {
        "convert": lambda x: x.double(),
        "copy": lambda x: HOST.double().to(DEVICE),
        "make": lambda x: torch.zeros(1, dtype=torch.float64, device=DEVICE),
        "from an array": lambda x: torch.tensor(np.zeros(1), device=DEVICE),
        "accumulate": lambda x: x.sum(dtype=torch.float64),
    },
    "non_blocking": {
        "to the device": lambda x: HOST.to(DEVICE, non_blocking=True),
        "to the host": lambda x: x.to("cpu", non_blocking=True),
        "in place": lambda x: x.copy_(HOST, non_blocking=True),
    },
    "changes the type": {
        "to": lambda x: x.to("cpu", torch.float64),
        "like a tensor": lambda x: x.half().to(HOST),
        "assign": lambda x: HOST.long().copy_(x),
    },
}

ALLOWED = {
    "a number from the host": lambda x: torch.tensor(2.0) * x + 1,
    "fill with one": lambda x: x.masked_fill(x > 1, torch.tensor(9.0)),
    "host indices": lambda x: x[ROWS],
    "a host mask": lambda x: x[HOST > 1],
    "a list of indices": lambda x: x[:, [2, 0]],
    "put at host indices": lambda x: x.index_put_([ROWS], x + 1),
    "assign from the host": lambda x: x.copy_(HOST.long() + 1),
    "write through a view": lambda x: (x.T[1:, 0].neg_(), x)[1],
    "reshape in place": lambda x: x.unsqueeze_(0).transpose_(1, 2) + 1,
    "make": lambda x: torch.arange(3, device=x.device) + torch.tensor([1], device=x.device),
    "two steps to the host": lambda x: x.cpu().double().float().to(x.device),
    "pickle": lambda x: pickle.loads(pickle.dumps(x)),
}


@pytest.mark.parametrize(("cause", "name"), [(c, name) for c in REFUSED for name in REFUSED[c]])
def test_it_refuses(cause, name):
    with pytest.raises(DeviceError, match=cause):
        REFUSED[cause][name](HOST.to(DEVICE))


@pytest.mark.parametrize("read", [torch.Tensor.numpy, np.asarray])
def test_numpy_cannot_read_it(read):
    with pytest.raises(TypeError, match="to numpy"):
        read(HOST.to(DEVICE))


@pytest.mark.parametrize("name", ALLOWED)
def test_it_allows(name):
    result = ALLOWED[name](HOST.to(DEVICE))
    assert result.device == DEVICE
    assert_close(result.cpu(), ALLOWED[name](HOST.clone()))


def test_a_copy_shares_no_memory():
    host = HOST.clone()
    moved = host.to(DEVICE)
    host.zero_()
    moved.cpu().zero_()
    assert moved.tolist() == HOST.tolist()


def test_it_has_random_numbers_of_its_own():
    before = torch.get_rng_state()
    first, second = (torch.rand(4, device=DEVICE).tolist() for _ in range(2))
    assert first != second
    assert torch.equal(torch.get_rng_state(), before)
    generators = [torch.Generator(DEVICE).manual_seed(seed) for seed in (1, 1, 2)]
    one, same, other = (torch.rand(4, device=DEVICE, generator=g).tolist() for g in generators)
    assert one == same != other


def test_second_derivatives_and_running_statistics_are_the_cpus():
    def after_a_pass(model, images):
        loss = model(images).sin().sum()
        (slope,) = torch.autograd.grad(loss, model[0].weight, create_graph=True)
        slope.square().sum().backward()
        return model[0].weight.grad.cpu(), model[1].running_var.cpu()

    model, images = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2)), torch.rand(4, 1, 5, 5)
    moved = copy.deepcopy(model).to(DEVICE)
    assert_close(after_a_pass(moved, images.to(DEVICE)), after_a_pass(model, images))


def test_it_is_not_the_accelerator_that_pinning_and_loaders_use():
    accelerator = torch.accelerator.current_accelerator()
    assert accelerator is None or accelerator.type != DEVICE.type
