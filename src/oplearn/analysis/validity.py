"""Where a model is valid, and which of its inputs matter, for the report."""

import warnings
from collections.abc import Mapping

from torch import Tensor

from oplearn.analysis.parameters import trained_parameters
from oplearn.analysis.sensitivity import total_indices
from oplearn.base.errors import OplearnError, OplearnWarning
from oplearn.data.metrics import Figures
from oplearn.operators.hot_spots import peaks_of
from oplearn.surrogate.engine import Engine, without_mesh
from oplearn.surrogate.own_mesh import makes_mesh
from oplearn.surrogate.surrogate import Surrogate
from oplearn.trust.summary import parameter_names

_DRAWS = (512, 256, 128, 64)
_MOST_VALUES = 2**26  # that closed forms predict for all influences, in about a second
_NETWORK_COST = 64  # times that of a closed form, for a value


def training_ranges(engine: Engine) -> dict[str, tuple[float, float, str]]:
    """Return the least and the greatest value and the unit of each parameter and input field."""
    schema = engine.schema
    ranges = {
        p.label: (*p.trained, schema.inputs[p.name].unit)
        for p in trained_parameters(engine)
        if not p.choices
    }
    for name, prior in engine.summary.priors.items():
        if name not in parameter_names(schema) and not schema.fields[name].is_geometry:
            ends = engine.scalings[name].decode(prior.ends)
            ranges[name] = float(ends.min()), float(ends.max()), schema.fields[name].unit
    return ranges | {name: (value, value, "") for name, value in schema.constants.items()}


def training_choices(engine: Engine) -> dict[str, list[str]]:
    """Return the only values that the runs had of each input that has such."""
    parameters = trained_parameters(engine)
    return {one.label: list(map(one.spelt, one.choices)) for one in parameters if one.choices}


def related_inputs(engine: Engine) -> list[list[str]]:
    """Return the groups of parameters that did not vary independently in the runs."""
    groups = {
        frozenset(labels): labels for labels in map(engine.region.labels, engine.region.relations)
    }
    return [
        labels for group, labels in groups.items() if not any(group < other for other in groups)
    ]


def influences(engine: Engine, name: str) -> Figures:
    """Return each parameter's total Sobol index for an output, or for a field's peak.

    It is empty where `sensitivity` needs more than its defaults, or would take long.
    """
    part, field = without_mesh(engine), engine.schema.outputs[name]
    used = part if part and name in part.schema.outputs else engine
    count = sum(one.varies for one in trained_parameters(used))
    cost = max(one.size for one in used.schema.fields.values()) * (count + 2)
    cost *= len(engine.schema.outputs) * (1 if used.operator.flat else _NETWORK_COST)
    draws = next((draws for draws in _DRAWS if draws * cost <= _MOST_VALUES), 0)
    if count < 2 or not draws or makes_mesh(used) or (field.components > 1 and not field.shape):
        return {}

    def peak(fields: Mapping[str, Tensor]) -> Tensor:
        values = field.pack(fields[name])
        return peaks_of(field, values) if field.shape else values

    try:
        with warnings.catch_warnings(action="ignore", category=OplearnWarning):
            shares = total_indices(Surrogate(used), peak, draws)
    except OplearnError:
        return {}
    return shares if any(shares.values()) else {}
