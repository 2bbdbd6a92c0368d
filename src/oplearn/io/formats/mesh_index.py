"""Mesh files that list other files: series in time, pieces of a parallel run, and heavy data."""

import json
import os
from pathlib import Path
from xml.etree import ElementTree

from oplearn.io.formats.exodus import EXODUS, continuations
from oplearn.io.formats.file import File

PARALLEL = (".pvtu", ".pvtp", ".pvti", ".pvtr", ".pvts")
SERIES = (".pvd", ".series")
XDMF = (".xdmf", ".xmf")


def listed_frames(path: Path) -> dict[float, list[Path]]:
    """Return the files of each time in a .pvd or .series file, in the order of time."""
    if path.suffix.lower() == ".series":
        entries = [(one["time"], one["name"]) for one in json.loads(path.read_bytes())["files"]]
    else:
        listed = ElementTree.parse(path).iter("DataSet")
        entries = [(one.get("timestep") or 0, one.attrib["file"]) for one in listed]
    files: dict[float, dict[Path, None]] = {}
    for time, name in entries:
        files.setdefault(float(time), {})[beside(path, name)] = None
    return {time: list(files[time]) for time in sorted(files)}


def listed_files(path: Path) -> set[Path]:
    """Return the absolute paths of all files that this one lists, or that those list in turn."""
    if path.suffix.lower() in EXODUS:
        return set(map(normal, continuations(path)))
    listed, waiting = set[Path](), [path]
    while waiting:
        index = waiting.pop()
        if index.suffix.lower() in (*PARALLEL, *SERIES, *XDMF, ".vtm") and index.is_file():
            with File(index).reading():
                new = {beside(index, name) for name in _names_in(index)} - listed
            listed |= new
            waiting += new
    return listed - {normal(path)}


def heavy_array(item: ElementTree.Element, index: Path) -> tuple[Path, str]:
    """Return the HDF5 file and the name of the array to which an XDMF DataItem refers."""
    file, _, name = (item.text or "").strip().rpartition(":")
    return beside(index, file), name


def normal(path: Path) -> Path:
    """Return the absolute path, without `..`."""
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
    """Return the path of the file that an index file calls by this name."""
    return normal(index.parent / name.replace("\\", "/"))
