"""A model's outputs, which know their own axes and times, so that they are saved rightly."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from oplearn.base.errors import OplearnError
from oplearn.data.field import Field
from oplearn.data.labels import DROPPED
from oplearn.data.ragged import Ragged
from oplearn.data.times import Times
from oplearn.data.values import Values


class Predicted(dict[str, Any]):
    """A model's output arrays by name, with their descriptions and times.

    Attributes:
        fields: The description of each array that lies on its field's own nodes.
        times: The times of their frames, where they are known.
    """

    def __init__(
        self,
        arrays: Any = (),
        fields: Mapping[str, Field] | None = None,
        times: Times | None = None,
    ) -> None:
        super().__init__(arrays)
        self.fields, self.times, self._arrays = dict(fields or {}), times or {}, dict(self)

    def stored_like(
        self, name: str, values: Values, others: Mapping[str, Field]
    ) -> tuple[Values, Field]:
        """Return an output with its axes in the order of a data set's, and its description."""
        ours = self.fields[name].on_array(name, values.shape)
        theirs = _counterpart(name, ours, others)
        if _order(ours) == _order(theirs):
            return values, theirs.on_array(name, values.shape)
        if self[name] is not self._arrays[name]:
            raise OplearnError(
                f"The prediction of {name!r} had the axes '{ours.labels}', unlike the data set's "
                f"'{theirs.labels}', and has been replaced since. Give the outputs in a plain "
                "dict, with their axes in the data set's order."
            )
        source, target = (replace(field, flipped=()) for field in (ours, theirs))
        if isinstance(values, Ragged):
            return Ragged(target.unpack(source.pack(one[None]))[0] for one in values), theirs
        return target.unpack(source.pack(values)), theirs


def _counterpart(name: str, ours: Field, others: Mapping[str, Field]) -> Field:
    """Return the data set's field of that name, or else `ours` in another's order of axes."""
    namesake = others.get(name)
    if namesake and (namesake.packed_labels, namesake.components) == (
        ours.packed_labels,
        ours.components,
    ):
        return namesake.with_shape(ours.shape)
    space = ours.space.labels
    other = next((field for field in others.values() if field.space.labels == space), ours)
    order = (label for label in other.layout if label in space)
    return replace(ours, layout=tuple(next(order) if k in space else k for k in ours.layout))


def _order(field: Field) -> list[str]:
    return [label for label in field.layout if label != DROPPED]
