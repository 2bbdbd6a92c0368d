"""What a file calls a field's components stays with the field, and tells a tensor's order."""

from html import escape
from pathlib import Path

import numpy as np
import pytest
import pyvista as pv
import xarray as xr

import oplearn
from oplearn import OplearnError
from oplearn.operators.quantities import with_quantities
from oplearn.report.shown import Shown

FILES = Path(__file__).parent / "files"
ABAQUS = ["S11", "S22", "S33", "S12", "S13", "S23"]
MATRIX = np.array([[3.0, 1, -2], [1, -1, 5], [-2, 5, 0.5]])


def write_runs(folder, names, count=8):
    """The array S holds `load` times the entries of the matrix that these names stand for."""
    folder.mkdir(exist_ok=True)
    digits = [name[-2:].lower().translate(str.maketrans("xyz123", "012012")) for name in names]
    row = [MATRIX[int(i), int(j)] for i, j in digits]
    for run in range(count):
        mesh = pv.ImageData(dimensions=(3, 3, 2)).to_tetrahedra()
        mesh.point_data["S"] = (1 + run) * np.tile(row, (mesh.n_points, 1))
        mesh.field_data["load"] = [1.0 + run]
        for index, name in enumerate(names):
            mesh.GetPointData().GetArray("S").SetComponentName(index, escape(name))
        mesh.save(folder / f"run_{run}.vtu")
    return folder


def load(folder, **options):
    return oplearn.load(folder, inputs=["load"], outputs=["S"], **options)


def test_calculix_names_its_components():
    data = oplearn.load(FILES / "bar.frd", inputs=["DISP"], outputs=["STRESS"])
    assert data.fields["DISP"].component_names == ("D1", "D2", "D3")
    assert Shown("STRESS", data.fields["STRESS"], 5).title == "STRESS SZX"


@pytest.mark.parametrize(
    ("names", "declared"),
    [
        (ABAQUS, ["S"]),
        (["XX", "XY", "XZ", "YY", "YZ", "ZZ"], None),
        (["xx", "yx", "zx", "xy", "yy", "zy", "xz", "yz", "zz"], None),
    ],
)
def test_invariants_heed_the_order_that_the_file_names(tmp_path, names, declared):
    data = load(write_runs(tmp_path, names, 2), tensors=declared)
    formulas = {"first": "max(principal(S)[0])", "mises": "max(mises(S))"}
    outputs, values = with_quantities(data, formulas).outputs, np.linalg.eigvalsh(MATRIX)
    mises = (np.square(values - np.roll(values, 1)).sum() / 2) ** 0.5
    assert (outputs["first"][0], outputs["mises"][0]) == pytest.approx((values[-1], mises))
    assert Shown("S", data.fields["S"], None).of(data.outputs["S"][0]) == pytest.approx(mises)


def test_numbered_components_are_no_tensor_unless_declared(tmp_path):
    assert load(write_runs(tmp_path, ABAQUS, 2)).fields["S"].kind == "numbers"


def test_names_pass_through_the_model_to_its_files(tmp_path, quick_fit):
    names = [f'<"&{name}' for name in ABAQUS]
    data = load(write_runs(tmp_path / "runs", names))
    oplearn.save(data, tmp_path / "data.h5")
    quick_fit(oplearn.load(tmp_path / "data.h5"), network="linear").save(tmp_path / "m.safetensors")
    predicted = oplearn.Surrogate.load(tmp_path / "m.safetensors").predict(data[:1])
    oplearn.save(data[:1], tmp_path / "new.vtu", outputs=predicted)
    mesh = pv.read(tmp_path / "new.vtu")
    assert list(map(mesh.GetPointData().GetArray("S").GetComponentName, range(6))) == names


def test_a_written_tensor_is_read_as_one(tmp_path):
    points = np.random.default_rng(0).random((9, 3))
    fields = {"load": [1.0]}, {"S": np.ones((1, 9, 6))}
    data = oplearn.Dataset(*fields, domain=oplearn.Points(points), tensors=["S"])
    oplearn.save(data, tmp_path / "one.vtu")
    assert load(tmp_path / "one.vtu").fields["S"].kind == "tensor"


@pytest.mark.parametrize("names", [ABAQUS[::-1], ["XX", "YY", "ZZ", "XY", "YZ", "XZ"]])
def test_components_in_another_order_are_refused(tmp_path, quick_fit, names):
    model = quick_fit(load(write_runs(tmp_path / "runs", ABAQUS)), network="linear")
    other = write_runs(tmp_path / "other", names, 2)
    with pytest.raises(OplearnError, match="Put them in that order"):
        model.evaluate(load(other))
    write_runs(tmp_path / "runs", names, 1)
    with pytest.raises(OplearnError, match="Write them in one order"):
        load(tmp_path / "runs")


def test_a_coordinate_of_texts_names_the_components(tmp_path):
    variables = {"c": (("run", "x", "component"), np.ones((3, 8, 2))), "rate": ("run", [1.0, 2, 3])}
    xr.Dataset(variables, {"component": ["O2", "CO2"]}).to_netcdf(tmp_path / "runs.nc")
    field = oplearn.load(tmp_path / "runs.nc", inputs=["rate"], outputs=["c"]).fields["c"]
    assert Shown("c", field, 1).title == "c CO2"


def test_names_that_the_first_run_lacks_reach_a_netcdf_file(tmp_path):
    first = pv.read(write_runs(tmp_path, ABAQUS, 3) / "run_0.vtu")
    first.point_data["S"] = np.array(first.point_data.pop("S"))
    first.save(tmp_path / "run_0.vtu")
    oplearn.save(load(tmp_path), path := tmp_path / "runs.nc")
    assert list(xr.load_dataset(path)["component"]) == ABAQUS
    assert list(load(path).fields["S"].component_names) == ABAQUS
