"""Accounts for the files in a source's folders that are not read.

Each is left out with a reason, or refused if it is named like the files of the runs, and so may
hold more of them. The arrays, times and columns within a file are accounted for in its `Reading`.
"""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

from oplearn.base.errors import OplearnError
from oplearn.io.formats.mesh_index import normal
from oplearn.io.record import is_own_result
from oplearn.io.runs.names import natural_order, without_numbers

PLAN = "drive.json"  # in the folder of a study
IN_SUBFOLDER = "it lies in a subfolder that is not a run. To read it, name it or its folder"
_ARCHIVES = (".gz", ".zip", ".bz2", ".xz", ".zst")


def passed_over(
    folders: Collection[Path], read: Collection[Path], is_data: Callable[[Path], bool]
) -> dict[Path, str]:
    """Return why each other visible file under these folders is left out.

    Args:
        read: The files that are read, and those that they list.
        is_data: Tells whether a file, or a folder such as an OpenFOAM case, has a known format.

    Raises:
        OplearnError: If one of them may hold more runs.
    """
    taken, left_out = set(map(normal, read)), {}
    stems = {normal(path.with_suffix("")) for path in read}
    kinds = {_kind(path): path for path in read}
    for folder in folders:
        for path in _entries(folder, is_data):
            if normal(path) in taken:
                continue
            # As run_7.vtu.gz, more/run_7.vtu and run_7/u.vtu are like run_6.vtu.
            unpacked = path.with_suffix("") if path.suffix in _ARCHIVES else path
            like = kinds.get(_kind(unpacked)) or (
                path.parent != folder and kinds.get(_kind(path.parent))
            )
            beside = normal(unpacked.with_suffix("")) in stems or normal(path.parent) in stems
            if like and like.suffix != unpacked.suffix and like.parent != path.parent:
                # As job.dat lies beside job.frd in the runs that did not fail.
                beside |= like.with_name(path.name).exists()
            if like and is_data(unpacked) and not beside and not is_own_result(path):
                raise OplearnError(
                    f"{path} is named like {like}, and may hold more runs, but would not be read. "
                    "Unpack it or put it beside the others, move it out of the folder, or name "
                    "the files to read, as with a glob."
                )
            left_out[path] = _reason(path, folder, is_data)
    return left_out


def by_kind(left_out: Mapping[Path, str]) -> dict[str, str]:
    """Return the reasons with one entry for all files that differ only in their numbers."""
    kinds: dict[tuple[str, str], list[Path]] = {}
    for path, reason in left_out.items():
        kinds.setdefault((without_numbers(str(path)), reason), []).append(path)
    return {
        f"{first} and {len(others)} like it" if others else str(first): reason
        for (_, reason), (first, *others) in kinds.items()
    }


def _kind(path: Path) -> str:
    return without_numbers(path.stem).lower()


def _entries(folder: Path, is_data: Callable[[Path], bool]) -> Iterator[Path]:
    """Yield the files under a folder. A case, a store and one of oplearn's count as one."""
    for parent, subfolders, files in os.walk(folder):
        visible = [Path(parent, name) for name in subfolders if not name.startswith(".")]
        whole = [one for one in visible if is_data(one) or _is_own_folder(one)]
        subfolders[:] = sorted((one.name for one in visible if one not in whole), key=natural_order)
        names = sorted((name for name in files if not name.startswith(".")), key=natural_order)
        yield from [*whole, *(Path(parent, name) for name in names)]


def _is_own_folder(folder: Path) -> bool:
    """Tell whether a folder is that of a fit, or that in which `drive` keeps the solver's files."""
    return any(folder.glob("*.safetensors")) or folder.with_name(PLAN).exists()


def _reason(path: Path, folder: Path, is_data: Callable[[Path], bool]) -> str:
    if not is_data(path):
        return (
            "the folder of a model or of a study" if path.is_dir() else "a file of no known format"
        )
    if path.parent == folder:
        return "text that is no table of nodes or of time. To read it as a table, name it"
    return IN_SUBFOLDER
