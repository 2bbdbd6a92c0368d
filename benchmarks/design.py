"""The plate's lightest design under 150 MPa: from 60 runs, and from the solver itself."""

import runpy
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import optimize

import oplearn
from benchmarks.common import markdown, record, recorded

PLATE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "plate.py"))
BOUNDS = {title.split()[0]: ends for title, ends in PLATE["RANGES"].items() if title != "force [N]"}
RUNS, FORCE, LIMIT, SEEDS = 60, 2e4, 150, range(5)


def peak_stress(width, a, b, offset, thickness, force=FORCE):
    mesh = PLATE["plate_mesh"](width, a, b, offset)
    return PLATE["simulate"](mesh, force / (width * thickness))[1].max()


def mass(width, a, b, thickness, **_):
    return PLATE["DENSITY"] * thickness * (PLATE["LENGTH"] * width - np.pi * a * b)


def solver_optimum():
    """The stress goes as 1 / thickness, so each shape takes the least thickness that holds."""
    names, (thinnest, thickest) = list(BOUNDS)[:4], BOUNDS["thickness"]

    def design(values):
        shape = dict(zip(names, values, strict=True))
        return shape | {"thickness": max(thinnest, peak_stress(**shape, thickness=1) / LIMIT)}

    def cost(values):
        return mass(**(one := design(values))) + (one["thickness"] > thickest)

    bounds = [BOUNDS[name] for name in names]
    found = optimize.differential_evolution(
        cost, bounds, popsize=8, maxiter=40, tol=0, polish=False, seed=0
    )
    return {"inputs": design(found.x), "mass": found.fun, "runs": found.nfev}


def surrogate_optimum(seed):
    with tempfile.TemporaryDirectory() as folder:
        PLATE["write_runs"](Path(folder), RUNS, seed=seed)
        table = Path(folder, "designs.csv")
        data = oplearn.load(table, inputs=[*BOUNDS, "force"], outputs=["peak", "mass"])
    model, found = oplearn.fit(data, minutes=0.5, coverage=0.9, quiet=True), {}
    for kind in ("plain", "safe"):
        start = time.perf_counter()
        best = oplearn.minimize(
            model,
            "mass",
            over=BOUNDS,
            known={"force": FORCE},
            constraints=[f"peak <= {LIMIT}"],
            safe=kind == "safe",
        )
        found[kind] = {"inputs": best.inputs, "seconds": time.perf_counter() - start}
        found[kind] |= {"mass": mass(**best.inputs), "peak": peak_stress(**best.inputs)}
    return found


def table():
    results, rows = recorded("design"), []
    for seed, study in enumerate(results["studies"]):
        rows.append([str(seed)])
        for one in (study["plain"], study["safe"]):
            rows[-1] += [
                f"{one['mass'] / results['solver']['mass'] - 1:+.1%}",
                f"{one['peak']:.1f}",
            ]
    heads = ["mass against the true optimum", "true stress, MPa"]
    return markdown(["seed", *heads, "mass with `safe`", "true stress with `safe`"], rows)


if __name__ == "__main__":
    studies = [surrogate_optimum(seed) for seed in SEEDS]
    record("design", {"solver": solver_optimum(), "studies": studies})
    print(table())
