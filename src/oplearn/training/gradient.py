"""The gradient of one batch, however it is divided among ranks and micro-batches."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from oplearn.base.checks import check_counts
from oplearn.base.errors import OplearnError, unknown
from oplearn.nn.precision import matmul_precision
from oplearn.training.ranks import Ranks

Batch = dict[str, Tensor]
Objective = Callable[[Callable[..., Batch], Batch], Tensor]  # gives each sample's loss

PRECISIONS = ("float32", "tf32", "bf16")


@dataclass(frozen=True)
class Share:
    """This rank's samples of a batch of `total`. An `idle` rank has none, and holds a stand-in."""

    batch: Batch
    total: int
    idle: bool = False


@dataclass(frozen=True)
class Execution:
    """How a step is computed.

    Attributes:
        precision: The precision of matrix products in training. Validation and prediction are
            float32.
        compile: Whether to use `torch.compile`, with CUDA graphs on a GPU.
        micro_batch: The most samples in one pass, or 0 for all. It halves when a GPU is full.
    """

    precision: str = "float32"
    compile: bool = False
    micro_batch: int = 0

    def __post_init__(self) -> None:
        if self.precision not in PRECISIONS:
            raise unknown("precision", self.precision, PRECISIONS)
        check_counts(0, micro_batch=self.micro_batch)


class Gradient:
    """A callable that leaves the gradient of a batch's mean loss on the module's weights."""

    def __init__(
        self, module: nn.Module, objective: Objective, execution: Execution, ranks: Ranks
    ) -> None:
        self._module, self._objective, self._ranks = module, objective, ranks
        self._precision, self._size = execution.precision, execution.micro_batch
        self._device = next(module.parameters()).device
        self._parallel = None
        if ranks.count > 1:
            unused = getattr(module, "may_skip_weights", False)
            self._parallel = DistributedDataParallel(module, find_unused_parameters=unused)
        self._compile = execution.compile
        self._forward = self._prepared()

    def __call__(self, share: Share) -> Tensor:
        """Compute the gradient from this rank's share, and return its estimate of the loss."""
        count = len(next(iter(share.batch.values())))
        while True:
            size = min(self._size or count, count)
            try:
                return self._accumulate(share, count, size)
            except torch.OutOfMemoryError as error:
                if size == 1 or self._parallel:  # the other ranks would not know to try again
                    raise OplearnError(
                        f"The device is out of memory with {size} samples at a time. Use a smaller "
                        "micro_batch, a smaller network or a stride."
                    ) from error
            self._module.zero_grad()
            self._size = size // 2
            self._forward = self._prepared()

    def _prepared(self) -> Callable[..., Batch]:
        if not self._compile:
            return self._parallel or self._module
        # A graph's gradients are overwritten by its next run, so they cannot accumulate.
        graphs = self._device.type == "cuda" and not self._size
        return torch.compile(
            self._parallel or self._module, mode="reduce-overhead" if graphs else None
        )

    def _accumulate(self, share: Share, count: int, size: int) -> Tensor:
        # DistributedDataParallel takes the mean over ranks, however many samples each has.
        weight, losses = (not share.idle) * self._ranks.count / share.total, []
        halved, tf32 = self._precision == "bf16", self._precision == "tf32"
        for start in range(0, count, size):
            part = {name: values[start : start + size] for name, values in share.batch.items()}
            later = self._parallel if start + size < count else None
            with (
                later.no_sync() if later else nullcontext(),
                matmul_precision(self._device, tf32=tf32),
            ):
                with torch.autocast(self._device.type, torch.bfloat16) if halved else nullcontext():
                    loss = weight * self._objective(self._forward, part).sum()
                loss.backward()
            losses.append(loss.detach())
        return sum(losses[1:], losses[0])
