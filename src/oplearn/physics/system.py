"""A user's residual as a system of equations: from a vector of unknowns to a vector of rows."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from oplearn.base.errors import OplearnError, unknown
from oplearn.data.axis import Numbers
from oplearn.data.field import Field
from oplearn.data.geometry import Flags
from oplearn.data.grid import Grid, grid_of
from oplearn.data.labels import COMPONENTS
from oplearn.data.schema import Schema

Residual = Callable[[Any], Any]
Packed = Mapping[str, Numbers]

_MARGINS = (0, 2, 4, 6)  # nodes that a residual on the interior may lack along an axis


class UnknownField(OplearnError, KeyError):
    """The error of a residual that asked for the field `name`, which the data do not have."""

    name = ""
    __str__ = OplearnError.__str__


class NamedTensors(dict[str, Tensor]):
    """What a residual is given: each field by its name, and `grid` for the differences."""

    def __init__(self, tensors: Mapping[str, Tensor], schema: Schema) -> None:
        super().__init__(tensors)
        self._schema = schema

    @property
    def grid(self) -> Grid:
        """Return the outputs' grid, with its axes in the order in which the arrays store them."""
        if any(field.is_geometry for field in self._schema.inputs.values()):
            raise OplearnError("The grid is curvilinear. Its nodes are in fields['points'].")
        field = largest(self._schema.outputs)
        return grid_of(sorted(field.domain.axes, key=lambda axis: field.layout.index(axis.name)))

    def __missing__(self, name: str) -> Tensor:
        error = UnknownField(f"In the residual: {unknown('field', name, self, 'the data')}")
        error.name = name
        raise error


@dataclass(frozen=True)
class Samples:
    """Some samples' packed inputs, and their outputs as one vector each, with NaN where inactive.

    For a step in time, `given` holds each state's frame before it, and each forcing's two frames.
    """

    given: Packed
    x: Numbers

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Any) -> "Samples":
        return Samples({name: values[rows] for name, values in self.given.items()}, self.x[rows])

    def at(self, x: Numbers) -> "Samples":
        return Samples(self.given, x)


