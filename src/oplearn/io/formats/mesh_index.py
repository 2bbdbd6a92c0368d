"""Mesh files that list other files: series in time, pieces of a parallel run, and heavy data."""

import json
import os
from pathlib import Path
from xml.etree import ElementTree

from oplearn.io.formats.file import File

PARALLEL = (".pvtu", ".pvtp", ".pvti", ".pvtr", ".pvts")
SERIES = (".pvd", ".series")
XDMF = (".xdmf", ".xmf")


def listed_frames(path: Path) -> dict[float, list[Path]]:
    """The files of each time in a .pvd or .series file, in the order of time."""
    parts: dict[float, dict[tuple[str, ...], Path]] = {}
    if path.suffix.lower() == ".series":
        for entry in json.loads(path.read_bytes())["files"]:
            parts[float(entry["time"])] = {(): _beside(path, entry["name"])}
    else:
        for entry in ElementTree.parse(path).iter("DataSet"):
            # A restarted run lists some times again, and then the later entry holds.
            part = tuple(entry.get(key, "") for key in ("group", "part", "name"))
            file = _beside(path, entry.attrib["file"])
            if not (any(part) and "timestep" in entry.attrib):
                part = (str(file),)
            parts.setdefault(float(entry.get("timestep", 0)), {})[part] = file
    return {time: list(parts[time].values()) for time in sorted(parts)}


def listed_files(path: Path) -> set[Path]:
    """The absolute paths of all files that this one lists, or that those list in turn."""
    found, waiting = set[Path](), [path]
    while waiting:
        index = waiting.pop()
        if index.suffix.lower() in (*PARALLEL, *SERIES, *XDMF, ".vtm") and index.is_file():
            with File(index).reading():
                new = {_beside(index, name) for name in _names_in(index)} - found
            found |= new
            waiting += new
    return found - {normal(path)}


def heavy_data(path: Path) -> list[tuple[Path, str, tuple[int, ...]]]:
    """The HDF5 file, the name and the stated shape of each array that an XDMF file refers to."""
    arrays = []
    for item in ElementTree.parse(path).iter("DataItem"):
        if item.get("Format", "").upper() == "HDF" and item.text:
            file, _, name = item.text.strip().rpartition(":")
            shape = tuple(map(int, item.get("Dimensions", "").split()))
            arrays.append((_beside(path, file), name, shape))
    return arrays


def is_openfoam_case(path: Path) -> bool:
    return (path / "system/controlDict").is_file() or (path / "constant/polyMesh").is_dir()


def normal(path: Path) -> Path:
    """The absolute path, without `..`."""
    return Path(os.path.normpath(path.absolute()))


def _names_in(index: Path) -> list[str]:
    if index.suffix.lower() == ".series":
        return [entry["name"] for entry in json.loads(index.read_bytes())["files"]]
    if index.suffix.lower() in XDMF:
        links = [one.get("href") for one in ElementTree.parse(index).iterfind(".//{*}include")]
        return [*filter(None, links), *(str(file) for file, _, _ in heavy_data(index))]
    names = (one.get("file") or one.get("Source") for one in ElementTree.parse(index).iter())
    return list(filter(None, names))


def _beside(index: Path, name: str) -> Path:
    return normal(index.parent / name.replace("\\", "/"))
