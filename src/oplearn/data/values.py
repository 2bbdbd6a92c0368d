"""The arrays that a user hands over."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError, listing
from oplearn.data.lazy import LazyArray
from oplearn.data.ragged import Ragged

Values = NDArray[Any] | LazyArray | Ragged


def as_values(name: str, values: Any) -> NDArray[Any] | LazyArray:
    """Return `values` as a real array. Lazy arrays stay unread."""
    if not isinstance(values, LazyArray):
        if isinstance(values, list | tuple) and _holds_masked(values):
            values = [as_values(name, part) for part in values]
        elif np.ma.is_masked(values):
            values = values.astype(np.result_type(values.dtype, np.float32)).filled(np.nan)
        if hasattr(values, "detach"):  # a torch tensor, perhaps on a GPU or in a graph
            values = values.detach().cpu()
        try:
            values = np.asarray(values)
        except (TypeError, ValueError) as error:
            raise OplearnError(
                f"Field {name!r} is not one rectangular array: {error} Samples on different meshes "
                "need domain=oplearn.Points(...), and those of different lengths in time need a t "
                "in axes= and times=."
            ) from error
    if values.dtype.kind == "c":
        raise OplearnError(
            f"Field {name!r} is complex. Give its real and imaginary parts as two fields, or as "
            "two components: np.stack([z.real, z.imag], -1) with axes='n x y c'."
        )
    if values.dtype.kind not in "biuf":
        raise OplearnError(f"Field {name!r} holds {values.dtype} values, not numbers.")
    return values


def _holds_masked(values: Any) -> bool:
    """Tell whether a list has masked arrays in it, whose masks `np.asarray` would drop."""
    if isinstance(values, list | tuple):
        return any(_holds_masked(part) for part in values if not isinstance(part, float | int))
    return bool(np.ma.is_masked(values))


def as_samples(name: str, values: Any) -> Values:
    """Convert as `as_values` does, but keep a list of samples that differ in shape or are lazy."""
    if isinstance(values, list | tuple) and len(values):
        samples = Ragged(as_values(name, sample) for sample in values)
        if len({sample.ndim for sample in samples}) > 1:
            raise OplearnError(f"The samples of {name!r} differ in their number of axes.")
        if len({s.shape for s in samples}) > 1 or isinstance(samples[0], LazyArray):
            return samples
        values = samples
    return as_values(name, values)


def without_fill(values: Any, missing: float) -> Any:
    """Return `values` with NaN in place of the fill value `missing`.

    The user's arrays stay unchanged.
    """
    if isinstance(values, Ragged):
        return Ragged(without_fill(sample, missing) for sample in values)
    dtype = np.result_type(values.dtype, np.float32)

    def change(block: NDArray[Any]) -> NDArray[Any]:
        filled = np.isclose(block, np.float64(missing), rtol=2e-7, atol=0)  # it may be a float32
        return np.where(filled, np.nan, block.astype(dtype)) if filled.any() else block

    if isinstance(values, LazyArray):
        return values.convert(lambda block: change(block).astype(dtype, copy=False), dtype)
    return change(values)


def check_named(side: str, fields: Any) -> Mapping[str, Any]:
    if not isinstance(fields, Mapping) or not all(isinstance(name, str) for name in fields):
        raise OplearnError(f"`{side}` maps names to arrays, as in {side}={{'u': array}}.")
    return fields


def count_samples(values: Mapping[str, Values]) -> int:
    """Return the length of the sample axis, which all fields must share."""
    for name, array in values.items():
        if not array.shape or 0 in array.shape:
            raise OplearnError(
                f"Field {name!r} has shape {array.shape}. It needs a leading sample axis with at "
                "least one sample."
            )
    if len({len(array) for array in values.values()}) > 1:
        counts = listing(f"{name!r} has {len(array)}" for name, array in values.items())
        raise OplearnError(f"The fields differ in their number of samples: {counts}.")
    return len(next(iter(values.values())))
