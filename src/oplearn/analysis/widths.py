"""Learns where a model errs: at which nodes, and at what kind of values."""

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import logsumexp

from oplearn.data.batch import Batch, filled
from oplearn.data.dataset import Dataset, packed, times_of
from oplearn.data.describe import Shapes
from oplearn.data.field import Field
from oplearn.data.schema import Schema
from oplearn.data.times import frame_counts, same_times
from oplearn.surrogate.engine import Engine
from oplearn.trust.band import Array, Width, blurred, clues, terms

# A whole field is held by the width at its worst node, so there the large errors count most.
POWERS = {False: 6, True: 2}  # by whether the band is pointwise
_NODES = 2**17  # in all, that the slopes are fitted to
_LEAST = 0.02  # of the typical error: no node is taken to be better than that


def usual_shapes(schema: Schema, data: Dataset) -> Shapes:
    """Return the shape of each output's usual error: the nodes and frames that all runs share."""
    shapes, times = {}, times_of(data)
    is_shared = not schema.mesh_varies and schema.has_nodes_of(data)
    for name in schema.outputs:
        field = data.fields[name] if is_shared else data.fields[name].on_mesh_of(1)
        shape = list(field.shape)
        if field.frames:
            alike = len(set(frame_counts(data.outputs[name], field))) == 1
            alike &= all(same_times(times[name][0], run) for run in times.get(name, ()))
            shape[-1] = shape[-1] - schema.history if alike else 1
        shapes[name] = tuple(shape)
    return shapes


def learn_widths(
    engine: Engine, data: Dataset, shapes: Shapes, pointwise: bool
) -> dict[str, Width]:
    batches, widths = list(engine.comparisons(data)), {}
    random = np.random.default_rng(0)
    for name, field in engine.schema.outputs.items():
        errors = [np.nan_to_num(filled(abs(p[name] - t[name])), posinf=0) for _, t, p in batches]
        peak = max(float(error.max()) for error in errors) or 1.0
        squares = [_squares(field, error / peak, shapes[name]) for error in errors]
        total = np.concatenate(squares).sum(0)
        typical = total.reshape(-1, field.components).mean(0) / len(data) + 1e-12

        def usual_error(squares: Array, count: int, typical: Array = typical) -> Array:
            return np.sqrt(squares.clip(0) / count / typical + _LEAST**2)

        rows, sizes = [], []
        for (given, truth, predicted), error, square in zip(batches, errors, squares, strict=True):
            # A sample's own error must not be among its clues.
            others = usual_error(total - square, len(data) - 1)
            hints = clues(
                engine.schema, name, engine.scaled(given), engine.scaled(predicted), others
            )
            shares = truth.shares(name).ravel() / len(error)
            some = random.choice(error.size, min(error.size, _NODES // len(batches)), p=shares)
            rows.append(np.nan_to_num(hints.reshape(error.size, -1)[some]))
            sizes.append((error / peak / np.sqrt(typical)).ravel()[some])
        X = np.concatenate(rows)
        ends = np.stack([X.min(0), X.max(0)])
        evidence = len(data) * min(field.size, 30)  # neighbouring nodes tell much the same
        columns = terms(torch.from_numpy(X), torch.from_numpy(ends)).numpy()
        slopes = _slopes(columns, np.concatenate(sizes), POWERS[pointwise], evidence)
        widths[name] = Width(peak * np.sqrt(typical), usual_error(total, len(data)), ends, slopes)
    return widths


def constant_widths(engine: Engine, data: Dataset, shapes: Shapes) -> dict[str, Width]:
    """Return widths that are the same everywhere, on the grids of `data`."""
    given, truth = engine.schema.split(packed(data, slice(1)))
    return {name: _constant(engine, name, given, truth, shapes[name]) for name in truth}


def _constant(
    engine: Engine, name: str, given: Batch, truth: Batch, shape: tuple[int, ...]
) -> Width:
    scaling, ones = engine.scalings[name], np.ones((*shape, truth[name].shape[-1]))
    count = clues(engine.schema, name, engine.scaled(given), engine.scaled(truth), ones).shape[-1]
    size = np.exp(scaling.shift) if scaling.kind == "log" else np.array(scaling.scale)
    size = np.where(size > 0, size, size.max() or 1.0)  # A constant component is like the others.
    return Width(size, ones, np.zeros((2, count)), np.zeros(2 * count))


def _squares(field: Field, errors: Array, shape: tuple[int, ...]) -> Array:
    pooled = tuple(axis for axis, length in enumerate(shape, 1) if length == 1)
    return blurred(field, torch.from_numpy(np.square(errors).mean(pooled, keepdims=True))).numpy()


def _slopes(X: Array, errors: Array, power: int, evidence: int) -> Array:
    """Return the slopes that minimise mean(σ) · ‖error / σ‖, for σ = exp(X · slopes).

    The norm is that of `power`.

    That product's logarithm is convex in the slopes.
    """
    logarithms, ridge = np.log(errors + 1e-3), 1e-3 + 1 / evidence

    def objective(slopes: Array) -> tuple[float, Array]:
        s = X @ slopes
        ratios = power * (logarithms - s)
        width, norm = logsumexp(s), logsumexp(ratios)
        gradient = (np.exp(s - width) - np.exp(ratios - norm)) @ X + 2 * ridge * slopes
        return width + norm / power + ridge * slopes @ slopes, gradient

    options = {"maxiter": 60}
    return minimize(objective, np.zeros(X.shape[1]), jac=True, method="L-BFGS-B", options=options).x
