"""An `xarray.Dataset` as a source."""

from typing import Any

from oplearn.io.formats.labelled import xarray_contents
from oplearn.io.layouts.plain import read_plain
from oplearn.io.reading import Reading


def read_xarray(dataset: Any) -> Reading:
    """What `read_file` returns for the netCDF file of this `xarray.Dataset` or `DataArray`."""
    return read_plain(xarray_contents(dataset))
