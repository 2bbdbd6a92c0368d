"""The trivial predictors that a network has to beat."""

import numpy as np
import torch
from scipy.spatial import KDTree

from oplearn.data.dataset import Dataset, Packed, blocks, packed, spread
from oplearn.data.describe import Shapes
from oplearn.data.metrics import Predictor, persistence, score
from oplearn.data.points import POINTS, WEIGHTS
from oplearn.data.schema import Schema
from oplearn.fitting.batches import scaled
from oplearn.fitting.recipe import Recipe, Training
from oplearn.fitting.stepping import Stepping
from oplearn.operators.flat import LinearOperator
from oplearn.operators.interpolation import regrid
from oplearn.operators.operator import Resources
from oplearn.operators.stepper import step_schema
from oplearn.surrogate.engine import Engine

# Bounds on the training samples that a baseline uses, as (samples, values).
REGRESSION = (1024, 2**24)
NEIGHBOURS = (32, 2**22)


def score_baselines(
    training: Dataset, scored: Dataset, like: Engine
) -> dict[str, dict[str, float]]:
    """Their errors on `scored`. They learn from `training`, and scale it as `like` does."""
    schema = like.schema
    if schema.scattered:
        mean = _nearest_mean(spread(training, *NEIGHBOURS), schema)
        baselines = {"mean": mean, "linear": _pointwise(spread(training, *NEIGHBOURS), like, mean)}
    else:
        baselines = {"mean": _mean_field(training, schema), "linear": _linear(training, like).run}
    baselines |= {"persistence": persistence} if schema.history else {}
    size = like.batch_size(scored)
    return {name: score(b, scored, schema, size).relative_l2 for name, b in baselines.items()}


def _mean_field(training: Dataset, schema: Schema) -> Predictor:
    """Of trajectories, it is the mean over their frames too."""
    means = dict.fromkeys(schema.outputs, np.zeros(()))
    for block in blocks(training):
        for name, field in schema.outputs.items():
            values = block[name].mean(-2) if field.frames else block[name]
            means[name] = means[name] + values.sum(0, keepdims=True) / len(training)

    def predict(given: Packed, shapes: Shapes) -> Packed:
        found = {}
        for name, field in schema.outputs.items():
            axes = field.frame.axes
            mean = regrid(torch.from_numpy(means[name]), axes, shapes[name][: len(axes)]).numpy()
            mean = mean[..., None, :] if field.frames else mean
            count = len(next(iter(given.values())))
            found[name] = np.broadcast_to(mean, (count, *shapes[name], field.components))
        return found

    return predict


def _linear(training: Dataset, like: Engine) -> Engine:
    """Of trajectories, it is a linear step."""
    some, schema = spread(training, *REGRESSION), like.schema
    count = min(REGRESSION[0], len(some) * max(1, schema.frames - schema.history))
    arguments = LinearOperator.default_arguments(step_schema(schema, False), Resources(count))
    stepping = Stepping(schema.history, 1) if schema.history else None
    recipe = Recipe(LinearOperator, arguments, Training(), stepping, None)
    return Engine(recipe.create(schema, lambda: scaled(some, like.scalings)), like.scalings)


def _nearest_mean(some: Dataset, schema: Schema) -> Predictor:
    """The mean over samples of the value at each one's nearest point."""
    samples = [packed(some, slice(row, row + 1)) for row in range(len(some))]
    trees = [KDTree(sample[POINTS][0]) for sample in samples]

    def predict(given: Packed, shapes: Shapes) -> Packed:
        found = dict.fromkeys(schema.outputs, np.zeros(()))
        for tree, sample in zip(trees, samples, strict=True):
            nearest = tree.query(given[POINTS])[1]
            for name, field in schema.outputs.items():
                values = sample[name][0, nearest] if field.scattered else sample[name]
                found[name] = found[name] + values / len(samples)
        count = len(given[POINTS])
        return {k: np.broadcast_to(mean, (count, *mean.shape[1:])) for k, mean in found.items()}

    return predict


def _pointwise(some: Dataset, like: Engine, mean: Predictor) -> Predictor:
    """Least squares on each point's own inputs and the mean field there."""
    schema = like.schema

    def features(given: Packed) -> Packed:
        """For fields (samples, points, features); for scalars, the mean of that over the points."""
        weights, parts = given[WEIGHTS], like.scaled(given | mean(given, {}))
        del parts[WEIGHTS]
        rows = [
            v if v.ndim == 3 else v[:, None].repeat(weights.shape[1], 1) for v in parts.values()
        ]
        local = np.concatenate([*rows, np.ones_like(weights)], -1)
        whole = (local * weights).sum(1) / weights.sum(1)
        return {name: local if field.scattered else whole for name, field in schema.outputs.items()}

    given, truth = schema.split(packed(some))
    slopes, real = {}, given[WEIGHTS][..., 0] > 0
    for name, X in features(given).items():
        rows = real if schema.outputs[name].scattered else ...
        slopes[name] = np.linalg.lstsq(X[rows], truth[name][rows], rcond=1e-5)[0]
    return lambda given, shapes: {name: X @ slopes[name] for name, X in features(given).items()}
