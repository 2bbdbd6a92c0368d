"""The time of one prediction, beside darcy's solver and beside the bare pass of each network.

    python -m benchmarks.prediction [MODEL]

MODEL is the default fit of darcy's plain arrays, which is made if it is left out.
"""

import sys
import warnings

import numpy as np
import torch
from matplotlib.figure import Figure

import oplearn
from benchmarks.common import DOCS, figure, markdown, median_seconds, record
from oplearn.foundations.lessons.drawing import log_scale
from oplearn.operators.networks import ON_GRIDS
from oplearn.surrogate.surrogate import engine_of
from oplearn.workflows.benchmark import plain_samples

GRIDS = (22, 43, 85, 141, 211)  # all are nodes of the 421² on which the truth is solved
SAMPLES = 40


def milliseconds(work):
    return 1e3 * median_seconds(work, seconds=0.5)


def point(predict, data):
    """The time for one sample, and the mean error of all."""
    one, truth = {"a": data.inputs["a"][:1]}, data.outputs["u"]
    errors = np.linalg.norm(predict(data.inputs)["u"] - truth, axis=(1, 2))
    error = float(np.mean(errors / np.linalg.norm(truth, axis=(1, 2))))
    return {"nodes": truth.shape[1], "ms": milliseconds(lambda: predict(one)), "error": error}


def against_solver(model):
    problem = oplearn.problems.get("darcy")
    fine = problem.generate(SAMPLES, seed=3, resolution=421)
    a, u = fine.inputs["a"], fine.outputs["u"]
    strides = {nodes: 420 // (nodes - 1) for nodes in GRIDS}
    data = {
        n: oplearn.Dataset({"a": a[:, ::k, ::k]}, {"u": u[:, ::k, ::k]}) for n, k in strides.items()
    }
    found = {"solver": [point(problem.solve, data[nodes]) for nodes in GRIDS]}
    found["default"] = [point(model.predict, data[85])]
    engine_of(model).operator.arguments["average"] = True
    return found | {"average = true": [point(model.predict, data[85])]}


def overheads():
    """For each network: `predict` and its bare pass, on one sample of 64² without symmetries."""
    runs = oplearn.problems.get("poisson").generate(20)
    data, one = oplearn.Dataset(runs.inputs, runs.outputs), {"f": runs.inputs["f"][:1]}
    for name in ON_GRIDS:
        model = oplearn.fit(data, network=name, epochs=1, recipe={"structure": False}, quiet=True)
        model.record["unusable"] = {}  # after one epoch it may be, and would warn in every call
        operator = engine_of(model).operator
        given = {"f": torch.tensor(one["f"])[..., None].to(next(operator.parameters()))}
        with torch.no_grad():
            bare = milliseconds(lambda o=operator, g=given: o(g, {"u": (64, 64)}))
        yield {"network": name, "bare": bare, "ms": milliseconds(lambda m=model: m.predict(one))}


def scalars():
    """A study of three parameters and two outputs, with no option."""
    a, b, c = np.random.default_rng(0).uniform(1, 2, (3, 60))
    outputs = {"y": 4 + np.sin(3 * a) * b / c, "z": a * b**2}
    model = oplearn.fit(oplearn.Dataset({"a": a, "b": b, "c": c}, outputs), quiet=True)
    return milliseconds(lambda: model.predict({"a": 1.5, "b": 1.4, "c": 1.6}))


def table(results):
    cells = [
        [
            "the five-point solver" if name == "solver" else f"the FNO, {name}",
            f"{one['nodes']}²",
            *map(figure, (one["ms"], one["error"])),
        ]
        for name, points in results["darcy"].items()
        for one in points
    ]
    return markdown(["method", "grid", "ms for one sample", "error"], cells)


def overheads_table(results):
    cells = [[f"`{n['network']}`", figure(n["bare"]), figure(n["ms"])] for n in results["networks"]]
    cells.append(["the default model of three scalars", "", figure(results["scalars"])])
    return markdown(["model", "bare pass, ms", "`predict`, ms"], cells)


def draw(results):
    picture = Figure((6, 3.8), layout="constrained")
    axes = picture.subplots()
    for name, points in results["darcy"].items():
        label = "five-point solver" if name == "solver" else f"FNO, {name}"
        axes.loglog(*np.array([[one["ms"], one["error"]] for one in points]).T, "o-", label=label)
    for one in results["darcy"]["solver"]:
        axes.annotate(f" {one['nodes']}²", (one["ms"], one["error"]), va="bottom")
    axes.set(xlabel="milliseconds for one sample", ylabel="relative L2 error", title="darcy")
    axes.legend()
    log_scale(axes, "xy")
    axes.set(xticks=[1, 2, 5, 10, 20, 50], yticks=[0.002, 0.005, 0.01, 0.02, 0.05])
    picture.savefig(DOCS / "images" / "error-against-time.png", dpi=100)


if __name__ == "__main__":
    warnings.simplefilter("ignore", oplearn.OplearnWarning)
    model = (
        oplearn.Surrogate.load(sys.argv[1])
        if sys.argv[1:]
        else oplearn.fit(plain_samples("darcy", "train"))
    )
    results = {"darcy": against_solver(model), "networks": list(overheads()), "scalars": scalars()}
    record("prediction", results)
    draw(results)
    print(table(results), overheads_table(results), sep="\n")
