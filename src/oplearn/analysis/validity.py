"""Where a model is valid, and which of its inputs matter, for the report."""

from typing import Any

import numpy as np

from oplearn.analysis.parameters import trained_parameters
from oplearn.data.dataset import Dataset, packed, spread
from oplearn.data.metrics import Figures
from oplearn.data.transfer import to_model_frames
from oplearn.surrogate.engine import Engine
from oplearn.trust.summary import parameter_names

_SWAPPED = (16, 2**16)  # samples and values
_MOST_INPUTS = 24


def training_ranges(engine: Engine) -> dict[str, tuple[float, float, str]]:
    """The least and the greatest value and the unit of each parameter, and of each input field."""
    schema = engine.schema
    found = {
        p.label: (*p.trained, schema.inputs[p.name].unit)
        for p in trained_parameters(engine)
        if not p.choices
    }
    for name, prior in engine.summary.priors.items():
        if name not in parameter_names(schema) and not schema.fields[name].is_geometry:
            ends = engine.scalings[name].decode(prior.ends)
            found[name] = float(ends.min()), float(ends.max()), schema.fields[name].unit
    return found | {name: (value, value, "") for name, value in schema.constants.items()}


def training_choices(engine: Engine) -> dict[str, list[str]]:
    """Return the only values that the runs had of each input that has such."""
    parameters = trained_parameters(engine)
    return {one.label: list(map(one.spelt, one.choices)) for one in parameters if one.choices}


def related_inputs(engine: Engine) -> list[list[str]]:
    """Return the groups of parameters that did not vary independently in the runs."""
    groups = {
        frozenset(labels): labels for labels in map(engine.region.labels, engine.region.relations)
    }
    return [labels for own, labels in groups.items() if not any(own < other for other in groups)]


def influences(engine: Engine, data: Dataset) -> dict[str, Figures]:
    """By output and input: how far a prediction moves when that input alone is another run's.

    The squares are scaled to add up to one. It is empty where fewer than two inputs can be swapped.
    """
    schema, some = engine.schema, spread(data, *_SWAPPED)
    names = [
        name
        for name, field in schema.given.items()
        if not (field.is_geometry or (schema.mesh_varies and field.on_points))
        and any(engine.scalings[name].scale)
    ]
    same = all(f.on_points or some.fields[k].space == f.space for k, f in schema.fields.items())
    if not (2 <= len(names) <= _MOST_INPUTS and len(some) > 1 and same):
        return {}
    given, truth = schema.split(to_model_frames(schema, packed(some)))
    shapes = {name: values.shape[1:-1] for name, values in truth.items()}
    usual, squares = engine.run(given, shapes, quick=True), dict[str, dict[str, Any]]()
    for name in names:
        moved = engine.run({**given, name: np.roll(given[name], 1, 0)}, shapes, quick=True)
        for output, values in moved.items():
            change = truth.shares(output) * np.square(values - usual[output])
            squares.setdefault(output, {})[name] = np.nansum(change)
    totals = {output: sum(own.values()) for output, own in squares.items()}
    return {
        output: {name: float(square / totals[output]) for name, square in own.items()}
        for output, own in squares.items()
        if 0 < totals[output] < np.inf
    }
