import inspect
import sys
from pathlib import Path

import meshio
import numpy as np
import pytest
import pyvista
from numpy.testing import assert_allclose, assert_array_equal
from vtkmodules.vtkIOExodus import vtkExodusIIWriter

import oplearn
from oplearn import Dataset, OplearnError, Points
from oplearn.data.dataset import cells_of
from oplearn.workflows.inspection import inspect_source


def write_runs(folder, meshes, suffix=".vtu"):
    folder.mkdir(exist_ok=True)
    for run, (x, cells, f, u) in enumerate(zip(*meshes.values(), strict=True)):
        if suffix == ".npz":
            np.savez(folder / f"run{run}.npz", xy=x, cells=cells, f=f, u=u)
        else:
            mesh = meshio.Mesh(np.c_[x, 0 * u], {"triangle": cells.astype(np.int32)}, {"u": u})
            mesh.write(
                folder / f"run{run}{suffix}", file_format="gmsh" if suffix == ".msh" else None
            )
    if suffix != ".npz":
        rows = [f"run{run},{f}" for run, f in enumerate(meshes["f"])]
        (folder / "cases.csv").write_text("\n".join(["run,f", *rows[::-1]]))


def assert_holds(data, meshes):
    expected = Dataset(
        {"f": meshes["f"]},
        {"u": meshes["u"]},
        domain=Points(meshes["points"], cells=meshes["cells"]),
    )
    assert data.fields == expected.fields
    for name, values in (expected.inputs | expected.outputs).items():
        for found, wanted in zip((data.inputs | data.outputs)[name], values, strict=True):
            assert_allclose(found, wanted)
    assert_array_equal(cells_of(data[1:], 1)["triangle"], meshes["cells"][2])


@pytest.mark.parametrize("suffix", [".vtu", ".vtk", ".xdmf", ".msh", ".ply", ".npz"])
def test_a_folder_of_meshes_and_our_own_file(discs, tmp_path, suffix):
    write_runs(tmp_path / "runs", discs(4), suffix)
    points = "xy" if suffix == ".npz" else None
    data = oplearn.load(tmp_path / "runs", inputs="f", outputs="u", points=points)
    assert_holds(data, discs(4))
    oplearn.save(data, tmp_path / "all.h5")
    assert_holds(oplearn.load(tmp_path / "all.h5"), discs(4))


def test_a_stack_on_one_mesh(discs, tmp_path):
    (x,), (cells,) = map(discs(1).get, ("points", "cells"))
    u = np.random.default_rng(0).random((5, len(x)))
    np.savez(tmp_path / "all.npz", nodes=x, cells=cells, u=u, f=np.arange(5))
    data = oplearn.load(tmp_path / "all.npz", points="nodes", outputs="u", samples=range(1, 4))
    assert_holds(data, {"points": [x] * 3, "cells": [cells] * 3, "f": [1, 2, 3], "u": u[1:4]})


def test_values_on_cells_are_averaged_by_size_and_types_may_differ(tmp_path):
    x = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [2, 0, 0.0]]
    cells = [("quad", [[0, 1, 2, 3]]), ("triangle", [[1, 4, 2]]), ("line", [[0, 1]])]
    meshio.Mesh(x, cells, cell_data={"p": [[1.0], [6.0], [99.0]]}).write(tmp_path / "a.vtu")
    meshio.Mesh(x[:4], cells[:1], cell_data={"p": [[7.0]]}).write(tmp_path / "b.vtu")
    first, second = oplearn.load(tmp_path, outputs="p").outputs["p"]
    assert_allclose(first, [1, 3, 3, 1, 6])
    assert_allclose(second, [7] * 4)


def test_refusals(discs, tmp_path, monkeypatch):
    write_runs(tmp_path / "arrays", discs(4), ".npz")
    write_runs(tmp_path / "runs", discs(4))
    with pytest.raises(OplearnError, match="--points"):
        oplearn.load(tmp_path / "arrays", inputs="f", outputs="u")
    with pytest.raises(OplearnError, match="`stride` needs a grid"):
        oplearn.load(tmp_path / "runs", outputs="u", stride=2)
    with pytest.raises(OplearnError, match="differ in size"):
        oplearn.save(oplearn.load(tmp_path / "runs", outputs="u"), tmp_path / "all.npz")
    broken = tmp_path / "runs/run2.vtu"
    broken.write_bytes(broken.read_bytes()[:700])
    with pytest.raises(OplearnError, match="run2.vtu: it is cut short"):
        oplearn.load(tmp_path / "runs", outputs="u")
    monkeypatch.setitem(sys.modules, "pyvista", None)
    with pytest.raises(OplearnError, match=r"pip install 'oplearn\[mesh\]'"):
        oplearn.load(tmp_path / "runs", outputs="u")


