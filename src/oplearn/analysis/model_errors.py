"""The errors that an inversion has to allow for (Kaipio and Somersalo's approximation errors)."""

from typing import Any

import torch
from torch import Tensor

from oplearn.data.batch import Batch, filled
from oplearn.data.dataset import Dataset, packed, spread
from oplearn.data.field import Field
from oplearn.data.schema import shapes_of
from oplearn.data.transfer import leaves_grid, to_model_frames, to_model_nodes
from oplearn.operators.adapter import folded
from oplearn.operators.operator import Fields
from oplearn.operators.scaling import encode
from oplearn.surrogate.engine import Engine
from oplearn.trust.modes import Modes

MEASURED = (64, 2**20)  # samples and values
_SEPARATE = 4  # inputs whose effects are kept apart. Each adds to the file for every output.


@torch.no_grad()
def model_errors(engine: Engine, data: Dataset, held_out: Engine) -> dict[str, Any]:
    """Return samples of each output's error, in scaled units.

    Under "own" is the surrogate's error, as `held_out` makes it without having seen `data`. Under
    "detail" is the size of what each input's prior cannot express. Under "priors", for the few
    input fields with most detail, is how much the outputs change when it is cut off. Under
    "other priors" is that for all other fields together.
    """
    schema, size = engine.schema, engine.batch_size(data)
    if schema.history or not schema.has_nodes_of(data):
        return {}
    data = spread(data, *MEASURED)
    given, truth = _on_model(engine, packed(data))
    unseen = _on_model(engine, _predicted(held_out, data))[1]

    def run(inputs: Fields) -> Fields:
        outputs = []
        for parts in zip(*(values.split(size) for values in inputs.values()), strict=True):
            batch = dict(zip(inputs, parts, strict=True))
            outputs.append(engine.scaled_pass(batch, shapes_of(truth)))
        return {name: torch.cat([some[name] for some in outputs]) for name in truth}

    def differences(first: Fields, second: Fields) -> dict[str, Any]:
        return {k: _described(field, first[k] - second[k]) for k, field in schema.outputs.items()}

    smooth, detail = {}, {}
    for name, field in schema.inputs.items():
        detail[name] = torch.zeros(field.components)
        if (
            field.shape
            and name in engine.summary.priors
            and not (field.is_geometry or field.frames)
        ):
            basis, prior = Modes(field), engine.summary.priors[name]
            z = prior.scores(
                basis.analyse(torch.from_numpy(filled(given[name].numpy()))).flatten(1)
            )
            values = prior.values(z, basis, given[name].shape[1:-1])
            smooth[name] = values.masked_fill(given[name].isnan(), torch.nan)
            detail[name] = _size(given[name] - smooth[name])

    predicted = run(given) if smooth else {}

    def effect(names: list[str]) -> dict[str, Any]:
        return differences(predicted, run(given | {name: smooth[name] for name in names}))

    ranked = sorted(smooth, key=lambda name: -float(detail[name].norm()))
    errors = {"own": differences(truth, unseen), "detail": detail}
    errors["priors"] = {name: effect([name]) for name in ranked[:_SEPARATE]}
    if others := ranked[_SEPARATE:]:
        errors["other priors"] = effect(others)
    return errors


def _predicted(engine: Engine, data: Dataset) -> Batch:
    """Return the samples with the engine's predictions in place of their outputs."""
    batch = packed(data)
    outputs = {name: batch[name].copy() for name in engine.schema.outputs}
    for _, truth, predicted in engine.comparisons(data):
        for name, values in predicted.items():
            outputs[name][list(truth.rows), *map(slice, values.shape[1:])] = values
    return batch.holding({**batch, **outputs})


def _on_model(engine: Engine, batch: Batch) -> list[Fields]:
    """Return the scaled inputs and outputs, on the model's nodes and frames."""
    schema = engine.schema
    batch = to_model_nodes(schema, batch) if leaves_grid(schema, batch.fields) else batch
    return [encode(side, engine.scalings) for side in schema.split(to_model_frames(schema, batch))]


def _described(field: Field, error: Tensor) -> dict[str, Tensor]:
    """Return each sample's low "modes", and the "rest" as one size. Frames count as components."""
    if field.frames:
        error = torch.nn.functional.pad(
            error, (0, 0, 0, field.frame_count - error.shape[-2]), value=torch.nan
        )
    error = torch.from_numpy(filled(error.numpy())).nan_to_num(0, 0, 0)
    if field.frames:
        field, error = folded(field, field.frame_count), error.flatten(-2)
    basis = Modes(field)
    modes = basis.analyse(error)
    rest = error - basis.synthesise(modes, error.shape[1:-1])
    return {"modes": modes.flatten(1), "rest": _size(rest)}


def _size(values: Tensor) -> Tensor:
    """Return the root mean square of each component."""
    return values.square().flatten(0, -2).nanmean(0).sqrt()
