"""CalculiX's results, OpenFOAM's patches, and the named groups and surfaces of other files."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import pyvista as pv
from numpy.testing import assert_allclose

import oplearn
from oplearn import OplearnError
from oplearn.data.dataset import cells_of, times_of
from oplearn.operators.quantities import with_quantities

FILES = Path(__file__).parent / "files"
GRADIENT = np.array([[1, 4, 6], [4, 2, 5], [6, 5, 3]]) / 1000  # of the bar's displacement
# What OpenFOAM's `forces` wrote for the bump, along x and y.
PRESSURE, VISCOUS = [8.589391489e-03, -7.132571563e-02], [8.101476561e-03, 7.112305919e-04]


def read(path, outputs, **options):
    return oplearn.load(path, inputs=[], outputs=outputs, **options)


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_the_last_step_of_a_frd_file(tmp_path, ending):
    (tmp_path / "bar.frd").write_bytes((FILES / "bar.frd").read_bytes().replace(b"\n", ending))
    data = read(tmp_path / "bar.frd", ["DISP", "STRESS"])
    assert_allclose(data.outputs["DISP"][0], 2 * data.inputs["points"][0] @ GRADIENT, atol=1e-7)
    assert_allclose(data.outputs["STRESS"][0], np.tile([2, 4, 6, 8, 10, 12], (34, 1)), atol=1e-3)
    assert data.inputs["weights"][0].sum() == pytest.approx(2)
    largest = with_quantities(data, {"s": "max(principal(STRESS)[0])"}).outputs["s"][0]
    assert largest == pytest.approx(2000 * np.linalg.eigvalsh(GRADIENT)[-1], rel=1e-4)


def test_the_nodes_of_frd_elements_are_in_vtks_order():
    data = read(FILES / "bar.frd", ["DISP"])
    for rows in cells_of(data, 0).values():
        x, n = data.inputs["points"][0][rows], {20: 4, 15: 3}[rows.shape[1]]
        assert_allclose(x[:, 2 * n], (x[:, 0] + x[:, 1]) / 2)
        assert_allclose(x[:, 3 * n], (x[:, n] + x[:, n + 1]) / 2)
        assert_allclose(x[:, 4 * n], (x[:, 0] + x[:, n]) / 2)


def test_all_steps_of_a_frd_file():
    data = read(FILES / "bar.frd", ["DISP"], axes={"DISP": "n t p c"})
    assert_allclose(times_of(data)["DISP"][0], [1, 2])
    assert_allclose(data.outputs["DISP"][0][1], 2 * data.outputs["DISP"][0][0], atol=1e-7)


def test_a_field_that_stops_before_the_last_step_has_another_name(tmp_path):
    text = (FILES / "bar.frd").read_text()
    before, _, after = text.rpartition(" -4  STRESS")
    (tmp_path / "bar.frd").write_text(f"{before} -4  TOSTRAIN{after[2:]}")
    with pytest.raises(OplearnError, match="STRESS_until_1"):
        read(tmp_path / "bar.frd", ["DISP", "STRESS"])


def test_the_base_state_of_buckling_is_no_mode():
    data = read(FILES / "column.frd", ["DISP", "DISP_mode1"])
    base, mode = (np.abs(data.outputs[name][0]).max(0) for name in ("DISP", "DISP_mode1"))
    assert base == pytest.approx([0.002, 0, 0], abs=1e-8)
    assert mode[0] < max(mode[1:])


@pytest.mark.parametrize("left", ["job.dat", "surface.stl"])
def test_a_run_without_results_is_named(tmp_path, left, capsys):
    for number in (1, 2, 3):
        (folder := tmp_path / f"run_{number}").mkdir()
        pv.Box().triangulate().save(folder / "surface.stl")
        (folder / "job.dat").write_text(" total force\n")
        shutil.copy(FILES / "bar.frd", folder / "job.frd")
    for file in (tmp_path / "run_2").iterdir():
        if file.name not in (left, "surface.stl"):
            file.unlink()
    assert read(tmp_path, ["DISP"]).names == ["run_1", "run_3"]
    assert "no file like job.frd: run_2" in capsys.readouterr().err


def test_a_frd_file_that_is_cut_short(tmp_path):
    text = (FILES / "bar.frd").read_text()
    (tmp_path / "bar.frd").write_text(text[: text.rindex("    1PSTEP")])
    with pytest.raises(OplearnError, match="cut short"):
        read(tmp_path / "bar.frd", ["DISP"])


@pytest.fixture
def case(tmp_path):
    return shutil.copytree(FILES / "channel", tmp_path / "case")


@pytest.mark.parametrize("axis", [0, 1])
def test_the_forces_on_a_patch_are_the_solvers(case, axis):
    formulas = {
        "pressure": f"integral(bump/p * bump/normal[{axis}])",
        "viscous": f"-integral(bump/wallShearStress[{axis}])",
    }
    data = with_quantities(read(case, ["bump/p", "bump/wallShearStress"]), formulas)
    assert data.outputs["pressure"][0] == pytest.approx(PRESSURE[axis], rel=1e-4)
    assert data.outputs["viscous"][0] == pytest.approx(VISCOUS[axis], rel=1e-4)


def test_patches_have_their_boundary_values_and_gradients(case):
    data = read(case, ["inlet/U", "top/U", "top/snGrad(U)", "top/wallShearStress"])
    found = {name: values[0] for name, values in data.outputs.items()}
    assert not found["top/U"].any()
    # The solver's shear also has the transposed gradient, which is small at a wall.
    assert_allclose(0.01 * found["top/snGrad(U)"][:, 0], found["top/wallShearStress"][:, 0], 0.02)
    inflow = with_quantities(data, {"q": "integral(inlet/U[0] * inlet/normal[0])"})
    assert inflow.outputs["q"][0] == pytest.approx(-0.5 * 0.1)


def test_a_field_of_the_boundary_is_refused_by_its_bare_name(case):
    with pytest.raises(OplearnError, match="bump/wallShearStress"):
        read(case, ["wallShearStress"])


def test_a_group_of_gmsh_is_a_part():
    data = read(FILES / "prisms-4.msh", ["u", "floor/u"])
    assert_allclose(data.outputs["floor/u"][0], data.inputs["floor/points"][0] @ [1, 2, 3], 0, 1e-9)
    assert_allclose(data.inputs["floor/normal"][0] - [0, 0, -1], 0, atol=1e-9)
    assert data.inputs["floor/weights"][0].sum() == pytest.approx(1)


@pytest.mark.parametrize("suffix", [".stl", ".obj"])
def test_a_cad_surface(tmp_path, suffix):
    pv.Box().triangulate().save(tmp_path / f"box{suffix}")
    data = oplearn.load(tmp_path / f"box{suffix}", outputs=[])
    assert data.inputs["weights"][0].sum() == pytest.approx(24)
    oplearn.save(data, tmp_path / "box.vtp")
    assert pv.read(tmp_path / "box.vtp").volume == pytest.approx(8)


def test_openfoam_declares_its_vectors_and_their_gradients():
    names = ["U", "p", "bump/snGrad(U)"]
    fields = oplearn.load(FILES / "channel", inputs=["bump/p"], outputs=names).fields
    assert [fields[name].kind for name in names] == ["vector", "numbers", "vector"]
