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
            parts[float(entry["time"])] = {(): beside(path, entry["name"])}
    else:
        for entry in ElementTree.parse(path).iter("DataSet"):
            # A restarted run lists some times again, and then the later entry holds.
            part = tuple(entry.get(key, "") for key in ("group", "part", "name"))
            file = beside(path, entry.attrib["file"])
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
                new = {beside(index, name) for name in _names_in(index)} - found
            found |= new
            waiting += new
    return found - {normal(path)}


def heavy_array(item: ElementTree.Element, index: Path) -> tuple[Path, str]:
    """The HDF5 file and the name of the array to which an XDMF DataItem refers."""
    file, _, name = (item.text or "").strip().rpartition(":")
    return beside(index, file), name


def is_openfoam_case(path: Path) -> bool:
    return (path / "system/controlDict").is_file() or (path / "constant/polyMesh").is_dir()


def normal(path: Path) -> Path:
    """The absolute path, without `..`."""
    return Path(os.path.normpath(path.absolute()))


def _names_in(index: Path) -> list[str]:
    if index.suffix.lower() == ".series":
        return [entry["name"] for entry in json.loads(index.read_bytes())["files"]]
    if index.suffix.lower() in XDMF:
        tree = ElementTree.parse(index)
        links = [one.get("href") for one in tree.iterfind(".//{*}include")]
        items = [one for one in tree.iter("DataItem") if one.get("Format", "").upper() == "HDF"]
        heavy = [str(heavy_array(item, index)[0]) for item in items if ":" in (item.text or "")]
        return [*filter(None, links), *set(heavy)]
    names = (one.get("file") or one.get("Source") for one in ElementTree.parse(index).iter())
    return list(filter(None, names))


def beside(index: Path, name: str) -> Path:
    """The file that an index calls by this name."""
    return normal(index.parent / name.replace("\\", "/"))
