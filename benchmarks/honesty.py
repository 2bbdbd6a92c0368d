"""Whether the errors and bands that `fit` states hold for new designs, however the runs lie.

    python -m benchmarks.honesty [LAYOUT...]

Each fit is `oplearn.fit(data, minutes=0.1, coverage=0.9)` on one core, and is tested on 300 random
designs inside the ranges. Every function meets every layout with five seeds. The seed also sets the
number of runs, from 12 to 125.
"""

import itertools
import sys
import warnings

import numpy as np
import torch
from joblib import Parallel, delayed
from scipy.stats import qmc

import oplearn
from benchmarks.common import RESULTS, markdown, record, recorded

X = np.linspace(0, 1, 40)
RUNS = (12, 24, 40, 64, 125)
SWEEPS = ((4, 3, 1), (3, 3, 3), (4, 4, 3), (4, 4, 4), (5, 5, 5))
MIXED = ((4,), (3,), (4, 5), (4,), (5, 5))  # the levels of those inputs that have any


def fin(a, b, c):
    """The temperature along a cooling fin."""
    m = 1 + 4 * a
    return 280 + 20 * c + (50 + 100 * b) * np.cosh(m * (1 - X)) / np.cosh(m)


def plume(a, b, c):
    """A bump that moves and widens."""
    return (1 + c) * np.exp(-(((X - 0.3 - 0.4 * a) / (0.15 + 0.15 * b)) ** 2))


def resonance(a, b, c):
    """The amplitude of a damped oscillator, whose peak may lie between the levels."""
    frequency = 0.4 + 1.2 * a
    return (1 + b) / np.hypot(1 - frequency**2, (0.3 + 0.3 * c) * frequency)


def waves(a, b, c):
    """A scalar in which all inputs act together."""
    return (1 + c) * (3 + np.sin(5 * a) * np.cos(4 * b) + np.sin(3 * a * c))


def random_layout(seed, random):
    return random.uniform(size=(RUNS[seed], 3))


def latin(seed, random):
    return qmc.LatinHypercube(3, seed=random).random(RUNS[seed])


def sweep(seed, random):
    """Every combination of levels. An input of one level is held at it in new designs too."""
    return np.array(list(itertools.product(*(np.linspace(0, 1, n) for n in SWEEPS[seed]))))


def mixed(seed, random):
    """One or two inputs come in levels, and the others are random."""
    designs = random_layout(seed, random)
    for column, count in enumerate(MIXED[seed]):
        designs[:, column] = random.permutation(np.resize(np.linspace(0, 1, count), len(designs)))
    return designs


def doubled(seed, random):
    """Each random design is solved twice, as on a coarse and a fine mesh."""
    return random.uniform(size=(max(12, RUNS[seed] // 2), 3)).repeat(2, 0)


FUNCTIONS = (fin, plume, resonance, waves)
LAYOUTS = {
    "random": random_layout,
    "Latin hypercube": latin,
    "full sweep": sweep,
    "mixed": mixed,
    "doubled": doubled,
}


def study(function, designs, cells=None):
    """The runs at these designs. On `cells` cells, a solver errs by the square of their size."""
    values = function(*designs.T[:, :, None])
    inputs = dict(zip("abc", designs.T, strict=True))
    if cells is not None:
        values, inputs = values * (1 + 1 / cells[:, None] ** 2), inputs | {"cells": cells}
    return oplearn.Dataset(inputs, {"u": values if values.shape[1] > 1 else values[:, 0]})


def trial(layout, function, seed):
    torch.set_num_threads(1)
    random = np.random.default_rng([seed, FUNCTIONS.index(function)])
    designs = LAYOUTS[layout](seed, random)
    new = random.uniform(size=(300, 3)) * (np.ptp(designs, axis=0) > 0)
    cells = [np.resize([20.0, 40.0], len(one)) for one in (designs, new)]
    cells = cells if layout == "doubled" else [None, None]
    with warnings.catch_warnings(action="ignore"):
        data = study(function, designs, cells[0])
        model = oplearn.fit(data, minutes=0.1, coverage=0.9, seed=seed, quiet=True)
        tested = model.evaluate(study(function, new, cells[1]))
    return {
        "layout": layout,
        "function": function.__name__,
        "runs": len(designs),
        "stated": model.record["relative_l2"]["validation"]["u"],
        "true": tested.relative_l2["u"],
        "held": tested.coverage["u"],
    }


def table(results):
    cells = []
    for layout in [*LAYOUTS, "all"]:
        rows = [row for row in results["rows"] if layout in (row["layout"], "all")]
        ratios = np.array([row["true"] / row["stated"] for row in rows])
        figures = [f"{np.median(ratios):.2f}", f"{ratios.max():.1f}", f"{np.mean(ratios < 3):.0%}"]
        held = np.mean([row["held"] for row in rows])
        cells.append([layout, str(len(rows)), *figures, f"{held:.0%}"])
    heads = ["layout", "fits", "true / stated error, median", "at worst", "under 3"]
    return markdown([*heads, "a 90% band holds"], cells)


if __name__ == "__main__":
    layouts = sys.argv[1:] or list(LAYOUTS)
    cases = itertools.product(layouts, FUNCTIONS, range(len(RUNS)))
    rows = Parallel(n_jobs=-1)(delayed(trial)(*case) for case in cases)
    old = recorded("honesty")["rows"] if (RESULTS / "honesty.json").exists() else []
    results = {"rows": [row for row in old if row["layout"] not in layouts] + rows}
    record("honesty", results)
    print(table(results))
