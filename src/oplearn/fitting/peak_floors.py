"""Keeps a network from rounding off the peak of a design that is more extreme than the runs.

Such a design lies within the ranges, and no held-out run shows the fault. But the height of the
peak is one smooth function of the parameters, which a Gaussian process follows into the corners.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from oplearn.analysis.peaks import WORST
from oplearn.data.axis import Numbers
from oplearn.data.batch import Batch
from oplearn.data.dataset import Dataset, blocks, from_fields
from oplearn.data.field import SCALAR
from oplearn.fitting.closed_forms import Learner, only_fields
from oplearn.fitting.combining import blended
from oplearn.fitting.folds import FEWEST
from oplearn.fitting.race import Race
from oplearn.fitting.stacking import Weights
from oplearn.operators.blend import Blend, Member
from oplearn.operators.hot_spots import peaks_of
from oplearn.surrogate.engine import Engine, members_of


def with_peak_floors(
    model: Engine, weights: Mapping[str, Weights], race: Race, network: str
) -> Engine:
    """Return the model with a floor under the peak of each field that its network gives.

    The floor lies as far below the process's peak as the two ever differed on held-out runs. So
    it changes none of those, and the stated errors stay as they are.
    """
    split, schema, fold = race.split, race.table.schema, race.split.folds.fewest[0]
    names = [k for k, blend in weights.items() if network in blend and k not in schema.off_mesh]
    has_parameters = any(name in schema.inputs for name in schema.off_mesh)
    if not (names and has_parameters and schema.mesh_varies) or schema.history:
        return model
    fields = {name: weights[name] for name in names}
    rows = np.intersect1d(fold.held_out, race.table.rows([k for v in fields.values() for k in v]))
    runs = _peak_runs(split.final, names)
    if len(rows) < FEWEST or not np.all(list(runs.outputs.values())):
        return model

    scaling = dict.fromkeys(runs.inputs, "affine") | dict.fromkeys(names, "log")
    learner = Learner(
        "peaks", {"network": "gp", "scaling": scaling, "steps": race.clock.kernel_steps}
    )
    process = learner.fit(_peak_runs(split.parts(fold)[0], names))
    ratios: dict[str, list[Numbers]] = {name: [] for name in names}
    for given, _, predicted in race.table.comparisons(fields, rows):
        peaks = process.run(given.only(runs.inputs), process.schema.output_shapes)
        for name in names:
            ratios[name].append(_peaks(predicted, name) / peaks[name].ravel())
    gaps = {name: float(np.abs(np.hstack(some) - 1).max()) for name, some in ratios.items()}
    if not (shares := {name: 1 - gap for name, gap in gaps.items() if gap < WORST}):
        return model

    final = learner.fit(runs)
    floors = Member(final.operator, final.scalings, shares)
    if not isinstance(model.operator, Blend):
        model = blended([(model, dict.fromkeys(schema.outputs, 1.0))], split.final)
    return replace(model, operator=Blend(model.schema, model.scalings, members_of(model), floors))


def _peak_runs(data: Dataset, names: list[str]) -> Dataset:
    """Return the parameters of the runs, with the peaks of these fields as the outputs."""
    parameters = only_fields(data, [k for k in data.inputs if not data.fields[k].shape])
    peaks = {name: np.hstack([_peaks(batch, name) for batch in blocks(data)]) for name in names}
    fields = parameters.fields | dict.fromkeys(names, SCALAR)
    return from_fields(parameters.inputs | peaks, fields, parameters.inputs, parameters)


def _peaks(batch: Batch, name: str) -> Numbers:
    return peaks_of(batch.fields[name], torch.tensor(batch[name])).numpy()
