"""A device for tests. It holds real values, and refuses what CUDA refuses or MPS gets wrong.

It is a backend for torch's "lazy" device type, which has no kernels until someone registers them.
Unlike "privateuseone", that type never becomes the process's accelerator and starts no autograd
threads, so other tests cannot tell that it is there. Its tensors are plain ones, which a
torchvision `Mask` can wrap. Each storage carries host memory, on which the CPU's kernels run.
"""

from contextlib import nullcontext
from importlib import import_module
from numbers import Number
from types import SimpleNamespace
from weakref import WeakValueDictionary

import torch
from torch import Tensor

aten = torch.ops.aten

DEVICE = torch.device("lazy", 0)

_CPU_KERNEL = torch.DispatchKeySet(torch.DispatchKey.CPU)
_HostGenerator = torch.Generator
_DEFAULT_GENERATOR = torch.Generator()
# By the address of their state, since a kernel is handed a new Python object.
_GENERATORS = WeakValueDictionary()
# The ops that take index tensors from the host.
_INDEXING = {aten.index, aten.index_put_, aten._index_put_impl_}
# Those that take a host tensor with no dimensions for a number, as pointwise ops do.
_FILLING = {aten.fill_, aten.masked_fill_, aten.index_fill_, aten.floor_divide, *_INDEXING}


class DeviceError(BaseException):
    """No `Exception`, so that code that skips a failing op or trial cannot hide it."""


def install(monkeypatch):
    """Add the parts of a device that torch keeps outside the kernels."""
    module = SimpleNamespace(
        get_rng_state=lambda device: _DEFAULT_GENERATOR.get_state(),
        set_rng_state=lambda state, device: _DEFAULT_GENERATOR.set_state(state),
    )
    autocast, reduce = torch.autocast, Tensor._reduce_ex_internal
    optimizer = import_module("torch.optim.optimizer")
    fused = optimizer._get_fused_kernels_supported_devices()

    def autocast_or_nothing(device_type, *args, **kwargs):
        return nullcontext() if _is_ours(device_type) else autocast(device_type, *args, **kwargs)

    def reduce_through_host(tensor, protocol):
        ours = tensor.device == DEVICE
        return (_on_device, (tensor.detach().cpu(),)) if ours else reduce(tensor, protocol)

    monkeypatch.setattr(torch, DEVICE.type, module, raising=False)
    monkeypatch.setattr(torch, "Generator", _Generator)
    monkeypatch.setattr(torch, "autocast", autocast_or_nothing)
    monkeypatch.setattr(Tensor, "_reduce_ex_internal", reduce_through_host)
    monkeypatch.setattr(
        optimizer, "_get_fused_kernels_supported_devices", lambda: [*fused, DEVICE.type]
    )
    _DEFAULT_GENERATOR.manual_seed(0)


class _Generator(_HostGenerator):
    def __new__(cls, device="cpu"):
        if not _is_ours(device):
            return _HostGenerator(device)
        generator = super().__new__(cls)
        _GENERATORS[generator._cdata] = generator
        return generator


class _Empty(Tensor):
    """Only a subclass with this method can be made on a device that has no allocator."""

    @classmethod
    def __torch_dispatch__(cls, *_):
        raise NotImplementedError


def _is_ours(device):
    return torch.device(device).type == DEVICE.type


def _on_device(host):
    if host.dtype is torch.float64:
        raise DeviceError("MPS has no float64")
    layout = host.shape, host.stride(), host.storage_offset()
    memory = host.untyped_storage()
    empty = Tensor._make_wrapper_subclass(
        _Empty, *layout, dtype=host.dtype, device=DEVICE, storage_size=memory.nbytes()
    )
    tensor = aten.as_strided.default.redispatch(_CPU_KERNEL, empty, *layout)
    storage = tensor.untyped_storage()
    # safetensors tells storages apart by their addresses.
    storage.host_memory, storage.data_ptr = memory, memory.data_ptr
    return tensor


def _on_host(tensor):
    if tensor.device != DEVICE:
        return tensor
    memory = tensor.untyped_storage().host_memory
    host = torch.empty(0, dtype=tensor.dtype, device="cpu")
    return host.set_(memory, tensor.storage_offset(), tensor.shape, tensor.stride())


def _map(function, value):
    """Replace each tensor. torch's pytree would take longer than the kernels."""
    if isinstance(value, list | tuple):
        return type(value)([_map(function, item) for item in value])
    return function(value) if isinstance(value, Tensor) else value


def _check_devices(op, args, kwargs):
    packet = op.overloadpacket
    if packet in _INDEXING and args[0].device == DEVICE:
        args = args[0], *args[2:]
    takes_numbers = packet in _FILLING or torch.Tag.pointwise in op.tags
    written = kwargs.get("out", args[0] if packet.__name__.endswith("_") else None)

    def check(tensor):
        if tensor.device != DEVICE and (tensor.ndim or not takes_numbers or tensor is written):
            raise DeviceError(f"{op} expected all tensors to be on the same device")

    _map(check, [*args, *kwargs.values()])
    for value in (*args, *kwargs.values()):
        if isinstance(value, _HostGenerator) and value._cdata not in _GENERATORS:
            raise DeviceError(f"{op} expected a generator on the same device")


def _run(op, *args, **kwargs):
    if op.is_view:
        return op.redispatch(_CPU_KERNEL, *args, **kwargs)
    _check_devices(op, args, kwargs)
    is_random = torch.Tag.nondeterministic_seeded in op.tags
    if op._overloadname == "Tensor" and isinstance(args[-1], Number):
        op = op.overloadpacket  # The dispatcher hands over a number where it had a tensor.
    originals = {}

    def to_host(tensor):
        host = _on_host(tensor)
        originals[id(host)] = tensor
        return host

    def to_device(host):
        if (original := originals.get(id(host))) is None:
            return _on_device(host)
        if original.shape != host.shape:  # An `out` argument is resized.
            original.data = _on_device(host)
        return original

    args = _map(to_host, args)
    kwargs = {name: "cpu" if name == "device" else _map(to_host, v) for name, v in kwargs.items()}
    if not is_random:
        return _map(to_device, op(*args, **kwargs))
    with torch.random.fork_rng([]):  # The device's draws leave the host's stream alone.
        torch.set_rng_state(_DEFAULT_GENERATOR.get_state())
        result = op(*args, **kwargs)
        _DEFAULT_GENERATOR.set_state(torch.get_rng_state())
    return _map(to_device, result)


def _copy(target, source, non_blocking=False):
    if non_blocking and target.device != source.device:
        raise DeviceError("on MPS, a non_blocking copy may be read too early or too late")
    if target.is_cpu and target.dtype != source.dtype:
        raise DeviceError("on MPS, a copy to the host that also changes the type may give zeros")
    _on_host(target).copy_(_on_host(source))
    return target


_KERNELS = torch.library.Library("aten", "IMPL")
_KERNELS.impl("copy_", _copy, "Lazy")
# torch's generic kernels for these would ask for one of the backend's own.
for _op in (aten.convolution.default, aten.convolution_backward.default):
    _KERNELS.impl(_op, lambda *args, _op=_op: _run(_op, *args), "Lazy")
_FALLBACK = torch.library.Library("_", "IMPL")
_FALLBACK.fallback(_run, "Lazy")
