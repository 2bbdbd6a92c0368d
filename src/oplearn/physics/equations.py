"""The residuals of built-in problems. Each is zero for the solution of a scheme on the grid."""

from collections.abc import Callable, Mapping
from functools import partial
from math import ceil, pi
from typing import Any

import torch
from torch import Tensor

from oplearn import problems
from oplearn.base.errors import OplearnError, listing
from oplearn.data.grid import Grid
from oplearn.physics.differences import diffusion
from oplearn.physics.system import Residual

Fields = Mapping[str, Tensor]

_RADIANS = 2.0  # that the fastest mode may turn in one substep


def residual_of(problem: "str | problems.Problem") -> Residual:
    """Return the residual of a built-in problem, for `fit`.

    The problems that have one are "darcy", "poisson", "burgers-trajectories" and "vorticity".
    """
    problem = problems.get(problem) if isinstance(problem, str) else problem
    if problem.name not in _RESIDUALS:
        raise OplearnError(
            f"The problem {problem.name!r} offers no residual. These do: {listing(_RESIDUALS)}."
        )
    return partial(_RESIDUALS[problem.name], problem)


def _darcy(problem: Any, fields: Fields) -> Tensor:
    """Return the residual of Darcy's equation in the five-point scheme."""
    return diffusion(fields["a"], fields["u"], Grid(boundary="dirichlet")) + problem.forcing


def _poisson(problem: Any, fields: Fields) -> Tensor:
    """Return Poisson's residual on the interior nodes, with the Laplacian of the sine series."""
    u, f = (fields[name][:, 1:-1, 1:-1] for name in ("u", "f"))
    return f + _second_derivative(u.shape[1], u) @ u + u @ _second_derivative(u.shape[2], u)


def _second_derivative(count: int, like: Tensor) -> Tensor:
    k = torch.arange(1, count + 1, dtype=like.dtype, device=like.device)
    sines = (pi * k[:, None] * k / (count + 1)).sin()
    return -2 / (count + 1) * (sines * (pi * k) ** 2) @ sines


def _burgers(problem: Any, fields: Fields) -> Tensor:
    """Return the residual of Crank and Nicolson's step, with derivatives by Fourier series."""
    u = fields["u"]
    k = torch.arange(u.shape[-1] // 2 + 1, dtype=u.dtype, device=u.device)
    modes = -0.5j * k * torch.fft.rfft(u**2) - problem.viscosity * k**2 * torch.fft.rfft(u)
    rate = torch.fft.irfft(modes, u.shape[-1])
    return u.diff(dim=1) * problem.steps / problem.time - (rate[:, 1:] + rate[:, :-1]) / 2


def _vorticity(problem: Any, fields: Fields) -> Tensor:
    """Return how far each frame is from the frame before it, advanced in time.

    The flow turns too far between two frames for one difference, so it takes substeps.
    """
    w = fields["w"]
    return w[:, 1:] - _advanced(w[:, :-1].detach(), problem)


def _advanced(w: Tensor, problem: Any) -> Tensor:
    """Advance by one frame, by the classical Runge-Kutta method with an integrating factor."""
    shape = w.shape[-2:]
    kx = 2 * pi * torch.fft.fftfreq(shape[0], 1 / shape[0]).to(w)[:, None]
    ky = 2 * pi * torch.fft.rfftfreq(shape[1], 1 / shape[1]).to(w)
    squares = kx**2 + ky**2
    kept = (kx.abs() < 2 * pi * shape[0] / 3) & (ky < 2 * pi * shape[1] / 3)
    to_velocity = torch.stack([1j * ky + 0 * kx, -1j * kx + 0 * ky]) * kept / squares.clamp(min=1)
    from_products = torch.stack([kx**2 - ky**2, kx * ky]) * kept
    x, y = (torch.arange(count).to(w) / count for count in shape)
    angles = 2 * pi * (x[:, None] + y)
    forcing = torch.fft.rfft2(problem.forcing * (angles.sin() + angles.cos()))

    def velocity(modes: Tensor) -> Tensor:
        return torch.fft.irfft2(to_velocity * modes.unsqueeze(-3), shape)

    def tendency(modes: Tensor) -> Tensor:
        u, v = velocity(modes).unbind(-3)
        products = torch.fft.rfft2(torch.stack([u * v, v * v - u * u], -3))
        return forcing + (from_products * products).sum(-3)

    def advance(modes: Tensor) -> Tensor:
        """Advance one sample, since the number of its substeps must not depend on the others."""
        fastest = velocity(modes).abs().sum(-3).max().nan_to_num() * 2 * pi * max(shape) / 3
        steps = min(max(4, ceil(problem.time_step * fastest / _RADIANS)), 10_000)
        h = problem.time_step / steps
        half = (-problem.viscosity * squares * h / 2).exp()
        for _ in range(steps):
            a = tendency(modes)
            b = tendency(half * (modes + h / 2 * a))
            c = tendency(half * modes + h / 2 * b)
            d = tendency(half * (half * modes + h * c))
            modes = half * (half * (modes + h / 6 * a) + h / 3 * (b + c)) + h / 6 * d
        return modes

    return torch.fft.irfft2(torch.stack([advance(one) for one in torch.fft.rfft2(w)]), shape)


_RESIDUALS: dict[str, Callable[[Any, Fields], Tensor]] = {
    "darcy": _darcy,
    "poisson": _poisson,
    "burgers-trajectories": _burgers,
    "vorticity": _vorticity,
}
