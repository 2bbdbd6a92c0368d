"""Calls a user's function or formula with a model's fields, and says why one is missing."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from oplearn.base.errors import OplearnError, unknown
from oplearn.data.schema import Schema
from oplearn.operators.formulas import Function, Quantity


class NeedsMesh(OplearnError):
    """A function asked for a field that the model gives only on a mesh."""


def call_with(function: Function, fields: Mapping[str, Tensor], schema: Schema, hint: str) -> Any:
    """Call `function` with the fields, and return its result.

    If it asks for a field that needs a mesh, `hint` says what to do.
    """
    named = _Fields(fields, schema, hint)
    for name in function.names if isinstance(function, Quantity) else ():
        named[name]  # the formula itself would raise another type of error
    return function(named)


class _Fields(dict[str, Tensor]):
    """Fields by name, which explain why one that is asked for is missing."""

    def __init__(self, fields: Mapping[str, Tensor], schema: Schema, hint: str) -> None:
        super().__init__(fields)
        self._known, self._hint = schema.fields, hint

    def __missing__(self, name: str) -> Tensor:
        if name not in self._known:
            raise unknown("field", name, {**self, **self._known}, "the model")
        raise NeedsMesh(f"{name!r} needs a mesh, and that differs by design. {self._hint}")


def numbers_of(found: Any) -> Tensor:
    """Return what an objective or a constraint gave, as a flat tensor."""
    values = found if isinstance(found, Tensor) else torch.tensor(np.asarray(found))
    if values.dtype == torch.bool or not values.numel():
        raise OplearnError(
            "The objective and the constraints return numbers. In place of f['peak'] <= 150, "
            "write 150 - f['peak'], which is zero or more where that holds."
        )
    return values.double().flatten()