def test_names_stay_text_in_a_vtu(discs, tmp_path):
    name, meshes = 'p "<&é>"', discs(1)
    oplearn.save(
        Dataset({}, domain=Points(meshes["points"])),
        tmp_path / "a.vtu",
        outputs={name: meshes["u"]},
    )
    assert_array_equal(meshio.read(tmp_path / "a.vtu").point_data[name], meshes["u"][0])


def test_the_commands(run, discs):
    write_runs(Path("runs"), discs(6))
    assert "oplearn fit runs --inputs f --outputs u\n" in run("inspect", "runs")[1]
    small = ["--epochs", 1, "--set", "width=8", "--set", "depth=1"]
    assert run("fit", "runs", "--inputs", "f", "--outputs", "u", *small, "--out", "run")[0] == 1
    assert "up to" in Path("run/report.html").read_text("utf-8")
    assert run("predict", "run", "runs", "--out", "out/guess.vtu", "--force")[0] == 0
    written, model = meshio.read("out/guess_run5.vtu"), oplearn.Surrogate.load("run")
    assert_array_equal(written.cells_dict["triangle"], discs(6)["cells"][5])
    assert_allclose(
        written.point_data["u"], model.predict(oplearn.load("runs", outputs="u"))["u"][5]
    )
    assert (
        "one of the files to read"
        in run("predict", "run", "runs", "--out", "runs/run1.vtu", "--samples", "0:1", "--force")[0]
    )


def test_real_cars(real_data, quick_fit, tmp_path):
    data = oplearn.load(
        real_data / "neuraloperator/mini_car.pt",
        points="vertices",
        inputs="vertex_normals",
        outputs="press",
    )
    with pytest.warns(oplearn.OplearnWarning, match="fewer than 5 samples"):
        model = quick_fit(data, 15, recipe={"width": 16, "tokens": 8})
    history = model.record["training"]["history"]
    assert model.evaluate(data).relative_l2["press"] < 0.9 * history[0]["score"]
    oplearn.save(data, tmp_path / "car.vtu", outputs=model.predict(data))
    assert meshio.read(tmp_path / "car_2.vtu").point_data["press"].shape == (3586,)


def test_what_cannot_be_a_field_is_refused(tmp_path):
    cells = [("line", [[0, 1]]), ("triangle", [[0, 1, 2]])]
    on_points = {"u": np.arange(3.0), "weights": np.ones(3)}
    meshio.Mesh(np.eye(3), cells, on_points, {"flux": [[5.0], [0.0]]}).write(tmp_path / "a.vtu")
    for name, cause in {"flux": "lie on the boundary's cells", "weights": "Rename"}.items():
        with pytest.raises(OplearnError, match=cause):
            oplearn.load(tmp_path / "a.vtu", inputs=[name], outputs=["u"])


def test_a_fin_of_shells_on_a_solid_is_never_lost_in_silence(tmp_path):
    x = np.vstack([np.zeros(3), np.eye(3), [1, 1, 0]])
    solid, face, fin = np.array([[0, 1, 2, 3]]), np.array([[0, 1, 2]]), np.array([[1, 2, 4]])
    assert Points(x[:4], cells={"tetra": solid, "triangle": face})
    with pytest.raises(OplearnError, match="lie only on cells of type 'triangle'"):
        Points(x, cells={"tetra": solid, "triangle": fin})
    assert Points(x, cells={"tetra": solid, "triangle": fin}, weights=np.ones(5))
    meshio.Mesh(x, {"tetra": solid, "triangle": face}, {"u": x[:, 0]}).write(tmp_path / "a.vtu")
    assert oplearn.load(tmp_path / "a.vtu", outputs=["u"]).outputs["u"][0].shape == (4,)


