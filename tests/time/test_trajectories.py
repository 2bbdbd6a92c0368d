import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import oplearn
from oplearn import Dataset, Grid, OplearnError, OplearnWarning
from oplearn.data.dataset import times_of


def test_fields_keep_their_frames_beside_three_axes_of_space():
    random = np.random.default_rng(0).random
    data = Dataset.trajectories(
        {"v": random((2, 5, 6, 7, 8, 3)), "energy": random((2, 5))},
        inputs={"mask": random((2, 6, 7, 8)), "viscosity": random(2)},
        forcing={"heating": random((2, 5))},
        axes={"v": "n t x y z c"},
        time_step=0.25,
    )
    described = {name: field.describe() for name, field in data[1:].fields.items()}
    assert described == {
        "mask": "6 × 7 × 8",
        "viscosity": "scalar",
        "heating": "5 frames of scalar",
        "v": "5 frames of 6 × 7 × 8, 3 components",
        "energy": "5 frames of scalar",
    }


@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("differ in their frames", {"forcing": {"f": np.ones((4, 5))}}),
        ("a state or a forcing", {"inputs": {"f": np.ones((4, 6))}, "axes": {"f": "n t"}}),
        ("needs samples and frames", {"axes": "n x y"}),
        ("share a name", {"inputs": {"u": np.ones(4)}}),
        ("time_step", {"time_step": 0}),
        ("no axis 't'", {"symmetries": ["flip t"]}),
        ("which has 3 points", {"domain": oplearn.Points(np.eye(3))}),
    ],
)
def test_refusals(message, options):
    with pytest.raises(OplearnError, match=message):
        Dataset.trajectories({"u": np.ones((4, 6, 8))}, **options)


@pytest.mark.parametrize("frames", [1, 6])
def test_our_own_file_keeps_all_of_it(heat, tmp_path, frames):
    data = Dataset.trajectories(
        {"u": heat(3, frames).swapaxes(1, 2)},
        forcing={"f": np.ones((3, frames))},
        axes="n x t",
        time_step=0.05,
        domain=Grid(2, boundary="periodic"),
    )
    oplearn.save(data, tmp_path / "u.h5")
    loaded = oplearn.load(tmp_path / "u.h5")
    assert (loaded.fields, list(loaded.outputs)) == (data.fields, ["u"])
    assert_array_equal(loaded.outputs["u"], data.outputs["u"])


def test_a_folder_of_runs(heat, tmp_path):
    u = heat(5, 7)
    for run, frames in enumerate(u):
        np.savez(tmp_path / f"run{run}.npz", u=frames, speed=run, time=np.arange(7) / 4)
    with pytest.warns(OplearnWarning, match="Not used: speed"):
        oplearn.load(tmp_path, trajectories=True, outputs="u")
    data = oplearn.load(tmp_path, trajectories=True, outputs="u", inputs="speed", stride=3)
    assert_array_equal(data.outputs["u"], u[:, :, ::3])
    assert data.fields["u"].frames.step == 0.25


def test_pdebench_gives_its_time_step_or_its_uneven_times(heat, tmp_path):
    def load(times, **options):
        with h5py.File(tmp_path / "advection.hdf5", "w") as file:
            file["tensor"], file["t-coordinate"] = heat(3, 5), times
            file["x-coordinate"] = (np.arange(16) + 0.5) / 16
        return oplearn.load(tmp_path / "advection.hdf5", trajectories=True, **options)

    field = load(np.arange(6) / 100).fields["tensor"]
    assert (field.axes[0].periodic, field.frames.step) == (True, 0.01)
    assert times_of(load(np.arange(5) ** 2))["tensor"][2].tolist() == [0, 1, 4, 9, 16]
    assert load(np.arange(5) ** 2, time_step=2).fields["tensor"].frames.step == 2


def test_neuraloperators_burgers(real_data):
    data = oplearn.load(real_data / "neuraloperator/burgers_train_16.pt", trajectories=True)
    assert (list(data.fields), data.outputs["y"].shape) == (["y"], (800, 17, 16))
