"""An XDMF file, divided into single grids with their times.

VTK then reads one grid at a time. Given the whole file, it loses frames where several fields have a
series each, as FEniCS writes them, and crashes on a grid that lacks a part.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import h5py
import numpy as np

from oplearn.base.errors import OplearnError
from oplearn.io.formats.file import File
from oplearn.io.formats.mesh_index import beside, heavy_array

# More references than this within one another are taken to go round in a circle.
MAX_DEPTH = 20


@dataclass(frozen=True)
class Track:
    """The grids of one series by time. Grids that have no time are under None."""

    grids: dict[float | None, list[Element]]

    def at(self, time: float | None) -> list[Element]:
        """Return the grids of the latest time up to the given one."""
        earlier = [
            grid_time
            for grid_time in self.grids
            if grid_time is not None and time is not None and grid_time <= time
        ]
        return self.grids.get(max(earlier, default=None), [])


def read_tracks(file: File) -> list[Track]:
    """Return the file's series of grids, with all references resolved and heavy data checked."""
    root = _resolved(ElementTree.parse(file.path).getroot(), file.path, file)
    if any(one.get("ItemType") == "FiniteElementFunction" for one in root.iter("Attribute")):
        raise OplearnError(
            f"Cannot read {file}: it is a checkpoint, which holds the coefficients of finite "
            "elements. Save the fields with XDMFFile.write in place of write_checkpoint."
        )
    _describe_heavy_data(root, file)
    tracks = []
    for top in root.iterfind("Domain/Grid"):
        track = Track({})
        for time, grid in _single_grids(top, None):
            if grid.find("Topology") is None or grid.find("Geometry") is None:
                raise OplearnError(f"Cannot read {file}: a grid lacks its Topology or Geometry.")
            track.grids.setdefault(time, []).append(grid)
        tracks.append(track)
    return tracks


def document(grid: Element) -> str:
    """Return the text of an XDMF file that holds this grid alone."""
    single = Element("Grid", Name="grid", GridType="Uniform")
    single.extend(part for part in grid if part.tag in ("Topology", "Geometry", "Attribute"))
    text = ElementTree.tostring(single, "unicode")
    return f'<Xdmf Version="2.0"><Domain>{text}</Domain></Xdmf>'


def _single_grids(grid: Element, time: float | None) -> Iterator[tuple[float | None, Element]]:
    stamp, members = grid.find("Time"), grid.findall("Grid")
    times: list[float | None] = [time] * len(members)
    if stamp is not None and "Value" in stamp.attrib:
        time = float(stamp.attrib["Value"])
        times = [time] * len(members)
    elif stamp is not None:
        values = _numbers(stamp.findall("DataItem")[0])
        if stamp.get("TimeType", stamp.get("Type")) == "HyperSlab":
            values = values[0] + values[1] * np.arange(len(members))
        times, time = values.tolist(), float(values[0])
    elif grid.get("CollectionType") == "Temporal":
        times = list(map(float, range(len(members))))
    if not members and grid.get("GridType", "Uniform") == "Uniform":
        yield time, grid
    for member, member_time in zip(members, times, strict=False):
        yield from _single_grids(member, member_time)


def _numbers(item: Element) -> np.ndarray:
    if item.get("Format", "XML").upper() != "HDF":
        return np.array((item.text or "").split(), float)
    path, name = heavy_array(item, Path())
    with h5py.File(path) as heavy:
        return np.ravel(heavy[name]).astype(float)


def _resolved(root: Element, path: Path, file: File) -> Element:
    """Return a copy of the tree with its includes and references filled in, and absolute paths."""
    trees = {path: root}

    def copy(element: Element, path: Path, depth: int) -> list[Element]:
        if depth > MAX_DEPTH:
            raise OplearnError(f"Cannot read {file}: its references go round in a circle.")
        includes = element.tag.endswith("XInclude}include")
        pointer = element.get("xpointer" if includes else "Reference")
        if includes or pointer:
            path = beside(path, element.attrib["href"]) if element.get("href") else path
            if path not in trees:
                trees[path] = ElementTree.parse(path).getroot()
            pointer = (element.text or "").strip() if pointer == "XML" else pointer
            if not (targets := _pointed_to(trees[path], pointer)):
                raise OplearnError(f"Cannot read {file}: nothing is found at {pointer!r}.")
            return [one for target in targets for one in copy(target, path, depth + 1)]
        result = Element(element.tag, element.attrib)
        result.text = element.text
        if element.get("Format", "").upper() == "HDF" and not len(element):
            result.text = "{}:{}".format(*heavy_array(element, path))
        elif element.get("Format", "").upper() == "BINARY":
            result.text = str(beside(path, (element.text or "").strip()))
        result.extend(one for child in element for one in copy(child, path, depth))
        return [result]

    return copy(root, path, 0)[0]


def _pointed_to(root: Element, pointer: str | None) -> list[Element]:
    """Return the elements at an XPath, which may have any of the forms that solvers write."""
    if pointer is None:
        return [root]
    if steps := re.fullmatch(r"element\(/1((?:/\d+)*)\)", pointer):
        for step in steps[1].split("/")[1:]:
            root = root[int(step) - 1]
        return [root]
    query = re.sub(r"^xpointer\((.*)\)$", r"\1", pointer)
    query, _, tags = query.partition("/*[self::")
    top = Element("top")
    top.append(root)
    matches = top.findall(f".{query}")
    if tags:
        return [
            child for one in matches[:1] for child in one if child.tag in re.findall(r"\w+", tags)
        ]
    # As in /Xdmf/Domain/Grid/Geometry, a path may match more than the one that is meant.
    return matches[:1] if matches and matches[0].tag in ("Topology", "Geometry") else matches


def _describe_heavy_data(root: Element, file: File) -> None:
    """Check that the HDF5 arrays exist, and state their true types: VTK would assume float32."""
    items: dict[Path, list[tuple[str, Element]]] = {}
    for item in root.iter("DataItem"):
        if item.get("Format", "").upper() == "HDF" and not len(item):
            path, name = heavy_array(item, file.path)
            items.setdefault(path, []).append((name, item))
        elif item.get("NumberType", item.get("DataType", "Float")) == "Float":
            item.attrib.setdefault("Precision", "8" if item.get("Format") != "Binary" else "4")
    for path, arrays in items.items():
        with File(path).reading(), h5py.File(path) as heavy:
            for name, item in arrays:
                size = prod(map(int, item.get("Dimensions", "").split()))
                if name not in heavy or heavy[name].size != size:
                    raise OplearnError(
                        f"Cannot read {file}: it refers to {size:,} values at {name!r} in {path}, "
                        "which has no such array. Are the two files from the same run?"
                    )
                dtype = heavy[name].dtype
                item.attrib.pop("DataType", None)
                item.set("NumberType", "Float" if dtype.kind == "f" else "Int")
                item.set("Precision", "4" if dtype == np.float32 else "8")
