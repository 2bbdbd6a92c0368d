"""How often usual inputs are called out of distribution, and how often unusual ones are.

python -m benchmarks.false_alarms
"""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter

from benchmarks.common import markdown, record
from oplearn import Dataset
from oplearn.data.dataset import packed
from oplearn.data.schema import Schema
from oplearn.operators.scaling import fit_scalings
from oplearn.trust.summary import Summary, measurable

X, Y = np.meshgrid(np.linspace(0, 1, 24), np.linspace(0, 1, 20), indexing="ij")
LINE = np.linspace(0, 1, 64)


def _gaussian(random: Generator, n: int) -> Any:
    return 8 * gaussian_filter(random.normal(size=(n, *X.shape)), (0, 2.5, 2.5))


def _distance(random: Generator, n: int) -> Any:
    x, y = random.uniform(0.25, 0.75, (2, n, 1, 1))
    return np.hypot(X - x, Y - y)


def _bump(random: Generator, n: int) -> Any:
    height, width = random.uniform(1, 3, (n, 1, 1)), random.uniform(0.08, 0.25, (n, 1, 1))
    return height * np.exp(-((_distance(random, n) / width) ** 2))


def _series(random: Generator, n: int, terms: int) -> Any:
    k = np.arange(1, terms + 1)
    return random.normal(size=(n, terms)) / k @ np.sin(np.pi * k[:, None] * LINE)


INPUTS: dict[str, Callable[[Generator, int], dict[str, Any]]] = {
    "gaussian field": lambda r, n: {"a": _gaussian(r, n)},
    "lognormal field": lambda r, n: {"a": np.exp(0.5 * _gaussian(r, n))},
    "two phases": lambda r, n: {"a": np.where(_gaussian(r, n) > 0, 12.0, 3.0)},
    "bump": lambda r, n: {"a": _bump(r, n)},
    "hole": lambda r, n: {"a": 1.0 * (_distance(r, n) > r.uniform(0.1, 0.22, (n, 1, 1)))},
    "3 sines": lambda r, n: {"a": _series(r, n, 3)},
    "20 sines": lambda r, n: {"a": _series(r, n, 20)},
    "one shape": lambda r, n: {"a": r.normal(size=(n, 1, 1)) * X * Y},
    "step": lambda r, n: {"a": 1.0 * (r.uniform(0.1, 0.9, (n, 1)) > LINE)},
    "fixed field": lambda r, n: {"a": np.tile(np.exp(Y), (n, 1, 1)), "b": r.uniform(1, 2, n)},
    "8 fields": lambda r, n: {name: _series(r, n, 6) for name in "abcdefgh"},
}


LAWS: dict[str, Callable[[Generator, tuple[int, int]], Any]] = {
    "uniform": lambda r, shape: r.uniform(200, 500, shape),
    "uniform from 0": lambda r, shape: r.uniform(0, 1, shape),
    "log-uniform": lambda r, shape: 10 ** r.uniform(0, 2, shape),
    "normal": lambda r, shape: r.normal(3, 1, shape),
    "lognormal": lambda r, shape: r.lognormal(0, 0.8, shape),
}
RUNS, COUNTS = (15, 30, 80, 300), (2, 6, 20)


class Summarised:
    """What a model would keep of these inputs, without the model."""

    def __init__(self, inputs: dict[str, Any]) -> None:
        data = _data(inputs)
        self.schema, self.scalings = Schema.of(data), fit_scalings(data, {})
        self.summary = Summary.learn(data, self.schema, self.scalings)

    def share_flagged(self, inputs: dict[str, Any]) -> float:
        batch, region = packed(_data(inputs)), self.summary.region(self.schema, self.scalings)
        found = [*self.summary.strange(measurable(batch, self.schema, self.scalings), self.schema)]
        found += region.findings(region.packed_table(batch)) if region.columns else []
        return len({row for finding in found for row in finding.rows}) / batch.count


def _data(inputs: dict[str, Any]) -> Dataset:
    return Dataset(inputs, {"u": np.arange(len(next(iter(inputs.values()))), dtype=float)})


def of_fields(kind: str, runs: int, seed: int) -> list[float]:
    """The shares flagged of new samples, and of those with the input `a` × 1000 and ÷ 1000."""
    random = np.random.default_rng(seed)
    summarised, new = Summarised(INPUTS[kind](random, runs)), INPUTS[kind](random, 200)
    return [summarised.share_flagged(new | {"a": factor * new["a"]}) for factor in (1, 1e3, 1e-3)]


def of_scalars(law: str, count: int, runs: int, seed: int) -> float:
    """The share flagged of new designs, of so many independent scalars."""
    random = np.random.default_rng([seed, count, runs])
    training, new = (
        {f"a{k}": values for k, values in enumerate(LAWS[law](random, (count, designs)))}
        for designs in (runs, 1000)
    )
    return Summarised(training).share_flagged(new)


def table(results: dict[str, Any]) -> str:
    rows = [
        [law, *(f"{max(shares):.1%}" for shares in by_runs.values())]
        for law, by_runs in results["scalars"].items()
    ]
    usual = np.array(list(results["fields"].values()))[..., 0]
    rows.append([f"{len(usual)} kinds of field", *(f"{share:.1%}" for share in usual.max(0))])
    return markdown(["inputs", *(f"{runs} runs" for runs in RUNS)], rows)


if __name__ == "__main__":
    results: dict[str, Any] = {"scalars": {law: {} for law in LAWS}, "fields": {}}
    for law, runs in product(LAWS, RUNS):
        results["scalars"][law][str(runs)] = [
            np.mean([of_scalars(law, count, runs, seed) for seed in range(1500 // runs + 10)])
            for count in COUNTS
        ]
    for kind in INPUTS:
        found = [np.mean([of_fields(kind, runs, seed) for seed in range(20)], 0) for runs in RUNS]
        results["fields"][kind] = np.array(found).tolist()
        print(f"{kind:18}", *("{:6.1f}{:4.0f}{:4.0f}".format(*100 * shares) for shares in found))
    record("false-alarms", results)
    print(table(results))
