"""From batches of a data set to the samples of a system of equations, and back."""

from collections.abc import Callable, Iterator

import numpy as np

from oplearn.base.errors import OplearnError
from oplearn.data.axis import Numbers
from oplearn.data.batch import Batch
from oplearn.data.field import Field
from oplearn.data.geometry import Flags
from oplearn.data.schema import Schema
from oplearn.physics.solving import Solver
from oplearn.physics.system import Packed, Samples, System, unknown_shape

Correction = Callable[[Samples], Numbers]  # from a scheme's solutions to better unknowns

_SAME = 1e-6  # of an output's variation: what rounding leaves
_WITNESSES = 3  # solved runs that have to agree on a boundary value


def check_suits(schema: Schema) -> None:
    if schema.on_points:
        raise OplearnError("A residual needs fields on a grid, and these lie on points.")
    if any(field.frames and field.frames.interpolated for field in schema.fields.values()):
        raise OplearnError("A residual needs the same even steps in time in all runs.")


def fixed_values(schema: Schema, solved: Batch | None = None) -> dict[str, Numbers]:
    """Return each output's known boundary values as one packed sample, with NaN elsewhere.

    They are the zeros of a Dirichlet boundary, and the values on which all `solved` runs agree.
    """
    known = {}
    for name, field in schema.outputs.items():
        fixed = known[name] = np.full((1, *unknown_shape(schema, name)), np.nan)
        runs = np.zeros_like(fixed) if solved is None else solved[name]
        if schema.history and solved is not None:  # a first frame may ignore the boundary
            runs = np.concatenate(np.split(runs, runs.shape[-2], -2)[1:])
        low, high = np.fmin.reduce(runs)[None], np.fmax.reduce(runs)[None]
        slack = _SAME * (np.fmax.reduce(high, None) - np.fmin.reduce(low, None))
        for end, dirichlet in _ends(field):
            if len(runs) >= _WITNESSES:
                fixed[end] = np.where(high[end] - low[end] <= slack, low[end], fixed[end])
            if dirichlet and not (np.maximum(high[end], -low[end]) > slack).any():
                fixed[end] = 0
    return known


def vanishing(schema: Schema, fixed: Packed) -> tuple[str, ...]:
    """Return the outputs that have a Dirichlet boundary, and are fixed at zero on all of it."""
    walls = {k: [end for end, zero in _ends(f) if zero] for k, f in schema.outputs.items()}
    return tuple(
        k for k, ends in walls.items() if ends and not any(fixed[k][e].any() for e in ends)
    )


def _ends(field: Field) -> Iterator[tuple[tuple[slice | int, ...], bool]]:
    """Yield the index of each side of a packed field, and whether it is a Dirichlet boundary."""
    for dim, axis in enumerate(field.axes, start=1):
        for end in () if axis.periodic else (0, -1):
            yield (*[slice(None)] * dim, end), end in axis.zero_ends


def solved_samples(system: System, batch: Batch) -> Samples:
    """Return the samples of solved runs, or of all the steps of solved trajectories."""
    schema = system.schema
    if not schema.history:
        return Samples({name: batch[name] for name in schema.inputs}, system.join(batch))
    parts = []
    for now in range(batch[next(iter(schema.outputs))].shape[-2] - 1):
        later = system.join({k: batch[k][..., now + 1 : now + 2, :] for k in schema.outputs})
        step = step_from(system, batch, now, {k: batch[k][..., [now], :] for k in schema.outputs})
        parts.append(step.at(later)[~np.isnan(later).all(1)])
    given = {name: np.concatenate([part.given[name] for part in parts]) for name in parts[0].given}
    return Samples(given, np.concatenate([part.x for part in parts]))


def step_from(system: System, inputs: Packed, now: int, states: Packed) -> Samples:
    """Return the samples of one step from these `states` at the frame `now`.

    Their guess is that nothing changes.
    """
    given = {
        name: inputs[name][..., now : now + 2, :] if field.frames else inputs[name]
        for name, field in system.schema.inputs.items()
    }
    return Samples({**given, **states}, system.join(states))


def solutions(
    solver: Solver, guesses: Samples, correction: Correction | None = None
) -> tuple[Numbers, Flags]:
    x, solved = solver(guesses)
    return solver.system.with_boundaries(correction(guesses.at(x))) if correction else x, solved


def rolled_out(
    solver: Solver,
    given: Packed,
    steps: int,
    correction: Correction | None = None,
    first: int = 0,
    held: Packed | None = None,
) -> tuple[dict[str, Numbers], Flags]:
    """Return each state's frame `first` and `steps` more, and which samples always converged.

    Args:
        held: The new frames, from which the unknowns that are not free take their values.
    """
    system = solver.system
    frames = [{name: given[name][..., [first], :] for name in system.schema.outputs}]
    solved = np.ones(len(next(iter(given.values()))), bool)
    for now in range(first, first + steps):
        guesses = step_from(system, given, now, frames[-1])
        if held:
            frame = system.join({k: v[..., [now - first], :] for k, v in held.items()})
            guesses = guesses.at(np.where(system.free, guesses.x, frame))
        if solved.any():
            rows = np.flatnonzero(solved)
            guesses.x[rows], solved[rows] = solutions(solver, guesses[rows], correction)
        frames.append(system.split(guesses.x))
    return {k: np.concatenate([frame[k] for frame in frames], -2) for k in frames[0]}, solved
