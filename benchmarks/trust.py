"""Error bars, the warning and inversion. Name the parts to run, or none for all three."""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import torch

import oplearn
from benchmarks.common import figure, markdown, record
from oplearn.analysis.calibration import conformal_factor
from oplearn.data.dataset import in_memory
from oplearn.surrogate.inputs import find_outside
from oplearn.workflows.benchmark import published
from oplearn.workflows.sources import open_source

MODELS = Path("results/trust")  # they are trained once, for a minute each
UNSEEN, NEW, DRAWS = 150, 1000, 10
CASES, SENSORS, NOISE = 20, 50, 0.01
FINER = 32  # samples


def model_of(problem):
    return oplearn.fit(problem, minutes=1, out=MODELS / problem, resume=True)


def coverage():
    """Each draw divides the same samples anew, into those that calibrate and those that judge."""
    rows = {}
    for problem in ("darcy", "allen-cahn"):
        model, rows[problem] = remembering(model_of(problem)), []
        data = oplearn.problems.get(problem).generate(UNSEEN + NEW, seed=8)
        u = data.outputs["u"]
        worst = abs(model.predict(data)["u"] - u).max((1, 2))
        for draw in range(DRAWS):
            unseen, new = np.split(np.random.default_rng(draw).permutation(len(data)), [UNSEEN])
            lower, upper = oplearn.calibrate(model, data[unseen]).interval(data[new])["u"]
            held = ((lower <= u[new]) & (u[new] <= upper)).all((1, 2)).mean()
            constant = conformal_factor(worst[unseen, None], 0.9)
            rows[problem].append(
                [held, (worst[new] <= constant).mean(), (upper - lower).mean() / 2, constant]
            )
    record("coverage", {"rows": rows})


def remembering(model):
    """The model, predicting each sample only once."""
    operator, known = model._engine.operator, {}
    predict = operator.predict

    def recall(inputs, shapes):
        ((name, batch),) = inputs.items()
        keys = [hash(sample.numpy().tobytes()) for sample in batch]
        if not all(key in known for key in keys):
            known.update(zip(keys, predict({name: batch}, shapes)["u"], strict=True))
        return {"u": torch.stack([known[key] for key in keys])}

    operator.predict = recall
    return model


def coverage_table(results):
    rows = []
    for problem, draws in results["rows"].items():
        held, constant_held, width, constant = np.transpose(draws)
        spread = f"{held.min():.1%} to {held.max():.1%}"
        ratio = f"**{width.mean() / constant.mean():.2f}**"
        rows.append(
            [
                problem,
                f"**{held.mean():.1%}**",
                spread,
                figure(width.mean()),
                ratio,
                f"{constant_held.mean():.1%}",
            ]
        )
    heads = [
        "problem",
        "coverage",
        "range over the trials",
        "mean half-width",
        "width / constant band's width",
        "constant band's coverage",
    ]
    return markdown(heads, rows)


def warning():
    rows = {}
    for problem in published():
        # The summary is the same whatever the network, and this one needs no training.
        engine = oplearn.fit(problem, network="linear")._engine
        test = in_memory(open_source(problem, "test"))
        equation = oplearn.problems.get(problem)
        sets = {
            "test": test,
            "finer grid": equation.generate(FINER, seed=8, resolution=2 * equation.resolution - 1),
            "× 1000": oplearn.Dataset({name: 1000 * v for name, v in test.inputs.items()}),
            "÷ 1000": oplearn.Dataset({name: v / 1000 for name, v in test.inputs.items()}),
            "shifted": open_source(problem, "shifted"),
        }
        rows[problem] = {}
        for label, data in sets.items():
            found = find_outside(engine, data, extrapolate=True)
            rows[problem][label] = len({row for one in found for row in one.rows}) / len(data)
    record("warning", {"rows": rows})


def warning_table(results):
    rows = [[k, *(f"{share:.1%}" for share in row.values())] for k, row in results["rows"].items()]
    return markdown(["problem", *results["rows"]["darcy"]], rows)


def inversion(split="test"):
    model, data, cases = model_of("darcy"), open_source("darcy", split), []
    for case in range(CASES):
        a, u, random = data.inputs["a"][case], data.outputs["u"][case], np.random.default_rng(case)
        nodes = random.integers(1, len(u) - 1, (SENSORS, 2))
        noise = NOISE * np.sqrt(np.mean(u[*nodes.T] ** 2))
        readings, start = u[*nodes.T] + random.normal(0, noise, SENSORS), time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            found = oplearn.invert(model, {"u": readings}, at=nodes / (len(u) - 1), noise=noise)
        estimate, prior = (
            np.linalg.norm(g["a"] - a) / np.linalg.norm(a)
            for g in (found.estimate, found.prior_mean)
        )
        within = np.mean(abs(found.estimate["a"] - a) <= 2 * found.spread["a"])
        cases.append(
            [
                float(v)
                for v in (estimate, prior, within, found.explained, time.perf_counter() - start)
            ]
        )
    record("inversion", {"cases": cases})


def inversion_table(results):
    estimate, prior, within, explained, seconds = np.transpose(results["cases"])
    cells = {
        "cases better than the prior mean": f"**{(estimate < prior).sum()} of {len(prior)}**",
        "relative L2 error": figure(estimate.mean()),
        "error of the prior mean": figure(prior.mean()),
        "nodes within two spreads": f"{within.mean():.0%}",
        "explained": f"{explained.sum():.0f} of {len(prior)}",
        "seconds per case": f"{seconds.mean():.1f}",
    }
    return markdown(list(cells), [list(cells.values())])


if __name__ == "__main__":
    for name in sys.argv[1:] or ["warning", "inversion", "coverage"]:
        {part.__name__: part for part in (coverage, warning, inversion)}[name]()
