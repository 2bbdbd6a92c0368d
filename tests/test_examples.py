"""The examples' simulators obey their physics, and the files that they write load."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import oplearn
from oplearn.data.dataset import times_of


def example(name, *needed):
    for module in needed:
        pytest.importorskip(module)
    return runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))


def test_the_aquifer(tmp_path):
    aquifer = example("aquifer", "xarray", "netCDF4")
    y, recharge = aquifer["Y"], 1e-8
    head, velocity = aquifer["simulate"](np.full((24, 32), 2e-4), 0, recharge)
    assert head[:, 7] == pytest.approx(50 + recharge * y * (800 - y) / (2 * 2e-4 * 20), abs=1e-3)
    assert velocity[:, 7, 1] == pytest.approx(-recharge * (400 - y) / 20, rel=1e-6, abs=0)

    aquifer["write_runs"](tmp_path, 3)
    data = oplearn.load(tmp_path, inputs=["K", "rate", "recharge"], outputs=["head", "velocity"])
    rock = np.isnan(data.inputs["K"][:])
    assert data.names == ["run_001", "run_002", "run_003"]
    assert rock.any()
    assert np.array_equal(rock, np.isnan(data.outputs["head"][:]))


def test_the_heat_sink(tmp_path):
    heat = example("heat", "skfem", "pyvista")
    mesh = heat["block_mesh"]()
    _, temperatures = heat["simulate"](mesh, np.full(9, 10.0), 0)
    areas = heat["unit_load"].assemble(heat["skfem"].Basis(mesh, heat["skfem"].ElementTriP1()))
    assert 2.4e6 * 0.03 * areas @ (temperatures[-1] - 293.15) == pytest.approx(10 * 120)

    heat["write_runs"](tmp_path, 2)
    data = oplearn.load(tmp_path, inputs="h", outputs="T", trajectories=True)
    first, second = times_of(data)["T"]
    assert data.names == ["case_001", "case_002"]
    assert first[-1] == second[-1] == pytest.approx(120)
    assert not np.array_equal(first, second)


def test_the_plate(tmp_path):
    plate = example("plate", "skfem", "pyvista")
    _, stress = plate["simulate"](plate["plate_mesh"](100, 10, 10, 0), 1)
    assert stress.max() == pytest.approx(3.14, rel=0.03)  # Howland's, for a fifth of the width

    plate["write_runs"](tmp_path, 3)
    data = oplearn.load(tmp_path, inputs=["a", "force"], outputs=["von_mises", "peak"])
    assert [one.max() for one in data.outputs["von_mises"]] == list(data.outputs["peak"])
    assert data.fields["peak"].unit == "MPa"
