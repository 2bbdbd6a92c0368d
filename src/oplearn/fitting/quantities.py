"""Lets a quantity be taken from the predicted fields, where that validates better."""

from collections.abc import Mapping
from dataclasses import replace

from oplearn.data.dataset import Dataset
from oplearn.data.schema import Schema
from oplearn.fitting.combining import blended
from oplearn.fitting.race import Race
from oplearn.fitting.stacking import Weights
from oplearn.operators.blend import Blend
from oplearn.operators.formulas import parse_quantity
from oplearn.operators.quantities import quantity_of
from oplearn.surrogate.engine import Engine

FROM_FIELDS = "its formula"  # as the name of a model in the table


def with_formulas(weights: Mapping[str, Weights], race: Race) -> dict[str, Weights]:
    """Return the weights, in which a quantity's formula has replaced the models that it beats."""
    table, chosen = race.table, dict(weights)
    for name, text in table.schema.quantities.items():
        formula = parse_quantity(text, table.schema)
        if not (needed := {k: weights[k] for k in formula.names if k in weights}):
            needed = {name: weights[name]}  # It is one of the inputs alone.
        models = [model for blend in needed.values() for model in blend]
        race.meshless = {FROM_FIELDS} if race.spares_mesh(models) else set()
        rows = table.rows(models)
        compared = table.comparisons(needed, rows)
        values = [
            quantity_of(formula, one.holding({**one, **predicted}))
            for one, _, predicted in compared
        ]
        table.enter(FROM_FIELDS, name, dict(zip(rows.tolist(), values, strict=True)))
        if race.beats({FROM_FIELDS: 1.0}, weights[name], [name]):
            chosen[name] = {FROM_FIELDS: 1.0}
    return chosen


def using_formulas(model: Engine, weights: Mapping[str, Weights], data: Dataset) -> Engine:
    """Return the model that works out from its own fields the quantities that have so chosen."""
    if not (names := [name for name, blend in weights.items() if FROM_FIELDS in blend]):
        return model
    learned = [name for name in Schema.of(data).outputs if name not in names]
    whole = blended([(model, dict.fromkeys(learned, 1.0))], data)
    assert isinstance(whole.operator, Blend)
    schema = replace(whole.schema, symmetries=model.schema.symmetries)
    return replace(whole, operator=Blend(schema, whole.scalings, whole.operator.members))
