"""A device that computes on the CPU, refuses what a real one would refuse, and counts the copies to and from it."""

import functools
from collections import Counter

import torch
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map

aten = torch.ops.aten
NAME = "simulated"
LACKING = {
    aten.take,
    aten.put_,
    aten.put,
    aten._sparse_coo_tensor_with_dims_and_tensors,
    aten.embedding_sparse_backward,
}
"""MPS lacks these, and float64."""
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
"""These take indices from the CPU, and copy them."""
READING = {aten._local_scalar_dense, aten.nonzero, aten.equal, aten.is_nonzero, aten._unique2, aten.masked_select}
"""The host must wait for the result of these, or for its size."""


DEVICE_KERNELS = torch.library.Library("aten", "IMPL")
copies = Counter()
"""Of those `sent` to the device without waiting, `sent_blocking`, and `read` from it."""


@functools.cache
def simulated_device():
    """This makes it the process's accelerator for good. Use it only inside a `Simulation`."""
    backend_registration._setup_privateuseone_for_python_backend(NAME, _Backend())
    # A tensor that is made from Python data passes by every dispatch mode.
    DEVICE_KERNELS.impl("empty_strided", _empty_strided, "PrivateUse1")
    DEVICE_KERNELS.impl("_copy_from", _copy_from, "PrivateUse1")
    return torch.device(NAME, 0)


def _empty_strided(size, stride, dtype=None, **options):
    return _wrapped(torch.empty_strided(size, stride, dtype=dtype))


def _copy_from(source, target, non_blocking=False):
    copies["sent_blocking"] += 1
    target.values_on_cpu.copy_(source)
    return target


class _Backend(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]

    def get_rng_state(self, device):
        return torch.get_rng_state()

    def set_rng_state(self, state, device):
        torch.set_rng_state(state)


class OnDevice(torch.Tensor):
    @staticmethod
    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=simulated_device(), **layout)
        tensor.values_on_cpu = values
        return tensor

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        raise RuntimeError("A simulated tensor was used outside its Simulation.")

    def __repr__(self):
        return f"OnDevice({self.values_on_cpu})"

    def untyped_storage(self):
        return self.values_on_cpu.untyped_storage()

    def data_ptr(self):
        return self.values_on_cpu.data_ptr()

    def tolist(self):
        return self.cpu().tolist()


class Simulation(TorchDispatchMode):
    """Inside it, tensors can be on the simulated device."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        has_device_input = any(isinstance(tensor, OnDevice) for tensor in tensors)
        target = kwargs.get("device")
        stays = has_device_input if target is None else target.type == NAME
        if not has_device_input and not stays:
            return operator(*args, **kwargs)
        self._check(operator, args, kwargs, tensors, stays)

        on_cpu = kwargs | ({} if target is None else {"device": torch.device("cpu")})
        own_args, own_kwargs = tree_map(_unwrapped, (args, on_cpu))
        result = operator(*own_args, **own_kwargs)
        if operator is aten.copy_.default:
            return args[0]
        if not stays:
            return result
        return return_and_correct_aliasing(operator, args, kwargs, tree_map(_wrapped, result))

    def _check(self, operator, args, kwargs, tensors, stays):
        kind = operator.overloadpacket
        if kind in LACKING:
            raise NotImplementedError(f"The device has no {kind}.")
        from_host = [tensor for tensor in tensors if not isinstance(tensor, OnDevice)]
        if kind in (aten._to_copy, aten.copy_):
            arrives = stays if kind is aten._to_copy else isinstance(args[0], OnDevice)
            if arrives and from_host:
                copies["sent" if kwargs.get("non_blocking") or args[2:] == (True,) else "sent_blocking"] += 1
            elif not arrives:
                copies["read"] += 1
        elif kind in READING:
            copies["read"] += 1
        elif kind in INDEXING and isinstance(args[0], OnDevice):
            copies["sent_blocking"] += len(from_host)
        elif any(tensor.ndim for tensor in from_host):
            raise RuntimeError(f"{operator} got tensors on two devices.")


def _unwrapped(value):
    return value.values_on_cpu if isinstance(value, OnDevice) else value


def _wrapped(value):
    if not isinstance(value, torch.Tensor):
        return value
    if value.dtype == torch.float64 or value.is_sparse:
        raise TypeError("The device has no float64 and no sparse tensors.")
    return OnDevice(value)
