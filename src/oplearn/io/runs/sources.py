"""From paths, folders and globs to the files that hold the runs."""

import glob
import os
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeGuard

from oplearn.base.errors import OplearnError, listing
from oplearn.base.files import PathLike
from oplearn.io.formats import FORMATS
from oplearn.io.formats.labelled import is_xarray
from oplearn.io.formats.mesh_index import PARALLEL, SERIES, listed_files, normal
from oplearn.io.formats.openfoam import is_openfoam_case
from oplearn.io.formats.vtk_files import MESH_FORMATS
from oplearn.io.runs.ledger import passed_over
from oplearn.io.runs.names import natural_order, without_numbers
from oplearn.io.tables.nodes import is_table_of_numbers
from oplearn.io.tables.text import TABLES, TEXTS

# A source may also be, or list, PyVista meshes or xarray data sets.
Source = PathLike | Sequence[PathLike]

SUFFIXES = [*TABLES, *TEXTS, *sorted(FORMATS), *sorted(MESH_FORMATS)]
KNOWN_FORMATS = f"{', '.join(SUFFIXES)}, and OpenFOAM case folders"


@dataclass
class Files:
    """The files of a source, each once: in the order given, in natural order within a folder.

    Attributes:
        paths: The files to read. A .zarr folder and an OpenFOAM case count as files.
        parts: The files that those list, such as the frames of a .pvd file.
        run_folders: The subfolders that hold one run each.
        folders: The folders that the source names, or that its globs match.
        left_out: Why each other file in those is not read.
    """

    paths: list[Path] = field(default_factory=list)
    parts: set[Path] = field(default_factory=set)
    run_folders: set[Path] = field(default_factory=set)
    folders: list[Path] = field(default_factory=list)
    left_out: dict[Path, str] = field(default_factory=dict)


def as_paths(source: Source) -> list[str]:
    """Return the entries of a source as paths, without those in memory."""
    entries = [entry for entry in _entries(source) if not (_is_pyvista(entry) or is_xarray(entry))]
    paths = [os.fspath(entry) for entry in entries if isinstance(entry, str | os.PathLike)]
    if not _entries(source) or len(paths) < len(entries) or "" in paths:
        raise OplearnError(f"A source is a path, a folder, a glob or a list of them: {source!r}.")
    return paths


def meshes_in_memory(source: Source) -> list[Any]:
    return [entry for entry in _entries(source) if _is_pyvista(entry)]


def datasets_in_memory(source: Source) -> list[Any]:
    return [entry for entry in _entries(source) if is_xarray(entry)]


def is_in_memory(source: Any) -> TypeGuard[Source]:
    """Tell whether a source is an xarray data set or a PyVista mesh, or a list of those."""
    entries = _entries(source)
    return bool(entries) and all(_is_pyvista(entry) or is_xarray(entry) for entry in entries)


def source_name(source: Source) -> str:
    held = {"the given mesh": meshes_in_memory, "the given data set": datasets_in_memory}
    return listing([name for name, find in held.items() if find(source)] + as_paths(source), 3)


def list_files(source: Source) -> Files:
    files = Files()
    try:
        expanded = [
            file for path in as_paths(source) for file in _expand(Path(path).expanduser(), files)
        ]
        by_path = {normal(file): file for file in _with_whole_runs(expanded)}
    except OSError as error:
        raise OplearnError(f"Cannot read {error.filename}: {error.strerror}.") from error
    files.parts = {part for path in by_path.values() for part in listed_files(path)}
    files.paths = [file for path, file in by_path.items() if path not in files.parts]
    if by_path and not files.paths:
        raise OplearnError(f"The files of {source_name(source)} only list one another.")
    files.left_out = passed_over(files.folders, [*files.paths, *files.parts], _is_data)
    return files


def find_files(source: Source) -> list[Path]:
    """Return every file that is read for a source."""
    files = list_files(source)
    return [*files.paths, *sorted(files.parts)]


def is_table(path: Path) -> bool:
    return path.suffix.lower() in (*TABLES, *TEXTS)


