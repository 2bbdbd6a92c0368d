"""The default `fit` on the bracket and the channel, from their solvers' folders.

    python -m benchmarks.shapes STUDY TRAINING_FOLDER TEST_FOLDER

`examples/bracket.py` writes the folders for bracket, bracket-by-shape and moving-hole, and
`examples/channel.py` those for channel and channel-remeshed.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pyvista
import torch
from scipy.spatial import KDTree

import oplearn
from benchmarks.common import figure, markdown
from benchmarks.defaults import add_rows, chosen
from oplearn.operators.invariants import von_mises

BRACKET = ["thickness", "width", "fillet", "hole", "force"]
SOLIDS = {"bracket": BRACKET, "bracket-by-shape": ["force"], "moving-hole": [*BRACKET, "place"]}
CHANNEL = ["height", "length", "speed"]
DRAG = "integral(bump/p * bump/normal[0] - 0.01 * bump/snGrad(U)[0]) / 0.1"


def mises(stress):
    return von_mises(torch.tensor(np.asarray(stress))).numpy().ravel()


def bracket(name, *folders):
    """Where the nodes are not the solver's, the truth is that of the solver's nearest node."""
    inputs = SOLIDS[name]
    training, test = (oplearn.load(f, inputs=inputs, outputs=["DISP", "STRESS"]) for f in folders)
    model = oplearn.fit(training, quantities={"peak": "max(mises(STRESS))"}, quiet=True)
    print(model, model.evaluate(test), sep="\n")
    scores = {"The solver's mesh": [], "Its STL surface": [], "The parameters alone": []}
    if name == "bracket-by-shape":
        del scores["The parameters alone"]
    for row, run in enumerate(test.names):
        design = {key: float(test.inputs[key][row]) for key in inputs}
        stl = pyvista.read(folders[1] / run / "surface.stl")
        surface = {"points": stl.points, "cells": stl.regular_faces}
        nodes, truth = test.inputs["points"][row], mises(test.outputs["STRESS"][row])
        cases = [(test[row], nodes), (design | surface, stl.points), (design, None)]
        for rows, (given, points) in zip(scores.values(), cases, strict=False):
            start = time.perf_counter()
            found = model.predict(given)
            seconds, stress = time.perf_counter() - start, mises(found["STRESS"][0])
            near = truth[KDTree(nodes).query(found["points"][0] if points is None else points)[1]]
            peaks = np.array([stress.max(), found["peak"][0]]) / truth.max() - 1
            rows.append(
                [np.linalg.norm(stress - near) / np.linalg.norm(near), *abs(peaks), seconds]
            )
    for given, rows in scores.items():
        means = zip(("error", "peak", "quantity", "seconds"), np.mean(rows, 0), strict=True)
        yield {"name": name, "given": given, **dict(means), "chosen": model.record["chosen"]}


def channel(name, *folders):
    outputs = ["U", "p", "bump/p", "bump/snGrad(U)"]
    training, test = (oplearn.load(f, inputs=CHANNEL, outputs=outputs) for f in folders)
    model = oplearn.fit(training, quantities={"drag": DRAG}, quiet=True)
    for output, error in model.evaluate(test).relative_l2.items():
        shares = model.record["chosen"][output]
        yield {"name": name, "output": output, "error": error, "chosen": shares}


def bracket_table(results):
    cells = [
        [r["name"], r["given"], *(figure(r[k]) for k in ("error", "peak", "quantity", "seconds"))]
        for r in results["rows"]
        if r["name"] in SOLIDS
    ]
    heads = ["study", "given", "von Mises stress", "its largest value", "`peak`", "seconds"]
    return markdown(heads, cells)


def channel_table(results):
    cells = [
        [r["name"], f"`{r['output']}`", figure(r["error"]), chosen(r["chosen"])]
        for r in results["rows"]
        if r["name"] not in SOLIDS
    ]
    return markdown(["study", "output", "test error", "chosen"], cells)


if __name__ == "__main__":
    study, *paths = sys.argv[1:]
    measure = bracket if study in SOLIDS else channel
    add_rows("shapes", study, measure(study, *map(Path, paths)))
