"""Runs that are more than one mesh file: series in time, pieces, and folders."""

import h5py
import meshio
import numpy as np
import pytest
import pyvista as pv
from numpy.testing import assert_allclose, assert_array_equal
from vtkmodules.vtkFiltersParallel import vtkExtractUnstructuredGridPiece
from vtkmodules.vtkIOParallelXML import vtkXMLPUnstructuredGridWriter

import oplearn
from oplearn import OplearnError
from oplearn.io.formats import vtk_files
from oplearn.io.runs import gather as gather_module
from oplearn.io.runs.gather import gather
from oplearn.io.runs.sources import find_files
from oplearn.io.runs.times import last_frames


def square(nodes=3, **fields):
    """The unit square, with each field equal to x plus the given number."""
    mesh = pv.ImageData(dimensions=(nodes, nodes, 1), spacing=[1 / (nodes - 1)] * 3)
    mesh = mesh.cast_to_unstructured_grid()
    mesh.point_data.update({name: mesh.points[:, 0] + shift for name, shift in fields.items()})
    return mesh


X = square().points[:, 0]


def write_series(path, frames, suffix=".vtu"):
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = ""
    for number, (time, mesh) in enumerate(frames.items()):
        mesh.save(path.with_name(name := f"{path.stem}_{number}{suffix}"))
        rows += f'<DataSet timestep="{time}" part="0" file="{name}"/>'
    path.write_text(f'<VTKFile type="Collection"><Collection>{rows}</Collection></VTKFile>')


def samples(reading, name):
    entry = reading.fields[name]
    return [sample for part in entry.parts or [entry.values] for sample in np.asarray(part)]


@pytest.fixture
def cases(tmp_path):
    times = {"case_2": [0, 0.5, 2], "case_10": [0, 1, 1.5, 3]}
    for name, own in times.items():
        write_series(tmp_path / name / "T.pvd", {t: square(T=t) for t in own})
        (tmp_path / name / "power.csv").write_text("time,power\n0,1\n3,2\n")
    (tmp_path / "cases.csv").write_text("run,h\ncase_10,10\ncase_2,2\n")
    return tmp_path, list(times.values())


def test_a_folder_of_series_keeps_each_runs_times_and_one_mesh(cases):
    folder, times = cases
    reading = gather(folder)
    assert reading.run_names == ["case_2", "case_10"]
    assert reading.fields["T"].labels == ("t", "p")
    assert [own.tolist() for own in reading.fields["T"].times] == times
    for found, own in zip(samples(reading, "T"), times, strict=True):
        assert_allclose(found, np.add.outer(own, X))
    assert_array_equal(samples(reading, "h"), [2, 10])
    assert reading.meshes[0] is reading.meshes[1]
    assert np.shares_memory(*reading.fields["points"].values.whole())
    assert folder / "case_2/T_1.vtu" in find_files(folder)


@pytest.mark.parametrize("pattern", ["", "*", "*/T.pvd"])
def test_a_steady_job_takes_the_last_time_and_says_so(cases, pattern):
    reading = last_frames(gather(cases[0] / pattern))
    assert_allclose(samples(reading, "T"), [X + 2, X + 3])
    assert reading.notes == ["The last time of each series is taken (from t = 2 to 3, by run): T."]
    assert reading.run_names == ["case_2", "case_10"]
    assert not reading.errors


def test_only_the_frames_that_are_asked_for_are_read(tmp_path, monkeypatch):
    write_series(tmp_path / "T.pvd", {t: square(T=t) for t in range(8)})
    opened, reader = [], vtk_files._reader
    monkeypatch.setattr(vtk_files, "_reader", lambda *a: opened.append(a[0].name) or reader(*a))
    values = gather(tmp_path).fields["T"].values
    assert_allclose(values[0, 3:5], [X + 3, X + 4])
    assert opened == ["T_7.vtu", "T_0.vtu", "T_3.vtu", "T_4.vtu"]


