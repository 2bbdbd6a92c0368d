"""Limits on a field's extremes. A model rounds off peaks, so they count with its error of those."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from oplearn.base.errors import OplearnError
from oplearn.data.field import Field
from oplearn.surrogate.engine import Engine

WORST = 0.1  # relative error of a peak, beyond which no limit on it is judged

Tensors = Mapping[str, Tensor]


class Peaks:
    """Knows how far off the peak of each output field was on held-out runs."""

    def __init__(self, engine: Engine) -> None:
        record = engine.record
        stated = record.get("peak_error", {})
        self._errors = stated.get("validation") or stated.get(record.get("scored_on"), {})
        self._sizes = record.get("peak_size", {})
        self._fields = {
            name: field
            for name, field in engine.schema.outputs.items()
            if field.shape and self._errors.get(name)
        }

    def sharpened(self, fields: Tensors) -> dict[str, Tensor]:
        """Return the output fields of one design with their extremes further out by that error."""
        return {
            name: _sharpened(fields[name], field, self._share(name, fields))
            for name, field in self._fields.items()
            if name in fields
        }

    def check(self, least: Callable[[Tensors], float], fields: Tensors) -> None:
        """Refuse a constraint, whose `least` value rests on a peak that the model cannot give."""
        for name, sharpened in self.sharpened(fields).items():
            if (share := self._share(name, fields)) <= WORST:
                continue
            by_peak, by_all = (
                abs(least({**fields, name: values}) - least(fields))
                for values in (sharpened, (1 + share) * fields[name])
            )
            if by_peak > by_all / 2 > 0:
                raise OplearnError(
                    f"The peaks of {name!r} were {share:.0%} off on held-out runs, so the model "
                    f"cannot judge a limit on them; {WORST:.0%} is allowed. Fit the peak as a "
                    "scalar output and limit that, or add runs."
                )

    def _share(self, name: str, fields: Tensors) -> float:
        """Return the relative error. If the file lacks the usual peak, this one stands in."""
        size = self._sizes.get(name) or float(fields[name].detach().nan_to_num().abs().max())
        return float(self._errors[name] / size) if size else 0.0


def _sharpened(values: Tensor, field: Field, share: float) -> Tensor:
    packed = field.pack(values)
    nodes = packed.detach().reshape(-1, field.components)
    highest = nodes == nodes.nan_to_num(-torch.inf).amax(0)
    lowest = nodes == nodes.nan_to_num(torch.inf).amin(0)
    outward = (highest.double() - lowest.double()) * nodes.nan_to_num().sign()
    lengths = nodes.nan_to_num().norm(dim=1, keepdim=True)
    outward = outward.where(lengths < lengths.max(), 1.0)
    return field.unpack(packed * (1 + share * outward.view(packed.shape)))
