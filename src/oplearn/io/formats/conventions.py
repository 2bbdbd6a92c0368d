"""netCDF's conventions for missing and packed values, for arrays that are in no netCDF file.

xarray applies them, except for valid ranges and default fill values. Those are added here, so that
a Zarr store or an open `xarray.Dataset` gives what the netCDF4 library gives for the same arrays.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import optional
from oplearn.data.lazy import LazyArray

PACKING = ("_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned")
LIMITS = ("valid_range", "valid_min", "valid_max")


def decoded(
    array: LazyArray, attributes: Mapping[str, Any], default_fill: float | None = None
) -> LazyArray:
    """Return the stored values unpacked, with NaN for those that are missing or out of range."""
    packing = {key: attributes[key] for key in PACKING if key in attributes}
    if not packing:
        return without_invalid(array, attributes, {"dtype": array.dtype}, default_fill)
    xarray = optional("xarray", "netcdf")
    for key in packing.keys() & {"_FillValue", "missing_value"} if array.dtype.kind == "f" else ():
        packing[key] = np.asarray(packing[key], array.dtype)  # 1e20 is not float32(1e20)

    def unpack(raw: NDArray[Any]) -> NDArray[Any]:
        dataset = xarray.Dataset({"values": ("index", raw.ravel(), packing)})
        return np.asarray(xarray.decode_cf(dataset)["values"]).reshape(raw.shape)

    unpacked = array.convert(unpack, unpack(np.zeros(1, array.dtype)).dtype)
    return without_invalid(unpacked, attributes, packing | {"dtype": array.dtype}, default_fill)


def default_fill_of(encoding: Mapping[str, Any]) -> float | None:
    """Return the value that netCDF leaves where nothing was written, or None.

    Only floats and packed integers that name no fill value of their own have such a default.
    """
    stored = np.dtype(encoding["dtype"])
    is_packed = "scale_factor" in encoding or "add_offset" in encoding
    if "_FillValue" in encoding or not (stored.kind == "f" or is_packed) or stored.itemsize == 1:
        return None
    fill: float | None = optional("netCDF4", "netcdf").default_fillvals.get(stored.str[1:])
    return fill


def without_invalid(
    array: LazyArray,
    attributes: Mapping[str, Any],
    encoding: Mapping[str, Any],
    default_fill: float | None = None,
) -> LazyArray:
    """Put NaN in unpacked values where the stored ones are out of range or equal `default_fill`.

    Args:
        encoding: How the values were stored: their `dtype`, and any of `PACKING`.
    """
    low, high = attributes.get("valid_min"), attributes.get("valid_max")
    if np.size(attributes.get("valid_range", ())) == 2:
        low, high = attributes["valid_range"]
    stored = np.dtype(encoding["dtype"])
    if stored.kind in "iu" and any(limit is not None and limit % 1 for limit in (low, high)):
        low = high = None  # They are in physical units, and the netCDF4 library ignores them too.
    if low is None and high is None and default_fill is None:
        return array
    scale, offset = encoding.get("scale_factor", 1), encoding.get("add_offset", 0)
    dtype = np.result_type(array.dtype, np.float32)

    def as_stored(limit: Any) -> Any:
        if stored.kind == "i" and encoding.get("_Unsigned") == "true":
            return int(limit) % 2 ** (8 * stored.itemsize)
        return stored.type(limit) if stored.kind == "f" else limit

    def mask(values: NDArray[Any]) -> NDArray[Any]:
        raw = (values.astype(np.float64) - offset) / scale
        raw = raw.astype(stored) if stored.kind == "f" else raw.round()
        invalid = raw == default_fill
        if low is not None:
            invalid |= raw < as_stored(low)
        if high is not None:
            invalid |= raw > as_stored(high)
        return np.where(invalid, np.nan, values).astype(dtype)

    return array.convert(mask, dtype)
