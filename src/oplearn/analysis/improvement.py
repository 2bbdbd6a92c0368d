"""Constrained Bayesian optimisation: the designs whose runs are expected to improve on the best.

The measure is the expected improvement times the chance of meeting the constraints (Gardner et al.
2014), in logarithms (Ament et al. 2023). A batch believes its own predictions.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.optimize import differential_evolution
from scipy.spatial.distance import cdist
from scipy.special import erfcx
from torch import Tensor

from oplearn.analysis.emulators import Standard, emulator_of, success_of
from oplearn.analysis.named_fields import call_with, numbers_of
from oplearn.analysis.ranges import Ranges
from oplearn.base.errors import OplearnError
from oplearn.data.axis import Numbers
from oplearn.data.schema import Schema
from oplearn.operators.formulas import Function, as_function

_FIRST_LOOK, _POPULATION, _GENERATIONS = 2048, 64, 40
_BEYOND = 0.1  # of the unit cube, by which the search passes its ends so as to reach them exactly
_APART = 3e-3  # deviations of a parameter, within which a design repeats a run
_NO_MESH = "Use scalar outputs, or a 'morph'."


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The objective and the least value of each constraint in some runs.

    Attributes:
        values: (runs, functions).
        poles: Each function's value if all outputs were zero, or NaN if that differs by run.
    """

    values: Numbers
    poles: Numbers

    @property
    def feasible(self) -> Any:
        return (self.values[:, 1:] >= 0).all(1) & np.isfinite(self.values[:, 0])


def as_list(constraints: Any) -> Sequence[Function | str]:
    """Return the constraints, of which a user may give a single one without a list."""
    return [constraints] if callable(constraints) or isinstance(constraints, str) else constraints


def functions_of(objective: Any, constraints: Any, schema: Schema) -> list[Function]:
    """Return the objective and then the constraints, each as a function of the fields."""
    parsed = [as_function(one, schema, comparison=True) for one in as_list(constraints)]
    return [as_function(objective, schema), *parsed]


@torch.no_grad()
def outcomes_of(
    functions: Sequence[Function], runs: Iterable[Mapping[str, Tensor]], schema: Schema
) -> Outcomes:
    """Work out the functions for each run, which holds its fields as a batch of one."""

    def row(fields: Mapping[str, Tensor]) -> list[float]:
        results = [numbers_of(call_with(one, fields, schema, _NO_MESH)) for one in functions]
        if len(results[0]) != 1:
            raise OplearnError(
                f"The objective gives {len(results[0])} values for a design, and has to give one."
            )
        return [float(np.fmin.reduce(values.numpy())) for values in results]

    values, poles = [], []
    for fields in runs:
        values.append(row(fields))
        poles.append(row({k: 0 * v if k in schema.outputs else v for k, v in fields.items()}))
    same = (np.array(poles) == poles[0]).all(0) & np.isfinite(poles[0])
    # An objective of the inputs alone, such as a volume, may be a power law too.
    fallback = np.append(0.0, np.full(len(functions) - 1, np.nan))
    return Outcomes(np.array(values), np.where(same, poles[0], fallback))


class Improvement:
    """Scores designs, which are rows as `Emulator` takes them.

    Args:
        counted: Which runs could be the answer, since they lie within what is asked for.
        failed: The designs that gave no result.
    """

    def __init__(
        self, runs: Numbers, outcomes: Outcomes, counted: Any, failed: Numbers, span: Numbers
    ) -> None:
        sound = np.isfinite(outcomes.values).all(1)
        if not sound.any():
            raise OplearnError("The objective or a constraint is not finite in any run.")
        runs, failed, values = (
            runs[sound],
            np.vstack([failed, runs[~sound]]),
            outcomes.values[sound],
        )
        pairs = zip(values.T, outcomes.poles, strict=True)
        self._functions = [emulator_of(runs, column, span, pole) for column, pole in pairs]
        self._success = [success_of(runs, failed, span)] if len(failed) else []
        self._standard, self._tried = Standard.of(np.vstack([runs, span]), logs=False), runs
        self._sound, self._failed = runs, failed
        feasible = (outcomes.feasible & counted)[sound]
        self._best = self._functions[0].warp(values[:, 0])[feasible].min(initial=np.inf)
        self._worst = self._functions[0].y.max().item()
        if len(failed):
            self._believe(failed)

    def __call__(self, designs: Numbers) -> Numbers:
        """Return the logarithm of what each design promises."""
        objective, *constraints = self._functions
        mean, deviation = objective.predict(designs)
        scores = np.log(deviation) + _log_gain((min(self._best, self._worst) - mean) / deviation)
        scores = scores + sum(one.log_chance(designs) for one in (*constraints, *self._success))
        allowed = self._gaps(designs, self._tried) > _APART
        if len(self._failed):  # No process can follow the sharp edge of the designs that fail.
            allowed &= self._gaps(designs, self._failed) > 2 * self._gaps(designs, self._sound)
        return np.where(allowed, scores, -np.inf)

    def _gaps(self, designs: Numbers, others: Numbers) -> Numbers:
        return cdist(self._standard(designs), self._standard(others)).min(1)

    def add(self, design: Numbers) -> None:
        """Count a design as run, with the results that are expected of it."""
        objective, *constraints = self._functions
        if all(one.log_chance(design[None]) > np.log(0.5) for one in constraints):
            self._best = min(self._best, objective.predict(design[None])[0][0])
        self._believe(design[None])

    def among(self, designs: Numbers, count: int) -> list[int]:
        """Return the rows of so many of these designs, the most promising first."""
        rows: list[int] = []
        for _ in range(count):
            scores = np.nan_to_num(self(designs))
            scores[rows] = -np.inf
            rows.append(int(scores.argmax()))
            self.add(designs[rows[-1]])
        return rows

    def within(self, ranges: Ranges, count: int, seed: int) -> Tensor:
        """Return so many new designs of these ranges, or fewer if no others are left."""

        def cost(points: Numbers) -> Numbers:
            points = points.T.clip(0, 1)
            scores = self(ranges.columns(ranges.from_unit(torch.from_numpy(points))))
            return np.where((ranges.margins(points) >= 0).all(1), -scores, np.inf).clip(max=1e300)

        points, chosen = ranges.sample(_FIRST_LOOK, seed), []
        bounds = [(-_BEYOND, 1 + _BEYOND)] * points.shape[1]
        options = {"maxiter": _GENERATIONS, "tol": 0, "polish": False, "updating": "deferred"}
        for _ in range(count):
            first = points[np.argsort(cost(points.T))[:_POPULATION]]
            with np.errstate(all="ignore"):
                best = differential_evolution(
                    cost, bounds, init=first, vectorized=True, seed=seed, **options
                )
            if best.fun < 1e300:
                chosen.append(best.x.clip(0, 1))
                self.add(ranges.columns(ranges.from_unit(torch.tensor(chosen[-1])[None]))[0])
        return ranges.from_unit(torch.tensor(np.reshape(chosen, (-1, len(bounds)))))

    def _believe(self, designs: Numbers) -> None:
        self._functions = [one.believing(designs) for one in self._functions]
        self._tried = np.vstack([self._tried, designs])


def _log_gain(z: Numbers) -> Numbers:
    """Return the logarithm of the mean of max(0, z + a standard normal number)."""
    low = z.clip(-1e6, 5)
    rest = np.log1p(low * np.sqrt(np.pi / 2) * erfcx(-low / np.sqrt(2)))
    return np.where(z > 5, np.log(z.clip(5)), rest - low**2 / 2 - np.log(2 * np.pi) / 2)
