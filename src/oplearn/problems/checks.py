"""Checks of what a user hands to a problem: constants, counts and input arrays."""

from collections.abc import Callable, Mapping
from dataclasses import field
from numbers import Integral, Real
from typing import Any

import numpy as np

from oplearn.base.errors import OplearnError, listing, warn
from oplearn.data.values import as_values
from oplearn.problems.series import Array

Check = Callable[[str, Any], Any]

MIN_NODES = 4
# Boundary values may be off by this share of a field's largest value before they earn a warning.
BOUNDARY_TOLERANCE = 0.02


def finite(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not np.isfinite(float(value)):
        raise OplearnError(f"`{name}` must be a finite number, not {value!r}.")
    return float(value)


def positive(name: str, value: Any) -> float:
    if finite(name, value) <= 0:
        raise OplearnError(f"`{name}` must be a positive number, not {value!r}.")
    return float(value)


def positive_or_none(name: str, value: Any) -> float | None:
    return None if value is None else positive(name, value)


def pair(name: str, value: Any) -> tuple[float, float]:
    """Check a value, and return it as an x and a y component. One number stands for both."""
    match value.tolist() if isinstance(value, np.ndarray) else value:
        case [x, y]:
            return finite(name, x), finite(name, y)
        case Real() as both:
            return finite(name, both), finite(name, both)
    raise OplearnError(f"`{name}` must be one number or a pair (x, y), not {value!r}.")


def whole(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise OplearnError(f"`{name}` must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def count(name: str, value: Any) -> int:
    return whole(name, value, 1)


def constant(default: Any, check: Check = positive) -> Any:
    """Declare a physical constant of a problem: a dataclass field with a check of its value."""
    return field(default=default, metadata={"check": check})


def read_input(inputs: Any, name: str, axes: str) -> Array:
    """Return the one field of `inputs` in float64, if it has this name, axes and finite values."""
    if not isinstance(inputs, Mapping):
        raise OplearnError(f"`solve` takes arrays by name, as in solve({{{name!r}: array}}).")
    if set(inputs) != {name}:
        given = listing(map(repr, inputs))
        raise OplearnError(f"This problem has the one input {name!r}, but was given: {given}.")
    values = np.asarray(as_values(name, inputs[name]), dtype=np.float64)
    if values.ndim != len(axes.split()) or not len(values) or min(values.shape[1:]) < MIN_NODES:
        raise OplearnError(
            f"Field {name!r} has shape {values.shape}, but needs the axes '{axes}': one or more "
            f"samples, then {MIN_NODES} or more nodes each way. For one sample write {name}[None]."
        )
    if len(bad := np.argwhere(~np.isfinite(values))):
        raise OplearnError(f"Field {name!r} holds NaN or infinity, first in sample {bad[0, 0]}.")
    return values


def warn_of_boundary(misfit: Array, values: Array, message: str) -> None:
    """Warn if a sample misses its boundary condition by more than noise would."""
    if np.abs(misfit).max() > BOUNDARY_TOLERANCE * np.abs(values).max():
        warn(message)
