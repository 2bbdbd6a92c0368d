"""Mesh files as series of frames. A frame is a list of PyVista data sets, its blocks."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py

from oplearn.base.errors import OplearnError, listing, optional
from oplearn.io.formats.attributes import plain
from oplearn.io.formats.calculix import read_frd
from oplearn.io.formats.cut_short import exodus_is_cut, legacy_is_cut, xml_is_cut
from oplearn.io.formats.exodus import EXODUS, continuations, restore, steps_by_time
from oplearn.io.formats.file import File
from oplearn.io.formats.gmsh import read_gmsh
from oplearn.io.formats.marks import ELEMENTS, GRADIENTS, NAME, SUBSET, TENSORS, VECTORS, mark
from oplearn.io.formats.mesh_index import (
    PARALLEL,
    SERIES,
    XDMF,
    listed_files,
    listed_frames,
)
from oplearn.io.formats.openfoam import open_case, refuse_copied_fields
from oplearn.io.formats.xdmf import document, read_tracks

Blocks = list[Any]

# VTK's module and class for each suffix.
_XML = {
    ".vtu": "UnstructuredGrid",
    ".vtp": "PolyData",
    ".vti": "ImageData",
    ".vtr": "RectilinearGrid",
    ".vts": "StructuredGrid",
}
_READERS = {
    **{suffix: ("XML", f"vtkXML{kind}Reader") for suffix, kind in _XML.items()},
    **{f".p{suffix[1:]}": ("XML", f"vtkXMLP{kind}Reader") for suffix, kind in _XML.items()},
    ".vtm": ("XML", "vtkXMLMultiBlockDataReader"),
    ".vtk": ("Legacy", "vtkDataSetReader"),
    ".stl": ("Geometry", "vtkSTLReader"),
    ".obj": ("Geometry", "vtkOBJReader"),
    ".vtkhdf": ("HDF", "vtkHDFReader"),
    **dict.fromkeys(EXODUS, ("Exodus", "vtkExodusIIReader")),
    ".cgns": ("CGNSReader", "vtkCGNSReader"),
    ".case": ("EnSight", "vtkGenericEnSightReader"),
    ".foam": ("Parallel", "vtkPOpenFOAMReader"),
}
# The names that readers give to blocks of their own accord.
_UNNAMED = re.compile(
    r"internal(Mesh)?|defaultRegion|boundary|patches|Block.?\d+|Element Blocks|(Side|Node) Sets",
    re.IGNORECASE,
)
_IS_CUT = {
    **dict.fromkeys((*_XML, *PARALLEL), xml_is_cut),
    **dict.fromkeys(EXODUS, exodus_is_cut),
    ".vtk": legacy_is_cut,
}
_OWN_READERS = {".msh": read_gmsh, ".frd": read_frd}
MESH_FORMATS = (*_READERS, *SERIES, *XDMF, *_OWN_READERS, ".ply")


@dataclass(frozen=True)
class Series:
    """The frames of one run, unread.

    Attributes:
        times: The time of each frame. It is empty for a single frame that has no time.
        read: A function that yields the blocks of the frames with the given numbers.
        own_times: The times at which a field is stated, where that is known. In the frames
            between those it keeps its value.
    """

    times: Sequence[float]
    read: Callable[[Iterable[int]], Iterator[Blocks]]
    own_times: Mapping[str, Sequence[float]] = field(default_factory=dict)


def open_series(path: Path) -> Series:
    """Open a mesh file or an OpenFOAM case folder as a series of unread frames."""
    pyvista = optional("pyvista", "mesh")
    file, suffix = File(path), ".foam" if path.is_dir() else path.suffix.lower()
    if suffix not in MESH_FORMATS:
        raise OplearnError(f"Cannot read {file} as a mesh: {suffix!r} is no known mesh format.")
    if file.size == 0 and suffix != ".foam":
        raise OplearnError(f"Cannot read {file}: it is empty.")
    with file.reading():
        if suffix in SERIES:
            return series_of_files(listed_frames(path), str(file))
        if suffix in _OWN_READERS:
            times, frame, own_times = _OWN_READERS[suffix](file)
            return Series(times, lambda numbers: map(frame, numbers), own_times)
        if suffix == ".ply":  # VTK's reader leaves out the fields
            return held_series(pyvista.from_meshio(optional("meshio.ply", "mesh").read(path)))
        _check_whole(file, suffix)
        if suffix in XDMF:
            return _xdmf_series(file)
        if suffix in EXODUS:
            return _exodus_series(file)
        if suffix == ".cgns":
            _refuse_rival_solutions(file)
    return _vtk_series(file, suffix)


def held_series(data: Any) -> Series:
    """Return a PyVista data set or multi-block set that is in memory as a series of one frame."""
    return Series((), lambda numbers: (_blocks(data) for _ in numbers))


def series_of_files(frames: dict[float, list[Path]], place: str) -> Series:
    """Return a series in which each time has its own files."""
    if not frames:
        raise OplearnError(f"Cannot read {place}: it lists no files.")
    for path in (path for paths in frames.values() for path in paths):
        if not path.is_file() or path.suffix.lower() in SERIES:
            reason = "is a series itself" if path.is_file() else "is missing"
            raise OplearnError(f"Cannot read {place}: it lists {path}, which {reason}.")
    files = [[File(path) for path in paths] for paths in frames.values()]

    def last_frame(file: File) -> Blocks:
        with file.reading() as path:
            series = open_series(path)
            return next(series.read([max(len(series.times) - 1, 0)]))

    def read(numbers: Iterable[int]) -> Iterator[Blocks]:
        return ([block for file in files[k] for block in last_frame(file)] for k in numbers)

    return Series(list(frames), read)


def _xdmf_series(file: File) -> Series:
    tracks, own_times = read_tracks(file), dict[str, set[float]]()
    for time, grids in (pair for track in tracks for pair in track.grids.items()):
        for attribute in (one for grid in grids for one in grid.iterfind("Attribute")):
            field_times = own_times.setdefault(attribute.get("Name", ""), set())
            field_times.update(() if time is None else [time])
    times = sorted({time for track in tracks for time in track.grids if time is not None})

    def block(text: str) -> Blocks:
        reader = optional("vtkmodules.vtkIOXdmf2", "mesh").vtkXdmfReader()
        with _reported(file, ".xdmf"):
            reader.ReadFromInputStringOn()
            reader.SetInputString(text)
            reader.Update()
            return _blocks(reader.GetOutputDataObject(0))

    def read(numbers: Iterable[int]) -> Iterator[Blocks]:
        for number in numbers:
            grids = [one for track in tracks for one in track.at(times[number] if times else None)]
            yield [data for grid in grids for data in block(document(grid))]

    return Series(
        times, read, {name: sorted(field_times) for name, field_times in own_times.items()}
    )


def _exodus_series(first: File) -> Series:
    later = [File(path) for path in continuations(Path(first.name))]
    for file in later:
        _check_whole(file, EXODUS[0])
    steps = steps_by_time([first, *later])
    frames = list(steps.values()) or [(first, 0)]

    def read(numbers: Iterable[int]) -> Iterator[Blocks]:
        readers: dict[File, Any] = {}
        for file, step in (frames[number] for number in numbers):
            with _reported(file, EXODUS[0]):
                reader = readers[file] = readers.get(file) or _reader(file.path, EXODUS[0])
                reader.SetTimeStep(step)
                reader.Update()
                blocks = _blocks(reader.GetOutputDataObject(0))
                restore(blocks, reader, file, step)
                _mark_kinds(blocks)
            yield blocks

    return Series(list(steps), read)


def _vtk_series(file: File, suffix: str) -> Series:
    times: Sequence[float] = ()
    # One of VTK's own files is one frame, even where it is stamped with a time.
    if _READERS[suffix][0] not in ("XML", "Legacy", "Geometry"):
        with _reported(file, suffix):
            times = _times(_reader(file.path, suffix))

    def read(numbers: Iterable[int]) -> Iterator[Blocks]:
        reader = None
        for number in numbers:
            with _reported(file, suffix):
                reader = reader or _reader(file.path, suffix)
                if times:
                    reader.UpdateTimeStep(times[number])
                else:
                    reader.Update()
                blocks = _blocks(reader.GetOutputDataObject(0))
                if suffix in (".foam", ".case"):
                    _mark_kinds(blocks)
                if suffix == ".foam":
                    refuse_copied_fields(Path(file.name), times[number] if times else 0)
                    for block in blocks:
                        mark(block, GRADIENTS)
                elif suffix == ".case":
                    _add_case_constants(blocks, file.path, number)
            yield blocks

    return Series(times, read)


def _reader(path: Path, suffix: str) -> Any:
    """Return VTK's reader for a file, set to read every field as it is stored."""
    module, name = _READERS[suffix]
    reader = getattr(optional(f"vtkmodules.vtkIO{module}", "mesh"), name)()
    if suffix == ".case":
        reader.SetCaseFileName(str(path))
    elif suffix == ".foam":
        open_case(reader, path)
    else:
        reader.SetFileName(str(path))
    if suffix == ".vtk":
        for kind in (
            "Scalars",
            "ColorScalars",
            "Vectors",
            "Normals",
            "Tensors",
            "TCoords",
            "Fields",
        ):
            getattr(reader, f"ReadAll{kind}On")()
        return reader
    reader.UpdateInformation()
    if module == "Exodus":
        reader.SetAllArrayStatus(reader.NODAL, 1)
        reader.SetAllArrayStatus(reader.ELEM_BLOCK, 1)
        for kind in (reader.SIDE_SET, reader.NODE_SET):
            for index in range(reader.GetNumberOfObjects(kind)):
                reader.SetObjectStatus(kind, index, 1)
        reader.GenerateImplicitNodeIdArrayOn()
        reader.ApplyDisplacementsOff()  # or the points would give away the solution
    elif suffix == ".cgns":
        reader.EnableAllBases()
        reader.LoadBndPatchOn()
        reader.EnableAllPointArrays()
        reader.EnableAllCellArrays()
    return reader


