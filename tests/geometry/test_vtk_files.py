"""Single mesh files, written by VTK's own writers, against the values that went into them."""

import numpy as np
import pytest
import pyvista as pv
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from vtkmodules import vtkIOExodus, vtkIOIOSS, vtkIOLegacy, vtkIOParallel, vtkIOXdmf2, vtkIOXML
from vtkmodules.vtkFiltersSources import vtkCellTypeSource

import oplearn
from oplearn import OplearnError
from oplearn.data.cells import to_points
from oplearn.io.mesh import to_pyvista
from oplearn.io.runs.gather import gather
from oplearn.io.runs.times import last_frames

XML = [
    (mode, compressor, encoded, header)
    for mode, encoded in (("Ascii", 1), ("Binary", 1), ("Appended", 1), ("Appended", 0))
    for compressor in ("None", "ZLib", "LZ4", "LZMA")
    for header in ("UInt32", "UInt64")
]
CELL_TYPES = """
    LINE QUADRATIC_EDGE TRIANGLE QUAD QUADRATIC_TRIANGLE QUADRATIC_QUAD TETRA HEXAHEDRON WEDGE
    PYRAMID PENTAGONAL_PRISM HEXAGONAL_PRISM POLYHEDRON QUADRATIC_TETRA QUADRATIC_HEXAHEDRON
    QUADRATIC_WEDGE QUADRATIC_PYRAMID LAGRANGE_CURVE LAGRANGE_TRIANGLE LAGRANGE_QUADRILATERAL
    LAGRANGE_TETRAHEDRON LAGRANGE_HEXAHEDRON LAGRANGE_WEDGE BEZIER_TRIANGLE BEZIER_HEXAHEDRON
"""
KINDS = {
    ".vtu": lambda grid: grid.cast_to_unstructured_grid(),
    ".vtp": lambda grid: grid.extract_surface(algorithm="dataset_surface"),
    ".vti": lambda grid: grid,
    ".vtr": lambda grid: grid.cast_to_rectilinear_grid(),
    ".vts": lambda grid: grid.cast_to_structured_grid(),
}


def linear(x):
    return 1 + x[..., 0] + 2 * x[..., 1]


def block(shape=(4, 3, 3), **options):
    grid = pv.ImageData(dimensions=shape, **options).cast_to_unstructured_grid()
    grid.point_data["u"] = linear(grid.points)
    return grid


def values(reading, name):
    return np.asarray(reading.fields[name].values)[0]


def write(writer, mesh, path):
    writer.SetInputDataObject(mesh)
    writer.SetFileName(str(path))
    writer.Write()
    return path


def write_xml(mesh, path, mode, compressor, encoded, header):
    writer = vtkIOXML.vtkXMLDataSetWriter()
    getattr(writer, f"SetDataModeTo{mode}")()
    getattr(writer, f"SetCompressorTypeTo{compressor}")()
    getattr(writer, f"SetHeaderTypeTo{header}")()
    writer.SetEncodeAppendedData(encoded)
    return write(writer, mesh, path)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    shape=st.tuples(st.integers(2, 9), st.integers(2, 7), st.integers(1, 3)),
    components=st.lists(st.sampled_from([1, 2, 3, 6, 9]), min_size=1, max_size=6),
    suffix=st.sampled_from(list(KINDS)),
    encoding=st.sampled_from(XML),
)
def test_every_field_comes_back_under_its_name(
    tmp_path_factory, shape, components, suffix, encoding
):
    mesh, random = KINDS[suffix](pv.ImageData(dimensions=shape)), np.random.default_rng(0)
    mesh.clear_data()
    for number, count in enumerate(components):
        mesh.point_data[f"f{number}"] = random.normal(size=(mesh.n_points, count))
    path = write_xml(mesh, tmp_path_factory.mktemp("one") / f"a{suffix}", *encoding)
    reading = last_frames(gather(path, points="nodes"))
    assert_array_equal(values(reading, "points"), mesh.points)
    for name in mesh.point_data:
        assert_array_equal(values(reading, name), mesh.point_data[name])


