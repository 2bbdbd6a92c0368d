"""How often usual inputs are called out of distribution, and how often unusual ones are.

python -m benchmarks.false_alarms
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter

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
    "uniform from 0": lambda r, n: {name: r.uniform(0, 1, n) for name in "abcdef"},
    "normal": lambda r, n: {name: r.normal(3, 1, n) for name in "abcdef"},
    "lognormal": lambda r, n: {name: r.lognormal(0, 0.8, n) for name in "abcdef"},
    "log-uniform": lambda r, n: {name: 10 ** r.uniform(0, 2, n) for name in "abcdef"},
}


def rates(kind: str, runs: int, seed: int, tested: int = 200) -> list[float]:
    """The shares flagged of new samples, and of those with the input `a` × 1000 and ÷ 1000."""
    random = np.random.default_rng(seed)

    def data(inputs: dict[str, Any]) -> Dataset:
        return Dataset(inputs, {"u": np.arange(len(inputs["a"]), dtype=float)})

    training, new = data(INPUTS[kind](random, runs)), INPUTS[kind](random, tested)
    schema, scalings = Schema.of(training), fit_scalings(training, {})
    summary, shares = Summary.learn(training, schema, scalings), []
    for factor in (1, 1000, 1e-3):
        scaled = measurable(packed(data(new | {"a": factor * new["a"]})), schema, scalings)
        flagged = {row for *_, rows in summary.strange(scaled, schema) for row in rows}
        shares.append(len(flagged) / tested)
    return shares


if __name__ == "__main__":
    RUNS = (18, 36, 54, 90, 300)
    print(f"{'% false, × 1000, ÷ 1000':24}", *(f"{runs:>9} runs" for runs in RUNS))
    for name in INPUTS:
        found = [100 * np.mean([rates(name, n, seed) for seed in range(10)], 0) for n in RUNS]
        print(f"{name:24}", *("{:6.1f}{:4.0f}{:4.0f}".format(*shares) for shares in found))