def solid_and_fin(load, rise=1.0):
    """A cube of solids, a fin of shells on it and a rod on that, with `u` = load × (1 + x)."""
    solid = pyvista.ImageData(dimensions=(3, 3, 3), spacing=(0.5,) * 3).cast_to_unstructured_grid()
    fin = pyvista.ImageData(dimensions=(3, 3, 1), spacing=(0.5,) * 3, origin=(1, 0, 0.5))
    rod = pyvista.lines_from_points([[2.0, 0, 0.5], [2.5, 0, 0.5], [3.0, 0, 0.5]])
    blocks = {"solid": solid, "fin": fin.cast_to_unstructured_grid(), "rod": rod}
    for name, block in blocks.items():
        block.point_data["u"] = load * (1 + block.points[:, 0]) * (1 if name == "solid" else rise)
    return blocks


WHOLE = ["u", "shells/u", "beams/u"]


@pytest.mark.parametrize("suffix", ["vtu", "vtm"])
def test_a_peak_on_shells_or_beams_is_not_missed(tmp_path, suffix):
    for run, load in enumerate(np.linspace(1, 2, 12)):
        mesh = pyvista.MultiBlock(solid_and_fin(load))
        mesh = mesh.combine(merge_points=True) if suffix == "vtu" else mesh
        (mesh if suffix == "vtu" else mesh[0]).field_data["load"] = [load]
        mesh.save(tmp_path / f"run{run}.{suffix}")
    source = str(tmp_path / f"*.{suffix}")
    for outputs in (None, WHOLE[:1], WHOLE[:2]):
        with pytest.raises(OplearnError, match=f"has an extreme on .* {','.join(WHOLE)}"):
            oplearn.load(source, inputs=["load"], outputs=outputs)
    assert ",".join(WHOLE) in inspect_source(source).command
    data = oplearn.load(source, inputs=["load"], outputs=WHOLE, units={"u": "K"})
    assert data.fields["beams/u"].unit == "K"
    formulas = {
        "max(u)": 1.5 * 4,
        "min(0 - u / load)": -4,
        "max(u / mean(u))": 4 / 1.5,
        "max(mesh/u)": 1.5 * 2,
        "max(shells/u)": 1.5 * 3,
    }
    quantities = {f"q{number}": text for number, text in enumerate(formulas)}
    model = oplearn.fit(data, network="linear", quantities=quantities, quiet=True)
    found = model.predict({"load": 1.5})
    assert_allclose([found[name][0] for name in quantities], list(formulas.values()), rtol=1e-4)


def test_a_driven_design_keeps_its_limit_on_the_shells(tmp_path):
    script = tmp_path / "solve.py"
    script.write_text(
        f"import sys, pyvista\n{inspect.getsource(solid_and_fin)}"
        "blocks = solid_and_fin(float(sys.argv[1]))\n"
        "blocks['rod']['u'] *= float('nan')\n"
        "pyvista.MultiBlock(blocks).save('run.vtm')"
    )
    task = {"objective": "0 - load", "constraints": ["max(u) <= 6"], "minutes": 0.01, "quiet": True}
    solver, out = [sys.executable, script, "{load}"], tmp_path / "study"
    study = oplearn.drive(solver, over={"load": (1, 3)}, runs=5, out=out, **task)
    assert list(study.data.outputs) == ["u", "shells/u"]
    assert study.best.inputs["load"] <= 6 / 3


def thin_structures():
    """Yield meshes with `u` up to 2 in their solids, and the part in which it reaches 9."""
    solid = solid_and_fin(1.0)["solid"]
    rebar = pyvista.lines_from_points([[0.1, 0.3, 0.3], [0.9, 0.3, 0.3]])
    rebar.point_data["u"] = [1.0, 9.0]
    yield pyvista.MultiBlock({"concrete": solid, "rebar": rebar}), "beams"

    coat = solid.extract_surface(algorithm=None)
    coat.point_data["u"] = np.full(coat.n_points, 9.0)
    yield pyvista.MultiBlock({"core": solid, "coat": coat}), "shells"

    skin, bolt = solid.extract_surface(algorithm=None), pyvista.Line((0, 0, 0), (1, 1, 1))
    for thin, part in [(skin, "shells"), (bolt, "beams")]:  # on the solid's nodes
        blocks = [solid.copy(), thin]
        for block, (low, high) in zip(blocks, [(1.0, 2.0), (9.0, 8.0)], strict=True):
            block.clear_data()
            block.cell_data["u"] = np.linspace(low, high, block.n_cells)
        yield pyvista.MultiBlock(blocks).combine(merge_points=True), part


