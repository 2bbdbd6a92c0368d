"""An `xarray.Dataset` as a source."""

from typing import Any

from oplearn.io.formats.labelled import xarray_contents
from oplearn.io.layouts.native import read_native
from oplearn.io.layouts.plain import read_plain
from oplearn.io.reading import Reading


def read_xarray(dataset: Any) -> Reading:
    """Read an `xarray.Dataset` or a `DataArray` as `read_file` would read its netCDF file."""
    contents = xarray_contents(dataset)
    return read_native(contents) or read_plain(contents)
