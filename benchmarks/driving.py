"""What `oplearn.drive` gains from 40 runs of a solver.

    python -m benchmarks.driving search|learning|iterations [ARGUMENT...]

`search` looks for the best design, beside a Latin hypercube and BoTorch. `learning` lowers the
error of one output, beside a Latin hypercube. `iterations MODEL CASES` starts OpenFOAM's solved
cases again from the model's fields.
"""

import csv
import re
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import torch
from scipy.stats import qmc

import oplearn
from benchmarks import design, suggest
from benchmarks.common import figure, markdown, recorded
from benchmarks.defaults import add_rows

RUNS, SEEDS = 40, range(5)


def plate(**inputs):
    return {"cost": design.mass(**inputs), "peak": design.peak_stress(**inputs)}


def toy(x, y):
    """Gramacy et al. (2016), with three local optima."""
    wave = 1.5 - x - 2 * y - 0.5 * np.sin(2 * np.pi * (x**2 - 2 * y))
    return {"cost": x + y, "wave": wave, "radius": x**2 + y**2}


def spring(wire, coil, turns):
    """The tension spring of Arora (1989)."""
    shear = (4 * coil**2 - wire * coil) / (12566 * (coil * wire**3 - wire**4)) + 1 / (
        5108 * wire**2
    )
    return {
        "cost": (turns + 2) * coil * wire**2,
        "stiffness": 71785 * wire**4 / (coil**3 * turns),
        "shear": shear,
        "surge": coil**2 * turns / (140.45 * wire),
    }


# Each has its solver, its bounds, the upper limits of its outputs, and its least cost.
PROBLEMS = {
    "plate": (plate, design.BOUNDS, {"peak": design.LIMIT}, recorded("design")["solver"]["mass"]),
    "Gramacy's toy": (toy, {"x": (0, 1), "y": (0, 1)}, {"wave": 0, "radius": 1.5}, 0.599788),
    "spring": (
        spring,
        {"wire": (0.05, 0.2), "coil": (0.25, 1.3), "turns": (2, 15)},
        {"stiffness": 1, "shear": 1, "surge": 1},
        0.012665,
    ),
}


def solved(solver, over, points):
    designs = qmc.scale(points, *zip(*over.values(), strict=True))
    return [solver(**dict(zip(over, row, strict=True))) for row in designs]


def least(results, limits):
    met = [one["cost"] for one in results if all(one[k] <= limit for k, limit in limits.items())]
    return min(met, default=np.inf)


def by_hypercube(solver, over, limits, seed):
    return least(
        solved(solver, over, qmc.LatinHypercube(len(over), seed=seed).random(RUNS)), limits
    )


def by_drive(solver, over, limits, seed):
    constraints = [f"{name} <= {limit}" for name, limit in limits.items()]
    with tempfile.TemporaryDirectory() as out:
        options = {"runs": RUNS, "seed": seed, "out": out, "minutes": 0.01, "quiet": True}
        best = oplearn.drive(
            solver, over=over, objective="cost", constraints=constraints, **options
        ).best
    return best.objective if best else np.inf


def by_botorch(solver, over, limits, seed):
    """Its default processes and qLogExpectedImprovement, from as large a first design."""
    from botorch.acquisition import GenericMCObjective, qLogExpectedImprovement
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.optim import optimize_acqf
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.manual_seed(seed)
    count = max(10, 2 * len(over) + 2)
    points = qmc.LatinHypercube(len(over), optimization="random-cd", seed=seed).random(count)
    results, cube = solved(solver, over, points), torch.tensor([[0.0], [1.0]]).expand(2, len(over))
    while len(points) < RUNS:
        y = torch.tensor(
            [[-one["cost"], *(one[k] - v for k, v in limits.items())] for one in results]
        )
        y = y / y.std(0)
        model = SingleTaskGP(torch.tensor(points), y)
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        met = (y[:, 1:] <= 0).all(1)
        acquisition = qLogExpectedImprovement(
            model,
            y[met, 0].max() if met.any() else y[:, 0].min(),
            objective=GenericMCObjective(lambda samples, X=None: samples[..., 0]),
            constraints=[lambda samples, k=k: samples[..., k + 1] for k in range(len(limits))],
        )
        search = {"num_restarts": 4, "raw_samples": 256, "options": {"maxiter": 50}}
        new = optimize_acqf(
            acquisition, cube.double(), 1, **search, retry_on_optimization_warning=False
        )
        points = np.vstack([points, new[0].numpy()])
        results += solved(solver, over, points[-1:])
    return least(results, limits)