@pytest.mark.parametrize("encoding", XML, ids=str)
def test_every_encoding_whole_and_cut_short(tmp_path, encoding):
    path = write_xml(block(), tmp_path / "a.vtu", *encoding)
    data = oplearn.load(path, inputs=[], outputs="u")
    assert_allclose(data.outputs["u"][0], linear(data.inputs["points"][0]))
    assert data.inputs["weights"][0].sum() == pytest.approx(12)
    path.write_bytes(path.read_bytes()[:-60])
    with pytest.raises(OplearnError, match="a.vtu: it is cut short"):
        last_frames(gather(path))


@pytest.mark.parametrize("version", [42, 51])
@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_legacy_files_whole_and_cut_short(tmp_path, capfd, kind, binary, version):
    mesh = KINDS[kind](pv.ImageData(dimensions=(9, 8, 1)))
    mesh.clear_data()
    mesh.point_data["u"], mesh.point_data["v"] = linear(mesh.points), -mesh.points
    writer = vtkIOLegacy.vtkDataSetWriter()
    writer.SetFileVersion(version)
    writer.SetFileType(1 + binary)
    reading = last_frames(gather(write(writer, mesh, tmp_path / "a.vtk"), points="nodes"))
    assert_allclose(values(reading, "u"), linear(values(reading, "points")))
    assert_allclose(values(reading, "v"), -values(reading, "points"))
    (tmp_path / "a.vtk").write_bytes((tmp_path / "a.vtk").read_bytes()[:-100])
    with pytest.raises(OplearnError, match="Cannot read .*a.vtk"):
        last_frames(gather(tmp_path / "a.vtk"))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("name", "writer", "written"),
    [
        ("a.xdmf", vtkIOXdmf2.vtkXdmfWriter, "a.xdmf"),
        ("a.exo", vtkIOExodus.vtkExodusIIWriter, "a.exo"),
        ("a.e", vtkIOIOSS.vtkIOSSWriter, "a.e"),
        ("a.case", vtkIOParallel.vtkEnSightWriter, "a.0.case"),
        ("a.vtkhdf", None, "a.vtkhdf"),
    ],
)
def test_the_formats_of_other_solvers(tmp_path, name, writer, written):
    mesh = block().triangulate()
    mesh.cell_data["k"] = linear(mesh.cell_centers().points)
    if writer is None:
        mesh.save(tmp_path / name)
    else:
        write(writer := writer(), mesh, tmp_path / name)
    if name == "a.case":
        writer.WriteCaseFile(1)
    u, k = ("u_n", "k_c") if name == "a.case" else ("u", "k")
    for field, place in ((u, "nodes"), (k, "cells")):
        reading = last_frames(gather(tmp_path, points=place))
        assert_allclose(values(reading, field), linear(values(reading, "points")), rtol=1e-6)
        assert values(reading, "weights").sum() == pytest.approx(12)
    assert reading.origins[k].places == (str(tmp_path / written),)
    if name in ("a.exo", "a.e", "a.vtkhdf"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-200])
        with pytest.raises(OplearnError, match=f"Cannot read .*{name}"):
            last_frames(gather(tmp_path))


@pytest.mark.parametrize(
    "kind",
    CELL_TYPES.split(),
)
def test_every_cell_type_has_its_size(tmp_path, kind):
    source = vtkCellTypeSource()
    source.SetCellType(pv.CellType[kind])
    source.SetBlocksDimensions(2, 2, 2)
    source.Update()
    mesh = pv.wrap(source.GetOutput())
    mesh.save(tmp_path / "a.vtu")
    reading, size = last_frames(gather(tmp_path / "a.vtu")), 2 ** mesh.get_cell(0).dimension
    if "PRISM" in kind:  # those do not fill the box
        size = mesh.triangulate().volume
    assert values(reading, "weights").sum() == pytest.approx(size, rel=1e-5)
    named = to_points(reading.meshes[0].cells, values(reading, "points"))
    assert named.sum() == pytest.approx(size, rel=1e-5)
    rebuilt = to_pyvista(mesh.points, reading.meshes[0].cells)
    if "PRISM" not in kind and kind != "POLYHEDRON":  # those are divided
        assert_array_equal(rebuilt.cells, mesh.cells)
        assert set(rebuilt.celltypes) == {pv.CellType[kind.replace("BEZIER", "LAGRANGE")]}