def test_a_run_that_never_left_its_initial_state_is_no_result(cases):
    write_series(cases[0] / "case_3/T.pvd", {0: square(T=0)})
    with pytest.raises(OplearnError, match="'T' has only its first time, 0, in .*case_3"):
        oplearn.load(cases[0] / "*/T.pvd", inputs=[], outputs="T")


def test_a_mesh_that_changes_has_a_last_frame_but_no_trajectory(tmp_path):
    write_series(tmp_path / "T.pvd", {0: square(3, T=0), 1: square(5, T=1)})
    reading = gather(tmp_path)
    assert_allclose(samples(last_frames(reading), "T")[0], square(5, T=1)["T"])
    with pytest.raises(OplearnError, match="at time 0 is not that at time 1"):
        samples(reading, "T")


def test_fields_that_end_early(tmp_path):
    frames = {0: square(T=0, k=5, p=0), 1: square(T=1, p=1), 2: square(T=2)}
    write_series(tmp_path / "T.pvd", frames)
    reading = last_frames(gather(tmp_path))
    assert_allclose(samples(reading, "k")[0], X + 5)
    assert "missing at the last time" in reading.left_out["p"]


def test_a_missing_frame_is_named(cases):
    (cases[0] / "case_2/T_1.vtu").unlink()
    with pytest.raises(OplearnError, match="T.pvd: it lists .*T_1.vtu, which is missing"):
        last_frames(gather(cases[0]))


def test_a_series_of_grids(tmp_path):
    def grid(time):
        mesh = pv.ImageData(dimensions=(5, 4, 1))
        mesh.point_data["u"] = mesh.points[:, 0] * time
        return mesh

    write_series(tmp_path / "u.pvd", {t: grid(t) for t in (1, 2, 3)}, ".vti")
    entry = gather(tmp_path).fields["u"]
    assert entry.labels == ("t", "x", "y")
    assert_array_equal(entry.values[0, :, :, 2], np.outer([1, 2, 3], range(5)))
    assert_array_equal(oplearn.load(tmp_path, inputs="u", outputs=[]).inputs["u"][0, 4], [12] * 4)


@pytest.mark.parametrize("pattern", ["run{}/{}.pvd", "run{}_{}.pvd"])
def test_a_file_for_each_field_is_one_run(tmp_path, pattern):
    for run in range(3):
        for name, shift in {"u": 0, "p": 100}.items():
            frames = {t: square(3 + run, **{name: shift + run * t}) for t in (0, 1)}
            write_series(tmp_path / pattern.format(run, name), frames)
    data = oplearn.load(tmp_path, inputs="p", outputs="u")
    assert [u.min() for u in data.outputs["u"]] == [0, 1, 2]
    assert [p.min() for p in data.inputs["p"]] == [100, 101, 102]


def test_a_surface_and_a_bare_mesh_beside_each_result_are_not_runs(tmp_path):
    for run in range(2):
        (folder := tmp_path / f"design{run}").mkdir()
        square(4, u=run).save(folder / "result.vtu")
        square(4).save(folder / "mesh.vtk")
        pv.Line().save(folder / "edge.vtp")
    reading = last_frames(gather(tmp_path, wanted=["u"]))
    assert [u.min() for u in samples(reading, "u")] == [0, 1]
    assert reading.run_names == ["design0", "design1"]


def test_numbered_files_in_a_runs_folder_need_their_times(tmp_path):
    def write(stamped):
        for run, step in np.ndindex(2, 3):
            mesh = square(u=step)
            mesh.field_data.update({"TimeValue": [0.5 * step]} if stamped else {})
            (tmp_path / f"run{run}").mkdir(exist_ok=True)
            mesh.save(tmp_path / f"run{run}/out_{step}.vtu")

    write(stamped=False)
    with pytest.raises(OplearnError, match=r"list them in a .pvd .* use '.*/\*/\*.vtu'"):
        last_frames(gather(tmp_path))
    assert len(set(last_frames(gather(tmp_path / "*/*.vtu")).run_names)) == 6
    write(stamped=True)
    assert_array_equal(gather(tmp_path).fields["u"].times, [[0, 0.5, 1]] * 2)


