"""Finite differences of second order, on tensors of the shape (samples, *grid).

They follow the grid's spacing, which may be uneven or descending. NaN marks an inactive node.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from oplearn.base.errors import OplearnError, lookup
from oplearn.data.axis import Axis, Numbers
from oplearn.data.grid import AXIS_NAMES, Grid, axes_of, curvilinear

_MEANS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "arithmetic": lambda a, b: (a + b) / 2,
    "harmonic": lambda a, b: 2 * a * b / (a + b).where(a + b != 0, 1.0),
}


def gradient(u: Tensor, grid: Grid) -> tuple[Tensor, ...]:
    """Return the derivatives of `u` along x, y and z, in that order, at every node.

    They are central differences, and one-sided at a boundary or beside an inactive node.
    """
    return tuple(line.apply(_derivative, u) for line in _lines(u, grid))


def divergence(components: Sequence[Tensor], grid: Grid) -> Tensor:
    """Return the divergence of a vector field, from a list of its components along x, y and z."""
    if not (isinstance(components, list | tuple) and components):
        raise OplearnError("Give the divergence a list of components, as in v.unbind(-1).")
    lines = _lines(components[0], grid)
    if len(lines) != len(components):
        raise OplearnError(f"A grid of {len(lines)} axes takes as many components of a vector.")
    terms = [line.apply(_derivative, v) for line, v in zip(lines, components, strict=True)]
    return sum(terms[1:], terms[0])


def laplacian(u: Tensor, grid: Grid) -> Tensor:
    """Return Δu, which is `diffusion` with a = 1."""
    return diffusion(1.0, u, grid)


def diffusion(a: Tensor | float, u: Tensor, grid: Grid, *, mean: str = "arithmetic") -> Tensor:
    """Return div(a ∇u) in flux form, so that what leaves one cell enters the next.

    Nothing flows to an inactive node, or through a "neumann" boundary. The result is NaN where
    the equation does not apply: at inactive nodes, at the ends of a "free" axis, and at nodes that
    lie on a "dirichlet" boundary.

    Args:
        a: A number, one for each sample, or a field like `u`.
        mean: "arithmetic" or "harmonic": how the `a` of two nodes gives that of their face.
    """
    lines, a = _lines(u, grid), torch.as_tensor(a, dtype=u.dtype, device=u.device)
    if a.ndim not in (0, 1, u.ndim):
        raise OplearnError(f"a has the shape {tuple(a.shape)}, but u has {tuple(u.shape)}.")
    a = a.view(-1, *[1] * (u.ndim - 1)) if a.ndim == 1 else a
    outflow = partial(_flux_difference, mean=lookup("mean", mean, _MEANS))
    terms = [line.apply(outflow, u, a.expand_as(u)) for line in lines]
    return sum(terms[1:], terms[0])


@dataclass(frozen=True)
class _Line:
    """One axis of the grid, and the dimension of the tensors that runs along it."""

    axis: Axis
    dim: int

    def apply(self, difference: Callable[..., Tensor], *fields: Tensor) -> Tensor:
        """Apply `difference` to the fields along this axis.

        `difference` sees the axis last, ascending, and without a repeated periodic node.
        """
        axis, count = self.axis, fields[0].shape[self.dim]
        kept = count - (axis.periodic and axis.nodes == "endpoints")
        turned = [self._ascending(values.movedim(self.dim, -1))[..., :kept] for values in fields]
        derivative = difference(axis, axis.extent * axis.positions(count)[:kept], *turned)
        derivative = (
            torch.cat([derivative, derivative[..., :1]], -1) if kept < count else derivative
        )
        return self._ascending(derivative).movedim(-1, self.dim)

    def _ascending(self, values: Tensor) -> Tensor:
        return values.flip(-1) if self.axis.descending else values


def _lines(u: Tensor, grid: Grid) -> list[_Line]:
    """Return the axes in the order x, y, z. A data set's grid lists them as they are stored."""
    if not (isinstance(u, Tensor) and isinstance(grid, Grid)):
        raise OplearnError("A difference takes a tensor and an oplearn.Grid, such as fields.grid.")
    if curvilinear(grid):
        raise OplearnError("These differences need straight axes, and the grid is curvilinear.")
    if not 2 <= u.ndim <= 4 or min(u.shape[1:]) < 3 or len(grid.axes) not in (1, u.ndim - 1):
        raise OplearnError(
            f"A difference takes (samples, *grid) with at least 3 nodes along each axis, and this "
            f"tensor is {tuple(u.shape)}. Pick one frame or component first, as in u[:, 1]."
        )
    names = [axis.name for axis in grid.axes] if len(grid.axes) == u.ndim - 1 else AXIS_NAMES
    counts = dict(zip(names, u.shape[1:], strict=False))
    axes = axes_of(grid, counts, list(counts), "the tensor")
    lines = [_Line(axis, dim) for dim, axis in enumerate(axes, start=1)]
    return sorted(lines, key=lambda line: AXIS_NAMES.index(line.axis.name))