def _add_case_constants(blocks: Blocks, path: Path, frame: int) -> None:
    """Add what an EnSight case states as "constant per case", which VTK does not read."""
    pattern = r"^\s*constant per case:\s*(?:\d+\s+)?(\S+)((?:\s+[-+.\d]\S*)+)"
    for name, numbers in re.findall(pattern, path.read_text(errors="replace"), re.MULTILINE):
        for block in blocks:
            block.field_data[name] = [float(numbers.split()[: frame + 1][-1])]


def _refuse_rival_solutions(file: File) -> None:
    """Refuse a CGNS zone with solutions that no times tell apart. VTK would read the first."""

    def children(node: Any, label: str) -> list[Any]:
        return [one for one in node.values() if plain(one.attrs.get("label")) == label]

    if not h5py.is_hdf5(file.path):
        return
    with h5py.File(file.path) as root:
        bases = children(root, "CGNSBase_t")
        for zone in (zone for base in bases for zone in children(base, "Zone_t")):
            steps = children(zone, "ZoneIterativeData_t")
            if any(name.endswith("Pointers") and "Flow" in name for one in steps for name in one):
                continue
            by_place: dict[bytes, list[str]] = {}
            for solution in children(zone, "FlowSolution_t"):
                stated = children(solution, "GridLocation_t")
                place = stated[0][" data"][...].tobytes() if stated else b"Vertex"
                by_place.setdefault(place, []).append(Path(solution.name).name)
            for names in (names for names in by_place.values() if len(names) > 1):
                raise OplearnError(
                    f"Cannot read {file}: it has the solutions {listing(names)}, and no "
                    "FlowSolutionPointers that give their times. Save it with the result alone."
                )