def is_mesh_file(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in MESH_FORMATS or (suffix != ".zarr" and path.is_dir())


def _entries(source: Source) -> list[Any]:
    return list(source) if isinstance(source, list | tuple) else [source]


def _is_pyvista(entry: object) -> bool:
    return isinstance(entry, getattr(sys.modules.get("pyvista"), "DataObject", ()))


def _expand(path: Path, listed: Files) -> list[Path]:
    """Return the files that one entry of a source stands for, and note its folders."""
    run_folders = listed.run_folders
    if path.is_file() or (path.is_dir() and _is_data(path)):
        if not _is_data(path):
            raise OplearnError(f"Cannot read {path}: the known formats are {KNOWN_FORMATS}.")
        return [path]
    if path.is_dir():
        listed.folders.append(path)
        entries = list(path.iterdir())
        files = _data_among(entries)
        if all(map(is_table, files)):
            within = _runs_in_subfolders(entries)
            run_folders.update(file.parent for file in within)
            files += within
    else:
        entries = [Path(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207
        if not entries:
            raise OplearnError(f"There is no file or folder {path}.")
        folders = [match for match in entries if match.is_dir() and not _is_data(match)]
        listed.folders += folders
        series = (f for folder in folders for f in folder.iterdir() if f.suffix.lower() in SERIES)
        run_folders.update(file.parent for file in series)
        entries += [file for folder in folders for file in folder.iterdir()]
        files = _data_among(entries)
        if all(map(is_table, files)):
            run_folders.update(_folders_of_tables(folders, files))
    if not files:
        deeper = any(entry.is_dir() for entry in entries)
        hint = f" To read the folders within it, use '{path / '*'}'." if deeper else ""
        raise OplearnError(f"{path} has no file of a known format ({KNOWN_FORMATS}).{hint}")
    return sorted(files, key=natural_order)


def _is_data(path: Path) -> bool:
    if path.is_dir():
        return path.suffix.lower() == ".zarr" or is_openfoam_case(path)
    return path.suffix.lower() in SUFFIXES


def _data_among(paths: Sequence[Path]) -> list[Path]:
    """Return the visible files of known formats.

    Text files count only if they are tables of numbers.
    """
    known = [path for path in paths if not path.name.startswith((".", "~$")) and _is_data(path)]
    kinds = {path: without_numbers(path.name) for path in known if path.suffix.lower() in TEXTS}
    tables: set[str] = set()
    for path, kind in kinds.items():
        if kind not in tables and is_table_of_numbers(path):
            tables.add(kind)
    return [path for path in known if path not in kinds or kinds[path] in tables]


def _folders_of_tables(folders: Sequence[Path], tables: Sequence[Path]) -> list[Path]:
    """Return the numbered folders that hold tables, but for those of a fit."""
    parents = {table.parent for table in tables}
    return [
        folder
        for folder in folders
        if folder in parents
        and without_numbers(folder.name) != folder.name
        and not any(folder.glob("*.safetensors"))
    ]


def _files_of_run(folder: Path) -> list[Path]:
    """Return a folder's files, or else those of its one subfolder with results, such as VTK."""
    files = _data_among(list(folder.iterdir()))
    if not all(map(is_table, files)) or without_numbers(folder.name) == folder.name:
        return files
    inner = (_data_among(list(one.iterdir())) for one in folder.iterdir() if one.is_dir())
    results = [some for some in inner if not all(map(is_table, some))]
    return files + results[0] if len(results) == 1 else files


def _runs_in_subfolders(entries: Sequence[Path]) -> list[Path]:
    """Return the files of the subfolders, if each subfolder is one run."""
    folders = [entry for entry in entries if entry.is_dir() and not entry.name.startswith(".")]
    held = {folder: _files_of_run(folder) for folder in folders}
    tables = [file for files in held.values() for file in files if is_table(file)]
    of_tables = [file for folder in _folders_of_tables(folders, tables) for file in held[folder]]
    held = {folder: files for folder, files in held.items() if not all(map(is_table, files))}
    # Numbered folders are runs. Those beside them, such as that of a fit, are not.
    numbered = [folder for folder in held if without_numbers(folder.name) != folder.name]
    runs = numbered or [folder for folder in held if any(map(is_mesh_file, held[folder]))]
    for folder in runs:
        arrays = [f for f in held[folder] if f.suffix.lower() in FORMATS]
        kinds = Counter((without_numbers(file.stem), file.suffix) for file in arrays)
        if max(kinds.values(), default=0) > 2 and not any(map(is_mesh_file, held[folder])):
            return []  # a batch of runs
    return [file for folder in runs for file in held[folder]] or of_tables


def _with_whole_runs(files: Sequence[Path]) -> list[Path]:
    """Return the files, with the whole run in place of each file that is only a part of one.

    Such parts are the pieces of a parallel run that a glob such as *.vtu finds, and the .foam file
    that marks a case.
    """
    given, whole = {normal(file) for file in files}, dict[Path, Path]()
    suffixes = {f".p{file.suffix.lower()[1:]}" for file in files} & set(PARALLEL)
    for folder in {file.parent for file in files} if suffixes else ():
        for index in (index for suffix in suffixes for index in folder.glob(f"*{suffix}")):
            if len(pieces := listed_files(index) & given) > 1:
                whole |= dict.fromkeys(pieces, index)
    return [f.parent if f.suffix.lower() == ".foam" else whole.get(normal(f), f) for f in files]