def _with_ghosts(axis: Axis, x: Numbers, values: Tensor, count: int) -> tuple[Numbers, Tensor]:
    """Add `count` nodes at each end: those of the other end if periodic, and else NaN."""
    if axis.periodic:
        x = np.concatenate([x[-count:] - axis.extent, x, x[:count] + axis.extent])
        return x, torch.cat([values[..., -count:], values, values[..., :count]], -1)
    ghosts = np.pad(x, count, "reflect", reflect_type="odd")
    return ghosts, torch.nn.functional.pad(values, (count, count), value=torch.nan)


def _derivative(axis: Axis, x: Numbers, u: Tensor) -> Tensor:
    """Differentiate the parabola through three active nodes, or else the line through two."""
    count, slopes = len(x), torch.full_like(u, torch.nan)
    x, u = _with_ghosts(axis, x, u, 2)
    active, u = ~u.isnan(), u.nan_to_num()
    for offsets in ((-1, 0, 1), (0, 1, 2), (-2, -1, 0), (0, 1), (-1, 0), (0,)):
        parts = [slice(2 + offset, 2 + offset + count) for offset in offsets]
        wanted = slopes.isnan() & torch.stack([active[..., part] for part in parts]).all(0)
        if wanted.any():
            weights = _slope_weights(np.stack([x[part] - x[2:-2] for part in parts]))
            terms = [u.new_tensor(w) * u[..., part] for w, part in zip(weights, parts, strict=True)]
            slopes = sum(terms[1:], terms[0]).where(wanted, slopes)
    return slopes


def _slope_weights(distances: Numbers) -> Numbers:
    """Return what each of one, two or three nodes at these distances adds to the slope at zero."""
    if len(distances) < 3:
        return 1 / (distances - distances[::-1]) if len(distances) == 2 else 0 * distances
    first, second = np.roll(distances, 1, 0), np.roll(distances, 2, 0)
    return -(first + second) / ((distances - first) * (distances - second))


def _flux_difference(
    axis: Axis, x: Numbers, u: Tensor, a: Tensor, mean: Callable[[Tensor, Tensor], Tensor]
) -> Tensor:
    inactive = (u + a).isnan()
    masked = bool(inactive.any())
    if masked:
        u, a = u.masked_fill(inactive, 0.0), a.masked_fill(inactive, 1.0)
    wide, values, factors, absent = x, u, a, inactive
    if axis.periodic:
        wide, values = _with_ghosts(axis, x, u, 1)
        factors, absent = (_with_ghosts(axis, x, one, 1)[1] for one in (a, inactive))
    slopes = values.diff(dim=-1) * u.new_tensor(1 / np.diff(wide))
    flux = mean(factors[..., 1:], factors[..., :-1]) * slopes
    flux = flux.masked_fill(absent[..., 1:] | absent[..., :-1], 0.0) if masked else flux
    faces = (wide[1:] + wide[:-1]) / 2
    if not axis.periodic:
        faces, flux = np.array([0, *faces, axis.extent]), torch.nn.functional.pad(flux, (1, 1))
        inactive = inactive.clone()
        gaps = x[0], axis.extent - x[-1]  # from each wall to the node beside it
        for end, gap, sign in zip((0, -1), gaps, (1, -1), strict=True):
            if axis.boundary == "dirichlet" and gap > 1e-9 * axis.extent:
                flux[..., end] = sign * a[..., end] * u[..., end] / gap
            elif axis.boundary != "neumann":
                inactive[..., end] = True
    return (flux.diff(dim=-1) * u.new_tensor(1 / np.diff(faces))).masked_fill(inactive, torch.nan)
