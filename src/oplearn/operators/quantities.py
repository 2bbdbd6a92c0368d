"""Quantities: scalar outputs that a formula works out from the fields, as drag from pressure."""

from collections.abc import Mapping

import numpy as np
import torch

from oplearn.base.errors import OplearnError
from oplearn.data.axis import Numbers
from oplearn.data.batch import Batch
from oplearn.data.dataset import (
    Dataset,
    blocks,
    cells_of,
    from_fields,
    provenance_of,
    set_provenance,
)
from oplearn.data.field import SCALAR, WEIGHTS, on_part
from oplearn.data.schema import Schema
from oplearn.operators.formulas import Quantity, parse_quantity


def with_quantities(data: Dataset, formulas: Mapping[str, str]) -> Dataset:
    """Return the data with each formula's value in each run, as a further output."""
    if not isinstance(formulas, Mapping) or not all(isinstance(v, str) for v in formulas.values()):
        raise OplearnError("quantities= maps names to formulas, as in {'peak': 'max(mises(S))'}.")
    if not formulas:
        return data
    schema, values = Schema.of(data), data.inputs | data.outputs
    if schema.history:
        raise OplearnError("A quantity is one number for a run, and this model is to step in time.")
    for name, text in formulas.items():
        if name in schema.fields:
            raise OplearnError(f"The quantity {name!r} has the name of a field. Give it another.")
        formula = parse_quantity(text, schema)
        _check_sizes(formula, data)
        values[name] = np.concatenate([quantity_of(formula, batch) for batch in blocks(data)])[:, 0]
    fields = data.fields | dict.fromkeys(formulas, SCALAR)
    whole = from_fields(values, fields, data.inputs, data, symmetries=data.symmetries)
    return set_provenance(whole, quantities=dict(formulas))


def quantity_of(formula: Quantity, batch: Batch) -> Numbers:
    """Return the formula's value for each sample of a batch of arrays, packed as a scalar."""
    used = {k: v for k, v in batch.items() if k in formula.names or batch.fields[k].is_geometry}
    tensors = {name: torch.from_numpy(values.copy()) for name, values in used.items()}
    return formula.of_packed(tensors).numpy()[:, None]


def _check_sizes(formula: Quantity, data: Dataset) -> None:
    """Refuse an integral over points that have no sizes, which would only be their sum."""
    if "integral" not in formula.text or provenance_of(data).on_cells:
        return
    for part, names in Schema.of(data).by_part.items():
        unweighted = (np.asarray(data.inputs[on_part(part, WEIGHTS)][0]) == 1).all()
        if {*names} & {*formula.names} and unweighted and not cells_of(data, 0, part):
            raise OplearnError(f"{formula.text!r} needs the cells or the weights of the points.")
