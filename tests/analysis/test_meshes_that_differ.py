"""Design and inversion on discs of radius r, with u = (r² − |x|²) f / 4, which solves −Δu = f."""

import numpy as np
import pytest
from scipy.spatial import Delaunay

import oplearn
from oplearn import Dataset, OplearnError, Points, invert, minimize


def disc(design):
    """A mesh that gains points as the radius grows."""
    count = int(20 * design["r"])
    turns, radii = np.arange(count) * np.pi * (3 - 5**0.5), np.sqrt(np.linspace(0, 1, count))
    x = design["r"] * radii[:, None] * np.c_[np.cos(turns), np.sin(turns)]
    return {"points": x, "cells": Delaunay(x).simplices}


def runs(r, f):
    points, cells = ([disc({"r": one})[key] for one in r] for key in ("points", "cells"))
    u = [(r[i] ** 2 - (x**2).sum(1)) * f[i] / 4 for i, x in enumerate(points)]
    outputs = {"u": u, "load": np.pi * r**2 * f}
    return Dataset({"r": r, "f": f}, outputs, domain=Points(points, cells=cells))


@pytest.fixture(scope="module")
def model():
    return oplearn.fit(
        runs(*np.random.default_rng(0).uniform(1, 2, (2, 30))), epochs=20, quiet=True
    )


def test_a_function_makes_each_designs_mesh(model):
    def as_points(design):
        mesh = disc(design)
        return Points(mesh["points"], cells=mesh["cells"]) if design["r"] < 1.9 else None

    options = {"known": {"f": 1.5}, "mesh": as_points, "starts": 1}
    best = minimize(model, "-load", constraints=["max(u) <= 0.84375"], **options)
    assert best.inputs["r"] == pytest.approx(1.5, rel=0.05)
    u, off = best.outputs["u"], model.record["extreme_errors"]["u"][1]
    assert u.max() + off * np.ptp(u) == pytest.approx(0.84375, rel=0.01)


def test_scalars_need_no_mesh(model):
    options = {"known": {"f": 1.5}, "constraints": ["load <= 9"], "starts": 1}
    best = minimize(model, "-r", **options)
    assert best.inputs["r"] == pytest.approx((6 / np.pi) ** 0.5, rel=1e-4)
    assert minimize(model, "-r", mesh=disc, **options).outputs["u"].shape == (27,)
    with pytest.raises(OplearnError, match="'u' needs a mesh.* mesh="):
        minimize(model, lambda f: f["u"].max())
    found = invert(model, {"load": 9}, noise=1e-4, known={"r": 1.5})
    assert found.estimate["f"] == pytest.approx(4 / np.pi, rel=1e-4)


def test_the_band_of_a_scalar_needs_no_mesh_either(model):
    unseen = runs(*np.random.default_rng(1).uniform(1.1, 1.9, (2, 9)))
    banded = oplearn.calibrate(model, unseen, coverage=0.8)
    alone = banded.interval({name: unseen.inputs[name] for name in "rf"})
    np.testing.assert_allclose(alone["load"], banded.interval(unseen)["load"], rtol=1e-6)
    for safe in (False, True):
        best = minimize(banded, "-r", known={"f": 1.5}, constraints=["load <= 9"], safe=safe)
        assert best.inputs["r"] == pytest.approx((6 / np.pi) ** 0.5, rel=1e-3)
        assert best.band.keys() == {"load"}


def test_inversion_on_the_mesh_of_the_case(model, run):
    case, known = runs(np.array([1.7]), np.array([1.2])), {"r": 1.7}
    u, at = case.outputs["u"][0][:10], case.inputs["points"][0][:10]
    found = invert(model, {"u": u}, at=at, noise=1e-3, known=known | disc(known))
    assert found.explained
    assert abs(found.estimate["f"] - 1.2) < 3 * found.spread["f"] < 0.4
    with pytest.raises(OplearnError, match="give this case's 'points' and 'cells'"):
        invert(model, {"u": u}, at=at, noise=1e-3, known=known)

    model.save("m.safetensors")
    oplearn.save(case, "case.h5")
    np.savetxt("gauges.csv", np.c_[at, u], delimiter=",", header="x,y,u")
    words = ["--known", "r=1.7", "--known", "points=case.h5", "--noise", 1e-3, "--out", "f.npz"]
    assert run("invert", "m.safetensors", "gauges.csv", *words)[0] == 0
    assert np.load("f.npz")["f"] == pytest.approx(found.estimate["f"], rel=1e-4)
