"""What VTK's readers would lose of Exodus, CGNS, EnSight and Gmsh files is read, or refused."""

from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import pyvista as pv
from numpy.testing import assert_allclose, assert_array_equal

import oplearn
from oplearn import OplearnError
from oplearn.io.runs.gather import gather

FILES = Path(__file__).parent / "files"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_exodus(path, x, times, fields):
    """A strip of quadrilaterals between the places `x`. A field is x plus its value at a time."""
    cells = len(x) - 1
    with netCDF4.Dataset(path, "w", format="NETCDF3_64BIT_OFFSET") as file:
        file.api_version = file.version = np.float32(8.0)
        file.floating_point_word_size, file.file_size, file.title = np.int32(8), np.int32(1), "s"
        lengths = {"len_string": 33, "len_name": 33, "time_step": None, "num_dim": 2}
        lengths |= {"num_nodes": 2 * len(x), "num_elem": cells, "num_el_blk": 1, "num_glo_var": 1}
        lengths |= {"num_el_in_blk1": cells, "num_nod_per_el1": 4, "num_nod_var": len(fields)}
        for name, length in lengths.items():
            file.createDimension(name, length)

        def add(name, dimensions, values):
            values = np.asarray(values)
            kind = "i4" if values.dtype.kind == "i" else values.dtype
            file.createVariable(name, kind, dimensions.split())[:] = values

        add("time_whole", "time_step", np.array(times, float))
        add("eb_status", "num_el_blk", [1])
        add("eb_prop1", "num_el_blk", [1])
        add("coordx", "num_nodes", np.tile(x, 2))
        add("coordy", "num_nodes", np.repeat([0.0, 1.0], len(x)))
        corners = np.add.outer(np.arange(cells), [1, 2, len(x) + 2, len(x) + 1])
        add("connect1", "num_el_in_blk1 num_nod_per_el1", corners)
        file["connect1"].elem_type, file["eb_prop1"].ID = "QUAD4", "ID"
        for kind, names in (("nod", list(fields)), ("glo", ["load"])):
            letters = np.array(names, "S33").view("S1").reshape(-1, 33)
            add(f"name_{kind}_var", f"num_{kind}_var len_name", letters)
        add("vals_glo_var", "time_step num_glo_var", np.full((len(times), 1), 7.5))
        for number, values in enumerate(fields.values(), 1):
            add(f"vals_nod_var{number}", "time_step num_nodes", np.add.outer(values, np.tile(x, 2)))


def above_x(path, name):
    data = oplearn.load(path, inputs="load", outputs=name)
    assert_array_equal(data.inputs["load"], [7.5])
    return np.unique((data.outputs[name][0] - data.inputs["points"][0][:, 0]).round(6)).tolist()


def test_exodus_runs_go_on_in_later_files():
    write_exodus("run.e", np.arange(3.0), [0, 1], {"u": [0, 1]})
    write_exodus("run.e-s002", np.arange(4.0), [2], {"u": [2]})
    write_exodus("run.e-s010", np.arange(5.0), [3, 4], {"u": [3, 4]})
    assert above_x("run.e", "u") == above_x(".", "u") == [4]


def test_of_exodus_steps_with_one_time_the_last_counts():
    write_exodus("run.e", np.arange(3.0), [0, 0, 0], {"u": [10, 11, 12]})
    assert above_x("run.e", "u") == [12]


def test_exodus_keeps_its_names_and_its_precision():
    names = ["disp_x", "disp_y", "T", *(f"stress_{k}" for k in ("xx", "xy", "xz", "yy"))]
    write_exodus("run.e", 5.4e6 + 0.3 * np.arange(4), [0], {k: [i] for i, k in enumerate(names)})
    assert [above_x("run.e", name) for name in names] == [[i] for i in range(len(names))]
    assert set(gather("run.e").data_fields()) >= {"disp_", "T", "stress_xy"}
    assert not {"disp_x", "stress_x"} & set(gather("run.e").data_fields())


