"""`oplearn.estimate_error`."""

from dataclasses import replace
from typing import Any

import numpy as np

from oplearn.base.checks import check_counts
from oplearn.base.errors import OplearnError, listing, warn
from oplearn.data.axis import Numbers
from oplearn.data.dataset import blocks
from oplearn.data.metrics import relative_errors
from oplearn.data.transfer import answer
from oplearn.physics.equations import residual_of
from oplearn.physics.samples import check_suits, fixed_values, rolled_out, step_from
from oplearn.physics.solving import Solver
from oplearn.physics.system import Samples, System
from oplearn.surrogate.inputs import find_outside
from oplearn.surrogate.match import match_to_model
from oplearn.surrogate.starts import start_of
from oplearn.surrogate.surrogate import Inputs, Surrogate, engine_of


def estimate_error(
    model: Surrogate, inputs: Inputs, physics: Any, *, steps: int = 1
) -> dict[str, Numbers]:
    """Estimate each prediction's relative L2 error from the equation, with no truth at hand.

    It is the distance from the prediction to the nearest solution of the residual. So it sees
    neither the error of the residual's own scheme, nor what the residual leaves open. Where a
    side of the grid has no condition, the values there cannot be checked. It then warns, and
    gives at least the error that the model had on held-out runs.

    Args:
        inputs: As for `predict`, or as for `rollout`.
        physics: The residual, as for `fit`.
        steps: Of a model that steps in time: the length of the rollout.

    Returns:
        For each output, a value for each sample. It is NaN where no solution was found.
    """
    engine, residual = engine_of(model), physics if callable(physics) else residual_of(physics)
    check_counts(steps=steps)
    check_suits(known := engine.schema)
    if known.history:
        data = start_of(inputs, engine, steps)
    elif steps > 1:
        raise OplearnError("steps is for a model that steps in time.")
    else:
        data = match_to_model(inputs, known, outputs=False)
    find_outside(engine, data, extrapolate=True)  # to measure the error there is its purpose
    wanted = known.outputs_for(data.fields, steps)
    schema = replace(known, inputs={k: data.fields[k] for k in known.inputs}, outputs=wanted)
    system, solver = System(residual, schema, fixed_values(schema), holding=True), None
    errors, failed = dict[str, list[Numbers]]({name: [] for name in wanted}), 0
    for given in blocks(data, engine.batch_size(data)):
        predicted = answer(engine.run, known, given, wanted)
        if known.history:
            last = given[next(iter(wanted))].shape[-2] - 1
            states = {name: given[name][..., -1:, :] for name in wanted}
            solver = solver or Solver(system, step_from(system, given, last, states))
            frames, solved = rolled_out(solver, given, steps, first=last, held=predicted)
            nearest = {name: values[..., 1:, :] for name, values in frames.items()}
        else:
            guesses = Samples(dict(given), system.join(predicted))
            solver = solver or Solver(system, guesses)
            x, solved = solver(guesses)
            nearest = system.split(x)
        truth, failed = (
            replace(given, arrays=nearest, fields=schema.fields),
            failed + (~solved).sum(),
        )
        for name, values in nearest.items():
            roots = np.sqrt(truth.weights(name))
            ours, theirs = (np.where(roots > 0, roots * v, 0) for v in (predicted[name], values))
            errors[name].append(np.where(solved, relative_errors(ours, theirs), np.nan))
    if failed:
        warn(f"No solution of the residual was found for {failed} of {len(data)} samples.")
    estimates = {name: np.concatenate(parts) for name, parts in errors.items()}
    if unchecked := [k for k, held in system.split(system.held[None]).items() if held.any()]:
        warn(
            f"The residual leaves boundary values of {listing(unchecked)} open, so an error in "
            "those does not show. The estimates are at least the model's held-out error, and may "
            "be too low. Give the residual a part for each boundary condition."
        )
        stated = engine.record["relative_l2"][engine.record["scored_on"]]
        estimates |= {name: np.maximum(estimates[name], stated[name] or 0) for name in unchecked}
    return estimates