@pytest.mark.parametrize(("mesh", "part"), list(thin_structures()))
def test_a_peak_on_a_rebar_a_skin_or_a_bolt_is_not_missed(mesh, part):
    with pytest.raises(OplearnError, match=f"has an extreme on {part}"):
        oplearn.load(mesh, outputs=["u"])
    data = oplearn.load(mesh, outputs=["u", f"{part}/u"], points="nodes")
    assert data.outputs[f"{part}/u"][0].max() == pytest.approx(9, abs=0.1)  # a mean of cells


def test_an_exodus_block_of_shells_on_the_solid_s_nodes_is_no_boundary(tmp_path):
    mesh, _ = list(thin_structures())[2]
    mesh.cell_data["ObjectId"] = np.where(mesh.celltypes == pyvista.CellType.QUAD, 2, 1).astype("i")
    writer = vtkExodusIIWriter()
    writer.SetInputData(mesh)
    writer.SetFileName(str(tmp_path / "a.exo"))
    writer.Write()
    with pytest.raises(OplearnError, match="has an extreme on shells"):
        oplearn.load(tmp_path / "a.exo", outputs=["u"])


def write_series(folder, frames):
    for time, blocks in enumerate(frames):
        pyvista.MultiBlock(blocks).combine().save(folder / f"{time}.vtu")
    listed = "".join(f'<DataSet timestep="{k}" file="{k}.vtu"/>' for k in range(len(frames)))
    series = f'<VTKFile type="Collection"><Collection>{listed}</Collection></VTKFile>'
    (folder / "run.pvd").write_text(series)
    return folder / "run.pvd"


def test_a_peak_on_shells_is_not_missed_in_a_series_that_ends_at_rest(tmp_path):
    series = write_series(tmp_path, [solid_and_fin(load) for load in (1.0, 2.0, 0.0)])
    with pytest.raises(OplearnError, match="has an extreme on shells"):
        oplearn.load(series, outputs=["u"], axes={"u": "n t p"})


def test_the_last_time_loads_though_the_shells_came_late(tmp_path):
    last = solid_and_fin(1.0, rise=0.0)
    series = write_series(tmp_path, [{"solid": last["solid"]}, last])
    assert oplearn.load(series, outputs=["u"]).outputs["u"][0].max() == 2


def test_a_section_or_a_blank_shell_is_no_more_of_the_field():
    blocks = solid_and_fin(1.0, rise=0.0)
    blocks["section"] = blocks["solid"].slice("x", origin=(0.3, 0, 0))
    data = oplearn.load(pyvista.MultiBlock(blocks), outputs=["u"])
    assert data.outputs["u"][0].max() == 2


def test_blocks_may_differ_in_the_components_of_a_field():
    blocks = solid_and_fin(1.0)
    blocks["wire"] = blocks["rod"].translate((0, 1, 0))
    for block, count in zip(blocks.values(), [6, 3, 1, 2], strict=True):
        block.point_data["S"] = np.repeat(block.point_data["u"][:, None], count, 1)
    with pytest.raises(OplearnError, match=r"extreme on shells.* S,shells/S\."):
        oplearn.load(pyvista.MultiBlock(blocks), inputs=[], outputs=["S"])


def test_the_columns_of_a_flat_slab_keep_their_length():
    slab, column = pyvista.Plane(), pyvista.lines_from_points([[0.5, 0.5, z] for z in (0, 1, 2)])
    mesh = pyvista.MultiBlock([slab, column]).combine(merge_points=True)
    mesh.point_data["u"] = 1 + mesh.points[:, 2]
    data = oplearn.load(mesh, outputs=["u", "beams/u"])
    assert data.inputs["beams/weights"][0].sum() == pytest.approx(2)


def test_a_mapping_may_bring_its_cells(discs, quick_fit):
    meshes = discs(6)
    u, domain = meshes.pop("u"), Points(meshes["points"], cells=meshes["cells"])
    data = Dataset({"f": meshes["f"]}, {"u": u}, domain=domain)
    model = quick_fit(data, 1, recipe={"depth": 1})
    meshes["cells"] = [{"vertex": [[0]], "triangle": cells} for cells in meshes["cells"]]
    assert_array_equal(model.predict(meshes)["u"][0], model.predict(data)["u"][0])
