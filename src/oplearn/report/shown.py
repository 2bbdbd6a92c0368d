"""The one number at each node that a picture shows of a field."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm, Normalize

from oplearn.data.axis import Numbers
from oplearn.data.compare import is_round_off
from oplearn.data.field import TENSOR, VECTOR, Field

_WIDE = 30  # the ratio of a field's 95th to its 5th percentile, from which colours are logarithmic


@dataclass(frozen=True)
class Shown:
    """A component of a field. With None, it is a vector's length or a tensor's von Mises value."""

    name: str
    field: Field
    component: int | None

    @property
    def title(self) -> str:
        """Return the component's name, without a unit."""
        name, field = self.name, self.field
        if self.component is None:
            return f"|{name}|" if field.kind == VECTOR else f"von Mises of {name}"
        if field.component_labels:
            return f"{name} {field.component_labels[self.component]}"
        return name if field.components == 1 else f"{name}[{self.component}]"

    @property
    def label(self) -> str:
        return with_unit(self.title, self.field.unit)

    def of(self, packed: Numbers) -> Numbers:
        """Return its values, from those with the components last."""
        if self.component is not None:
            return packed[..., self.component]
        if self.field.kind == VECTOR:
            return np.linalg.norm(packed, axis=-1)
        packed = self.field.as_tensor(packed)
        if packed.shape[-1] == 9:
            packed = (packed[..., [0, 4, 8, 1, 5, 2]] + packed[..., [0, 4, 8, 3, 7, 6]]) / 2
        normal = packed[..., :3] - packed[..., :3].mean(-1, keepdims=True)
        return np.sqrt(1.5 * np.square(normal).sum(-1) + 3 * np.square(packed[..., 3:]).sum(-1))

    def most_of(self, sizes: Numbers) -> Numbers:
        """Return a bound on its value, for components that have these sizes and any signs."""
        if self.field.kind == VECTOR:
            return self.of(sizes)
        # A deviator is no larger than its tensor. Of six components, each shear counts twice.
        counts = [1, 1, 1, 2, 2, 2] if sizes.shape[-1] == 6 else np.ones(9)
        return np.sqrt(1.5 * np.square(self.field.as_tensor(sizes)) @ counts)


def components_of(name: str, field: Field) -> list[Shown]:
    return [Shown(name, field, index) for index in range(field.components)]


def usually_shown(name: str, field: Field, varied: Any) -> list[Shown]:
    """Return the size of a vector or a tensor, or else the components for which `varied` holds."""
    if field.kind in (VECTOR, TENSOR):
        return [Shown(name, field, None)]
    components = components_of(name, field)
    return [one for one, wanted in zip(components, varied, strict=True) if wanted] or components[:1]


def shown_in(name: str, field: Field, packed: Numbers) -> list[Shown]:
    """Return what is shown of these values. A component of zeros or of round-off is left out."""
    rows = np.nan_to_num(packed).reshape(-1, field.components)
    return usually_shown(name, field, rows.any(0) & ~is_round_off(rows.min(0), rows.max(0)))


def peak_of(field: Field, packed: Numbers) -> float:
    """Return the largest size of a vector or a tensor, or else the value farthest from zero."""
    values = Shown("", field, None).of(packed) if field.kind in (VECTOR, TENSOR) else packed
    return float(values.flat[np.nan_to_num(np.abs(values), nan=-1).argmax()])


def dips(values: Numbers) -> bool:
    """Tell whether a positive field dips more sharply than it peaks, as at a well.

    One that falls nearly to zero does not dip. That is what a speed does at any wall.
    """
    if not (finite := values[np.isfinite(values)]).size:
        return False
    least, low, high, greatest = np.quantile(finite, [0, 0.1, 0.9, 1])
    return bool(least > greatest / 10 > 0 and low - least > 2 * (greatest - high))


def with_unit(text: str, unit: str) -> str:
    return f"{text} ({unit})" if unit else text


def scale_of(values: Numbers, logarithmic: bool = False) -> Normalize:
    """Return the scale of a colour bar.

    Logarithms flatten a hot spot, so they serve only where the bulk of the values spans decades.
    """
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
    if low == high:
        margin = 0.1 * abs(low) or 1.0
        return Normalize(low - margin, high + margin)
    if logarithmic and low > 0 and np.quantile(finite, 0.95) > _WIDE * np.quantile(finite, 0.05):
        return LogNorm(np.quantile(finite, 0.01, method="lower"), high)
    return Normalize(low, high)
