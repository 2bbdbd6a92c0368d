"""What is wrong or unusual about the values that a model is asked to predict from."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from oplearn.base.errors import OplearnError, listing, warn
from oplearn.data.axis import Numbers
from oplearn.data.batch import Batch
from oplearn.data.compare import same_cells, same_places
from oplearn.data.dataset import Dataset, blocks, cells_of, from_fields, locate
from oplearn.data.field import POSITIONS, WEIGHTS
from oplearn.data.geometry import Flags
from oplearn.data.masks import FillValues, Gaps
from oplearn.data.screening import failure, refuse_fill_value
from oplearn.surrogate.engine import Engine
from oplearn.trust.summary import measurable

Unusual = Mapping[tuple[str, str], list[int]]  # the rows, by field and reason

_NAMED = 5  # samples in a message
_FEW = 16  # values of a field that may be a list of parameters


def has_scalars(engine: Engine, inputs: object) -> bool:
    """Whether an optimiser may take differences in an input, for which float32 is too coarse."""
    fields = engine.schema.inputs.values()
    bare = isinstance(inputs, Mapping) and any(map(np.isscalar, inputs.values()))
    return bare or any(not f.space.shape or f.size <= _FEW for f in fields)


def check_use(engine: Engine, data: Dataset, *, strict: bool = False) -> Flags:
    """Check a model and its inputs before a prediction. Returns which are out of distribution.

    Those, and a model that does not beat the mean field, are warned of, or with `strict` refused.
    """
    unusual = check_inputs(engine, data, novelty=True)
    warnings = [*unusable_warnings(engine), *describe_unusual(data, unusual)]
    if strict and warnings:
        raise OplearnError(" ".join(warnings))
    for message in warnings:
        warn(message)
    return np.isin(np.arange(len(data)), [row for rows in unusual.values() for row in rows])


def unusable_warnings(engine: Engine) -> list[str]:
    """One message, or none."""
    reasons = [f"for {name!r}: {reason}" for name, reason in engine.unusable.items()]
    return [f"This model should not be used {'. Nor '.join(reasons)}."] if reasons else []


def check_inputs(engine: Engine, data: Dataset, *, novelty: bool = False) -> Unusual:
    """Refuse inputs that the model cannot take. With `novelty`, find the unusual ones too."""
    if not len(data):
        raise OplearnError("The data set has no samples.")
    schema, stored = engine.schema, data.inputs | data.outputs
    data = from_fields(
        {name: stored[name] for name in schema.given}, data.fields, data.inputs, data
    )
    gaps, fills = Gaps(data.fields, len(data)), FillValues()
    unusual = defaultdict[tuple[str, str], list[int]](list)
    for batch in blocks(data):
        gaps.add(batch)
        for name, values in batch.items():
            fills.add(name, values)
        refuse_fill_value(fills, data, schema)
        _check_values(engine, data, batch)
        if POSITIONS in batch.mesh:
            _check_mesh(engine, data, batch)
        if novelty:
            scaled = measurable(batch, schema, engine.scalings)
            for name, reason, rows in engine.summary.strange(scaled, schema):
                unusual[name, reason] += [batch.rows[row] for row in rows]
    failed = gaps.failed(schema, schema.geometry.masks)
    if any(flags.any() for flags in failed.values()):
        raise failure(data, gaps, failed)
    return dict(unusual)


def describe_unusual(data: Dataset, unusual: Unusual) -> list[str]:
    """One message, or none."""
    sentences = [
        f"Field {name!r} {reason} in {listing((locate(data, name, r) for r in rows), _NAMED)}."
        for (name, reason), rows in unusual.items()
    ]
    count = len({row for rows in unusual.values() for row in rows})
    message = (
        f"Samples unlike those of training (out of distribution): {count} of {len(data)}. "
        f"{' '.join(sentences)} Their predictions may be far off. Check the units."
    )
    return [message] if count else []


def _check_values(engine: Engine, data: Dataset, batch: Batch) -> None:
    for name, values in batch.items():
        scaling = engine.scalings[name]
        if scaling.kind == "log" and (rows := (values <= 0).reshape(len(values), -1).any(1)).any():
            raise OplearnError(
                f"Field {name!r} was positive in training and is log-scaled, but it is not "
                f"positive in {locate(data, name, batch.rows[rows.argmax()])}. To allow that, "
                f'train with the setting scaling.{name} = "affine".'
            )
        if scaling.departs(values):
            row = next(
                row for row, own in zip(batch.rows, values, strict=True) if scaling.departs(own)
            )
            usual = np.exp(scaling.shift) if scaling.kind == "log" else scaling.shift
            raise OplearnError(
                f"The model cannot react to {name}, which never varied in training and has another "
                f"value in {locate(data, name, row)}. Train on runs in which it varies. To predict "
                f"regardless, restate its value of training: {listing(f'{v:.7g}' for v in usual)} "
                "(--constants)."
            )


def _check_mesh(engine: Engine, data: Dataset, batch: Batch) -> None:
    """Refuse another mesh, where the model has learned by the numbers of the nodes."""
    schema, geometry = engine.schema, engine.schema.geometry
    if engine.operator.takes_any_mesh:
        if engine.had_weights and np.isin(batch[WEIGHTS], (0, 1)).all():
            raise OplearnError(
                "The points had cells or weights in training, and have none here, so they would "
                "count differently. Give their cells, or the area that each stands for as weights."
            )
        return
    for index, row in enumerate(batch.rows):
        points, cells = batch.own(POSITIONS, index), cells_of(data, row)
        same = points.shape[:-1] == schema.inputs[POSITIONS].shape
        fits = same or not schema.on_points
        if cells and geometry.cells:
            fits &= same_cells(cells, geometry.cells)
        if fits and geometry.mesh:
            known = geometry.mesh[POSITIONS][0]
            # A finer curvilinear grid has to span the same region.
            fits = (
                same_places(points, known) if same else same_places(_box(points), _box(known), 0.05)
            )
        if not fits:
            what = "mesh" if geometry.mesh else "numbering of the nodes and cells"
            raise OplearnError(
                f"The model knows only the {what} of its training runs, and "
                f"{locate(data, POSITIONS, row)} has another. For meshes that differ, train a "
                "'transformer' on several."
            )


def _box(points: Numbers) -> Numbers:
    """The two corners of the box around these positions."""
    points = points.reshape(-1, points.shape[-1])
    return np.array([points.min(0), points.max(0)])
