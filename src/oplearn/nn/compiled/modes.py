"""`modes.h` as a differentiable function."""

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from oplearn.nn.basis import Basis
from oplearn.nn.compiled.library import call, dense, lanes_for, structure
from oplearn.nn.spectral import by_mode, complex_product

ModesCall = structure(
    "threads batch modes parts copies channels diagonal",
    "places spread gather coefficients R d_result result d_coefficients d_R scratch",
)


class CompiledModes(torch.autograd.Function):
    """A function of (bases, coefficients, R) that multiplies each mode's coefficients by its R."""

    @staticmethod
    def forward(ctx: Any, bases: tuple[Basis, ...], coefficients: Tensor, R: Tensor) -> Tensor:
        coefficients, R = dense(coefficients), dense(R)
        ctx.fixed = settings_of(bases, len(coefficients), R)
        ctx.fixed["lanes"] = lanes_for(R.shape[-1:], R.dtype)
        ctx.save_for_backward(coefficients, R)
        result = torch.empty_like(coefficients)
        call(
            "multiply_modes",
            ModesCall,
            coefficients=coefficients,
            R=R,
            like=R,
            result=result,
            **ctx.fixed,
        )
        return result

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[None, Tensor, Tensor]:
        coefficients, R = ctx.saved_tensors
        d_coefficients, d_R = torch.empty_like(coefficients), torch.empty_like(R)
        flows = {"d_result": dense(gradients[0]), "d_coefficients": d_coefficients, "d_R": d_R}
        call(
            "multiply_modes",
            ModesCall,
            coefficients=coefficients,
            R=R,
            like=R,
            **flows,
            **ctx.fixed,
        )
        return None, d_coefficients, d_R


def settings_of(bases: tuple[Basis, ...], batch: int, R: Tensor) -> dict[str, Any]:
    """Return the sizes and tables of a kernel call, and the `room` that each thread needs."""
    modes, parts, fan_in, channels = R.shape
    copies = min(parts, 2)
    spread, gather = complex_product(parts, R.dtype, R.device)
    sizes = {"batch": batch, "modes": modes, "parts": parts, "copies": copies}
    sizes |= {"channels": channels, "diagonal": fan_in == 1}
    sizes["room"] = (3 * copies * parts * batch + channels) * channels
    return {**sizes, "places": _places(bases), "spread": spread, "gather": gather}


@lru_cache(maxsize=16)
def _places(bases: tuple[Basis, ...]) -> Tensor:
    shape = torch.Size(basis.parts * basis.modes for basis in bases)
    numbers = torch.arange(shape.numel(), device="cpu").view(1, *shape, 1)
    return by_mode(numbers, bases).contiguous()
