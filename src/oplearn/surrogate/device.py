"""Where a network runs."""

import torch

from oplearn.base.errors import OplearnError


def choose_device(name: str | torch.device | None) -> torch.device:
    """Return the named device; by default the GPU if there is one.

    The device needs float64, which "mps" lacks.
    """
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.zeros(1, dtype=torch.float64, device=name).device
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        cause = str(error).splitlines()[0]
        raise OplearnError(f"Cannot use the device {name!r}: {cause}") from error
