"""Limits on a field's extremes. A model rounds off peaks, so they count with its error of those."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from oplearn.base.errors import OplearnError
from oplearn.data.field import Field
from oplearn.surrogate.engine import Engine

WORST = 0.1  # of a field's range: the error of a peak beyond which no limit on it is judged

Tensors = Mapping[str, Tensor]


class Peaks:
    """Knows how far off the extremes of each output field were on held-out runs."""

    def __init__(self, engine: Engine) -> None:
        record = engine.record
        stated = record.get("peak_error", {})
        self._errors = stated.get("validation") or stated.get(record.get("scored_on"), {})
        self._shares = record.get("extreme_errors", {})
        self._fields = {
            name: field
            for name, field in engine.schema.outputs.items()
            if field.shape and self._errors.get(name)
        }

    def sharpened(self, fields: Tensors) -> dict[str, Tensor]:
        """Return the output fields of one design with their extremes further out by that error."""
        return {
            name: _sharpened(fields[name], field, *self._offsets(name, fields[name]))
            for name, field in self._fields.items()
            if name in fields
        }

    def check(self, least: Callable[[Tensors], float], fields: Tensors) -> None:
        """Refuse a constraint, whose `least` value rests on a peak that the model cannot give."""
        for name in self._fields.keys() & fields.keys():
            values = fields[name]
            for end, offset in enumerate(self._offsets(name, values)):
                if offset <= WORST * _range(values):
                    continue
                sharpened = _sharpened(values, self._fields[name], offset * (1 - end), offset * end)
                by_peak, by_all = (
                    abs(least({**fields, name: changed}) - least(fields))
                    for changed in (sharpened, values + offset)
                )
                if by_peak > by_all / 2 and by_peak > 0:
                    raise OplearnError(
                        f"The peaks of {name!r} were off by {offset / _range(values):.0%} of its "
                        "range on held-out runs, so the model cannot judge a limit on them; "
                        f"{WORST:.0%} is allowed. Fit the peak as a scalar output and limit that, "
                        "or add runs."
                    )

    def _offsets(self, name: str, values: Tensor) -> list[float]:
        """Return the errors of the least and greatest value. Older files have one for both."""
        if name in self._shares:
            return [share * _range(values) for share in self._shares[name]]
        return [self._errors[name]] * 2


def _range(values: Tensor) -> float:
    active = values.detach()[~values.isnan()]
    return float(active.max() - active.min()) or torch.finfo(values.dtype).tiny


def _sharpened(values: Tensor, field: Field, down: float, up: float) -> Tensor:
    """Return the field with its least values lowered, and its greatest raised, by so much."""
    packed = field.pack(values)
    nodes = packed.detach().reshape(-1, field.components)
    highest = nodes == nodes.nan_to_num(-torch.inf).amax(0)
    lowest = nodes == nodes.nan_to_num(torch.inf).amin(0)
    outward = up * highest.double() - down * lowest.double()
    lengths = nodes.nan_to_num().norm(dim=1, keepdim=True)
    if field.components > 1 and lengths.max() > 0:  # The longest vector is a peak too.
        longer = max(up, down) * nodes.nan_to_num() / lengths.max()
        outward = outward.where(lengths < lengths.max(), longer)
    return field.unpack(packed + outward.view(packed.shape))
