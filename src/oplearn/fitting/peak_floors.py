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
from oplearn.data.dataset import Dataset, blocks, from_fields, packed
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

    The floor lies as far below the process's peak as the network's ever did on held-out runs, or
    the solver's in any run. So it changes none of those, and the stated errors stay as they are.
    """
    split, schema = race.split, race.table.schema
    names = [k for k, blend in weights.items() if network in blend and k not in schema.off_mesh]
    has_parameters = any(name in schema.inputs for name in schema.off_mesh)
    if not (names and has_parameters and schema.mesh_varies) or schema.history:
        return model
    runs = _peak_runs(split.final, names)
    if not runs.outputs:
        return model
    scaling = dict.fromkeys(runs.inputs, "affine") | dict.fromkeys(runs.outputs, "log")
    settings = {"network": "gp", "scaling": scaling, "steps": race.clock.kernel_steps}
    learner, fields = Learner("peaks", settings), {name: weights[name] for name in runs.outputs}
    if not (shares := _safe_shares(learner, runs, fields, race)):
        return model

    final = learner.fit(runs)
    floors = Member(final.operator, final.scalings, shares)
    if not isinstance(model.operator, Blend):
        model = blended([(model, dict.fromkeys(schema.outputs, 1.0))], split.final)
    return replace(model, operator=Blend(model.schema, model.scalings, members_of(model), floors))


def _safe_shares(
    learner: Learner, runs: Dataset, fields: Mapping[str, Weights], race: Race
) -> dict[str, float]:
    """Return the share of the process's peak that is a safe floor, for each field that has one.

    There is none where the mesh tells more of the peak than the parameters do, even in one run.
    """
    table, truth = race.table, packed(runs)
    scored = table.rows([model for blend in fields.values() for model in blend])
    shares = dict.fromkeys(fields if len(scored) >= FEWEST else (), 1.0)
    for fold in race.split.folds.ensemble:
        if not shares:
            break
        process = learner.fit(runs[fold.training] if race.split.whole else runs)
        shapes = process.schema.output_shapes
        peaks = process.run(truth.only(runs.inputs), shapes)
        least = {name: (truth[name] / peaks[name]).min() for name in shares}
        shares = {k: min(share, least[k]) for k, share in shares.items() if least[k] > 1 - WORST}
        for given, _, predicted in table.comparisons(fields, np.intersect1d(fold.held_out, scored)):
            peaks = process.run(given.only(runs.inputs), shapes)
            shares = {
                k: min(v, (_peaks(predicted, k) / peaks[k]).item()) for k, v in shares.items()
            }
    return {name: float(share) for name, share in shares.items()}


def _peak_runs(data: Dataset, names: list[str]) -> Dataset:
    """Return the runs' parameters, and as outputs the peaks of those fields that never vanish."""
    parameters = only_fields(data, [k for k in data.inputs if not data.fields[k].shape])
    peaks = {name: np.hstack([_peaks(batch, name) for batch in blocks(data)]) for name in names}
    peaks = {name: values for name, values in peaks.items() if values.all()}
    fields = parameters.fields | dict.fromkeys(peaks, SCALAR)
    return from_fields(parameters.inputs | peaks, fields, parameters.inputs, parameters)


def _peaks(batch: Batch, name: str) -> Numbers:
    return peaks_of(batch.fields[name], torch.tensor(batch[name])).numpy()