def _times(reader: Any) -> Sequence[float]:
    pipeline = optional("vtkmodules.vtkCommonExecutionModel", "mesh")
    key = pipeline.vtkStreamingDemandDrivenPipeline.TIME_STEPS()
    return sorted(set(reader.GetOutputInformation(0).Get(key) or ()))


def _blocks(data: Any, path: tuple[str, ...] = ()) -> Blocks:
    """Return the data sets within any of VTK's objects, as copies that share its arrays.

    Each is marked with the names of the blocks that it lies in, which `path` begins.
    """
    if data is None:
        return []
    if "AMR" in data.GetClassName() or data.IsA("vtkHyperTreeGrid"):
        raise OplearnError(
            f"Adaptive grids (AMR) are not read, and this is a {data.GetClassName()}. Save its "
            "finest cells as a .vtu file, or resample it to one grid."
        )
    if data.IsA("vtkCompositeDataSet"):
        children, blocks = data.NewTreeIterator(), []
        children.VisitOnlyLeavesOff()
        children.TraverseSubTreeOff()
        children.InitTraversal()
        while not children.IsDoneWithTraversal():
            name = children.HasCurrentMetaData() and children.GetCurrentMetaData().Get(data.NAME())
            blocks += _blocks(children.GetCurrentDataObject(), (*path, name) if name else path)
            children.GoToNextItem()
        for block in blocks:
            block.GetFieldData().PassData(data.GetFieldData())
        return blocks
    if not data.IsA("vtkDataSet") or not data.GetNumberOfPoints():
        return []
    block = type(optional("pyvista", "mesh").wrap(data.NewInstance()))()
    block.ShallowCopy(data)
    if names := [name for name in path if not _UNNAMED.fullmatch(name)]:
        mark(block, NAME, "/".join(names))
    if path[:1] in (("Side Sets",), ("Node Sets",)):
        mark(block, SUBSET)
    if path[:1] == ("Element Blocks",):
        mark(block, ELEMENTS)
    return [block]


