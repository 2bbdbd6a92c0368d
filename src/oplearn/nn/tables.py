"""Constant tensors that are made once for each device, so that no step waits for a copy."""

from collections.abc import Callable, Sequence
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

Maker = TypeVar("Maker", bound=Callable[..., Any])


def table(make: Maker) -> Maker:
    """Cache a function from hashable arguments to tensors. `torch.compile` does not look inside."""
    # A cached tensor may be needed for gradients later, which one of inference mode cannot give.
    cached = lru_cache(maxsize=256)(torch.inference_mode(False)(make))

    @wraps(make)
    def lookup(*arguments: Any) -> Any:
        return (make if torch.compiler.is_exporting() else cached)(*arguments)

    # What `torch.compiler.assume_constant_result` does, without its import of over a second.
    lookup._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return cast(Maker, lookup)


def constant(numbers: Sequence[float], like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """Return these few numbers on the device of `like`, and by default in its type."""
    return _constant(tuple(numbers), dtype or like.dtype, like.device)


@table
def _constant(numbers: tuple[float, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.tensor(numbers, dtype=dtype).to(device)
