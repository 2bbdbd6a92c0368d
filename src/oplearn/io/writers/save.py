"""Write a data set to a file: all of it, or nothing. A new format is one line in `WRITERS`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oplearn.base.errors import OplearnError
from oplearn.base.files import PathLike, check_writable
from oplearn.base.overwrite import check_replaceable, has_mark
from oplearn.data.dataset import BLOCK_VALUES, Dataset, is_predicted, with_outputs
from oplearn.io.record import ARRAYS, Record
from oplearn.io.writers import h5, npz, vtu


@dataclass(frozen=True)
class Writer:
    """One file format.

    Attributes:
        write: Takes the blocks, the number of samples, the path and the record.
        written_by: Whether a file was written by a command.
        paths: The files that so many samples go to.
        stale: The further files of a command's earlier result, which must go with it.
    """

    write: Callable[[Iterable[Dataset], int, Path, Record], None]
    written_by: Callable[[Path, str], bool] = has_mark
    paths: Callable[[Path, int], list[Path]] = lambda path, count: [path]
    stale: Callable[[Path, int, str], list[Path]] = lambda path, count, command: []


WRITERS = {
    ".h5": Writer(h5.write_h5, h5.written_by),
    ".npz": Writer(npz.write_npz),
    ".vtu": Writer(vtu.write_vtu, paths=vtu.vtu_paths, stale=vtu.stale_vtu_paths),
}


def save(data: Dataset, path: PathLike, *, outputs: Mapping[str, Any] | None = None) -> None:
    """Write oplearn's own .h5, which keeps everything, plain arrays in a .npz, or meshes as .vtu.

    Several meshes become the files NAME_0.vtu, NAME_1.vtu and so on. An existing file is replaced,
    as by `numpy.save`.

    Args:
        outputs: In place of those of `data`, such as a model's predictions on its points.
    """
    if not isinstance(data, Dataset):
        raise OplearnError(f"`save` takes a Dataset and then a path, not a {type(data).__name__}.")
    names, predicted = data.names, outputs is None and is_predicted(data)
    numbered = names == [str(row) for row in range(len(data))]
    record = Record(names=None if numbered and not predicted else names, predicted=predicted)
    save_blocks([data if outputs is None else with_outputs(data, outputs)], len(data), path, record)


def save_blocks(
    blocks: Iterable[Dataset], count: int, path: PathLike, record: Record | None = None
) -> None:
    """Write consecutive blocks, `count` samples in all. Only a .npz holds them all in memory."""
    check_target(path)
    writer, record = _writer(path), record or Record()
    stale = writer.stale(Path(path), count, record.command)
    writer.write(_pieces(blocks, count, path), count, Path(path), record)
    for file in stale:
        file.unlink(missing_ok=True)


def written_to(path: Path, count: int) -> str:
    """The file or files that `count` samples go to, for a message."""
    first, *rest = _writer(path).paths(path, count)
    return f"{first} to {rest[-1]}" if rest else str(first)


def check_target(path: PathLike) -> None:
    """Refuse now, before any long work, a file that could not be written."""
    _writer(path)
    check_writable(path)


def check_result(
    path: Path, count: int, command: str, *, overwrite: bool, sources: Iterable[Path] = ()
) -> None:
    """Refuse a command's result of `count` samples if it would replace a file of the user's."""
    check_target(path)
    writer = _writer(path)
    check_replaceable(
        writer.paths(path, count) + writer.stale(path, count, command),
        command,
        lambda file: writer.written_by(file, command),
        overwrite=overwrite,
        sources=sources,
    )


def _writer(path: PathLike) -> Writer:
    if (suffix := Path(path).suffix.lower()) not in WRITERS:
        raise OplearnError(f"Cannot write {path}: its name must end in {' or '.join(WRITERS)}.")
    return WRITERS[suffix]


def _pieces(blocks: Iterable[Dataset], count: int, path: PathLike) -> Iterator[Dataset]:
    """The blocks, checked to fit together and cut down to a bounded size."""
    first, total = None, 0
    for block in blocks:
        dtypes = [values.dtype for values in (block.inputs | block.outputs).values()]
        schema = (list(block.inputs), list(block.outputs), block.fields, dtypes)
        first = first or schema
        if taken := block.fields.keys() & ARRAYS:
            raise OplearnError(f"Cannot write {path}: the name {taken.pop()!r} is oplearn's own.")
        if schema != first:
            raise OplearnError(f"Cannot write {path}: the fields change at sample {total}.")
        total += len(block)
        if total > count:
            raise OplearnError(f"Cannot write {path}: more than the expected {count} samples came.")
        size = max(1, BLOCK_VALUES // sum(field.size for field in block.fields.values()))
        yield from (block[start : start + size] for start in range(0, len(block), size))
    if total < max(count, 1):
        raise OplearnError(f"Cannot write {path}: {total} samples came, of {count} expected.")
