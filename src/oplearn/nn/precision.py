"""Whether a GPU may round float32 products to TF32."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


@contextmanager
def matmul_precision(device: torch.device, *, tf32: bool = False) -> Iterator[None]:
    """Make a GPU's convolutions and matrix products use float32, or TF32 with `tf32`.

    PyTorch's own default is TF32 for convolutions, and float32 for matrix products.
    """
    if device.type != "cuda":
        yield
        return
    # Unlike the older allow_tf32, these can be read whichever of the two a user has set.
    cudnn: Any = torch.backends.cudnn
    backends = [torch.backends.cuda.matmul, cudnn.conv]
    previous = [backend.fp32_precision for backend in backends]
    for backend in backends:
        backend.fp32_precision = "tf32" if tf32 else "ieee"
    try:
        yield
    finally:
        for backend, precision in zip(backends, previous, strict=True):
            backend.fp32_precision = precision