def search(*names):
    for name in names or PROBLEMS:
        *problem, optimum = PROBLEMS[name]
        row = {"name": name, "seconds": {}}
        for way in (by_hypercube, by_botorch, by_drive):
            start = time.perf_counter()
            row[way.__name__] = [way(*problem, seed) / optimum - 1 for seed in SEEDS]
            row["seconds"][way.__name__] = (time.perf_counter() - start) / len(SEEDS)
        add_rows("driving-search", name, [row])


def error_of(solver, over, points, test):
    """The error of `fit`'s closed forms, as √(1 − r2)."""
    data = [
        as_data(solver, over, one) if isinstance(one, np.ndarray) else one for one in (points, test)
    ]
    model = oplearn.fit(data[0], network="gp", quiet=True)
    return (1 - model.evaluate(data[1]).r2["u"]) ** 0.5


def as_data(solver, over, points):
    columns = qmc.scale(points, *zip(*over.values(), strict=True)).T
    outputs = [one["u"] for one in solved(solver, over, points)]
    return oplearn.Dataset(dict(zip(over, columns, strict=True)), {"u": np.array(outputs)})


def learning():
    studies = {
        "plate's peak": (lambda **inputs: {"u": design.peak_stress(**inputs)}, design.BOUNDS)
    }
    for name, (formula, bounds, _) in suggest.STUDIES.items():

        def solver(formula=formula, **inputs):
            return {"u": formula(*(np.array([value]) for value in inputs.values()))[0]}

        studies[name] = solver, {f"p{index}": ends for index, ends in enumerate(bounds)}
    for name, (solver, over) in studies.items():
        test = as_data(solver, over, qmc.LatinHypercube(len(over), seed=999).random(300))
        row = {"name": name, "hypercube": [], "drive": []}
        for seed in SEEDS:
            points = qmc.LatinHypercube(len(over), seed=seed).random(RUNS)
            row["hypercube"].append(error_of(solver, over, points, test))
            with tempfile.TemporaryDirectory() as out:
                options = {"runs": RUNS, "seed": seed, "out": out, "minutes": 1e-3, "quiet": True}
                data = oplearn.drive(solver, over=over, outputs=["u"], **options).data
                row["drive"].append(error_of(solver, over, data, test))
        add_rows("driving-learning", name, [row])


def iterations(model, cases):
    from oplearn.cli import app

    def solve(case):
        log = subprocess.run(["simpleFoam"], cwd=case, capture_output=True, text=True, check=True)
        return int(re.search(r"converged in (\d+)", log.stdout)[1])

    counts = []
    for number, row in enumerate(csv.DictReader(Path(cases, "cases.csv").read_text().splitlines())):
        with tempfile.TemporaryDirectory() as folder:
            copies = [Path(folder, name) for name in ("cold", "warm")]
            for copy in copies:
                shutil.copytree(
                    Path(cases, row["run"]), copy, ignore=shutil.ignore_patterns("[1-9]*")
                )
            words = [model, f"{cases}/cases.csv", f"--samples={number}:{number + 1}", "--quiet"]
            app(["predict", *words, "--out", str(copies[1])], standalone_mode=False)
            counts.append(list(map(solve, copies)))
    add_rows("driving-iterations", "channel", [{"name": "channel", "counts": counts}])


def search_table(results):
    def cell(excess):
        excess = np.array([np.inf if one is None else one for one in excess])
        ends = [f"{one:+.1%}" if one < np.inf else "none" for one in np.sort(excess)[[2, -1]]]
        return f"{ends[0]}, at worst {ends[1]} ({(excess <= 0.01).sum()} of {len(excess)})"

    ways = ("by_hypercube", "by_botorch", "by_drive")
    cells = [[row["name"], *(cell(row[way]) for way in ways)] for row in results["rows"]]
    return markdown(["problem", "Latin hypercube", "BoTorch", "`drive`"], cells)


def learning_table(results):
    cells = []
    for row in results["rows"]:
        usual, aimed = np.array(row["hypercube"]), np.array(row["drive"])
        errors = [figure(np.exp(np.log(one).mean())) for one in (usual, aimed)]
        cells.append([row["name"], *errors, f"{(aimed < usual).sum()} of {len(aimed)}"])
    return markdown(["output", "Latin hypercube", "`drive`", "seeds on which it is ahead"], cells)


def iterations_table(results):
    cold, warm = np.transpose(results["rows"][0]["counts"])
    saved = 1 - warm / cold
    cells = [f"{cold.mean():.0f}", f"{warm.mean():.0f}", f"{saved.min():.0%} to {saved.max():.0%}"]
    return markdown(["iterations from rest", "from the prediction", "saved, by case"], [cells])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"search": search, "learning": learning, "iterations": iterations}[sys.argv[1]](*sys.argv[2:])
