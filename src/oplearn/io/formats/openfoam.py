"""OpenFOAM's case folders: which of their meshes and results VTK is to read."""

import gzip
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from oplearn.base.errors import OplearnError

_MESHES = ("constant/polyMesh", "constant/*/polyMesh", "processor*/constant/polyMesh")
_OBJECT = re.compile(rb"FoamFile\s*\{[^}]*?\bobject\s+\"?([^\s;\"]+)")
_EMPTY = re.compile(r"(\S+)\s*\{[^}]*?\btype\s+(?:empty|wedge)\s*;")  # the sides of a 2D case
_HEADER_BYTES = 2048
# VTK passes over the files that end so.
_BACKUPS = ("~", ".bak", ".BAK", ".old", ".save")


def is_openfoam_case(path: Path) -> bool:
    """Tell whether the folder has a mesh as OpenFOAM keeps it. A template for cases has none."""
    return any(any(path.glob(f"{mesh}/faces*")) for mesh in _MESHES)


def open_case(reader: Any, case: Path) -> None:
    """Set VTK's reader to the results of a case, whole or in the parts of its processors."""
    whole, in_parts = _last_time(case), _last_time(case / "processor0")
    for folder in case.glob("processors*"):
        if _last_time(folder) > max(whole, in_parts):
            raise OplearnError(
                f"Cannot read {case}: its latest results lie in {folder.name}, in the collated "
                "format. Run reconstructPar in the case first."
            )
    reader.SetFileName(str(case / "case.foam"))  # which need not exist
    reader.SetCaseType(int(whole >= in_parts))
    reader.CreateCellToPointOff()
    reader.SkipZeroTimeOff()
    reader.UpdateInformation()
    reader.EnableAllPatchArrays()
    solved = _solved(case)
    unused = {
        name
        for path in solved.glob("constant/**/polyMesh/boundary")
        for name in _EMPTY.findall(path.read_text(errors="replace"))
    }
    for name in map(reader.GetPatchArrayName, range(reader.GetNumberOfPatchArrays())):
        if name.rpartition("/")[2] in unused or not re.search(r"(^|/)patch/|internalMesh$", name):
            reader.SetPatchArrayStatus(name, 0)
    # splitMeshRegions leaves the undivided mesh beside the regions, and no solver writes to it.
    if any(solved.glob("constant/*/polyMesh")) and (times := time_folders(solved)):
        has_fields = any(entry.is_file() for entry in times[max(times)].iterdir())
        names = map(reader.GetPatchArrayName, range(reader.GetNumberOfPatchArrays()))
        for name in [] if has_fields and len(times) > 1 else list(names):
            if name == "internalMesh" or name.startswith("patch/"):
                reader.SetPatchArrayStatus(name, 0)


def refuse_copied_fields(case: Path, time: float) -> None:
    """Refuse a file whose header has the name of another: VTK would take it for that field."""
    folder = time_folders(_solved(case)).get(time)
    for path in [*folder.glob("*"), *folder.glob("*/*")] if folder else ():
        if not path.is_file() or path.name.endswith(_BACKUPS):
            continue
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as stream:
            stated = _OBJECT.search(stream.read(_HEADER_BYTES))
        name = stated[1].decode(errors="replace") if stated else path.name
        others = {path.parent / name, path.parent / f"{name}.gz"} - {path}
        if path.name.removesuffix(".gz") != name and any(map(Path.is_file, others)):
            raise OplearnError(
                f"The header of {path} says that it is the field {name!r}, which has a file of "
                f"its own. Set its `object` to {path.name}, or move it out of the case."
            )


def _solved(case: Path) -> Path:
    """Return the folder with the latest results: the case, or its first processor's part."""
    return max(case, case / "processor0", key=_last_time)


def _last_time(folder: Path) -> float:
    """Return the last time that a case, or a processor's part of it, has written."""
    if not any(folder.glob("constant/**/polyMesh")):
        return -float("inf")
    return max(time_folders(folder), default=-1e300)


def time_folders(folder: Path) -> dict[float, Path]:
    """Return the folders of a case's times, by their values."""
    times = {}
    for entry in filter(Path.is_dir, folder.glob("[0-9]*")):
        with suppress(ValueError):  # such as 0.orig
            times[float(entry.name)] = entry
    return times
