"""CUDA graphs: a small network's step is hundreds of short kernels, whose launches are its cost."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

Key = TypeVar("Key", bound=Hashable)
Result = TypeVar("Result")

PLAIN_CALLS = 2  # before a capture. They make the tables and plans, which a capture cannot.
MOST_GRAPHS = 32  # of one function. Batches of meshes come in many shapes.
FULLEST = 0.25  # of the GPU's memory. A graph keeps its own, and so large a step gains nothing.


@dataclass(frozen=True)
class _Graph:
    kernels: torch.cuda.CUDAGraph
    arguments: list[Tensor]
    result: Any


class Replayed(Generic[Key, Result]):
    """A function of named tensors, which a GPU replays as one graph when their shapes recur.

    The function must launch the same kernels at every call, and never wait for the device.
    Its result is overwritten by the next call.
    """

    def __init__(self, function: Callable[[Mapping[Key, Tensor]], Result]) -> None:
        self._function = function
        self._calls: Counter[Hashable] = Counter()
        self._graphs: dict[Hashable, _Graph] = {}

    def __call__(self, tensors: Mapping[Key, Tensor]) -> Result:
        device = next(iter(tensors.values())).device
        if device.type != "cuda":
            return self._function(tensors)
        shapes = tuple((name, tensor.shape) for name, tensor in tensors.items())
        self._calls[shapes] += 1
        with torch.cuda.device(device):
            if self._calls[shapes] == PLAIN_CALLS + 1 and self._has_room():
                self._graphs[shapes] = self._captured(tensors)
            graph = self._graphs.get(shapes)
            if graph is None:
                return self._function(tensors)
            torch._foreach_copy_(graph.arguments, list(tensors.values()))
            graph.kernels.replay()
        result: Result = graph.result
        return result

    def _has_room(self) -> bool:
        free, total = torch.cuda.mem_get_info()
        held = torch.cuda.memory_reserved()
        return len(self._graphs) < MOST_GRAPHS and held < FULLEST * total and held < free

    def _captured(self, tensors: Mapping[Key, Tensor]) -> _Graph:
        arguments = {name: tensor.clone() for name, tensor in tensors.items()}
        # Only one of the graphs runs at a time, so they share their memory.
        pool = next((graph.kernels.pool() for graph in self._graphs.values()), None)
        kernels = torch.cuda.CUDAGraph()
        with torch.cuda.graph(
            kernels, pool, torch.cuda.Stream(), capture_error_mode="thread_local"
        ):
            result = self._function(arguments)
        return _Graph(kernels, list(arguments.values()), result)
