"""Write a data set to a file: all of it, or nothing."""

import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from oplearn.base.errors import OplearnError
from oplearn.base.files import PathLike, atomic_write, check_writable
from oplearn.data.dataset import BLOCK_VALUES, Dataset, with_outputs
from oplearn.io.layouts.native import write_h5
from oplearn.io.writers.vtu import vtu_paths, write_vtu


def save(data: Dataset, path: PathLike, *, outputs: Mapping[str, Any] | None = None) -> None:
    """Write oplearn's own .h5, which keeps everything, plain arrays in a .npz, or meshes as .vtu.

    Several meshes become the files NAME_0.vtu, NAME_1.vtu and so on.

    Args:
        outputs: In place of those of `data`, such as a model's predictions on its points.
    """
    if not isinstance(data, Dataset):
        raise OplearnError(f"`save` takes a Dataset and then a path, not a {type(data).__name__}.")
    save_blocks([data if outputs is None else with_outputs(data, outputs)], len(data), path)


def save_blocks(blocks: Iterable[Dataset], count: int, path: PathLike) -> None:
    """Write consecutive blocks, `count` samples in all. Only a .npz holds them all in memory."""
    check_target(path)
    WRITERS[Path(path).suffix.lower()](_pieces(blocks, count, path), count, Path(path))


def written_to(path: Path, count: int) -> str:
    """The file or files that `count` samples go to, for a message."""
    first, *rest = vtu_paths(path, count) if path.suffix.lower() == ".vtu" else [path]
    return f"{first} to {rest[-1]}" if rest else str(first)


def check_target(path: PathLike) -> None:
    """Refuse now, before any long work, a file that could not be written."""
    if Path(path).suffix.lower() not in WRITERS:
        raise OplearnError(f"Cannot write {path}: its name must end in {' or '.join(WRITERS)}.")
    check_writable(path)


def _pieces(blocks: Iterable[Dataset], count: int, path: PathLike) -> Iterator[Dataset]:
    """The blocks, checked to fit together and cut down to a bounded size."""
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
        size = max(1, BLOCK_VALUES // sum(field.size for field in block.fields.values()))
        yield from (block[start : start + size] for start in range(0, len(block), size))
    if total < max(count, 1):
        raise OplearnError(f"Cannot write {path}: {total} samples came, of {count} expected.")


def _write_npz(blocks: Iterable[Dataset], count: int, path: Path) -> None:
    # An archive takes one array after another, so every block is needed once for each field.
    pieces = [block.inputs | block.outputs for block in blocks]
    for name in pieces[0]:
        lists = [piece[name] for piece in pieces if isinstance(piece[name], list)]
        if len({sample.shape for samples in lists for sample in samples}) > 1:
            raise OplearnError(f"Cannot write {path}: the meshes differ in size. Use .h5 or .vtu.")
    with atomic_write(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, first in pieces[0].items():
            shape, descr = (count, *first.shape[1:]), npy.dtype_to_descr(first.dtype)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                header = {"descr": descr, "fortran_order": False, "shape": shape}
                npy.write_array_header_1_0(member, header)
                for piece in pieces:
                    member.write(np.asarray(piece[name], first.dtype).tobytes())


WRITERS: dict[str, Callable[[Iterable[Dataset], int, Path], None]] = {
    ".h5": write_h5,
    ".npz": _write_npz,
    ".vtu": write_vtu,
}
