"""Trains, predicts and exports on a second device that has CUDA's rules and the CPU's memory.

It runs as a process of its own, since a device cannot be unregistered. It prints, for each case,
the lines of oplearn at which a late training step would have made the host wait.
"""

import json
import sys
import traceback
import warnings

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

import oplearn
from oplearn.training.gradient import Gradient

_setup_privateuseone_for_python_backend("far")
FAR, aten, waits = torch.device("far", 0), torch.ops.aten, []
READS = (aten._local_scalar_dense, aten.nonzero, aten.equal, aten._linalg_eigh)
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)


class Far(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, near):
        layout = {"strides": near.stride(), "storage_offset": near.storage_offset()}
        far = cls._make_wrapper_subclass(cls, near.shape, dtype=near.dtype, device=FAR, **layout)
        far.near = near
        return far

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return emulate(operation, args, kwargs or {})


def emulate(operation, args, kwargs):
    tensors = [one for one in tree_leaves((args, kwargs)) if isinstance(one, torch.Tensor)]
    far, kind = [one for one in tensors if isinstance(one, Far)], operation.overloadpacket
    ends_far = kwargs["device"].type == "far" if kwargs.get("device") else bool(far)
    if not (far or ends_far):
        return operation(*args, **kwargs)
    mixed = bool(far) and any(one.ndim and not isinstance(one, Far) for one in tensors)
    if mixed and not (kind is aten.copy_ or (kind in INDEXING and isinstance(args[0], Far))):
        raise RuntimeError(f"{operation} got tensors on two devices")
    copies = kind is aten._to_copy and ends_far != bool(far) and not kwargs.get("non_blocking")
    if mixed or copies or kind in READS:
        ours = [frame for frame in traceback.extract_stack() if "oplearn" in frame.filename]
        waits.append(f"{ours[-1].name}: {ours[-1].line}" if ours else "")
    known = {id(getattr(one, "near", one)): one for one in tensors}
    args, kwargs = tree_map_only(Far, lambda one: one.near, (args, kwargs))
    found = operation(*args, **kwargs | ({"device": "cpu"} if kwargs.get("device") else {}))

    def placed(near):
        if operation._schema.is_mutable and id(near) in known:
            return known[id(near)]
        return Far(near) if ends_far else near

    return tree_map_only(torch.Tensor, placed, found)


class Operations(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return emulate(operation, args, kwargs or {})


class Constructors(TorchFunctionMode):
    """A tensor of Python's numbers is built on the host, and then copied."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.Tensor.new_tensor:
            like, function, args = args[0], torch.tensor, args[1:]
            kwargs = {"dtype": like.dtype, "device": like.device} | kwargs
        if function is torch.tensor and torch.device(kwargs.get("device") or "cpu").type == "far":
            return function(*args, **kwargs | {"device": "cpu"}).to(FAR)
        return function(*args, **kwargs)


def cases():
    random = np.random.default_rng(0)
    a, rate = random.normal(size=(2, 10, 8, 8)), random.uniform(1, 9, 10)
    mirrored = oplearn.Dataset({"a": a[0]}, {"u": np.tanh(a[0])}, symmetries=["flip x"])
    holed = np.where(np.eye(8), np.nan, a[1] * rate[:, None, None])
    uneven = oplearn.Grid(coordinates={"x": np.arange(8.0) ** 2})
    masked = oplearn.Dataset({"a": a[1], "rate": rate}, {"u": holed}, domain=uneven)
    in_time = oplearn.Dataset.trajectories({"u": a[0].cumsum(1)})
    yield "symmetries", mirrored, "fno", {}
    yield "mask and amplitudes", masked, "fno", {"amplitudes": True}
    yield "transformer", mirrored, "transformer", {}
    yield "stepper", in_time, "fno", {"history": 2, "unroll": 2, "noise": 0.01, "conserve": True}
    yield "recurrent", in_time, "rno", {}


def main():
    step, found = Gradient.__call__, {}

    def watched(self, share):
        waits.clear()
        loss = step(self, share)
        found[name] = list(waits)
        return loss

    Gradient.__call__ = watched
    for name, data, network, recipe in cases():  # noqa: B007
        options = {"epochs": 1, "batch_size": 5, "recipe": recipe | {"width": 8, "depth": 1}}
        with torch.autograd.set_multithreading_enabled(False), Operations(), Constructors():
            model = oplearn.fit(data, network=network, device="far", quiet=True, **options)
            there = model.evaluate(data).relative_l2["u"]
            model.save("model.safetensors")
            if data.symmetries:  # what export does first
                model.module().cpu()({"a": torch.tensor(data.inputs["a"])})
        here = oplearn.Surrogate.load("model.safetensors").evaluate(data).relative_l2["u"]
        np.testing.assert_allclose(there, here, rtol=1e-4)
    json.dump(found, sys.stdout)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
