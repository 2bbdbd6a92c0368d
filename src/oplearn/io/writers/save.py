"""Write a data set to a file: all of it, or nothing. A new format is one line in `WRITERS`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from oplearn.base.errors import OplearnError, listing
from oplearn.base.files import PathLike, check_writable
from oplearn.base.overwrite import check_replaceable, has_mark
from oplearn.data.dataset import BLOCK_VALUES, Dataset, is_predicted, with_outputs
from oplearn.data.field import Field
from oplearn.data.predicted import Predicted
from oplearn.io.record import ARRAYS, Names, Record
from oplearn.io.writers import h5, netcdf, npz, table, vtk
from oplearn.io.writers.result import Result


@dataclass(frozen=True)
class Writer:
    """One file format.

    Attributes:
        write: The function that writes a file. It takes the blocks, the result and the path.
        obstacle: Why a file with this suffix cannot hold a result, or "".
        written_by: Whether a file was written by a command.
        replaced: The files that a command, writing runs of these names to a path,
            would replace or delete.
        holds: Whether the format has a place for such a field at all.
    """

    write: Callable[[Iterable[Dataset], Result, Path], None]
    obstacle: Callable[[Result, str], str] = lambda result, suffix: ""
    written_by: Callable[[Path, str], bool] = has_mark
    replaced: Callable[[Path, Names, str], list[Path]] = lambda path, names, command: [path]
    holds: Callable[[Field], bool] = lambda field: True


WRITERS = {
    ".h5": Writer(h5.write_h5, written_by=h5.written_by),
    ".npz": Writer(npz.write_npz, npz.obstacle),
    ".nc": Writer(netcdf.write_netcdf, netcdf.obstacle),
    ".zarr": Writer(netcdf.write_zarr, netcdf.obstacle, netcdf.zarr_written_by),
    ".csv": Writer(table.write_csv, table.obstacle, table.written_by, holds=table.holds),
    **dict.fromkeys(vtk.SUFFIXES, Writer(vtk.write_vtk, vtk.obstacle, replaced=vtk.replaced)),
}


def save(data: Dataset, path: PathLike, *, outputs: Mapping[str, Any] | None = None) -> None:
    """Write a data set. The suffix chooses the format, and .h5 keeps everything.

    The others are .npz, .nc, .zarr, .csv for scalars, .vtu, .vtp, .vti, .vtr and .vts, .pvd for
    time, and .vtm for parts. VTK's formats take one run each, so several runs become the files
    NAME_RUN.vtu. An existing file is replaced, as by `numpy.save`.

    Args:
        outputs: In place of those of `data`, such as a model's predictions on its points.
    """
    if not isinstance(data, Dataset):
        raise OplearnError(f"`save` takes a Dataset and then a path, not a {type(data).__name__}.")
    names = data.names
    predicted = is_predicted(data) if outputs is None else isinstance(outputs, Predicted)
    numbered = names == [str(row) for row in range(len(data))]
    record = Record(names=None if numbered and not predicted else names, predicted=predicted)
    save_blocks([data if outputs is None else with_outputs(data, outputs)], len(data), path, record)


def save_blocks(
    blocks: Iterable[Dataset],
    count: int,
    path: PathLike,
    record: Record | None = None,
    runs: Dataset | None = None,
) -> None:
    """Write consecutive blocks, `count` samples in all. A .npz holds them all in memory.

    Args:
        runs: As in `Result`. Without it, the blocks are held in memory, and joined.
    """
    check_target(path)
    if runs is None:
        blocks = list(_checked(blocks, count, path))
        runs = blocks[0] if len(blocks) == 1 else Dataset.concatenate(blocks)
    checked = _checked(blocks, count, path)
    first = next(checked)
    result = Result(runs, first.fields, first.outputs.keys(), record or Record())
    check_format(result, path)
    size = max(1, BLOCK_VALUES // sum(field.size for field in first.fields.values()))
    pieces = (b[at : at + size] for b in chain([first], checked) for at in range(0, len(b), size))
    _writer(path).write(pieces, result, Path(path))


def written_to(path: Path, names: Names) -> str:
    """Name the file or files that these runs go to, for a message."""
    first, *rest = vtk.paths(path, names) if path.suffix.lower() in vtk.SUFFIXES else [path]
    return f"{first} to {rest[-1]}" if rest else str(first)


def holds(path: PathLike, field: Field) -> bool:
    """Tell whether a path's format can hold this field."""
    return _writer(path).holds(field)


def check_target(path: PathLike) -> None:
    """Refuse now, before any long work, a file that could not be written."""
    is_zarr = _writer(path) is WRITERS[".zarr"]
    check_writable(path, folder=is_zarr and netcdf.is_zarr_store(Path(path)))


def check_format(result: Result, path: PathLike) -> None:
    """Refuse a suffix whose format cannot hold the result, and name those that can."""
    if taken := result.fields.keys() & ARRAYS:
        raise OplearnError(f"Cannot write {path}: the name {taken.pop()!r} is oplearn's own.")
    if obstacle := _writer(path).obstacle(result, Path(path).suffix.lower()):
        fitting = []
        for suffix in (".h5", ".nc", ".csv", ".vtu", ".pvd", ".vtm"):
            with suppress(OplearnError):  # its extra is not installed
                fitting += [] if WRITERS[suffix].obstacle(result, suffix) else [suffix]
        fitting = [
            suffix for suffix in fitting if suffix not in (".pvd", ".vtm") or ".vtu" not in fitting
        ]
        raise OplearnError(f"Cannot write {path}: {obstacle}. Use {' or '.join(fitting)}.")


def check_result(
    result: Result, path: Path, *, overwrite: bool, sources: Iterable[Path] = ()
) -> None:
    """Refuse a command's result if it cannot be written, or would replace a file of the user's."""
    check_format(result, path)
    check_place(path, result.names, result.record.command, overwrite=overwrite, sources=sources)


def check_place(
    path: Path, names: Names, command: str, *, overwrite: bool, sources: Iterable[Path] = ()
) -> None:
    """Refuse to write these runs to `path` if that would fail, or replace a file of the user's."""
    check_target(path)
    writer = _writer(path)
    check_replaceable(
        writer.replaced(path, names, command),
        command,
        lambda file: writer.written_by(file, command),
        overwrite=overwrite,
        sources=sources,
    )


def _writer(path: PathLike) -> Writer:
    if (suffix := Path(path).suffix.lower()) not in WRITERS:
        known = listing(WRITERS, len(WRITERS))
        raise OplearnError(f"Cannot write {path}: its name must end in one of {known}.")
    return WRITERS[suffix]


def _checked(blocks: Iterable[Dataset], count: int, path: PathLike) -> Iterator[Dataset]:
    """Yield the blocks, and refuse them unless they fit together and have `count` samples."""
    first, total = None, 0
    for block in blocks:
        dtypes = [values.dtype for values in (block.inputs | block.outputs).values()]
        schema = (list(block.inputs), list(block.outputs), block.fields, dtypes)
        first = first or schema
        if schema != first:
            raise OplearnError(f"Cannot write {path}: the fields change at sample {total}.")
        total += len(block)
        if total > count:
            raise OplearnError(f"Cannot write {path}: more than the expected {count} samples came.")
        yield block
    if total < max(count, 1):
        raise OplearnError(f"Cannot write {path}: {total} samples came, of {count} expected.")