def test_a_training_and_a_test_folder_are_not_taken_for_two_runs(tmp_path):
    for name in ("train", "test"):
        (tmp_path / name).mkdir()
        for number, word in enumerate(["wing", "flap"]):
            square(u=number).save(tmp_path / name / f"{word}_{name}.vtu")
    with pytest.raises(OplearnError, match="use '"):
        last_frames(gather(tmp_path))


@pytest.mark.parametrize("pattern", ["", "*.vtu"])
def test_the_pieces_of_a_parallel_run_are_one_run_without_ghosts(tmp_path, pattern):
    for run in range(2):
        pieces, writer = vtkExtractUnstructuredGridPiece(), vtkXMLPUnstructuredGridWriter()
        pieces.SetInputData(square(7, u=run))
        writer.SetInputConnection(pieces.GetOutputPort())
        writer.SetFileName(str(tmp_path / f"run{run}.pvtu"))
        writer.SetNumberOfPieces(3)
        writer.SetEndPiece(2)
        writer.SetGhostLevel(1)
        writer.Write()
    assert pv.read(tmp_path / "run0.pvtu").n_cells > 36
    reading = last_frames(gather(tmp_path / pattern))
    assert reading.run_names == ["run0", "run1"]
    assert set(reading.fields) == {"u", "points", "weights", "cells/quad"}
    assert_allclose(samples(reading, "u")[1], samples(reading, "points")[1][:, 0] + 1)
    assert samples(reading, "weights")[1].sum() == pytest.approx(1)
    assert samples(reading, "weights")[1].min() > 0
    (tmp_path / "run1_2.vtu").unlink()
    with pytest.raises(OplearnError, match="run1_2.vtu, which is missing"):
        last_frames(gather(tmp_path / pattern))


def test_xdmf_with_a_series_for_each_field_as_dolfinx_writes_it(tmp_path):
    u = np.random.default_rng(0).random((3, 4, 1))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["cells"], file["xy"] = [[0, 1, 2], [0, 2, 3]], [[0, 0], [1, 0], [1, 1], [0, 1.0]]
        file.update({f"u{number}": frame for number, frame in enumerate(u)})
    item = '<DataItem Dimensions="{}" Format="HDF">a.h5:/{}</DataItem>'.format
    link = "xpointer(/Xdmf/Domain/Grid[@GridType='Uniform'][1]/*[self::Topology or self::Geometry])"
    text = (
        '<Grid GridType="Uniform"><Topology TopologyType="Triangle" NumberOfElements="2">'
        f'{item("2 3", "cells")}</Topology><Geometry GeometryType="XY">{item("4 2", "xy")}'
        "</Geometry></Grid>"
    )
    for name, numbers in {"k": [0], "u": [0, 1, 2], "p": [0, 1]}.items():
        text += '<Grid GridType="Collection" CollectionType="Temporal">'
        for number in numbers:
            text += (
                f'<Grid><xi:include xpointer="{link}"/><Time Value="{number / 10}"/><Attribute '
                f'Name="{name}" Center="Node">{item("4 1", f"u{number}")}</Attribute></Grid>'
            )
        text += "</Grid>"
    head = '<Xdmf Version="3.0" xmlns:xi="http://www.w3.org/2001/XInclude">'
    (tmp_path / "a.xdmf").write_text(f"{head}<Domain>{text}</Domain></Xdmf>")
    reading = gather(tmp_path)
    for name, wanted in {"k": u[0], "u": u, "p": u[:2]}.items():
        assert_array_equal(samples(reading, name)[0], wanted[..., 0])
    assert_array_equal(reading.fields["p"].times, [[0, 0.1]])
    with h5py.File(tmp_path / "a.h5", "a") as file:
        del file["u2"]
    with pytest.raises(OplearnError, match="'/u2' in .*a.h5, which has no such array"):
        last_frames(gather(tmp_path))