def test_the_sets_of_exodus_are_parts():
    write_exodus("a.e", np.array([0.0, 1, 3]), [0], {"T": [5.0]})
    with netCDF4.Dataset("a.e", "a") as file:
        lengths = {"num_side_sets": 1, "num_side_ss1": 2, "num_node_sets": 1, "num_nod_ns1": 2}
        for name, length in lengths.items():
            file.createDimension(name, length)
        for key, sets, name in (("ss", "num_side_sets", "top"), ("ns", "num_node_sets", "end")):
            for entry in ("status", "prop1"):
                file.createVariable(f"{key}_{entry}", "i4", [sets])[:] = 1
            file[f"{key}_prop1"].ID = "ID"
            letters = np.array([name], "S33").view("S1").reshape(1, 33)
            file.createVariable(f"{key}_names", "S1", [sets, "len_name"])[:] = letters
        file.createVariable("elem_ss1", "i4", ["num_side_ss1"])[:] = [1, 2]
        file.createVariable("side_ss1", "i4", ["num_side_ss1"])[:] = 3
        file.createVariable("node_ns1", "i4", ["num_nod_ns1"])[:] = [3, 6]
    data = oplearn.load("a.e", inputs="load", outputs=["T", "top/T", "end/T"])
    assert_allclose(data.outputs["top/T"][0], 5 + data.inputs["top/points"][0][:, 0])
    assert_allclose(data.outputs["end/T"][0], [8, 8])
    assert_allclose(data.inputs["top/normal"][0] - [0, 1], 0, atol=1e-9)
    assert data.inputs["top/weights"][0].sum() == pytest.approx(3)


def test_cgns_solutions_without_times_are_refused():
    with h5py.File("run.cgns", "w") as file:
        nodes = {"B": "CGNSBase_t", "B/Z": "Zone_t"}
        nodes |= {"B/Z/Initial": "FlowSolution_t", "B/Z/Final": "FlowSolution_t"}
        for name, label in nodes.items():
            file.create_group(name).attrs["label"] = np.bytes_(label)
    with pytest.raises(OplearnError, match="solutions Final, Initial"):
        gather("run.cgns")


def test_ensight_constants():
    nodes = "".join(f"{value:12.5e}\n" for value in (0, 1, 0, 0, 0, 1, 0, 0, 0))
    part = f"part\n{1:10d}\n"
    Path("a.geo").write_text(
        f"\n\nnode id off\nelement id off\n{part}p\ncoordinates\n{3:10d}\n{nodes}"
        f"tria3\n{1:10d}\n{1:10d}{2:10d}{3:10d}\n".replace("\n\n", "a\nb\n")
    )
    Path("a.case").write_text(
        "FORMAT\ntype: ensight gold\nGEOMETRY\nmodel: a.geo\nVARIABLE\n"
        "constant per case: Re 1.2e2\nconstant per case: angle -4\n"
    )
    fields = gather("a.case").fields
    assert [fields[name].values.whole().item() for name in ("Re", "angle")] == [120, -4]


@pytest.mark.parametrize("name", ["prisms-2.msh", "prisms-4.msh"])
def test_files_that_gmsh_wrote(name):
    """They have prisms of 18 nodes, in two groups each, and values by element and node."""
    data = oplearn.load(FILES / name, inputs="k", outputs="u")
    assert_allclose(data.outputs["u"][0], data.inputs["points"][0] @ [1, 2, 3], atol=1e-12)
    assert_allclose(data.inputs["weights"][0].sum(), 2)
    cells = oplearn.load(FILES / name, inputs=[], outputs="k")
    assert_allclose(cells.outputs["k"][0], cells.inputs["points"][0] @ [1, 2, 0][:2] + 3)


def test_a_saved_wedge_has_a_positive_volume():
    points = np.array([[x, y, z] for z in (0, 2.0) for x, y in ((0, 0), (1, 0), (0, 1))])
    wedge = oplearn.Points(points, cells={"wedge": [list(range(6))]})
    oplearn.save(oplearn.Dataset({}, {"u": np.ones((1, 6))}, domain=wedge), "out.vtu")
    assert_allclose(pv.read("out.vtu").integrate_data()["u"], [1])


def test_the_halo_of_a_grid_is_left_out():
    grid, halo = (
        pv.ImageData(dimensions=(5, 5, 1)),
        np.pad(np.zeros((2, 2), "u1"), 1, constant_values=1),
    )
    grid.cell_data.update({"vtkGhostType": halo.ravel(), "u": np.arange(16.0)})
    assert_array_equal(oplearn.load(grid, inputs=[], outputs="u").outputs["u"], [[5, 6, 9, 10]])


def test_adaptive_grids_are_refused():
    with h5py.File("run.vtkhdf", "w") as file:
        root = file.create_group("VTKHDF")
        root.attrs.update(Version=[2, 0], Origin=np.zeros(3), Type=np.bytes_("OverlappingAMR"))
        root.attrs["GridDescription"] = np.bytes_("XYZ")
        root["Level0/AMRBox"], root["Level0/CellData/u"] = np.int32([[0, 1] * 3]), np.ones(8)
        root["Level0"].attrs["Spacing"] = np.ones(3)
    with pytest.raises(OplearnError, match="AMR"):
        gather("run.vtkhdf")
