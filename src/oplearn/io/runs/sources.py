"""From paths, folders and globs to files, and from file names to the names of bare arrays."""

import glob
import os
import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from oplearn.base.errors import OplearnError, listing
from oplearn.base.files import PathLike
from oplearn.io.formats import FORMATS

Source = PathLike | Sequence[PathLike]

TABLE = ".csv"
SUFFIXES = sorted([*FORMATS, TABLE])


def as_paths(source: Source) -> list[str]:
    entries = list(source) if isinstance(source, list | tuple) else [source]
    paths = [os.fspath(entry) for entry in entries if isinstance(entry, str | os.PathLike)]
    if not paths or len(paths) < len(entries) or "" in paths:
        raise OplearnError(f"A source is a path, a folder, a glob or a list of them: {source!r}.")
    return paths


def find_files(source: Source) -> list[Path]:
    """Each file once: in the order given, and in natural order within a folder or glob."""
    try:
        files = [file for path in as_paths(source) for file in _expand(Path(path).expanduser())]
    except OSError as error:
        raise OplearnError(f"Cannot read {error.filename}: {error.strerror}.") from error
    return list({os.path.normpath(file.absolute()): file for file in files}.values())


def source_name(source: Source) -> str:
    return listing(as_paths(source), 3)


def natural_order(name: PathLike) -> list[str | int]:
    """A sort key that puts run2 before run10."""
    parts = re.split(r"(\d+)", os.fspath(name))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def without_numbers(name: str) -> str:
    """What the names of numbered runs share: `k` of `k_007`."""
    return re.sub(r"[-_. ]*\d+", "", name).strip("-_. ")


def bare_names(paths: Sequence[Path], wanted: Collection[str]) -> list[str]:
    """A name for the one array of each file: its stem, or what a numbered series shares."""
    shared = [without_numbers(path.stem) for path in paths]
    counts = Counter(shared)
    # inputs/run1.npy beside outputs/run1.npy: only the folders tell the fields apart.
    folders = [without_numbers(path.absolute().parent.name) for path in paths]
    by_folder = len(counts) == 1 < len(set(folders)) and shared[0] not in wanted

    def name(path: Path, series: str, folder: str) -> str:
        # u0.npy and u1.npy are more likely two fields than two runs.
        numbered = series != path.stem and (counts[series] > 2 or (series or folder) in wanted)
        if path.stem in wanted or not numbered:
            return path.stem
        return (folder if by_folder else series or folder) or "values"

    return list(map(name, paths, shared, folders))


def _expand(path: Path) -> list[Path]:
    if path.is_file():
        if path.suffix.lower() not in SUFFIXES:
            raise OplearnError(f"Cannot read {path}: the known formats are {listing(SUFFIXES)}.")
        return [path]
    if path.is_dir():
        found = list(path.iterdir())
    else:
        found = [Path(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207
        if not found:
            raise OplearnError(f"There is no file or folder {path}.")
        found += [file for match in found if match.is_dir() for file in match.iterdir()]
    files = [
        file
        for file in found
        if file.suffix.lower() in SUFFIXES and not file.name.startswith(".") and not file.is_dir()
    ]
    # An .xdmf file keeps its arrays in the .h5 file beside it.
    heavy = {file.with_suffix(".h5") for file in files if file.suffix == ".xdmf"}
    files = [file for file in files if file not in heavy]
    if not files:
        deeper = any(entry.is_dir() for entry in found)
        hint = f" To read the folders within it, use '{path / '*'}'." if deeper else ""
        raise OplearnError(f"{path} has no file of a known format ({listing(SUFFIXES)}).{hint}")
    return sorted(files, key=natural_order)
