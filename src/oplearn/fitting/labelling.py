"""Solves a residual for unlabelled inputs, once it has passed its checks."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError
from oplearn.base.progress import Update
from oplearn.data.axis import Numbers
from oplearn.data.batch import Batch, filled
from oplearn.data.dataset import Dataset, evenly, packed, spread
from oplearn.data.geometry import Flags
from oplearn.data.transfer import answer
from oplearn.fitting.unlabelled import Unlabelled, with_gaps
from oplearn.physics.checks import UNSOLVABLE, WRONG, centred, free_constants, met, misfit, sizes
from oplearn.physics.samples import (
    Correction,
    fixed_values,
    rolled_out,
    solutions,
    solved_samples,
    step_from,
)
from oplearn.physics.solving import Solver
from oplearn.physics.system import Packed, Residual, Samples, System
from oplearn.surrogate.engine import Engine

Rows = NDArray[np.intp]

MOST_VALUES = 2**26  # in all the solutions
_STUDIED = (64, 2**21)  # solved runs and values
_COMPARED = 16  # samples or steps that show the scheme's error
_TYPICAL = 8


class Labeller:
    """A checked residual with its solver.

    Attributes:
        misfit: The residual's misfit on the solved runs, if there are any.
        scheme_error: For each output, how far the residual's solutions are from the solved runs,
            in the relative L2 norm. `distance` is the worst of those over a trivial guess's.
        constants: The outputs, and which of their components, whose constant is left free.
    """

    def __init__(
        self, residual: Residual, inputs: Unlabelled, solved: Dataset | None, start: Engine | None
    ) -> None:
        self._inputs, schema = inputs, inputs.schema
        runs = packed(spread(solved, *_STUDIED)) if solved else None
        self.fixed = fixed_values(schema, runs)
        self.system = System(residual, replace(schema, history=min(1, schema.history)), self.fixed)
        self.misfit, self.distance, self.scheme_error = 0.0, 0.0, dict[str, float]()
        self._start, self.constants = None if solved else start, dict[str, Flags]()
        self._alone = runs is None
        self._mean = {name: np.zeros((1, *shape)) for name, shape in self.system.shapes.items()}
        if runs is None:
            self._check_alone(packed(inputs.data, slice(_TYPICAL)))
        else:
            self._check_against(runs)

    def guesses(self, samples: Samples) -> Samples:
        """Return the same samples with first guesses in place of their outputs."""
        schema, system = self.system.schema, self.system
        if schema.history:
            return samples.at(system.join(samples.given))
        given = Batch(samples.given, schema.fields)
        if start := self._start:
            return samples.at(system.join(answer(start.run, start.schema, given, schema.outputs)))
        return samples.at(system.join(with_gaps(schema, given, self._mean)))

    def check_trusted(self) -> None:
        """Refuse a residual that does not give the solved runs, where none can be held out."""
        free_constants(self.solver, self._first(packed(self._inputs.data, slice(_TYPICAL))))
        if not self.distance <= WRONG:
            raise OplearnError(
                f"The residual's solutions miss the solved runs by {self.distance:.2g} times as "
                "much as a trivial guess does, so it leaves something open. Return the boundary "
                "conditions as further residuals, or give five solved runs or more."
            )

    def signature(self) -> bytes:
        """Return the residual's values at a fixed point, which tell it from other residuals."""
        first = self._first(packed(self._inputs.data, slice(1)))
        x = 0 * first.x + np.random.default_rng(0).uniform(1, 2, first.x.shape)
        return self.system(first.at(x)).astype(np.float32).tobytes()

    def label(
        self, rows: Rows, correction: Correction | None, seconds: float | None, update: Update
    ) -> tuple[Rows, Packed, int]:
        """Return the `rows` that were solved in time, their outputs, and how many failed."""
        inputs, started, tried, size = self._inputs, time.monotonic(), 0, 2
        rows = rows[: max(1, MOST_VALUES // sum(f.size for f in inputs.schema.fields.values()))]
        kept, parts = [], []
        while tried < len(rows):
            some = rows[tried : tried + size]
            outputs, solved = self._outputs(packed(inputs.data, some), correction)
            kept.append(some[solved])
            parts.append({name: values[solved] for name, values in outputs.items()})
            tried, size = tried + len(some), min(2 * size, self.solver.batch_size)
            count, spent = sum(map(len, kept)), time.monotonic() - started
            update(max(tried / len(rows), min(1, spent / (seconds or np.inf))), f"{count} inputs")
            if 2 * count < tried and tried >= min(_TYPICAL, len(rows)):
                raise OplearnError(
                    f"For {tried - count} of {tried} unlabelled inputs: {UNSOLVABLE}"
                )
            if seconds is not None and count >= _TYPICAL and spent * (1 + size / tried) > seconds:
                break
        outputs = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return np.concatenate(kept), outputs, tried - count

    def _outputs(self, given: Batch, correction: Correction | None) -> tuple[Packed, Flags]:
        correction = self._centred if self.constants else correction
        if self.system.schema.history:
            return rolled_out(self.solver, given, self._inputs.steps, correction)
        guesses = self._first(given)
        x, solved = solutions(self.solver, guesses, correction)
        if self._alone and solved.any():
            solved[solved] = met(self.system, guesses.at(x)[solved])
        return self.system.split(x), solved

    def _centred(self, samples: Samples) -> Numbers:
        return centred(self.system, samples.x, self.constants)

    def _first(self, given: Batch) -> Samples:
        """Return the guesses for these inputs, or for their first step."""
        schema = self.system.schema
        if schema.history:
            return step_from(
                self.system, given, 0, {k: given[k][..., :1, :] for k in schema.outputs}
            )
        return self.guesses(Samples(dict(given), np.zeros((given.count, 0))))

    def _check_alone(self, given: Batch) -> None:
        def check() -> None:
            self.solver = Solver(self.system, self._first(given))
            self.constants = free_constants(self.solver, self._first(given))

        try:
            check()
        except OplearnError as error:
            # At zero, an equation such as div(u ∇u) = f has no slope.
            self._mean = {name: values + 1 for name, values in self._mean.items()}
            _or_raise(check, error)

    def _check_against(self, runs: Batch) -> None:
        system = self.system
        samples = solved_samples(system, runs)
        samples = samples[evenly(len(samples), _COMPARED)]
        self._mean = {name: _mean(runs[name]) for name in system.shapes}
        self.solver, guesses = Solver(system, samples), self.guesses(samples)
        self.misfit = misfit(self.solver, samples, guesses.x)
        x, solved = self.solver(guesses)
        if not solved.any():
            raise OplearnError(UNSOLVABLE)
        errors, trivial, whole = (
            sizes(system, (other - samples.x)[solved]) for other in (x, guesses.x, 0 * x)
        )
        self.distance = float(np.max(errors / np.maximum(trivial, 1e-3 * whole + 1e-300)))
        self.scheme_error = dict(
            zip(system.shapes, (errors / (whole + 1e-300)).tolist(), strict=True)
        )


def _or_raise(work: Callable[[], None], error: OplearnError) -> None:
    try:
        work()
    except OplearnError:
        raise error from error.__cause__


def _mean(runs: Numbers) -> Numbers:
    """Return the mean field. Of one or two runs it would be those runs, so a constant stands in."""
    axes = (0,) if len(runs) > 2 else tuple(range(runs.ndim - 1))
    with np.errstate(invalid="ignore"):
        mean = np.nansum(runs, axes, keepdims=True) / (runs == runs).sum(axes, keepdims=True)
    return filled(mean + np.zeros((1, *runs.shape[1:])))
