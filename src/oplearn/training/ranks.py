"""The processes that train one network together, under `torchrun`. Usually there is just one."""

import atexit
import json
import os
import time
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor, distributed

from oplearn.base.errors import OplearnError


@dataclass(frozen=True)
class Ranks:
    """The processes of a training run, among which this one is `index` of `count`.

    The first one leads: it keeps the clock and writes.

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
        """Return the maximum of each value over the ranks."""
        if self.count == 1:
            return list(values)
        maxima = torch.tensor(values, dtype=torch.float64)
        distributed.all_reduce(maxima, distributed.ReduceOp.MAX, self.control)
        return maxima.tolist()

    def from_leader(self, work: Callable[[], Any]) -> Any:
        """Let only the leader do `work`. All get its JSON result, or its refusal."""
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


def join(device: str | None = None) -> Ranks:
    """Return the ranks that `torchrun` has started, or that the caller has already connected."""
    if not (distributed.is_available() and distributed.is_initialized()):
        if "RANK" not in os.environ or int(os.environ.get("WORLD_SIZE", 1)) < 2:
            return ALONE
        _connect(gpus=torch.cuda.is_available() and str(device or "cuda").startswith("cuda"))
    return _ranks()


@cache
def _ranks() -> Ranks:
    control = distributed.new_group(backend="gloo")
    return Ranks(distributed.get_rank(), distributed.get_world_size(), control)


def _connect(*, gpus: bool) -> None:
    if gpus:
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    store, rank, count = next(distributed.rendezvous("env://"))
    distributed.init_process_group(
        "cpu:gloo,cuda:nccl" if gpus else "gloo",
        store=distributed.PrefixStore(attempt_name(store, rank, count), store),
        rank=rank,
        world_size=count,
    )
    atexit.register(distributed.destroy_process_group)


def attempt_name(store: Any, rank: int, count: int) -> str:
    """Return a new name on which the living ranks agree, to publish their addresses under.

    torchrun keeps its store when it restarts them, with the addresses of the dead in it. Its own
    count of restarts will not do, since it may differ between machines.
    """
    token = uuid.uuid4().hex
    if rank:
        store.set(f"oplearn/asks/{rank}", token)
        name: str = store.get(f"oplearn/answer/{token}").decode()
        store.add(f"oplearn/agreed/{name}", 1)
        return name
    deadline = time.monotonic() + store.timeout.total_seconds()
    while store.add(f"oplearn/agreed/{token}", 0) < count - 1:
        if time.monotonic() > deadline:
            raise OplearnError(f"Not all of the {count} ranks have started.")
        for other in range(1, count):
            store.set(f"oplearn/answer/{store.get(f'oplearn/asks/{other}').decode()}", token)
        time.sleep(0.02)
    return token
