"""Finds the compiled kernels, and calls them."""

import ctypes
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.util import find_spec
from itertools import cycle
from math import gcd, prod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

VECTOR_BYTES = (64, 32)
LINE_BYTES = 64
HUGE_FROM = 2**20  # numbers
_TYPES = {torch.float32: "float", torch.float64: "double"}

_wanted = ContextVar("kernels", default=True)


def lanes_for(channels: Iterable[int], dtype: torch.dtype = torch.float32) -> int:
    """Return the longest vector that this processor has and that divides each count, or 0."""
    common, lengths = gcd(*channels), (size // dtype.itemsize for size in _supported())
    return next((lanes for lanes in lengths if common % lanes == 0), 0)


def missing_note() -> str:
    """Say why the kernels cannot run on this machine. Empty if they can, or are not wanted."""
    if _supported() or os.environ.get("OPLEARN_KERNEL") == "0":
        return ""
    cause = "need a processor with AVX2" if _library() else "were not built, or do not load"
    remedy = "" if _library() else " Install oplearn again where GCC and OpenMP are present."
    return f"The fast CPU kernels {cause}, so training is 2 to 4 times slower.{remedy}"


def usable(*tensors: Tensor) -> bool:
    """Tell whether the kernels are wanted, and these are memory of one type that nothing traces."""
    return (
        not (torch.compiler.is_compiling() or torch.jit.is_tracing())
        and not (torch.is_autocast_enabled("cpu") or torch._C._are_functorch_transforms_active())
        and forward_ad._current_level < 0
        and all(type(t) in (Tensor, nn.Parameter) and t.numel() > 0 for t in tensors)
        and tensors[0].dtype in _TYPES
        and all(t.is_cpu and t.dtype == tensors[0].dtype for t in tensors)
        and _wanted.get()
        and os.environ.get("OPLEARN_KERNEL") != "0"
    )


@contextmanager
def without_kernels() -> Iterator[None]:
    """Make the networks take PyTorch's path in this thread."""
    token = _wanted.set(False)
    try:
        yield
    finally:
        _wanted.reset(token)


def is_plain(module: nn.Module) -> bool:
    """Tell whether a module computes what its class says, with no hooks."""
    hooks = module._forward_hooks or module._forward_pre_hooks or module._backward_hooks
    return not hooks and "forward" not in vars(module)


def structure(*groups: str) -> type[ctypes.Structure]:
    """Return a C struct from groups of names, which are in turn 64-bit sizes and pointers."""
    kinds = zip(groups, cycle([ctypes.c_int64, ctypes.c_void_p]))
    fields = [(name, kind) for names, kind in kinds for name in names.split()]
    return type("Call", (ctypes.Structure,), {"_fields_": fields})


def call(
    name: str, layout: type[ctypes.Structure], lanes: int, room: int, like: Tensor, **values: Any
) -> None:
    """Run a kernel on contiguous tensors of the type of `like`, with `room` for each thread."""
    threads = torch.get_num_threads()
    values["scratch"] = like.new_empty(threads, room)
    raw = {key: v.data_ptr() if isinstance(v, Tensor) else v for key, v in values.items()}
    kernel(name, lanes, like.dtype)(ctypes.byref(layout(threads=threads, **raw)))


def kernel(name: str, lanes: int, dtype: torch.dtype) -> Any:
    """Return the C function of that name, for vectors of so many numbers of this type."""
    return getattr(_library(), f"{name}_{_TYPES[dtype]}_{lanes}")


def empty(like: Tensor, *shape: int) -> Tensor:
    """Return room for a kernel's result.

    NumPy asks Linux for huge pages and PyTorch does not. On small ones, the first touch of a large
    array costs as much as the layer that fills it.
    """
    if prod(shape) < HUGE_FROM:
        return like.new_empty(shape)
    size = prod(shape) * like.itemsize
    memory = np.empty(size + LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % LINE_BYTES
    numbers = memory[start : start + size].view(f"f{like.itemsize}")
    return torch.from_numpy(numbers.reshape(shape))


def dense(tensor: Any) -> Any:
    return None if tensor is None else tensor.contiguous()


def weights_of(module: Any, *, buffers: bool = False) -> list[Tensor]:
    """Return a module's parameters, in a fraction of its own time. A shared one comes again."""
    own = [*module._parameters.values(), *(module._buffers.values() if buffers else ())]
    weights = [weight for weight in own if weight is not None]
    for part in module._modules.values():
        if part is not None:
            weights += weights_of(part, buffers=buffers)
    return weights


def differentiable_again(module: nn.Module, y: Tensor, *inputs: Tensor) -> Tensor:
    """Return the kernels' y = module(*inputs), with higher derivatives from PyTorch's path."""
    if not y.requires_grad:
        return y
    return _HigherDerivatives.apply(module, y, *inputs, *dict.fromkeys(weights_of(module)))


class _HigherDerivatives(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, module: nn.Module, y: Tensor, *sources: Tensor) -> Tensor:
        ctx.module = module
        ctx.save_for_backward(*sources)
        return y.clone()

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[Tensor | None, ...]:
        sources = ctx.saved_tensors
        if not torch.is_grad_enabled():
            return None, gradients[0], *[None] * len(sources)
        # Views, so that no gradient below follows one source back to another.
        sources = tuple(source.view_as(source) for source in sources)
        names = [name for name, _ in ctx.module.named_parameters()]
        weights = dict(zip(names, sources[-len(names) :], strict=True))
        with without_kernels():
            y = torch.func.functional_call(ctx.module, weights, sources[: -len(names)])
        wanted = [source for source in sources if source.requires_grad]
        derivatives = iter(torch.autograd.grad(y, wanted, gradients, create_graph=True))
        return (
            None,
            None,
            *(next(derivatives) if source.requires_grad else None for source in sources),
        )


@cache
def _library() -> ctypes.CDLL | None:
    spec = find_spec("oplearn.nn.compiled._kernels")
    try:
        return ctypes.CDLL(spec.origin) if spec else None
    except OSError:  # such as for want of the OpenMP runtime
        return None


@cache
def _supported() -> list[int]:
    """List the sizes of vector, in bytes, that this processor has."""
    sizes = VECTOR_BYTES if _library() else ()
    return [size for size in sizes if kernel("supported", size // 4, torch.float32)()]
