"""Input checks, kept here so that the other files hold only the mathematics."""

import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oplearn.base.errors import OplearnError, unknown

Array = NDArray[Any]


def numbers(name: str, values: ArrayLike, *, allow_complex: bool = False) -> Array:
    """Return a double-precision copy of `values`, which must be finite and not empty."""
    array = _rectangular(name, values)
    if array.dtype.kind == "c" and not allow_complex:
        raise OplearnError(f"{name} must be real, but it holds complex numbers.")
    try:
        array = array.astype(complex if allow_complex else float)
    except (TypeError, ValueError) as error:
        raise OplearnError(f"{name} must hold numbers: {error}.") from error
    if array.size == 0:
        raise OplearnError(f"{name} is empty.")
    if not np.isfinite(array).all():
        raise OplearnError(f"{name} holds NaN or infinity; remove or fill those values.")
    return array


def shaped(name: str, array: Array, *lengths: int | str) -> Array:
    """Return `array` if it has these lengths, or refuse it.

    A word stands for an axis of any length.
    """
    if array.ndim != len(lengths) or any(
        not isinstance(wanted, str) and wanted != actual
        for wanted, actual in zip(lengths, array.shape, strict=True)
    ):
        expected = ", ".join(map(str, lengths)) + "," * (len(lengths) == 1)
        raise OplearnError(f"{name} must have shape ({expected}), but it has {array.shape}.")
    return array


def array(name: str, values: ArrayLike, *lengths: int | str) -> Array:
    """Return `values` as an array. They must be finite real numbers of the given shape."""
    return shaped(name, numbers(name, values), *lengths)


def rows(name: str, values: ArrayLike, columns: int | str = "features") -> Array:
    """Return `values` as a table with one sample to a row.

    A flat list is read as a single column, if one will do.
    """
    table = numbers(name, values)
    if table.ndim == 1 and (columns == 1 or isinstance(columns, str)):
        table = table[:, None]
    return shaped(name, table, "samples", columns)


def bits(name: str, values: ArrayLike) -> Array:
    checked = numbers(name, values)
    others = checked[(checked != 0) & (checked != 1)]
    if others.size:
        raise OplearnError(f"{name} must hold only 0 and 1, but it holds {others[0]:g}.")
    return checked.astype(int)


def one_hot(y: ArrayLike, samples: int) -> tuple[Array, Array]:
    """Return the K sorted classes in `y`, and a (samples, K) table of zeros and ones.

    The table has a 1 at each sample's class.
    """
    labels = shaped("y", _rectangular("y", y), samples)
    if np.any(labels != labels):
        raise OplearnError("y holds NaN; remove the samples that have no label.")
    if labels.dtype.kind in "fc" and np.any(numbers("y", labels) % 1):
        raise OplearnError("y holds fractions, not class labels; use a regressor for such targets.")
    try:
        classes, index = np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise OplearnError("The labels in y must be all numbers or all strings.") from error
    if len(classes) < 2:
        raise OplearnError(f"y holds only the class {classes[0]}; a classifier needs two or more.")
    return classes, np.eye(len(classes))[index]


def count(name: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise OplearnError(f"{name} must be a whole number, {least} or more, not {value!r}.")


def positive(name: str, value: Any) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise OplearnError(f"{name} must be a positive number, not {value!r}.")


def non_negative(name: str, value: Any, below: float = math.inf) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < below:
        limit = f" and less than {below:g}" if below < math.inf else ""
        raise OplearnError(f"{name} must be a number, 0 or more{limit}, not {value!r}.")


def choice(kind: str, name: str, known: Iterable[str]) -> None:
    if name not in list(known):
        raise unknown(kind, name, known)


def generator(seed: int) -> np.random.Generator:
    count("seed", seed, least=0)
    return np.random.default_rng(seed)


def fitted(estimator: object) -> None:
    if not any(name.endswith("_") for name in vars(estimator)):
        raise OplearnError(f"This {type(estimator).__name__} has learned nothing yet; call fit.")


def _rectangular(name: str, values: ArrayLike) -> Array:
    if np.ma.is_masked(values):
        raise OplearnError(f"{name} has masked values; remove or fill them.")
    try:
        return np.asarray(values)
    except ValueError as error:
        raise OplearnError(f"The rows of {name} must all have the same length.") from error
