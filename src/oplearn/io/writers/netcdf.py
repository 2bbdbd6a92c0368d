"""Write netCDF-4 files and Zarr stores, which xarray opens."""

import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import optional
from oplearn.base.files import atomic_write
from oplearn.base.overwrite import mark
from oplearn.data.dataset import Dataset
from oplearn.data.field import POSITIONS
from oplearn.data.ragged import Ragged
from oplearn.io.writers.result import Result
from oplearn.io.writers.variables import Variable, Variables, without_single_axes

# Makes an array in the file from its name, description and type. The array takes slices.
Create = Callable[[str, Variable, np.dtype[Any]], Any]

CHUNK_VALUES = 2**16  # that a chunk of a Zarr array has at least, unless the array is smaller
_ROOT_FILES = (".zattrs", ".zmetadata")


def obstacle(result: Result, suffix: str) -> str:
    optional("zarr" if suffix == ".zarr" else "netCDF4", "netcdf")
    if POSITIONS in result.runs.fields and result.differs_in_size(POSITIONS):
        return "the meshes differ in size"
    if any(field.part for field in result.fields.values()):
        return "it holds one set of points, and this mesh has parts"
    return ""


def write_netcdf(blocks: Iterable[Dataset], result: Result, path: Path) -> None:
    netcdf, contents = optional("netCDF4", "netcdf"), Variables(result)

    def create(name: str, variable: Variable, dtype: np.dtype[Any]) -> Any:
        masked = dtype.kind == "f" and variable.dimensions != (name,)
        kind, fill = str if dtype.kind == "U" else dtype, np.nan if masked else None
        array = root.createVariable(name, kind, variable.dimensions, fill_value=fill)
        array.setncatts(variable.attributes)
        return array

    with atomic_write(path) as draft:
        # Latin-1 hands the name's bytes over as they are, also those that are not UTF-8.
        name = os.fsencode(draft).decode("latin-1")
        root = netcdf.Dataset(name, "w", encoding="latin-1")
        try:
            for dimension, length in contents.lengths.items():
                root.createDimension(dimension, length)
            _fill(create, contents, blocks)
        finally:
            with _writing():
                root.close()
        # The mark follows the end of the HDF5 data, so a file that is saved again has none.
        with draft.open("ab") as file:
            file.write(mark(result.record.command).encode())


def write_zarr(blocks: Iterable[Dataset], result: Result, path: Path) -> None:
    zarr, contents = optional("zarr", "netcdf"), Variables(result)

    def create(name: str, variable: Variable, dtype: np.dtype[Any]) -> Any:
        shape = [contents.lengths[dimension] for dimension in variable.dimensions]
        runs = min(shape[0], -(-CHUNK_VALUES // int(np.prod(shape[1:])))) if shape else 0
        return root.create_array(
            name,
            shape=shape,
            dtype=str if dtype.kind == "U" else dtype,
            chunks=[runs, *shape[1:]] if shape else (),
            fill_value=np.nan if dtype.kind == "f" else None,
            config={"write_empty_chunks": True},  # without a fill value they would be undefined
            attributes=variable.attributes | {"_ARRAY_DIMENSIONS": list(variable.dimensions)},
        )

    with atomic_write(path, folder=is_zarr_store(path)) as draft:
        root = zarr.open_group(draft, mode="w", zarr_format=2)  # which all readers know
        _fill(create, contents, blocks)
        root.attrs["history"] = _signature(draft, result.record.command)
        zarr.consolidate_metadata(draft, zarr_format=2)


def is_zarr_store(path: Path) -> bool:
    return any((path / name).is_file() for name in (".zgroup", ".zarray", "zarr.json"))


def zarr_written_by(path: Path, command: str) -> bool:
    """Tell whether the command wrote the store, and nobody has changed it or added to it since."""
    root = optional("zarr", "netcdf").open_group(path, mode="r", use_consolidated=False)
    stated = dict(root.attrs)
    ours = str(stated.get("history")).startswith(mark(command))
    return ours and stated == {"history": _signature(path, command)}


def _signature(store: Path, command: str) -> str:
    checksum = 0
    for file in sorted(store.rglob("*")):
        name = file.relative_to(store).as_posix()
        if file.is_file() and name not in _ROOT_FILES:
            checksum = zlib.crc32(os.fsencode(name) + file.read_bytes(), checksum)
    return f"{mark(command)} Checksum {checksum:08x}."


def _fill(create: Create, contents: Variables, blocks: Iterable[Dataset]) -> None:
    for name, variable in contents.variables.items():
        if variable.values is not None:
            values = _storable(variable.values)
            array = create(name, variable, values.dtype)
            array[...] = values.astype(object) if values.dtype.kind == "U" else values
    arrays, start = dict[str, Any](), 0
    for block in blocks:
        for name, stored in contents.of_field.items():
            given, described = (block.inputs | block.outputs)[name], block.fields[name]
            if isinstance(given, Ragged):
                lengths = dict(zip(described.packed_labels, described.shape, strict=True))
                pairs = zip(described.layout, given.shape[1:], strict=True)
                given = _padded(given, [lengths.get(label, length) for label, length in pairs])
            values = _storable(without_single_axes(np.asarray(given[:]), described))
            if name not in arrays:
                arrays[name] = create(stored, contents.variables[stored], values.dtype)
            with _writing():
                arrays[name][start : start + len(block)] = (
                    values.astype(object) if described.categories else values
                )
        start += len(block)


@contextmanager
def _writing() -> Iterator[None]:
    """Turn the library's report of a failed write into an OSError."""
    try:
        yield
    except RuntimeError as error:
        raise OSError(f"it could not be completed, as on a full disk ({error})") from error


def _padded(samples: Ragged, shape: list[int]) -> NDArray[Any]:
    """Return ragged samples as one array, with NaN after the last frame of a short run."""
    block = np.full((len(samples), *shape), np.nan, np.result_type(samples.dtype, np.float32))
    for row, sample in zip(block, samples, strict=True):
        row[*map(slice, sample.shape)] = np.asarray(sample)
    return block


def _storable(values: NDArray[Any]) -> NDArray[Any]:
    """Return the values in a type that netCDF has."""
    wider: dict[str, Any] = {"bool": np.int8, "float16": np.float32}
    return values.astype(wider.get(values.dtype.name, values.dtype.newbyteorder("=")), copy=False)
