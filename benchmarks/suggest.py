"""Do the runs that `oplearn.suggest` names help more than a Latin hypercube of as many?

    python -m benchmarks.suggest

Each study starts from a Latin hypercube, and grows to twice its size in two batches. The error is
sqrt(1 - r2) on new random designs, and the table has its geometric mean over the seeds.
"""

import argparse
import warnings

import numpy as np
from scipy.stats import qmc

import oplearn
from benchmarks.common import figure, markdown, record

WAYS = ("latin hypercube", "spread", "uncertainty")


def ishigami(a, b, c):
    return np.sin(a) + 7 * np.sin(b) ** 2 + 0.1 * c**4 * np.sin(a)


def borehole(radius, reach, upper, upper_head, lower, lower_head, length, conductivity):
    """The flow between two aquifers (Harper and Gupta 1983)."""
    log = np.log(reach / radius)
    resistance = 1 + 2 * length * upper / (log * radius**2 * conductivity) + upper / lower
    return 2 * np.pi * upper * (upper_head - lower_head) / (log * resistance)


def oscillator(frequency, damping, start):
    """The displacement of a damped spring at 64 times."""
    t = np.linspace(0, 1, 64)[:, None]
    return (np.exp(-damping * t) * (start * np.cos(frequency * t) + np.sin(frequency * t))).T


def plume(mass, diffusivity, speed, source, decay):
    """The concentration along a river, a unit of time after a spill."""
    x = np.linspace(0, 3, 64)[:, None]
    spread = np.exp(-((x - source - speed) ** 2) / (4 * diffusivity) - decay)
    return (mass / np.sqrt(4 * np.pi * diffusivity) * spread).T


# Each has its solver, the bounds of its inputs, and the runs that it starts from.
STUDIES = {
    "Ishigami": (ishigami, [(-np.pi, np.pi)] * 3, 40),
    "borehole": (
        borehole,
        [
            *[(0.05, 0.15), (100, 5e4), (63070, 115600), (990, 1110)],
            *[(63.1, 116), (700, 820), (1120, 1680), (9855, 12045)],
        ],
        20,
    ),
    "oscillator": (oscillator, [(4, 16), (0.2, 3), (-1, 1)], 20),
    "plume": (plume, [(1, 3), (0.02, 0.2), (0.3, 1.2), (0.2, 0.8), (0, 0.5)], 30),
}


def error_after(study, way, seed):
    """Of a model of the doubled study. Every way starts from the same runs."""
    solver, bounds, start = STUDIES[study]
    over = {f"p{index}": ends for index, ends in enumerate(bounds)}

    def hypercube(count, seed):
        return qmc.scale(
            qmc.LatinHypercube(len(bounds), seed=seed).random(count), *zip(*bounds, strict=True)
        )

    def solved(designs):
        return oplearn.Dataset(dict(zip(over, designs.T, strict=True)), {"u": solver(*designs.T)})

    def fitted(designs):
        # Every run is trained on, so that the ways differ only in where the runs lie.
        unseen = solved(hypercube(4, 1000 + seed))
        return oplearn.fit(
            solved(designs), validation=unseen, network="gp", quiet=True, device="cpu"
        )

    designs = hypercube(start, seed)
    if way == "latin hypercube":
        designs = np.vstack([designs, hypercube(start, 100 + seed)])
    while len(designs) < 2 * start:
        more = oplearn.suggest(fitted(designs), start // 2, over=over, method=way, seed=seed)
        designs = np.vstack([designs, np.column_stack(list(more.values()))])
    return (1 - fitted(designs).evaluate(solved(hypercube(1000, 999))).r2["u"]) ** 0.5


def table(results):
    rows = []
    for study, errors in results["errors"].items():
        _, bounds, start = STUDIES[study]
        usual = np.array(errors[WAYS[0]])
        cells = [
            study,
            str(len(bounds)),
            f"{start} + {start}",
            figure(np.exp(np.log(usual).mean())),
        ]
        for own in (np.array(errors[way]) for way in WAYS[1:]):
            ratio, wins = np.exp(np.log(own / usual).mean()), (own < usual).sum()
            cells.append(f"{ratio:.2f} ({wins} of {len(own)})")
        rows.append(cells)
    heads = ["study", "inputs", "runs", "error with a Latin hypercube"]
    return markdown([*heads, "error ratio, `spread`", "error ratio, `uncertainty`"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=6)
    seeds = range(parser.parse_args().seeds)
    warnings.simplefilter("ignore", oplearn.OplearnWarning)
    errors = {
        study: {way: [error_after(study, way, seed) for seed in seeds] for way in WAYS}
        for study in STUDIES
    }
    record("suggest", {"errors": errors})
    print(table({"errors": errors}))
