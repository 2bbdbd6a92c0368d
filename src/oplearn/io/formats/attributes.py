"""The metadata of arrays, in one form for HDF5, netCDF, Zarr and xarray."""

from collections.abc import Mapping
from typing import Any

import numpy as np

# Keys that the readers add to an array's own attributes.
DIMENSIONS = "DIMENSION_LIST"  # the names of its dimensions; "" for one that has none
TEXT = "TEXT_VALUES"  # a text, or the entries of a vector of them
WARNING = "READ_WARNING"  # a warning for whoever uses the array


def plain_attributes(attributes: Mapping[Any, Any]) -> dict[str, Any]:
    """Return the attributes as plain Python values."""
    return {str(key): plain(value) for key, value in attributes.items()}


def plain(value: Any) -> Any:
    """Convert a NumPy value to Python's numbers, text and lists."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list):
        return [plain(entry) for entry in value]
    return value.decode(errors="replace") if isinstance(value, bytes) else value
