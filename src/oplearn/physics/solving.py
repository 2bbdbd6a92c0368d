"""Corrects a guess by its preconditioned residual, again and again, until the residual is met.

The modes of the grid are tried first, on many samples at once. A sample for which that fails gets
Newton's method with its own sparse Jacobian.
"""

from math import prod

import numpy as np
import torch

from oplearn.base.errors import OplearnError
from oplearn.data.axis import Numbers
from oplearn.data.geometry import Flags
from oplearn.physics.jacobian import Jacobian
from oplearn.physics.spectral import ModeInverse
from oplearn.physics.system import Samples, System

_TOLERANCE = {torch.float64: 1e-7, torch.float32: 1e-4}  # of an output's variation
_MEMORY, _RESTARTS = 24, 3  # of Anderson's method
_NEWTON_STEPS, _HALVINGS = 60, 12
_AT_ONCE = 2**16  # unknowns


class Solver:
    """A solver of a system for any inputs.

    It learns the preconditioner from some `typical` samples.
    """

    def __init__(self, system: System, typical: Samples) -> None:
        system.adapt(typical[[0, 0]])
        typical = typical.at(system.with_boundaries(typical.x))
        rows, self.system = system(typical), system
        _check_rows(system, typical, rows)
        self._gaps, self._rows = _gaps(typical[:1])[0], np.isfinite(rows[0])
        alike = typical[(_gaps(typical) == self._gaps).all(1)]
        self._modes = ModeInverse.learn(system, alike, self._free(alike)[0], self._rows)
        self._jacobian, self._lead = Jacobian(system), 0
        self.batch_size = max(1, _AT_ONCE // typical.x.shape[1])

    @np.errstate(all="ignore")
    def __call__(self, guesses: Samples) -> tuple[Numbers, Flags]:
        """Solve for the unknowns of each sample, and return them with whether they converged."""
        x, solved = self.system.with_boundaries(guesses.x), np.zeros(len(guesses), bool)
        has_typical_gaps = (_gaps(guesses) == self._gaps).all(1)
        for first in range(0, len(x), self.batch_size):
            some = first + np.flatnonzero(has_typical_gaps[first : first + self.batch_size])
            if self._modes and len(some) and (self._lead > -4 or not self._jacobian.affordable):
                x[some], solved[some] = self._anderson(guesses.at(x)[some], self._modes)
                self._lead += 2 * solved[some].sum() - len(some)
        for row in np.flatnonzero(~solved).tolist():
            x[row], solved[row] = self._newton(guesses.at(x)[[row]], bool(has_typical_gaps[row]))
        return self.system.with_boundaries(x), solved

    def _free(self, samples: Samples) -> Flags:
        return self.system.free & ~np.isnan(samples.x)

    def _units(self, x: Numbers, earlier: Numbers) -> Numbers:
        """Return for each unknown how much its component varies across the grid."""
        sizes = []
        for values in (x, earlier):
            outputs = self.system.split(np.where(np.isnan(values), 0, values)).values()
            parts = [part.reshape(len(x), -1, part.shape[-1]) for part in outputs]
            sizes.append(np.hstack([p.std(1) + 1e-3 * np.abs(p.mean(1)) for p in parts]))
        size = np.maximum(sizes[0], 1e-3 * sizes[1])
        size = np.maximum(size, 1e-9 * size.max(1, keepdims=True) + 1e-150)
        shapes = self.system.shapes.values()
        columns = np.split(size, np.cumsum([shape[-1] for shape in shapes])[:-1], 1)
        return np.hstack([np.tile(c, prod(s[:-1])) for c, s in zip(columns, shapes, strict=True)])

    def _anderson(self, samples: Samples, modes: ModeInverse) -> tuple[Numbers, Flags]:
        """Solve by Anderson's acceleration, which for a linear equation is GMRES.

        Return the unknowns, and which samples converged. Those that fail are unchanged.
        """

        def correction(x: Numbers) -> Numbers:
            return -modes(np.where(self._rows, self.system(samples.at(x + gaps)), 0))

        gaps, x = 0 * samples.x, np.nan_to_num(samples.x)
        result, solved = samples.x.copy(), np.zeros(len(x), bool)
        tolerance, f = _TOLERANCE[self.system.dtype], correction(x)
        basis, images = np.empty((2, len(x), _MEMORY, x.shape[1]))
        for _ in range(_RESTARTS):
            units, step = self._units(x + f, x), f
            for count in range(_MEMORY):
                x, before = x + step, f
                f = correction(x)
                change = (f - before) / units
                shares = _along(basis[:, :count], change)
                change -= _combined(basis[:, :count], shares)
                length = np.linalg.norm(change, axis=1, keepdims=True) + 1e-300
                image = step + f - before - _combined(images[:, :count], shares)
                basis[:, count], images[:, count] = change / length, image / length
                known = slice(count + 1)
                step = f - _combined(images[:, known], _along(basis[:, known], f / units))
                done = ~solved & (np.maximum(_size(f / units), _size(step / units)) < tolerance)
                result[done], solved = (x + step + gaps)[done], solved | done
                if (solved | ~np.isfinite(f).all(1)).all():
                    return result, solved
                step[solved] = 0
        return result, solved

    def _newton(self, sample: Samples, has_typical_gaps: bool) -> tuple[Numbers, bool]:
        """Solve one sample by Newton's method, and return its unknowns and whether it converged.

        A step is halved until it shortens the next one (Deuflhard's test).
        """
        system, x, free = self.system, sample.x.copy(), self._free(sample)[0]
        residual, inverse = system(sample)[0], None
        rows = self._rows if has_typical_gaps else np.isfinite(residual)
        for _ in range(_NEWTON_STEPS if rows.any() and np.isfinite(residual[rows]).all() else 0):
            fresh = inverse is None
            if not (inverse := inverse or self._jacobian.inverse(sample.at(x), free, rows)):
                break
            step = np.zeros_like(x)
            step[0, free] = -inverse(residual[rows])
            units = self._units(x + step, x)[0, free]
            if (size := _size(step[0, free] / units)) < _TOLERANCE[system.dtype]:
                return (x + step)[0], True
            for share in 0.5 ** np.arange(_HALVINGS if fresh else 1):
                tried = system(sample.at(x + share * step))[0]
                if (left := _size(inverse(tried[rows]) / units) / size) < 1 - share / 4:
                    x, residual = x + share * step, tried
                    break
            else:
                if fresh:
                    break
            inverse = inverse if left < 0.2 else None  # a good Jacobian serves again
        return sample.x[0], False


def _check_rows(system: System, typical: Samples, rows: Numbers) -> None:
    if not np.isfinite(rows[0]).any():
        raise OplearnError("The residual is NaN or infinite at every node.")
    random = np.random.default_rng(0)
    first = typical[[0, 0]]
    changed = first.at(
        first.x + np.array([[0], [1]]) * random.uniform(1, 2, first.x.shape) * system.free
    )
    before, after = (np.nan_to_num(system(samples)) for samples in (first, changed))
    if np.array_equal(before, after):
        raise OplearnError("The residual does not depend on the outputs, so it cannot give them.")
    if not np.array_equal(before[0], after[0]):
        raise OplearnError(
            "The residual of one sample depends on the other samples, or on chance. Take means "
            "and norms over the axes of the grid alone."
        )


def _gaps(samples: Samples) -> Flags:
    """Return where each sample's inputs and outputs are NaN."""
    parts = [*samples.given.values(), samples.x]
    return np.hstack([np.isnan(values).reshape(len(samples), -1) for values in parts])


def _size(values: Numbers) -> Numbers:
    return np.sqrt(np.square(values).mean(-1))


def _along(basis: Numbers, vectors: Numbers) -> Numbers:
    return (basis @ vectors[..., None])[..., 0]


def _combined(basis: Numbers, shares: Numbers) -> Numbers:
    return (shares[:, None] @ basis)[:, 0]
