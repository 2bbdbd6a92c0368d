"""The processes that train one network together, under `torchrun`. Usually there is just one."""

import atexit
import json
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor, distributed

from oplearn.base.errors import OplearnError


@dataclass(frozen=True)
class Ranks:
    """This process is `index` of `count`. The first one leads: it keeps the clock and writes.

    Attributes:
        control: The group for all but gradients. It runs on the CPU, so it never waits for a GPU.
    """

    index: int = 0
    count: int = 1
    control: Any = None

    @property
    def leads(self) -> bool:
        return self.index == 0

    def largest(self, *values: float) -> list[float]:
        """The maximum of each value over the ranks."""
        if self.count == 1:
            return list(values)
        found = torch.tensor(values, dtype=torch.float64)
        distributed.all_reduce(found, distributed.ReduceOp.MAX, self.control)
        return found.tolist()

    def from_leader(self, work: Callable[[], Any]) -> Any:
        """Only the leader does `work`. All get its JSON result, or its refusal."""
        if self.count == 1:
            return work()
        message = {}
        if self.leads:
            try:
                message["result"] = work()
            except OplearnError as error:
                message["refusal"] = str(error)
        text = json.dumps(message).encode()
        (length,) = self.largest(len(text))
        letters = torch.tensor(list(text.ljust(int(length))), dtype=torch.uint8)
        self.copy_from_leader([letters])
        message = json.loads(letters.numpy().tobytes())
        if "refusal" in message:
            raise OplearnError(message["refusal"])
        return message["result"]

    def copy_from_leader(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors if self.count > 1 else ():
            copy = tensor.detach().cpu().contiguous()
            distributed.broadcast(copy, 0, self.control)
            tensor.detach().copy_(copy)


ALONE = Ranks()


def join() -> Ranks:
    """The ranks that `torchrun` has started, or that the caller has already connected."""
    connected = distributed.is_available() and distributed.is_initialized()
    launched = "RANK" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1
    return _connect() if connected or launched else ALONE


@cache
def _connect() -> Ranks:
    if not distributed.is_initialized():
        gpus = torch.cuda.is_available()
        if gpus:
            torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
        distributed.init_process_group("cpu:gloo,cuda:nccl" if gpus else "gloo")
        atexit.register(distributed.destroy_process_group)
    control = distributed.new_group(backend="gloo")
    return Ranks(distributed.get_rank(), distributed.get_world_size(), control)