def _mark_kinds(blocks: Blocks) -> None:
    """Mark the vectors and tensors, in a format that has no other arrays of their sizes."""
    for block in blocks:
        arrays = [*block.point_data.items(), *block.cell_data.items()]
        mark(block, VECTORS, *(name for name, values in arrays if values.shape[1:] == (3,)))
        mark(block, TENSORS, *(name for name, values in arrays if values.shape[1:] in ((6,), (9,))))


def _check_whole(file: File, suffix: str) -> None:
    """Refuse a file with missing parts, from which VTK would read what there is, or crash."""
    for path in sorted(listed_files(file.path)):
        if not path.is_file():
            raise OplearnError(f"Cannot read {file}: it lists {path}, which is missing.")
        if path.suffix.lower() in _XML:
            _check_whole(File(path), path.suffix.lower())
    if suffix in _IS_CUT and _IS_CUT[suffix](file.path):
        raise OplearnError(f"Cannot read {file}: it is cut short. Did the solver finish?")


@contextmanager
def _reported(file: File, suffix: str) -> Iterator[None]:
    """Turn VTK's messages into a refusal. It would print them, and go on with partial data."""
    pyvista = optional("pyvista", "mesh")
    catcher = pyvista.VtkErrorCatcher(send_to_logging=False)
    with file.reading(decoding=False), pyvista.vtk_verbosity("off"), catcher:
        yield
    # The reader of .vtk files only warns when binary data end early.
    for event in catcher.events if suffix == ".vtk" else catcher.error_events:
        raise OplearnError(f"Cannot read {file}. VTK reports: {' '.join(event.alert.split())}")
