"""Learns where a model errs: at which nodes, and at what kind of values."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from oplearn.data.dataset import Dataset, Packed, packed
from oplearn.data.field import Field
from oplearn.data.metrics import node_weights
from oplearn.data.schema import shapes_of
from oplearn.surrogate.engine import Engine
from oplearn.trust.band import Array, Width, blurred, clues, terms

# A whole field is held by the width at its worst node, so there the large errors count most.
POWERS = {False: 6, True: 2}  # by whether the band is pointwise
_NODES = 2**17  # in all, that the slopes are fitted to
_LEAST = 0.02  # of the typical error: no node is taken to be better than that


def learn_widths(engine: Engine, data: Dataset, pointwise: bool) -> dict[str, Width]:
    batches, widths = list(engine.comparisons(data)), {}
    random = np.random.default_rng(0)
    for name, field in engine.schema.outputs.items():
        errors = [np.nan_to_num(abs(p[name] - t[name]), nan=0, posinf=0) for _, t, p in batches]
        peak = max(float(error.max()) for error in errors) or 1.0
        squares = [_squares(field, error / peak) for error in errors]
        total = np.concatenate(squares).sum(0)
        typical = total.reshape(-1, field.components).mean(0) / len(data) + 1e-12

        def usual(squares: Array, count: int, typical: Array = typical) -> Array:
            return np.sqrt(squares.clip(0) / count / typical + _LEAST**2)

        rows, sizes = [], []
        for (given, _, predicted), error, own in zip(batches, errors, squares, strict=True):
            # A sample's own error must not be among its clues.
            others = usual(total - own, len(data) - 1)
            found = clues(
                engine.schema, name, engine.scaled(given), engine.scaled(predicted), others
            )
            shares = node_weights(field, given, error.shape).ravel() / len(error)
            some = random.choice(error.size, min(error.size, _NODES // len(batches)), p=shares)
            rows.append(np.nan_to_num(found.reshape(error.size, -1)[some]))
            sizes.append((error / peak / np.sqrt(typical)).ravel()[some])
        X = np.concatenate(rows)
        ends = np.stack([X.min(0), X.max(0)])
        evidence = len(data) * min(field.size, 30)  # neighbouring nodes tell much the same
        slopes = _slopes(terms(X, ends), np.concatenate(sizes), POWERS[pointwise], evidence)
        widths[name] = Width(peak * np.sqrt(typical), usual(total, len(data)), ends, slopes)
    return widths


def constant_widths(engine: Engine, data: Dataset) -> dict[str, Width]:
    """On the grids of `data`, of which they use no value."""
    given, truth = map(engine.scaled, engine.schema.split(packed(data, slice(1))))
    return {name: _constant(engine, name, given, truth) for name in truth}


def _constant(engine: Engine, name: str, given: Packed, truth: Packed) -> Width:
    field, scaling = engine.schema.outputs[name], engine.scalings[name]
    usual = np.ones((*((1,) if field.scattered else shapes_of(truth)[name]), field.components))
    count = clues(engine.schema, name, given, truth, usual).shape[-1]
    size = np.exp(scaling.shift) if scaling.kind == "log" else np.array(scaling.scale)
    return Width(np.where(size > 0, size, 1.0), usual, np.zeros((2, count)), np.zeros(2 * count))


def _squares(field: Field, errors: Array) -> Array:
    """Points differ from sample to sample, so one stands for them all."""
    squares = np.square(errors)
    return squares.mean(1, keepdims=True) if field.scattered else blurred(field, squares)


def _slopes(X: Array, errors: Array, power: int, evidence: int) -> Array:
    """Minimises mean(σ) · ‖error / σ‖ in the norm of that power, for σ = exp(X · slopes).

    Its logarithm is convex in the slopes.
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