def test_a_series_that_meshio_wrote(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with meshio.xdmf.TimeSeriesWriter("a.xdmf") as writer:
        writer.write_points_cells(np.eye(3), [("triangle", np.array([[0, 1, 2]]))])
        for time in (0, 0.123456789012, 7):
            writer.write_data(time, point_data={"T": np.arange(3) + time})
    entry = gather(tmp_path).fields["T"]
    assert_array_equal(entry.times, [[0, 0.123456789012, 7]])
    assert_array_equal(entry.values[0], np.add.outer(entry.times[0], range(3)))


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("version", ["2.2", "4.1"])
@pytest.mark.parametrize("kind", ["TETRA", "QUADRATIC_TETRA", "QUADRATIC_HEXAHEDRON", "WEDGE"])
def test_gmsh_files_that_meshio_wrote(tmp_path, kind, version, binary):
    from vtkmodules.vtkFiltersSources import vtkCellTypeSource

    source = vtkCellTypeSource()
    source.SetCellType(pv.CellType[kind])
    source.SetBlocksDimensions(2, 1, 1)
    source.Update()
    grid = pv.wrap(source.GetOutput())
    x, (rows,) = np.array(grid.points, float), grid.cells_dict.values()
    name = {4: "tetra", 10: "tetra10", 20: "hexahedron20", 6: "wedge"}[rows.shape[1]]
    fields = {"point_data": {"v": x}, "cell_data": {"k": [np.arange(len(rows)) / 2]}}
    with np.printoptions(legacy="1.25"):  # meshio writes the repr of each number
        meshio.gmsh.write(
            tmp_path / "a.msh", meshio.Mesh(x, {name: rows}, **fields), version, binary
        )
    reading = last_frames(gather(tmp_path))
    assert_allclose(samples(reading, "v")[0], x)
    assert_array_equal(reading.meshes[0].geometry.cell_connectivity, rows.ravel())
    assert samples(reading, "weights")[0].sum() == pytest.approx(2)
    assert_array_equal(
        samples(last_frames(gather(tmp_path, points="cells")), "k")[0], np.arange(len(rows)) / 2
    )


def test_gmsh_values_go_by_tag_and_keep_their_times(tmp_path):
    text = (
        "$MeshFormat\n2.2 0 8\n$EndMeshFormat\n$Nodes\n3\n30 0 1 0\n7 0 0 0\n12 1 0 0\n$EndNodes\n"
    )
    text += "$Elements\n1\n5 2 2 1 1 7 12 30\n$EndElements\n"
    for step, time in enumerate([0.5, 2]):
        rows = "".join(f"{tag} {tag * time}\n" for tag in (7, 12, 30))
        text += f'$NodeData\n1\n"u"\n1\n{time}\n3\n{step}\n1\n3\n{rows}$EndNodeData\n'
    (tmp_path / "a.msh").write_text(text)
    entry = gather(tmp_path).fields["u"]
    assert_array_equal(entry.times, [[0.5, 2]])
    assert_array_equal(entry.values[0], np.outer([0.5, 2], [30, 7, 12]))
    (tmp_path / "a.msh").write_text(text[:-20])
    with pytest.raises(OplearnError, match="cut short"):
        last_frames(gather(tmp_path))


def write_openfoam_case(folder, pressures):
    """Two cells in a row, 1 and 2 long."""

    def write(name, kind, body):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        head = f"version 2.0; format ascii; class {kind}; object {name.split('/')[-1]};"
        (folder / name).write_text(f"FoamFile {{ {head} }}\n{body}\n")

    points = " ".join(
        f"({x} {y} {z})" for x in (0, 1, 3) for y, z in ((0, 0), (1, 0), (1, 1), (0, 1))
    )
    sides = [
        (a + k, a + (k + 1) % 4, a + 4 + (k + 1) % 4, a + 4 + k) for a in (0, 4) for k in range(4)
    ]
    faces = [(4, 5, 6, 7), (3, 2, 1, 0), (8, 9, 10, 11), *sides]
    faces = " ".join(f"4({' '.join(map(str, face))})" for face in faces)
    write("constant/polyMesh/points", "vectorField", f"12({points})")
    write("constant/polyMesh/faces", "faceList", f"11({faces})")
    write("constant/polyMesh/owner", "labelList", "11(0 0 1 0 0 0 0 1 1 1 1)")
    write("constant/polyMesh/neighbour", "labelList", "1(1)")
    walls = "1(walls { type wall; nFaces 10; startFace 1; })"
    write("constant/polyMesh/boundary", "polyBoundaryMesh", walls)
    for time, (left, right) in pressures.items():
        body = (
            f"dimensions [0 2 -2 0 0 0 0]; internalField nonuniform List<scalar> 2({left} {right});"
        )
        write(
            f"{time}/p", "volScalarField", body + " boundaryField { walls { type zeroGradient; } }"
        )


def test_a_folder_of_openfoam_cases(tmp_path):
    for speed in (0.5, 1.5):
        write_openfoam_case(tmp_path / f"U{speed}", {0: (0, 0), 2: (1, 1), 10: (speed, -speed)})
    (tmp_path / "cases.csv").write_text("case,speed\nU1.5,1.5\nU0.5,0.5\n")
    data = oplearn.load(tmp_path, inputs="speed", outputs="p")
    assert_array_equal(data.outputs["p"], [[0.5, -0.5], [1.5, -1.5]])
    assert_array_equal(np.ravel(data.inputs["speed"]), [0.5, 1.5])
    assert_allclose(data.inputs["points"][0], [[0.5, 0.5], [2, 0.5]])
    assert_allclose(data.inputs["weights"][0], [1, 2])
    reading = gather(tmp_path)
    assert reading.run_names == ["U0.5", "U1.5"]
    assert_array_equal(reading.fields["p"].times, [[0, 2, 10]] * 2)


def test_a_decomposed_openfoam_case_gives_its_latest_results(tmp_path):
    write_openfoam_case(tmp_path, {0: (0, 0)})
    write_openfoam_case(tmp_path / "processor0", {0: (0, 0), 5: (3, 4)})
    assert_array_equal(samples(last_frames(gather(tmp_path)), "p"), [[3, 4]])


def test_runs_of_arrays_are_named_after_their_files_or_folders(tmp_path):
    for run in (10, 9):
        (tmp_path / f"run{run}").mkdir()
        np.savez(tmp_path / f"run{run}/result.npz", u=np.full(8, run), rate=run)
    assert (
        last_frames(gather(tmp_path)).run_names
        == last_frames(gather(tmp_path / "*/*.npz")).run_names
        == ["run9", "run10"]
    )
    np.savez(tmp_path / "stack.npz", u=np.ones((5, 8)))
    assert last_frames(gather(tmp_path)).run_names is None


def test_unrelated_files_are_not_compared_pair_by_pair(tmp_path, monkeypatch):
    for letters in np.ndindex(4, 4, 4):
        np.save(tmp_path / "".join("abcd"[k] for k in letters), np.ones(3))
    calls, shared = [], gather_module.without_numbers
    monkeypatch.setattr(gather_module, "without_numbers", lambda s: calls.append(s) or shared(s))
    assert len(last_frames(gather(tmp_path)).fields) == 64
    assert len(calls) <= 3 * 64


def test_a_prediction_is_known_as_one_under_its_runs_name(tmp_path):
    from oplearn.io.record import Record
    from oplearn.io.writers.save import save_blocks

    data = oplearn.load([square(u=0), square(u=1)], inputs=[], outputs="u")
    save_blocks([data], 2, tmp_path / "u.vtu", Record(names=["wing", "flap"], predicted=True))
    reading = last_frames(gather(tmp_path))
    assert (reading.predicted, reading.run_names) == (True, ["flap", "wing"])
    assert not any(name.startswith("oplearn") for name in reading.fields)
    square(u=2).save(tmp_path / "a.vtu")
    assert last_frames(gather(tmp_path)).predicted
    assert not last_frames(gather(tmp_path / "a.vtu")).predicted


def test_a_time_that_is_listed_twice_loses_no_field_and_guesses_no_value(tmp_path):
    for number, fields in enumerate([{"u": 0, "k": 1}, {"p": 2, "k": 2}, {"k": 3}]):
        square(**fields).save(tmp_path / f"a{number}.vtu")
    rows = "".join(f'<DataSet timestep="1" part="0" file="a{k}.vtu"/>' for k in range(3))
    (tmp_path / "a.pvd").write_text(f"<VTKFile><Collection>{rows}</Collection></VTKFile>")
    reading = last_frames(gather(tmp_path))
    assert_allclose([*samples(reading, "u"), *samples(reading, "p")], [X, X + 2])
    assert "k" not in reading.fields
    assert "stored twice" in reading.left_out["k"]


def test_files_of_different_runs_are_not_paired(tmp_path):
    (folder := tmp_path / "batch1").mkdir()
    for name, runs in {"u": (1, 2), "p": (1, 3)}.items():
        for run in runs:
            square(**{name: run}).save(folder / f"{name}_{run}.vtu")
    with pytest.raises(OplearnError, match="cannot be paired"):
        last_frames(gather(folder, wanted=["u", "p"]))


def test_an_ensight_case_in_time(tmp_path):
    (tmp_path / "a.case").write_text(
        "FORMAT\ntype: ensight gold\nGEOMETRY\nmodel: a.geo\n"
        "VARIABLE\nscalar per node: 1 u u*.scl\n"
        "TIME\ntime set: 1\nnumber of steps: 3\nfilename start number: 0\nfilename increment: 1\n"
        "time values: 0 0.5 2\n"
    )
    lines = ["a", "a", "node id off", "element id off", "part", 1, "all", "coordinates", 3]
    lines += [0, 1, 0, 0, 0, 1, 0, 0, 0, "tria3", 1, "1 2 3", ""]
    (tmp_path / "a.geo").write_text("\n".join(map(str, lines)))
    for step in range(3):
        (tmp_path / f"u{step}.scl").write_text(f"u\npart\n1\ncoordinates\n{step}\n5\n6\n")
    entry = gather(tmp_path).fields["u"]
    assert_array_equal(entry.times, [[0, 0.5, 2]])
    assert_array_equal(entry.values[0], [[step, 5, 6] for step in range(3)])


def test_xarray_data_sets_and_zarr_folders_are_runs(tmp_path):
    import xarray

    runs = [xarray.Dataset({"u": ("x", np.full(6, k)), "rate": k}) for k in (1.0, 2.0)]
    for number, run in enumerate(runs):
        run.to_zarr(tmp_path / f"run{number}.zarr", zarr_format=2)
    for source in (runs, tmp_path):
        data = oplearn.load(source, inputs="rate", outputs="u")
        assert_array_equal(data.outputs["u"], [[1] * 6, [2] * 6])
    assert last_frames(gather(tmp_path)).run_names == ["run0", "run1"]
    assert last_frames(gather(runs[0])).dimensions is not None


def test_collated_results_are_not_taken_from_the_initial_condition(tmp_path):
    write_openfoam_case(tmp_path / "case", {0: (0, 0)})
    write_openfoam_case(tmp_path / "case/processors2", {0: (0, 0), 10: (1, 2)})
    with pytest.raises(OplearnError, match=r"processors2, in the collated format.*reconstructPar"):
        gather(tmp_path / "case")


def test_a_copy_of_a_field_does_not_pass_for_it(tmp_path):
    write_openfoam_case(tmp_path, {0: (0, 0), 10: (1, 2)})
    (tmp_path / "10/p.bak").write_text((tmp_path / "0/p").read_text())
    assert_array_equal(oplearn.load(tmp_path, inputs=[], outputs="p").outputs["p"], [[1, 2]])
    (tmp_path / "10/p.bak").rename(tmp_path / "10/pStart")
    with pytest.raises(OplearnError, match="pStart says that it is the field 'p'"):
        gather(tmp_path)


def test_the_undivided_mesh_beside_its_regions_is_not_read(tmp_path):
    write_openfoam_case(tmp_path / "case", {0: (0, 0)})
    write_openfoam_case(tmp_path / "solid", {0: (0, 0), 10: (1, 2)})
    for name in ("constant", "0", "10"):
        (tmp_path / "case" / name).mkdir(exist_ok=True)
        (tmp_path / "solid" / name).rename(tmp_path / "case" / name / "solid")
    points = tmp_path / "case/constant/polyMesh/points"
    points.write_text(points.read_text().replace("(3 ", "(9 "))
    data = oplearn.load(tmp_path / "case", inputs=[], outputs="p")
    assert_array_equal(data.outputs["p"], [[1, 2]])


def test_a_mesh_that_deforms_is_taken_as_it_was_at_first(tmp_path):
    bent = square(u=1)
    bent.points[:, 1] += bent["u"]
    write_series(tmp_path / "u.pvd", {0: square(u=0), 1: bent})
    data = oplearn.load(tmp_path / "u.pvd", inputs=[], outputs="u")
    assert_array_equal(data.inputs["points"][0], square().points[:, :2])
    assert_array_equal(data.outputs["u"][0], X + 1)


@pytest.mark.parametrize(
    ("usual", "odd", "failed"),
    [
        ((0, 3, 4), (0, 3), True),
        ((0, 500, 1000), (0, 500), True),
        ((0, 0.5, 1), (0, 0.5, 0.731), True),
        ((0, 60, 120, 180), (0, 60, 137), True),
        ((0, 3, 4), (0, 3, 5), False),
    ],
)
@pytest.mark.parametrize("nodes", [3, 4])
def test_a_run_that_ends_early_among_runs_that_agree(tmp_path, recwarn, usual, odd, failed, nodes):
    for run in range(5):
        frames = {t: square(nodes if run else 3, u=t) for t in (odd if run == 2 else usual)}
        write_series(tmp_path / f"case{run}/u.pvd", frames)
    data = oplearn.load(tmp_path, inputs=[], outputs="u")
    assert [np.isnan(u).all() for u in data.outputs["u"]] == [False, False, failed, False, False]
    assert any("case2" in str(one.message) for one in recwarn) == failed


@pytest.mark.parametrize("mesh", ["run_{0}/volume_{0}.vtu", "run_{0}/VTK/run_{0}_100.vtu"])
def test_numbered_files_and_subfolders_within_the_folder_of_a_run(tmp_path, mesh):
    for run in (1, 2, 10):
        (path := tmp_path / mesh.format(run)).parent.mkdir(parents=True)
        square(u=run).save(path)
        (path.parent / f"geometry_{run}.csv").write_text(f"length,height\n{run},3\n")
    data = oplearn.load(tmp_path, inputs="length", outputs="u")
    assert data.names == ["run_1", "run_2", "run_10"]
    assert_array_equal(data.outputs["u"], np.add.outer(data.inputs["length"], X))


def test_a_steady_case_that_has_converged_is_complete(tmp_path):
    for run, end in enumerate([1000, 1000, 640, 1000]):
        write_openfoam_case(tmp_path / f"case{run}", {0: (0, 0), 500: (1, 1), end: (2, 3)})
    assert_array_equal(oplearn.load(tmp_path, inputs=[], outputs="p").outputs["p"], [[2, 3]] * 4)
