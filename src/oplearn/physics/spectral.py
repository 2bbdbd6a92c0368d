"""A preconditioner that knows the linearised residual's response to each mode of the grid."""

from collections.abc import Iterable
from math import prod
from typing import Any, Self

import numpy as np
from scipy import fft

from oplearn.data.axis import Numbers
from oplearn.data.geometry import Flags
from oplearn.physics.system import Samples, System

_PROBES = 16  # for each component
_ROUNDS = 4
_SINGULAR = 1e-11  # of the strongest response. A mode with less is left alone.
_MOST = 2**24  # values in all probes


class ModeInverse:
    """A map from rows to the change of the unknowns that would cause them: roughly, the error.

    It is exact for constant coefficients. The modes are Fourier's on a periodic axis, sines between
    fixed ends, and else cosines. Each has a matrix between the components of a system.
    """

    def __init__(self, system: System, free: Flags) -> None:
        self._system, self._free, shape = system, free, system.field.space.shape
        nodes = _stacked(system.split(free[None]).values(), shape)[0].any(-1)
        self._box, self._bases = [slice(None)], list[Any]()
        for dim, axis in enumerate(system.field.axes):
            used = np.flatnonzero(np.moveaxis(nodes, dim, 0).reshape(shape[dim], -1).any(1))
            walls = axis.boundary != "neumann" and used[0] > 0 and used[-1] < shape[dim] - 1
            self._box.append(slice(used[0], used[-1] + 1))
            if axis.periodic:
                self._bases.append((fft.fft, fft.ifft, {}))
            elif walls or axis.boundary == "dirichlet":
                self._bases.append((fft.dst, fft.idst, {"type": 1 if walls else 2}))
            else:
                self._bases.append((fft.dct, fft.idct, {}))
        self._inverses, self._complete = np.zeros(0), False

    @classmethod
    def learn(cls, system: System, typical: Samples, free: Flags, rows: Flags) -> Self | None:
        """Learn the response, or return None unless each free unknown has one row, at its node.

        The `typical` samples all have these `free` unknowns and these `rows`.
        """
        space, parts = system.field.space, system.placed
        if not all(parts) or any(f.space != space for f in system.schema.outputs.values()):
            return None
        unknowns = _stacked(system.split(free[None]).values(), space.shape)
        equations = _stacked(_split_rows(system, rows[None]), space.shape)
        count = _PROBES * unknowns.shape[-1]
        if count * len(free) > _MOST or not np.array_equal(unknowns.sum(-1), equations.sum(-1)):
            return None
        if unknowns.shape != equations.shape:
            return None
        inverse, random = cls(system, free), np.random.default_rng(0)
        amplitudes = np.ones(1)
        for number in [count] * (_ROUNDS - 1) + [min(8 * count, _MOST // 8 // len(free) + count)]:
            samples = typical[np.arange(number) % len(typical)]
            noise = system.split(random.standard_normal((number, len(free))) * free).values()
            probes = inverse._synthesised(inverse._analysed(noise) * amplitudes)
            gains = inverse._fit(probes, system.response(samples, probes) * rows)
            # With like energy in all modes, the strong no longer drown the weak ones.
            amplitudes = np.maximum(gains / gains.max(), 1e-8) ** -0.5
        return inverse if inverse._complete else None

    def __call__(self, rows: Numbers) -> Numbers:
        modes = self._analysed(_split_rows(self._system, rows))
        if modes.shape[-1] == 1:
            return self._synthesised(modes * self._inverses[..., 0])
        return self._synthesised(np.einsum("...ij,n...j->n...i", self._inverses, modes))

    def _fit(self, probes: Numbers, responses: Numbers) -> Numbers:
        """Fit the response by least squares, mode by mode, and return the size of each mode's."""
        causes = np.moveaxis(self._analysed(self._system.split(probes).values()), 0, -1)
        effects = np.moveaxis(self._analysed(_split_rows(self._system, responses)), 0, -1)
        sizes = np.linalg.norm(causes, axis=(-2, -1), keepdims=True) + 1e-300
        causes, effects = causes / sizes, effects / sizes
        units = np.abs(effects).max((*range(effects.ndim - 2), -1))[:, None] + 1e-300
        left, gains, right = np.linalg.svd(effects / units, full_matrices=False)
        kept = gains > _SINGULAR
        turned = causes @ right.conj().swapaxes(-1, -2) * (kept / (gains + 1e-300))[..., None, :]
        self._inverses = turned @ left.conj().swapaxes(-1, -2) / units.T
        # Only a constant may go unseen. Otherwise a correction of zero would prove nothing.
        constant = all(basis[0] is not fft.dst for basis in self._bases)
        self._complete = bool(kept.reshape(-1, kept.shape[-1])[int(constant) :].all())
        return gains[..., :1] + 1e-300

    def _synthesised(self, modes: Numbers) -> Numbers:
        for dim, (_, inverse, options) in enumerate(self._bases, start=1):
            modes = inverse(modes, axis=dim, **options)
        shapes, space = self._system.shapes, self._system.field.space.shape
        values = np.zeros((len(modes), *space, modes.shape[-1]))
        values[tuple(self._box)] = modes.real
        ends = np.cumsum([prod(shape[len(space) :]) for shape in shapes.values()])[:-1]
        parts = dict(zip(shapes, np.split(values, ends, -1), strict=True))
        return self._system.join(parts) * self._free

    def _analysed(self, parts: Iterable[Numbers]) -> Numbers:
        values = _stacked(parts, self._system.field.space.shape)[tuple(self._box)]
        for dim, (transform, _, options) in enumerate(self._bases, start=1):
            values = transform(values, axis=dim, **options)
        return values


def _split_rows(system: System, rows: Numbers | Flags) -> list[Numbers]:
    return np.split(rows, np.cumsum([prod(shape or ()) for shape in system.placed])[:-1], 1)


def _stacked(parts: Iterable[Numbers], space: tuple[int, ...]) -> Numbers:
    """Join the parts as (samples, *space, the components of all parts)."""
    return np.concatenate([part.reshape(len(part), *space, -1) for part in parts], -1)
