"""Files laid out as other projects write them load with no options."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from oplearn import OplearnError
from oplearn.data.dataset import locate
from oplearn.data.schema import Schema
from oplearn.io.load import load
from oplearn.io.runs.gather import gather
from oplearn.workflows.inspection import inspect_source
from oplearn.workflows.sources import open_for


def centres(count, low=0.0, high=1.0):
    return (low + (np.arange(count) + 0.5) * (high - low) / count).astype("f4")


def grid(data, name):
    return [
        (axis.name, round(axis.origin, 6), round(axis.extent, 6), axis.nodes, axis.boundary)
        for axis in data.fields[name].axes
    ]


def task(data):
    return list(data.inputs), list(data.outputs)


@pytest.mark.parametrize("name", ["a.mat", "a.v73.mat"])
def test_li_darcy(write, random, name):
    arrays = {key: random(3, 21, 21) for key in ("Kcoeff", "coeff", "sol")}
    data = load(write(name, arrays), stride=5)
    assert task(data) == (["coeff"], ["sol"])
    assert_array_equal(data.outputs["sol"], arrays["sol"][:, ::5, ::5])
    assert grid(data, "sol")[0] == ("x", 0, 1, "endpoints", "free")


def test_li_burgers(write, random):
    arrays = {key: random(3, 16) for key in ("a", "a_smooth", "a_x", "u")}
    data = load(write("a.mat", arrays), stride=2)
    assert task(data) == (["a"], ["u"])
    assert grid(data, "u") == [("x", 0, 1, "left", "periodic")]
    own = load(write("b.mat", {"a": arrays["a"], "u": arrays["u"]}))
    assert not own.fields["u"].axes[0].periodic


def test_li_navier_stokes(write, random):
    arrays = {"a": random(3, 8, 8), "u": random(3, 8, 8, 4), "t": np.arange(1.0, 5)}
    data = load(write("a.v73.mat", arrays), stride=2)
    assert_array_equal(data.outputs["u"], arrays["u"][:, ::2, ::2])
    assert data.fields["u"].labels == "n x y t"
    assert grid(data, "u")[1:] == [
        ("y", 0, 1, "left", "periodic"),
        ("t", 1, 3, "endpoints", "free"),
    ]


@pytest.mark.parametrize("group", ["Sample_{}", "sample_{}", "Sample_{}_t_5"])
def test_cno(write, random, group):
    x, y = random(12, 6, 6), random(12, 6, 6)
    arrays = {"min_inp": -1.0}
    for i in range(12):
        arrays |= {f"{group.format(i)}/input": x[i], f"{group.format(i)}/output": y[i]}
        if "_t_" in group:
            arrays |= {f"Sample_{i}_t_15/input": x[0], f"Sample_{i}_t_15/output": y[0]}
    data = load(write("a.h5", arrays))
    assert task(data) == (["input"], ["output"])
    assert_array_equal(data.outputs["output"], y)
    assert locate(data, "input", 10) == f"sample 10 (a.h5/{group.format(10)})"


def test_own_groups_with_attributes_and_shared_coordinates(write, random):
    u = random(3, 6)
    arrays = {"x": np.linspace(0, 5, 6)} | {f"case{i}/u": u[i] for i in range(3)}
    path = write("a.h5", arrays, {f"case{i}": {"rate": i / 2} for i in range(3)})
    data = load(path, inputs="rate", outputs="u")
    assert_array_equal(data.inputs["rate"], [0, 0.5, 1])
    assert_array_equal(data.outputs["u"], u)
    assert grid(data, "u") == [("x", 0, 5, "endpoints", "free")]


def test_pdebench_scalar_equation_at_two_viscosities(write, random):
    u = random(5, 4, 8)
    coordinates = {"x-coordinate": centres(8, -1, 1), "t-coordinate": np.arange(5) / 10}
    write("d/a.hdf5", {"tensor": u[:2]} | coordinates, {"/": {"Nu": 0.1}})
    write("d/b.hdf5", {"tensor": u[2:]} | coordinates, {"/": {"Nu": 0.4}})
    assert task(load("d/a.hdf5")) == (["tensor_0"], ["tensor"])
    data = load("d")
    assert_array_equal(data.inputs["tensor_0"], u[:, 0])
    assert_array_equal(data.inputs["Nu"], [0.1, 0.1, 0.4, 0.4, 0.4])
    assert_array_equal(data.outputs["tensor"], u[:, 1:])
    assert grid(data, "tensor") == [
        ("x", -1, 2, "centres", "periodic"),
        ("t", 0.1, 0.2, "endpoints", "free"),
    ]


def test_pdebench_darcy(write, random):
    arrays = {"nu": random(3, 8, 8), "tensor": random(3, 1, 8, 8)}
    data = load(write("a.hdf5", arrays | {f"{a}-coordinate": centres(8) for a in "xy"}))
    assert task(data) == (["nu"], ["tensor"])
    assert_array_equal(data.outputs["tensor"], arrays["tensor"][:, 0])
    assert grid(data, "nu")[1] == ("y", 0, 1, "centres", "free")


def test_pdebench_flow_in_three_dimensions_maps_to_the_last_frame(write, random):
    arrays = {name: random(2, 3, 4, 4, 4) for name in ("density", "pressure", "Vx")}
    coordinates = {f"{axis}-coordinate": centres(4) for axis in "xyz"}
    data = load(write("3D_CFD_periodic_Train.hdf5", arrays | coordinates))
    assert task(data) == (["density_0", "pressure_0", "Vx_0"], list(arrays))
    assert_array_equal(data.outputs["Vx"], arrays["Vx"][:, -1])
    assert grid(data, "Vx")[2] == ("z", 0, 1, "centres", "periodic")


def test_pdebench_groups(write, random):
    u, arrays = random(3, 4, 6, 5, 2), {}
    for i in range(3):
        axes = {"grid/x": centres(6), "grid/y": centres(5), "grid/t": np.arange(4.0)}
        arrays |= {f"{i:04}/{name}": array for name, array in (axes | {"data": u[i]}).items()}
    data = load(write("a.h5", arrays))
    assert_array_equal(data.inputs["data_0"], u[:, 0])
    assert_array_equal(data.outputs["data"], u[:, 1:])
    assert data.fields["data"].labels == "n t x y c"
    assert grid(data, "data")[2] == ("t", 1, 2, "endpoints", "free")


def test_the_well(write, random):
    def flags(sample, time, dims=(True, True)):
        return {"sample_varying": sample, "time_varying": time, "dim_varying": dims}

    fields = {
        "t0_fields/density": (random(2, 4, 6, 5), flags(True, True)),
        "t0_fields/wall": (random(6, 5), flags(False, False)),
        "t0_fields/profile": (random(2, 6), flags(True, False, (True, False))),
        "t0_fields/layers": (random(2, 1, 5), flags(True, False, (False, True))),
        "t1_fields/velocity": (random(2, 4, 6, 5, 2), flags(True, True)),
        "t2_fields/stress": (random(2, 4, 6, 5, 2, 2), flags(True, True)),
        "scalars/Re": (np.array([50.0]), flags(False, False)),
        "scalars/energy": (random(4), flags(False, True)),
    }
    arrays = {path: array for path, (array, _) in fields.items()}
    arrays |= {"dimensions/time": np.arange(4.0), "dimensions/x": np.arange(6.0)}
    arrays |= {"dimensions/y": np.linspace(0, 2, 5), "boundary_conditions/x/mask": np.ones(6, bool)}
    attributes = {path: entry for path, (_, entry) in fields.items()} | {
        "/": {"n_trajectories": 2, "grid_type": "cartesian"},
        "dimensions": {"spatial_dims": ["x", "y"]},
        "boundary_conditions/x": {"bc_type": "PERIODIC", "associated_dims": ["x"]},
    }
    data = load(write("a.hdf5", arrays, attributes))
    firsts = {"density_0", "velocity_0", "stress_0"}
    assert set(data.inputs) == firsts | {"wall", "profile", "layers", "Re"}
    assert list(data.outputs) == ["density", "velocity", "stress"]
    assert_array_equal(data.inputs["Re"], [50, 50])
    assert_array_equal(data.inputs["wall"][1], arrays["t0_fields/wall"])
    assert_array_equal(data.inputs["profile"][:, :, 4], arrays["t0_fields/profile"])
    assert_array_equal(data.inputs["layers"][:, 5], arrays["t0_fields/layers"][:, 0])
    stress = arrays["t2_fields/stress"][:, 1:].reshape(2, 3, 6, 5, 4)
    assert_array_equal(data.outputs["stress"], stress)
    assert data.fields["velocity"].labels == "n t x y c"
    assert grid(data, "wall") == [("x", 0, 6, "left", "periodic"), ("y", 0, 2, "endpoints", "free")]
    assert inspect_source("a.hdf5").fields["energy"].axes == "n t"


def test_poseidon(write, random):
    velocity, wave, speed = random(2, 5, 3, 6, 6), random(2, 5, 6, 6), random(2, 6, 6)
    flow = load(write("flow.nc", {"velocity": velocity}))
    assert_array_equal(flow.inputs["velocity_0"], velocity[:, 0])
    assert flow.fields["velocity"].labels == "n t c x y"
    assert task(load(write("wave.nc", {"solution": wave, "c": speed}))) == (
        ["solution_0", "c"],
        ["solution"],
    )
    poisson = load(write("poisson.nc", {"source": speed, "solution": -speed}))
    assert task(poisson) == (["source"], ["solution"])
    airfoil = load(write("airfoil.nc", {"solution": wave[:, :2]}))
    assert_array_equal(airfoil.inputs["mask"], wave[:, 0])
    assert_array_equal(airfoil.outputs["density"], wave[:, 1])


def test_deepxde_trains_on_one_file_and_tests_on_the_other(write, random):
    u, point, y = random(7, 10), random(7, 1), random(7, 1)
    train = load(write("train.npz", {"X_train0": u, "X_train1": point, "y_train": y}))
    assert task(train) == (["X_train0", "X_train1"], ["y_train"])
    sides = [{name: train.fields[name] for name in side} for side in task(train)]
    test = open_for(
        write("test.npz", {"X_test0": u, "X_test1": point, "y_test": -y}),
        Schema(*sides),
        outputs=True,
    )
    assert_array_equal(test.outputs["y_train"], -y)


def test_neuraloperator_burgers_leaves_out_the_frame_that_repeats_the_input(write, random):
    y = random(3, 5, 8)
    data = load(write("a.pt", {"x": y[:, 0], "y": y, "visc": np.full((1, 1), 0.01)}))
    assert task(data) == (["x"], ["y"])
    assert_array_equal(data.outputs["y"], y[:, 1:])
    assert_allclose(data.fields["y"].axes[1].coordinates(4), [0.25, 0.5, 0.75, 1])


def test_a_known_layout_beside_more_fields_asks_for_the_task(write, random):
    write("d/a.pt", {"x": random(3, 6, 6), "y": random(3, 6, 6)})
    write("d/more.csv", "drag\n1\n2\n3\n")
    with pytest.raises(OplearnError, match=r"--inputs.*drag \(3,\)"):
        load("d")


def test_real_files(real_data):
    darcy = load(real_data / "neuraloperator" / "darcy_train_16.pt")
    assert (darcy.inputs["x"].shape, darcy.inputs["x"].dtype) == ((1000, 16, 16), bool)
    burgers = load(real_data / "neuraloperator" / "burgers_train_16.pt")
    assert burgers.fields["y"].labels == "n t x"
    assert len(burgers) == 800
    wave = real_data / "cno-samples" / "wave.npz"
    with np.load(wave) as arrays:
        assert_array_equal(load(wave).outputs["output"], arrays["output"])


@pytest.mark.parametrize("space", [(8,), (8, 8)])
def test_pdebench_test_files_are_one_run_each(write, random, space):
    density = random(2, 5, *space)
    coordinates = {f"{axis}-coordinate": centres(8) for axis in "xy"[: len(space)]}
    coordinates["t-coordinate"] = np.arange(6) / 10
    for run in range(2):
        write(f"d/Sod{run}.hdf5", {"density": density[run], "Vx": -density[run]} | coordinates)
    assert len(load("d/Sod0.hdf5")) == 1
    data = load("d")
    assert_array_equal(data.inputs["density_0"], density[:, 0])
    assert_array_equal(data.outputs["Vx"], -density[:, 1:])


def test_pdebench_incompressible_flow(write, random):
    arrays = {"force": random(4, 6, 6, 2), "t": np.tile(np.arange(3) / 4, (4, 1))}
    arrays |= {"particles": random(4, 3, 6, 6, 1), "velocity": random(4, 3, 6, 6, 2)}
    data = load(write("a.h5", arrays, {"/": {"latestIndex": 2}}), trajectories=True)
    assert task(data) == (["force"], ["velocity", "particles"])
    assert_array_equal(data.outputs["velocity"], arrays["velocity"])
    assert_array_equal(gather("a.h5").fields["velocity"].times, arrays["t"])


def test_the_wells_files_may_differ_in_their_frames(write, random):
    for frames in (3, 5):
        arrays = {"t0_fields/u": random(2, frames, 6), "dimensions/x": np.arange(6.0)}
        attributes = {"/": {"n_trajectories": 2}, "dimensions": {"spatial_dims": ["x"]}}
        attributes["t0_fields/u"] = {"sample_varying": True, "time_varying": True}
        write(f"d/{frames}.hdf5", arrays | {"dimensions/time": np.arange(frames)}, attributes)
    entry = gather("d").fields["u"]
    assert (entry.labels, entry.evolves, entry.uneven) == (("t", "x"), True, "")
    assert [len(times) for times in entry.times] == [3, 3, 5, 5]
    assert_array_equal(entry.parts[1], arrays["t0_fields/u"])


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("a.mat", {"coeff": (6, 6, 20), "sol": (6, 6, 20)}),
        ("a.pt", {"x": (3, 6, 9), "y": (3, 6, 9)}),
        ("a.h5", {"pressure": (3, 6, 9), "x-coordinate": (6,)}),
        ("a.nc", {"solution": (3, 2, 6, 9)}),
        ("a.nc", {"solution": (3, 5, 6, 6), "viscosity": (3,)}),
    ],
)
def test_familiar_names_alone_make_no_known_layout(write, random, name, shapes):
    assert not gather(write(name, {key: random(*shape) for key, shape in shapes.items()})).layout


def test_the_wells_coordinates_may_differ_by_sample(write, random):
    x = np.outer([1.0, 2.0], np.arange(6.0))
    arrays = {"t0_fields/u": random(2, 3, 6), "dimensions/x": x, "dimensions/time": np.arange(3.0)}
    attributes = {"/": {"n_trajectories": 2}, "dimensions": {"spatial_dims": ["x"]}}
    attributes["t0_fields/u"] = {"sample_varying": True, "time_varying": True}
    data = load(write("a.hdf5", arrays, attributes), trajectories=True)
    assert_array_equal(np.asarray(data.inputs["points"]).reshape(2, 6), x)
