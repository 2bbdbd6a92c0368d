"""A model of meshes that differ by run is asked about its scalars, from a table."""

import csv
from pathlib import Path

import numpy as np
import pytest

import oplearn
from oplearn import OplearnError


@pytest.fixture(scope="module")
def study(discs):
    runs = discs(16, 20)
    r = np.array([np.hypot(*x.T).max() for x in runs["points"]])
    inputs, outputs = (
        {"r": r, "f": np.array(runs["f"])},
        {"u": runs["u"], "top": r**2 * runs["f"] / 4},
    )
    data = oplearn.Dataset(
        inputs, outputs, domain=oplearn.Points(runs["points"], cells=runs["cells"])
    )
    model = oplearn.fit(data, epochs=1, quiet=True)
    return model, data, runs


def test_scalar_outputs_need_no_mesh_and_fields_a_known_one(study):
    model, data, runs = study
    result = oplearn.sensitivity(model, "log(top / r**2)", samples=256)
    assert result.total == pytest.approx({"r": 0, "f": 1}, abs=0.02)
    with pytest.raises(OplearnError, match="needs a mesh"):
        oplearn.sensitivity(model, "max(u)")
    known = {"points": runs["points"][0], "cells": runs["cells"][0], "r": data.inputs["r"][0]}
    with pytest.raises(OplearnError, match="Give each of f a value"):
        oplearn.sensitivity(model, "max(u)", known=known)
    result = oplearn.sensitivity(model, "max(u)", over={"f": (1.3, 1.7)}, known=known, samples=16)
    one = {k: np.array([v]) for k, v in known.items()} | {"f": result.draws["f"][:1]}
    assert result.values[0] == pytest.approx(model.predict(one)["u"][0].max(), rel=1e-5)


def test_a_run_is_known_by_its_rounded_scalars(study):
    model, data, _ = study
    candidates = {k: np.append(data.inputs[k].round(5), 1.5) for k in ("r", "f")}
    with pytest.raises(OplearnError, match="only 1 of the 17"):
        oplearn.suggest(model, 2, candidates=candidates)


def test_the_commands_work_from_a_table(study, run):
    study[0].save("model.safetensors")
    Path("designs.csv").write_text("run,r,f\nsmall,1.2,1.3\nlarge,1.7,1.6\n")
    words = ["model.safetensors", "--force", "--out"]
    assert run("predict", *words, "top.csv", "designs.csv")[0] == 0
    rows = list(csv.DictReader(Path("top.csv").read_text().splitlines()))
    tops = [float(row["top"]) for row in rows]
    np.testing.assert_allclose(tops, [1.2**2 * 1.3 / 4, 1.7**2 * 1.6 / 4], rtol=1e-3)
    assert run("suggest", *words, "next.csv", 2, "--candidates", "designs.csv")[0] == 0
    read = oplearn.load("next.csv", inputs=["r", "f"], outputs=[])
    assert dict(zip(read.names, read.inputs["r"], strict=True)) == {"small": 1.2, "large": 1.7}
