"""The trivial predictors that a model has to beat."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree

from oplearn.data.batch import Batch, filled
from oplearn.data.dataset import Dataset, blocks, packed, spread
from oplearn.data.describe import Shapes
from oplearn.data.metrics import persistence
from oplearn.data.points import WEIGHTS
from oplearn.data.schema import Schema
from oplearn.data.transfer import Packed, Predictor
from oplearn.fitting.closed_forms import Learner, first_try
from oplearn.operators.interpolation import regrid
from oplearn.operators.scaling import Scaling
from oplearn.surrogate.engine import Engine

# These bound the training samples that a baseline uses, as (samples, values).
REGRESSION = (1024, 2**24)
NEIGHBOURS = (32, 2**21)
_PLACES = 2**13  # at which the mean of meshes that differ is worked out


def mean_field(training: Dataset, scored: Dataset, schema: Schema) -> Predictor:
    """Return the mean of the training outputs: by node if `scored` shares them, else by place."""
    if _share_nodes(schema, scored):
        return _mean_by_node(training, schema)
    return _nearest_mean(spread(training, *NEIGHBOURS), schema)


def baseline_names(scored: Dataset, schema: Schema) -> list[str]:
    """Name the baselines that suit these samples, beside the mean field."""
    names = []
    if _share_nodes(schema, scored) and _has_inputs(schema):
        names = ["linear", "gp"]
    elif not any(field.frames for field in schema.fields.values()):
        names = ["linear"]
    return [*names, "persistence"] if schema.history else names


def baseline(
    name: str, training: Dataset, scored: Dataset, like: Engine, steps: int
) -> Engine | Predictor:
    """Fit one of `baseline_names` for these samples, with the scalings of `like`.

    The Gaussian process searches for its kernels in so many `steps`.
    """
    schema = like.schema
    if name == "persistence":
        return persistence
    if not (_share_nodes(schema, scored) and _has_inputs(schema)):
        return _pointwise(spread(training, *NEIGHBOURS), schema, like.scalings)
    settings: dict[str, Any] = {"network": name}
    if schema.history:
        settings |= {"history": schema.history, "unroll": 1, "conserve": False}
    if name == "linear":
        return Learner(name, settings, most=REGRESSION, scalings=like.scalings).fit(training)
    settings["steps"] = steps
    return first_try(Learner(name, settings, scalings=like.scalings)).fit(training)


def _has_inputs(schema: Schema) -> bool:
    return bool(schema.history or schema.inputs.keys() - schema.geometry.mesh.keys())


def _share_nodes(schema: Schema, scored: Dataset) -> bool:
    """Tell whether a node's number means the same in the training samples and in these."""
    # Points that move and have no cells may be as many by chance.
    is_loose = schema.mesh_varies and not schema.geometry.cells
    return schema.has_nodes_of(scored) and not is_loose


def _mean_by_node(training: Dataset, schema: Schema) -> Predictor:
    """Return the mean at each node, which for trajectories is over their frames too."""
    fields = {name: training.fields[name] for name in schema.outputs}
    sums = {name: np.zeros((2, *one.shape, one.components)) for name, one in fields.items()}
    for batch in blocks(training):
        for name, total in sums.items():
            values = batch[name]
            parts = np.nansum(values / len(training), 0), (~np.isnan(values)).sum(0) / len(training)
            total[:, *map(slice, values.shape[1:])] += parts
    sums = {k: v.sum(-2, keepdims=True) if schema.history else v for k, v in sums.items()}
    with np.errstate(invalid="ignore"):
        means = {name: filled(total[:1] / total[1:]) for name, total in sums.items()}

    def predict(given: Batch, shapes: Shapes) -> Packed:
        outputs = {}
        for name, field in schema.outputs.items():
            mean = regrid(torch.from_numpy(means[name]), field.axes, shapes[name]).numpy()
            outputs[name] = np.broadcast_to(mean, (given.count, *shapes[name], field.components))
        return outputs

    return predict


def _nearest_mean(some: Dataset, schema: Schema) -> Predictor:
    """Return the mean over samples of the value at each one's nearest point."""
    samples = [packed(some, slice(row, row + 1)) for row in range(len(some))]
    trees, means = {}, dict[str, Any](dict.fromkeys(schema.outputs, 0.0))
    for part in schema.by_part:
        places = np.concatenate([sample.geometry[part].positions[0] for sample in samples])
        trees[part] = KDTree(np.random.default_rng(0).permutation(places)[:_PLACES])
    for sample in samples:
        values = {name: filled(sample[name])[0] for name in schema.outputs}
        for part, names in schema.by_part.items():
            tree = KDTree(sample.geometry[part].positions[0], balanced_tree=False)
            nearest = tree.query(trees[part].data)[1]
            values |= {name: values[name][nearest] for name in names if name in values}
        for name, field in schema.outputs.items():
            if field.frames and schema.history:
                values[name] = values[name].mean(-2, keepdims=True)
            elif field.frames:  # a short run stays as it ended
                frames = np.arange(field.frames.count).clip(max=values[name].shape[-2] - 1)
                values[name] = values[name][..., frames, :]
            means[name] = means[name] + values[name] / len(some)

    def predict(given: Batch, shapes: Shapes) -> Packed:
        predicted = dict(means)
        for part, names in schema.by_part.items():
            nearest = trees[part].query(given.geometry[part].positions)[1]
            predicted |= {name: means[name][nearest] for name in names if name in means}
        return {
            name: np.broadcast_to(values, (given.count, *shapes[name], values.shape[-1]))
            for name, values in predicted.items()
        }

    return predict


def _pointwise(some: Dataset, schema: Schema, scalings: Mapping[str, Scaling]) -> Predictor:
    """Return a least-squares predictor from each point's own inputs and the mean field there."""
    mean = _nearest_mean(some, schema)

    def features(given: Batch) -> Packed:
        """Return the features as (samples, points, features), or for scalars their mean."""
        outputs, fields, by_output = schema.outputs, schema.fields, {}
        shapes = {name: given.placed(field).shape for name, field in outputs.items()}
        known = {**given, **mean(given, shapes)}
        known = {
            k: scalings[k].encode_array(v) for k, v in known.items() if fields[k].kind != WEIGHTS
        }
        for name, field in outputs.items():
            weights = given[field.weights]
            rows = [
                v if v.ndim == 3 else v[:, None].repeat(weights.shape[1], 1)
                for k, v in known.items()
                if v.ndim < 3 or fields[k].part == field.part
            ]
            local = np.nan_to_num(np.concatenate([*rows, np.ones_like(weights)], -1))
            by_output[name] = local if field.shape else (local * weights).sum(1) / weights.sum(1)
        return by_output

    given, truth = schema.split(packed(some))
    slopes = {}
    for name, X in features(given).items():
        rows = truth.weights(name)[..., 0] > 0
        slopes[name] = np.linalg.lstsq(X[rows], truth[name][rows], rcond=1e-5)[0]
    return lambda given, shapes: {name: X @ slopes[name] for name, X in features(given).items()}
