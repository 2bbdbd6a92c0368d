"""The errors that an inversion has to allow for (Kaipio and Somersalo's approximation errors)."""

from typing import Any

import torch
from torch import Tensor

from oplearn.data.dataset import Dataset, packed, spread
from oplearn.data.field import Field
from oplearn.data.schema import shapes_of
from oplearn.nn.precision import matmul_precision
from oplearn.operators.operator import Fields
from oplearn.operators.scaling import encode
from oplearn.surrogate.engine import Engine
from oplearn.trust.modes import Modes

MEASURED = (64, 2**20)  # samples and values
_SEPARATE = 4  # inputs whose effects are kept apart. Each adds to the file for every output.


@torch.no_grad()
def model_errors(engine: Engine, data: Dataset) -> dict[str, Any]:
    """Samples of each output's error, in scaled units.

    Under "own" is the surrogate's error. Under "detail" is the size of what each input's prior
    cannot express. Under "priors", for the few input fields with most detail, is how much the
    outputs change when it is cut off. Under "other priors" is that for all other fields together.
    """
    schema, size = engine.schema, engine.batch_size(data)
    if schema.scattered or schema.history:
        return {}
    given, truth = schema.split(encode(packed(spread(data, *MEASURED)), engine.scalings))

    def run(inputs: Fields) -> Fields:
        found = []
        for parts in zip(*(values.split(size) for values in inputs.values()), strict=True):
            batch = {k: part.to(engine.device) for k, part in zip(inputs, parts, strict=True)}
            with matmul_precision(engine.device):
                found.append(engine.operator(batch, shapes_of(truth)))
        return {name: torch.cat([some[name] for some in found]).cpu() for name in truth}

    def differences(first: Fields, second: Fields) -> dict[str, Any]:
        return {k: _described(field, first[k] - second[k]) for k, field in schema.outputs.items()}

    predicted, smooth, detail = run(given), {}, {}
    for name, field in schema.inputs.items():
        detail[name] = torch.zeros(field.components)
        if field.axes:
            basis, prior = Modes(field), engine.summary.priors[name]
            z = prior.scores(basis.analyse(given[name]).flatten(1))
            smooth[name] = prior.values(z, basis, given[name].shape[1:-1])
            detail[name] = _size(given[name] - smooth[name])

    def effect(names: list[str]) -> dict[str, Any]:
        return differences(predicted, run(given | {name: smooth[name] for name in names}))

    ranked = sorted(smooth, key=lambda name: -float(detail[name].norm()))
    errors = {"own": differences(truth, predicted), "detail": detail}
    errors["priors"] = {name: effect([name]) for name in ranked[:_SEPARATE]}
    if others := ranked[_SEPARATE:]:
        errors["other priors"] = effect(others)
    return errors


def _described(field: Field, error: Tensor) -> dict[str, Tensor]:
    """Each sample's low "modes", and the "rest" as one size."""
    basis, error = Modes(field), error.nan_to_num(0, 0, 0)
    modes = basis.analyse(error)
    rest = error - basis.synthesise(modes, error.shape[1:-1])
    return {"modes": modes.flatten(1), "rest": _size(rest)}


def _size(values: Tensor) -> Tensor:
    """The root mean square of each component."""
    return values.square().flatten(0, -2).mean(0).sqrt()