def test_strips_and_polygons(tmp_path):
    x = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0], [2, 0, 0], [3, 0.5, 0], [2, 1, 0.0]])
    mesh = pv.PolyData(x, faces=[5, 1, 4, 5, 6, 3], strips=[4, 0, 1, 2, 3], lines=[2, 0, 1])
    mesh.cell_data["k"] = [9.0, 1.0, 2.0]  # lines, then polygons, then strips
    reading = last_frames(gather(mesh))
    assert_allclose(values(reading, "weights"), [1.5, 1])
    assert_array_equal(values(reading, "k"), [1, 2])


def test_values_stay_on_cells_if_the_outputs_lie_there():
    mesh = pv.RectilinearGrid([0, 1, 3.0], [0, 1, 4.0]).cast_to_unstructured_grid()
    mesh.cell_data["p"], mesh.point_data["u"] = [1.0, -1.0, -1.0, 1.0], linear(mesh.points)
    reading = last_frames(gather(mesh, wanted=["u", "p"], outputs=["p"]))
    assert reading.on_cells
    assert_array_equal(values(reading, "p"), [1, -1, -1, 1])
    assert_allclose(values(reading, "weights"), [1, 2, 3, 6])
    assert_allclose(values(reading, "points")[:, :2], [[0.5, 0.5], [2, 0.5], [0.5, 2.5], [2, 2.5]])
    assert_allclose(values(reading, "u"), linear(values(reading, "points")))
    assert reading.notes[-1] == "Averaged from the nodes to the cells: u."
    assert not last_frames(gather(mesh, outputs=["u"])).on_cells
    data = oplearn.load(mesh, inputs=[], outputs="p", points="nodes")
    assert data.outputs["p"][0][4] == pytest.approx((1 - 2 - 3 + 6) / 12)


def test_meshes_in_memory_are_copied_and_left_alone():
    meshes = [block((3, 3, 1)), block((4, 3, 1))]
    for rate, mesh in enumerate(meshes):
        mesh.field_data["rate"] = [rate]
    data = oplearn.load(meshes, inputs="rate", outputs="u")
    assert meshes[0].array_names == ["u", "rate"]
    meshes[1].points[:] = meshes[1]["u"][:] = 0
    assert_array_equal(np.ravel(data.inputs["rate"]), [0, 1])
    assert_allclose(data.outputs["u"][1], linear(block((4, 3, 1)).points))
    assert_allclose(data.inputs["points"][1], block((4, 3, 1)).points[:, :2])


@pytest.mark.parametrize("suffix", [".vti", ".vtr", ".vts", ".vtk"])
def test_grids_keep_their_axes(tmp_path, suffix):
    grid = pv.ImageData(dimensions=(6, 5, 1), spacing=(0.4, 0.25, 1), origin=(1, -1, 7))
    grid = KINDS.get(suffix, KINDS[".vti"])(grid)
    grid.point_data["u"], grid.point_data["v"] = linear(grid.points), grid.points
    grid.cell_data["k"] = linear(grid.cell_centers().points)
    grid.save(tmp_path / f"a{suffix}")
    x = np.stack(np.meshgrid(np.linspace(1, 3, 6), np.linspace(-1, 0, 5), [7], indexing="ij"), -1)
    data = oplearn.load(tmp_path, inputs="v", outputs="u")
    assert_allclose(data.outputs["u"][0], linear(x)[..., 0], atol=1e-6)
    assert_allclose(data.inputs["v"][0], x[:, :, 0], atol=1e-6)
    assert_allclose(data.fields["u"].axes[0].coordinates(6), x[:, 0, 0, 0])
    cells = oplearn.load(tmp_path, inputs="k", outputs=[])
    assert_allclose(cells.inputs["k"][0], linear(x[1:, 1:] + x[:-1, :-1])[..., 0] / 2 + 0.5, 1e-6)


def test_a_bent_grid_brings_its_coordinates_and_hidden_nodes_are_nan():
    r, angle = np.meshgrid([1, 2, 4.0], np.linspace(0, 1, 4), indexing="ij")
    grid = pv.StructuredGrid(r * np.cos(angle), r * np.sin(angle), 0 * r)
    grid.point_data["r"] = np.linalg.norm(grid.points, axis=1)
    grid.BlankPoint(1)
    reading = last_frames(gather(grid))
    assert_allclose(values(reading, reading.curvilinear["y"]), r * np.sin(angle))
    r[1, 0] = np.nan
    assert_allclose(values(reading, "r"), r)
    assert list(reading.data_fields()) == ["r"]


