"""One model gives fields on a mesh and on its parts, and quantities of them."""

import json

import numpy as np
import pytest
import pyvista as pv
import torch
from numpy.testing import assert_allclose
from scipy.spatial import Delaunay

import oplearn
from oplearn import Dataset, OplearnError, Points

FORCE = {"force": "integral(top/p * top/normal[1])"}  # It is load × width² / 2.


def plate(width, across=5):
    """The points and cells of a rectangle, and those of its top edge."""
    unit = np.stack(np.meshgrid(np.linspace(0, 1, across), [0, 0.5, 1]), -1).reshape(-1, 2)
    points, lines = unit * [width, 1], np.add.outer(np.arange(across - 1), [0, 1])
    return points, Delaunay(unit).simplices, points[-across:], lines


def plates(count, seed=0, *, remesh=False, shared=False):
    load, width = np.random.default_rng(seed).uniform(1, 2, (2, count))
    width = np.ones(count) if shared else width
    made = [plate(w, 5 + k % 3 * remesh) for k, w in enumerate(width)]
    points, cells, top, lines = map(list, zip(*made, strict=True))
    mesh = Points(points, cells=cells, parts={"top": Points(top, cells=lines)})
    inputs = {"load": load} | ({} if shared else {"width": width})
    outputs = {
        "u": [a * x.sum(1) for a, x in zip(load, points, strict=True)],
        "top/p": [a * x[:, 0] for a, x in zip(load, top, strict=True)],
    }
    return Dataset(inputs, outputs, domain=mesh)


def design(load, width):
    names = ["points", "cells", "top/points", "top/cells"]
    return {"load": load, "width": width, **dict(zip(names, plate(width), strict=True))}


@pytest.fixture(scope="module")
def model():
    return oplearn.fit(plates(30), network="gp", quantities=FORCE, coverage=0.8, quiet=True)


def test_fields_and_quantities_of_a_new_design(model, tmp_path):
    model.save(tmp_path / "m.safetensors")
    found = oplearn.Surrogate.load(tmp_path / "m.safetensors").predict(design(1.5, 1.2))
    assert_allclose(found["top/p"][0], 1.5 * np.linspace(0, 1.2, 5), atol=0.01)
    assert_allclose(found["u"][0], 1.5 * plate(1.2)[0].sum(1), atol=0.01)
    assert found["force"][0] == pytest.approx(1.5 * 1.2**2 / 2, rel=0.01)
    low, high = model.interval(design(1.5, 1.2))["top/p"]
    assert (low[0] <= found["top/p"][0]).all()
    assert (high[0] >= found["top/p"][0]).all()
    at = model.predict(design(1.5, 1.2), at={"top/p": [[0.45, 1.0]]})
    assert at["top/p"][0, 0] == pytest.approx(1.5 * 0.45, abs=0.01)


def test_evaluate_works_out_the_true_quantity_and_the_peaks(model):
    scores = model.evaluate(plates(5, 1))
    assert scores.relative_l2["force"] < 0.01
    assert scores.peak_bias["top/p"] == pytest.approx(0, abs=0.02)
    assert scores.peak_distance["top/p"] == 0


def test_the_module_has_the_slope_of_a_quantity(model):
    load = torch.tensor([1.5], dtype=torch.float64, requires_grad=True)
    model.module()(design(load, 1.2))["force"].backward()
    assert load.grad.item() == pytest.approx(1.2**2 / 2, rel=0.02)


def test_minimize_takes_a_mesh_with_parts(model):
    def mesh(values):
        points, cells, top, lines = plate(values["width"])
        return Points(points, cells=cells, parts={"top": Points(top, cells=lines)})

    over = {"width": (1.2, 1.8)}
    best = oplearn.minimize(model, FORCE["force"], over=over, known={"load": 1.5}, mesh=mesh)
    assert best.inputs["width"] == pytest.approx(1.2)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("network", ["linear", "mlp", "deeponet", "transformer", "auto"])
def test_every_learner_beats_the_mean_field_on_each_part(network, shared):
    data, new = (plates(n, n, shared=shared, remesh=network == "transformer") for n in (24, 6))
    length = {"minutes": 0.05} if network == "auto" else {"epochs": 25}
    model = oplearn.fit(data, network=network, quiet=True, **length)
    assert max(model.evaluate(new).relative_l2.values()) < 0.13


def test_an_input_on_a_part():
    load, (points, cells, top, lines) = np.random.default_rng(0).random((20, 5)), plate(1.0)
    mesh = Points(points, cells=cells, parts={"top": Points(top, cells=lines)})
    data = Dataset({"top/q": load}, {"u": np.tile(load, 3)}, domain=mesh)
    found = oplearn.fit(data, network="linear", quiet=True).predict({"top/q": load[:2] * 0.9})
    assert_allclose(found["u"], np.tile(load[:2] * 0.9, 3), atol=1e-3)


@pytest.mark.parametrize("remesh", [False, True])
@pytest.mark.parametrize("suffix", [".h5", ".vtm"])
def test_parts_come_back_from_a_file(tmp_path, suffix, remesh):
    data = plates(3, remesh=remesh)
    oplearn.save(data, tmp_path / f"run{suffix}")
    source = tmp_path / "run.h5" if suffix == ".h5" else tmp_path
    back = oplearn.load(source, inputs=["load", "width"], outputs=["u", "top/p"])
    for name, values in (data.inputs | data.outputs).items():
        for row in range(3):
            assert_allclose((back.inputs | back.outputs)[name][row], values[row], atol=1e-12)


def test_vtk_reads_a_part_as_a_block(tmp_path):
    data = plates(1)
    oplearn.save(data, tmp_path / "run.vtm")
    top = pv.read(tmp_path / "run.vtm")["top"]
    assert_allclose(top["p"], data.outputs["top/p"][0])
    assert top.n_cells == 4
    with pytest.raises(OplearnError, match=r"\.vtm"):
        oplearn.save(data, tmp_path / "run.vtu")


def test_the_command_fits_a_quantity_and_predicts_parts(run, tmp_path):
    oplearn.save(plates(20), tmp_path / "runs.h5")
    quantity = f"force={FORCE['force']}"
    run("fit", "runs.h5", "--network", "gp", "--quantity", quantity, "--out", "m")
    assert "top/p" in (tmp_path / "m/report.html").read_text()
    assert "force" in json.dumps(json.loads((tmp_path / "m/metrics.json").read_text()))
    run("predict", "m", "runs.h5", "--samples", "0:1", "--out", "p.vtm")
    found = pv.read(next(tmp_path.glob("p*.vtm")))["top"]["p"]
    assert_allclose(found, plates(20).outputs["top/p"][0], atol=0.01)
