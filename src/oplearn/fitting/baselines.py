"""The trivial predictors that a network has to beat."""

import numpy as np
import torch
from scipy.spatial import KDTree

from oplearn.data.batch import Batch, filled
from oplearn.data.compare import same_cells
from oplearn.data.dataset import Dataset, blocks, cells_of, numbered_alike, packed, spread
from oplearn.data.describe import Shapes
from oplearn.data.metrics import persistence, score
from oplearn.data.points import POINTS, WEIGHTS
from oplearn.data.schema import Schema
from oplearn.data.transfer import Packed, Predictor
from oplearn.fitting.batches import scaled
from oplearn.fitting.recipe import Recipe, Training
from oplearn.fitting.stepping import Stepping, window_counts
from oplearn.operators.adapter import plain_schema
from oplearn.operators.flat import LinearOperator
from oplearn.operators.gp import GPOperator
from oplearn.operators.interpolation import regrid
from oplearn.operators.operator import Operator, Resources
from oplearn.operators.stepper import step_schema
from oplearn.surrogate.engine import Engine

# Bounds on the training samples that a baseline uses, as (samples, values).
REGRESSION = (1024, 2**24)
PROCESS = (256, 2**22)
NEIGHBOURS = (32, 2**22)


def mean_field(training: Dataset, scored: list[Dataset], schema: Schema) -> Predictor:
    """The mean of the training outputs: by node if all these samples share them, else by place."""
    if _share_nodes(schema, scored):
        return _mean_by_node(training, schema)
    return _nearest_mean(spread(training, *NEIGHBOURS), schema)


def score_baselines(
    training: Dataset, scored: Dataset, like: Engine, mean: Predictor, effort: float
) -> dict[str, dict[str, float]]:
    """Their errors on `scored`. They learn from `training`, and scale it as `like` does.

    `effort` is the share of its full search that the Gaussian process gets.
    """
    schema, baselines = like.schema, {"mean": mean}
    if _share_nodes(schema, [scored]) and _has_inputs(schema):
        baselines["linear"] = _closed_form(LinearOperator, spread(training, *REGRESSION), like, {})
        limits = process_limits(round(30 * effort))
        baselines["gp"] = _closed_form(GPOperator, spread(training, *PROCESS), like, limits)
    elif not any(field.frames for field in schema.fields.values()):
        baselines["linear"] = _pointwise(spread(training, *NEIGHBOURS), like, mean)
    baselines |= {"persistence": persistence} if schema.history else {}
    size = like.batch_size(scored)
    return {name: score(b, scored, schema, size).relative_l2 for name, b in baselines.items()}


def process_limits(steps: int) -> dict[str, int]:
    """The sizes of the Gaussian process that serves as a baseline."""
    return {"rank": 128, "modes": 128, "centres": PROCESS[0], "steps": max(1, steps)}


def _has_inputs(schema: Schema) -> bool:
    return bool(schema.history or schema.inputs.keys() - schema.geometry.mesh.keys())


def _share_nodes(schema: Schema, parts: list[Dataset]) -> bool:
    """Whether a node's number means the same in the training samples and in these."""
    if not schema.on_points:
        return True
    geometry, count = schema.geometry, schema.inputs[POINTS].shape
    alike = all(numbered_alike(part) and part.fields[POINTS].shape == count for part in parts)
    cells = all(same_cells(cells_of(part, 0), geometry.cells or {}) for part in parts)
    return alike and cells and bool(geometry.mesh or geometry.cells)


def _mean_by_node(training: Dataset, schema: Schema) -> Predictor:
    """Of trajectories, it is the mean over their frames too."""
    sums = {k: np.zeros((2, *f.shape, f.components)) for k, f in schema.outputs.items()}
    for batch in blocks(training):
        for name, total in sums.items():
            values = batch[name]
            parts = np.nansum(values / len(training), 0), (~np.isnan(values)).sum(0) / len(training)
            total[:, *map(slice, values.shape[1:])] += parts
    sums = {k: v.sum(-2, keepdims=True) if schema.history else v for k, v in sums.items()}
    with np.errstate(invalid="ignore"):
        means = {name: filled(total[:1] / total[1:]) for name, total in sums.items()}

    def predict(given: Batch, shapes: Shapes) -> Packed:
        found = {}
        for name, field in schema.outputs.items():
            mean = regrid(torch.from_numpy(means[name]), field.axes, shapes[name]).numpy()
            found[name] = np.broadcast_to(mean, (given.count, *shapes[name], field.components))
        return found

    return predict


def _closed_form(
    kind: type[Operator], some: Dataset, like: Engine, limits: dict[str, int]
) -> Predictor:
    """Of trajectories, it is a step."""
    schema = like.schema
    count = sum(window_counts(some, schema.history + 1)) if schema.history else len(some)
    plain = plain_schema(step_schema(schema, False), kind)
    arguments = kind.default_arguments(plain, Resources(min(REGRESSION[0], count))) | limits
    recipe = Recipe(
        kind, arguments, Training(), Stepping(schema.history, 1) if schema.history else None, None
    )
    return Engine(recipe.create(schema, lambda: scaled(some, like.scalings)), like.scalings).run


def _nearest_mean(some: Dataset, schema: Schema) -> Predictor:
    """The mean over samples of the value at each one's nearest point."""
    samples = [packed(some, slice(row, row + 1)) for row in range(len(some))]
    trees = [KDTree(sample[POINTS][0]) for sample in samples]

    def predict(given: Batch, shapes: Shapes) -> Packed:
        found: Packed = dict.fromkeys(schema.outputs, np.zeros(()))
        for tree, sample in zip(trees, samples, strict=True):
            nearest = tree.query(given[POINTS])[1]
            for name, field in schema.outputs.items():
                values = filled(sample[name])
                if field.frames:  # a short run stays as it ended
                    frames = np.arange(field.frames.count).clip(max=values.shape[-2] - 1)
                    values = (
                        values.mean(-2, keepdims=True) if schema.history else values[..., frames, :]
                    )
                values = values[0, nearest] if field.on_points else values
                found[name] = found[name] + values / len(samples)
        return {
            name: np.broadcast_to(mean, (given.count, *shapes[name], mean.shape[-1]))
            for name, mean in found.items()
        }

    return predict


def _pointwise(some: Dataset, like: Engine, mean: Predictor) -> Predictor:
    """Least squares on each point's own inputs and the mean field there."""
    schema = like.schema

    def features(given: Batch) -> Packed:
        """For fields (samples, points, features); for scalars, the mean of that over the points."""
        weights = given[WEIGHTS]
        shapes = {k: weights.shape[1:2] if f.on_points else () for k, f in schema.outputs.items()}
        parts = like.scaled({**given, **mean(given, shapes)})
        del parts[WEIGHTS]
        rows = [
            v if v.ndim == 3 else v[:, None].repeat(weights.shape[1], 1) for v in parts.values()
        ]
        local = np.nan_to_num(np.concatenate([*rows, np.ones_like(weights)], -1))
        whole = (local * weights).sum(1) / weights.sum(1)
        return {name: local if field.on_points else whole for name, field in schema.outputs.items()}

    given, truth = schema.split(packed(some))
    slopes = {}
    for name, X in features(given).items():
        rows = truth.weights(name)[..., 0] > 0
        slopes[name] = np.linalg.lstsq(X[rows], truth[name][rows], rcond=1e-5)[0]
    return lambda given, shapes: {name: X @ slopes[name] for name, X in features(given).items()}
