"""Finds the compiled kernels, and calls them."""

import ctypes
import os
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from math import gcd, prod
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

VECTOR_LENGTHS = (16, 8)
LINE_BYTES = 64
HUGE_FROM = 2**22  # floats


def lanes_for(channels: Iterable[int]) -> int:
    """The longest vector that this processor has and that divides each channel count, or 0."""
    common = gcd(*channels)
    return next((lanes for lanes in _supported() if common % lanes == 0), 0)


def missing_note() -> str:
    """Why the kernels cannot run on this machine. Empty if they can, or are not wanted."""
    if _supported() or os.environ.get("OPLEARN_KERNEL") == "0":
        return ""
    cause = "need a processor with AVX2" if _library() else "were not built, or do not load"
    remedy = "" if _library() else " Install oplearn again where GCC and OpenMP are present."
    return f"The fast CPU kernels {cause}, so training is 2 to 4 times slower.{remedy}"


def usable(*tensors: Tensor) -> bool:
    """Whether the kernels are wanted, and these tensors are float32 memory that nothing traces."""
    return (
        not (torch.compiler.is_compiling() or torch.jit.is_tracing())
        and not (torch.is_autocast_enabled("cpu") or torch._C._are_functorch_transforms_active())
        and forward_ad._current_level < 0
        and all(type(t) in (Tensor, torch.nn.Parameter) and t.numel() > 0 for t in tensors)
        and all(t.is_cpu and t.dtype == torch.float32 for t in tensors)
        and os.environ.get("OPLEARN_KERNEL") != "0"
    )


def structure(sizes: str, arrays: str) -> type[ctypes.Structure]:
    """The C struct of 64-bit `sizes` followed by pointers to `arrays`."""
    fields: list[tuple[str, Any]] = [(name, ctypes.c_int64) for name in sizes.split()]
    fields += [(name, ctypes.c_void_p) for name in arrays.split()]
    return type("Call", (ctypes.Structure,), {"_fields_": fields})


def call(name: str, layout: type[ctypes.Structure], lanes: int, room: int, **values: Any) -> None:
    """Run a kernel on contiguous tensors, with `room` floats of scratch space for each thread."""
    threads = torch.get_num_threads()
    values["scratch"] = torch.empty(threads, room, dtype=torch.float32, device="cpu")
    raw = {key: v.data_ptr() if isinstance(v, Tensor) else v for key, v in values.items()}
    kernel(name, lanes)(ctypes.byref(layout(threads=threads, **raw)))


def kernel(name: str, lanes: int) -> Any:
    """The C function of that name, for vectors of so many floats."""
    return getattr(_library(), f"{name}_{lanes}")


def empty(*shape: int) -> Tensor:
    """Room for a kernel's result.

    NumPy asks Linux for huge pages and PyTorch does not. On small ones, the first touch of a large
    array costs as much as the layer that fills it.
    """
    count = prod(shape)
    if count < HUGE_FROM:
        return torch.empty(shape, dtype=torch.float32, device="cpu")
    memory = np.empty(count + LINE_BYTES, np.float32)
    start = -memory.ctypes.data % LINE_BYTES // memory.itemsize
    return torch.from_numpy(memory[start : start + count].reshape(shape))


def dense(tensor: Any) -> Any:
    return None if tensor is None else tensor.contiguous()


@cache
def _library() -> ctypes.CDLL | None:
    spec = find_spec("oplearn.nn.compiled._kernels")
    try:
        return ctypes.CDLL(spec.origin) if spec else None
    except OSError:  # such as for want of the OpenMP runtime
        return None


@cache
def _supported() -> list[int]:
    library = _library()
    return [lanes for lanes in VECTOR_LENGTHS if library and library[f"supported_{lanes}"]()]