class System:
    """The equations for the outputs of one pass, or for the next frame of a trajectory.

    Args:
        fixed: For each output, one packed sample with its boundary values, and NaN elsewhere.
        holding: Whether a side of the grid that has no condition keeps the values of the guess.

    Attributes:
        free: The unknowns that are neither fixed nor tied to their neighbours by a boundary.
        held: The unknowns that `holding` keeps.
        placed: After a call, for each part of the residual, its packed shape if it is on the grid.
    """

    def __init__(
        self, residual: Residual, schema: Schema, fixed: Packed, *, holding: bool = False
    ) -> None:
        self.residual, self.schema, self.dtype = residual, schema, torch.float64
        self.shapes = {name: unknown_shape(schema, name) for name in schema.outputs}
        self.field, self.placed = largest(schema.outputs), list[tuple[int, ...] | None]()
        self._fixed, self._insulated = self.join(fixed)[0], set[str]()
        self._holding = holding
        self.free = self._free()
        self.held = np.zeros_like(self.free)

    def adapt(self, sample: Samples) -> None:
        """Learn from one sample which precision the residual takes, and which ends it lacks."""
        try:
            self._parts(sample.given, self._tensor(sample.x))
        except OplearnError as error:
            if not isinstance(error.__cause__, RuntimeError):
                raise
            self.dtype = torch.float32  # its own constants may be
        parts = self._parts(sample.given, self._tensor(sample.x))
        if all(self.placed):
            self._insulated = {
                axis.name
                for dim, axis in enumerate(self.field.axes, start=1)
                if (axis.boundary, axis.nodes) == ("neumann", "endpoints")
                and all(part.movedim(dim, 0)[[0, -1]].isnan().all() for part in parts)
            }
        self.free = self._free()
        if self._holding:
            self.held = self.free & self._open_sides(sample, parts)
            self.free = self.free & ~self.held

    def join(self, outputs: Packed) -> Numbers:
        return np.hstack([outputs[name].reshape(len(outputs[name]), -1) for name in self.shapes])

    def split(self, x: Any) -> dict[str, Any]:
        """Split an array or a tensor of unknowns into the packed outputs."""
        ends = np.cumsum([0, *map(prod, self.shapes.values())]).tolist()
        return {
            name: x[:, start:end].reshape(len(x), *shape)
            for (name, shape), start, end in zip(self.shapes.items(), ends, ends[1:], strict=False)
        }

    def with_boundaries(self, x: Numbers) -> Numbers:
        """Return `x` with the values that its boundary conditions give."""
        x = np.where(np.isnan(self._fixed) | np.isnan(x), x, self._fixed)
        return self.join({k: v.numpy() for k, v in self._tied(torch.from_numpy(x)).items()})

    def __call__(self, samples: Samples) -> Numbers:
        """Return the residual's rows for each sample. They are NaN where no equation applies."""
        with torch.no_grad():
            return self._rows(samples.given, self._tensor(samples.x)).double().numpy()

    def response(self, samples: Samples, changes: Numbers) -> Numbers:
        """Return the Jacobian times each sample's change of the unknowns. Zero stands for NaN."""
        points = (self._tensor(samples.x),), (self._tensor(changes),)
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # torch's own
            rows_and_slopes = torch.func.jvp(lambda x: self._rows(samples.given, x), *points)
        rows, slopes = (values.detach().double().numpy() for values in rows_and_slopes[:2])
        return np.where(np.isfinite(rows) & np.isfinite(slopes), slopes, 0.0)

    def _tensor(self, values: Numbers) -> Tensor:
        return torch.from_numpy(values.copy()).to(self.dtype)

    def _rows(self, given: Packed, x: Tensor) -> Tensor:
        return torch.cat([part.reshape(len(x), -1) for part in self._parts(given, x)], 1)

    def _parts(self, given: Packed, x: Tensor) -> list[Tensor]:
        fields = {name: self._tensor(values) for name, values in given.items()}
        for name, values in self._tied(x).items():
            fields[name] = torch.cat([fields[name], values], -2) if name in given else values
        described = self.schema.fields
        named = {k: described[k].unpack(v).contiguous().clone() for k, v in fields.items()}
        try:
            returned = self.residual(NamedTensors(named, self.schema))
        except OplearnError:
            raise
        except Exception as error:
            shapes = ", ".join(f"{name} {tuple(values.shape)}" for name, values in named.items())
            raise OplearnError(
                f"The residual failed with {type(error).__name__}: {error}. It has to be made of "
                f"torch operations, and was given the tensors {shapes}."
            ) from error
        parts = [self._on_grid(name, part) for name, part in _named_parts(returned, len(x))]
        self.placed = [tuple(part.shape[1:]) if placed else None for part, placed in parts]
        return [part for part, _ in parts]

    def _on_grid(self, name: object, part: Tensor) -> tuple[Tensor, bool]:
        """Return a part of the residual, and whether it lies on the grid or its interior.

        A part that does comes back packed, on all nodes.
        """
        field = self.field
        labels = [label for label in field.layout if label in field.space.labels]
        counts = [field.space.shape[field.space.labels.index(label)] for label in labels]
        expected = 1 + field.layout.index(labels[0]) if labels else 0
        for first in sorted(range(1, part.ndim - len(labels) + 1), key=lambda at: at != expected):
            dims = list(range(first, first + len(labels)))
            margins = [count - part.shape[dim] for count, dim in zip(counts, dims, strict=True)]
            if labels and set(margins) <= set(_MARGINS) and part.shape[first] > 2:
                part = part.movedim(dims, list(range(1, 1 + len(dims))))
                part = part.reshape(*part.shape[: 1 + len(dims)], -1)
                pads = [0, 0, *(margin // 2 for margin in margins[::-1] for _ in "<>")]
                part = torch.nn.functional.pad(part, pads, value=torch.nan)
                layout = Field((*labels, COMPONENTS), field.space, flipped=field.flipped)
                return layout.pack(part).masked_fill(self._without_equation(name), torch.nan), True
        return part, False

    def _without_equation(self, name: object) -> Tensor:
        """Flag the nodes at which the named output is not free.

        If no output has that name, flag the nodes at which none of the outputs is free.
        """
        space, free = self.field.space, self.split(self.free[None])
        names = [k for k, field in self.schema.outputs.items() if field.space == space]
        flags = [free[k].reshape(*space.shape, -1) for k in ([name] if name in names else names)]
        return torch.from_numpy(~np.concatenate(flags, -1).any(-1, keepdims=True))

    def _open_sides(self, sample: Samples, parts: list[Tensor]) -> Flags:
        """Flag the unknowns on each side that has no rows, and that no row off the grid reads."""
        placed = [bool(shape) for shape in self.placed]
        is_open = self.split(np.zeros((1, len(self.free)), bool))
        for name, field in self.schema.outputs.items():
            dims = range(1, 1 + len(field.space.shape)) if field.space == self.field.space else ()
            for dim, end in product(dims, (0, -1)):
                middle = [slice(None), *(slice(n // 3, n - n // 3) for n in field.space.shape)]
                moved = self.split(sample.x.copy())
                side = moved[name][*middle[:dim], end, *middle[dim + 1 :]]
                side += np.abs(side) + 1
                after = self._parts(sample.given, self._tensor(self.join(moved)))
                if all(
                    old.select(dim, end).isnan().all()
                    if on_grid
                    else old.nan_to_num().equal(new.nan_to_num())
                    for old, new, on_grid in zip(parts, after, placed, strict=True)
                ):
                    np.moveaxis(is_open[name], dim, 0)[end] = True
        return self.join(is_open)[0].astype(bool)

    def _ties(self, name: str) -> Iterator[tuple[int, int, dict[int, float]]]:
        """Yield a dimension, one of its ends, and the weights of the nodes that give its value."""
        field = self.schema.outputs[name]
        for dim, (axis, count) in enumerate(zip(field.axes, field.shape, strict=False), start=1):
            if axis.periodic and axis.nodes == "endpoints":
                yield dim, -1, {0: 1.0}
            for end, near, far in ((0, 1, 2), (-1, -2, -3)) if axis.name in self._insulated else ():
                x = axis.positions(count)
                a, b = (x[near] - x[end]) ** 2, (x[far] - x[end]) ** 2
                yield dim, end, {near: b / (b - a), far: -a / (b - a)}  # a parabola with no slope

    def _tied(self, x: Tensor) -> dict[str, Tensor]:
        outputs = self.split(x.clone())
        for name, values in outputs.items():
            for dim, end, weights in self._ties(name):
                terms = [weight * values.select(dim, at) for at, weight in weights.items()]
                values.select(dim, end).copy_(sum(terms[1:], terms[0]))
        return outputs

    def _free(self) -> Flags:
        free = self.split(np.isnan(self._fixed)[None].copy())
        for name, flags in free.items():
            for dim, end, _ in self._ties(name):
                np.moveaxis(flags, dim, 0)[end] = False
        return self.join(free)[0].astype(bool)


def unknown_shape(schema: Schema, name: str) -> tuple[int, ...]:
    """Return the packed shape of one sample of an output, which for a state is one frame."""
    field = schema.outputs[name]
    return (*((*field.space.shape, 1) if schema.history else field.shape), field.components)


def largest(fields: Mapping[str, Field]) -> Field:
    """Return the first of the fields with the most nodes."""
    return max(fields.values(), key=lambda field: prod(field.space.shape))


def _named_parts(returned: Any, count: int) -> list[Any]:
    if isinstance(returned, list | tuple):
        returned = dict(enumerate(returned))
    parts = list(returned.items()) if isinstance(returned, Mapping) else [(None, returned)]
    for _, part in parts or [(None, returned)]:
        real = isinstance(part, Tensor) and part.is_floating_point()
        if not (real and part.shape[:1] == (count,) and part.numel()):
            what = f"the shape {tuple(part.shape)}" if real else f"a {type(part).__name__}"
            raise OplearnError(
                f"The residual of {count} samples returned {what}. It has to return a real tensor "
                "with the samples first and a value for each node, or several by name. Take no "
                "norm or mean."
            )
    return parts