def test_blocks_are_one_mesh_and_boundaries_are_left_out(tmp_path):
    left, right = block(), block(origin=(3, 0, 0))
    right.point_data["only"] = np.ones(right.n_points)
    wall = pv.Plane()
    wall.cell_data["shear"] = np.ones(wall.n_cells)
    pv.MultiBlock([left, pv.MultiBlock([right, wall])]).save(tmp_path / "a.vtm")
    reading = last_frames(gather(tmp_path))
    assert_allclose(values(reading, "u"), linear(values(reading, "points")))
    assert values(reading, "weights").sum() == pytest.approx(24)
    assert_array_equal(values(reading, "only"), [np.nan] * 36 + [1] * 36)
    assert "boundary" in reading.left_out["shear"]


@pytest.mark.parametrize("name", ["a.vtu", "a.vtk", "a.exo", "a.cgns", "a.case", "a.xdmf", "a.msh"])
def test_a_file_of_another_kind_is_refused_by_name(tmp_path, name):
    (tmp_path / name).write_text("1 2 3\n" * 100)
    with pytest.raises(OplearnError, match=f"Cannot read .*{name}"):
        last_frames(gather(tmp_path / name))


def test_cells_that_count_from_one_are_refused(tmp_path):
    head = "# vtk DataFile Version 3.0\na\nASCII\nDATASET UNSTRUCTURED_GRID\nPOINTS 3 float\n"
    (tmp_path / "a.vtk").write_text(
        head + "0 0 0 1 0 0 0 1 0\nCELLS 1 4\n3 1 2 3\nCELL_TYPES 1\n5\n"
    )
    with pytest.raises(OplearnError, match="must count from 0"):
        last_frames(gather(tmp_path / "a.vtk"))


@pytest.mark.parametrize(
    ("name", "field", "frames", "points", "size"),
    [
        ("no_checkpoint.xdmf", "f_5", 5, 729, 1),
        ("plate.vtk", "mode1", 0, 315, 78),
        ("openfoam-cavity/case.foam", "p", 6, 400, 1e-4),
        ("noh.exo", "VELOCITY_", 31, 24, 10),
        ("sample_0.cgns", "pressure", 1, 3586, 20.22779),
        ("vtk_four_pieces.vtu", "RTData", 0, 648, 343),
        ("multicomb_0.vts", "Density", 0, 648, None),
    ],
)
def test_real_files_as_pyvista_reads_them(real_data, name, field, frames, points, size):
    path = real_data / "solver-files" / name
    reading = gather(path, points=None if "foam" in name else "nodes")
    assert len(values(reading, "points")) == points
    assert size is None or values(reading, "weights").sum() == pytest.approx(size, rel=1e-5)
    reader, found = pv.get_reader(path), values(reading, field)
    if frames > 1:
        assert_array_equal(reading.fields[field].times[0], reader.time_values)
    for frame in range(max(frames, 1)):
        if frames > 1:
            reader.set_active_time_point(frame)
        mesh = reader.read()
        mesh = mesh[0] if isinstance(mesh, pv.MultiBlock) else mesh
        mesh = mesh.combine() if isinstance(mesh, pv.MultiBlock) else mesh
        wanted = (mesh.cell_data if reading.on_cells else mesh.point_data)[field]
        assert_allclose(found[frame] if frames else found, wanted, rtol=1e-6, atol=1e-30)


def test_the_metadata_that_paraview_adds_are_not_taken_for_a_short_array(tmp_path):
    mesh = block()
    mesh.point_data["v"] = mesh.points + np.eye(3)[0]
    array = mesh.GetPointData().GetArray("v")
    array.GetRange(-1)  # which VTK then writes after the values
    array.SetComponentName(0, "points")
    mesh.save(tmp_path / "a.vtk", binary=False)
    assert b"METADATA" in (tmp_path / "a.vtk").read_bytes()
    assert_allclose(values(last_frames(gather(tmp_path)), "v"), mesh["v"])
