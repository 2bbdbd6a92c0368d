"""Takes the power laws out of the outputs, so that a network has only their shapes to learn.

A stress that is proportional to force / thickness costs a network most of a few runs. A regression
of logarithms finds that law from a handful.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from oplearn.data.axis import Numbers
from oplearn.data.batch import Batch
from oplearn.data.describe import Shapes
from oplearn.data.field import TENSOR, VECTOR
from oplearn.data.schema import Schema
from oplearn.data.symmetry import negated
from oplearn.nn.tables import constant
from oplearn.operators.operator import Fields, Operator, Wrapper
from oplearn.operators.scaling import Scaling

_LEAST = 1e-3  # of an input's mean. A smaller value, such as zero, counts as that.
_VARIES = 0.1  # the standard deviation of the logarithm of an output's size, at least
_GAPS = 2  # mean gaps between the runs. An input that comes closer to zero may well reach it.


@dataclass(frozen=True)
class Amplitude:
    """The power law by which the size of an output follows the inputs.

    output = level + exp(bias) · Π (input / its mean) ^ power · (the network's answer − level).

    Attributes:
        level: The level of each component, in scaled units.
        powers: The power of each component of some inputs. A field counts by its geometric mean.
    """

    level: list[float]
    bias: float
    powers: dict[str, list[float]]

    def factor(self, inputs: Fields, scalings: Mapping[str, Scaling], like: Tensor) -> Tensor:
        """Return each sample's amplitude, in a shape that multiplies `like`."""
        terms = [
            _logarithms(inputs[name], scalings[name]) @ constant(powers, inputs[name])
            for name, powers in self.powers.items()
        ]
        total = sum(terms[1:], terms[0]) + self.bias
        return total.exp().to(like.dtype).view(-1, *[1] * (like.ndim - 1))


class Amplified(Wrapper):
    """An operator whose outputs are multiplied by their amplitudes."""

    def __init__(
        self, inner: Operator, scalings: Mapping[str, Scaling], amplitudes: Mapping[str, Amplitude]
    ) -> None:
        super().__init__(inner.schema, inner)
        self.scalings, self.amplitudes = scalings, amplitudes

    def forward(self, inputs: Fields, shapes: Shapes) -> Fields:
        return amplified(self.inner(inputs, shapes), inputs, self.scalings, self.amplitudes)

    def predict(self, inputs: Fields, shapes: Shapes) -> Fields:
        return amplified(self.inner.predict(inputs, shapes), inputs, self.scalings, self.amplitudes)

    def fit_all(self, batches: Callable[[], Iterable[Fields]]) -> None:
        self.inner.fit_all(
            lambda: (amplified(one, one, self.scalings, self.amplitudes, -1) for one in batches())
        )


def amplified(
    outputs: Fields,
    inputs: Fields,
    scalings: Mapping[str, Scaling],
    amplitudes: Mapping[str, Amplitude],
    power: int = 1,
) -> Fields:
    """Return the outputs times their amplitudes, or with the power −1 divided by them."""
    results = dict(outputs)
    for name, amplitude in amplitudes.items():
        values = outputs[name]
        level, factor = (
            constant(amplitude.level, values),
            amplitude.factor(inputs, scalings, values),
        )
        if scalings[name].kind == "log":
            scale = constant(scalings[name].scale, values)
            results[name] = values + power * factor.log() / scale.where(scale > 0, torch.inf)
            continue
        active = values == values  # the NaN of inactive nodes must not reach the inputs' slopes
        changed = level + (values.where(active, level) - level) * factor**power
        results[name] = changed.where(active, values)
    return results


def floors_of(operators: Iterable[Operator]) -> dict[str, Numbers]:
    """Return for each component of the inputs in power laws the value from which they hold."""
    floors: dict[str, Numbers] = {}
    for operator in (one for one in operators if isinstance(one, Amplified)):
        for name, powers in (
            pair for law in operator.amplitudes.values() for pair in law.powers.items()
        ):
            floor = np.where(powers, _LEAST * np.array(operator.scalings[name].shift), -np.inf)
            floors[name] = np.maximum(floor, floors.get(name, -np.inf))
    return floors


def learn_amplitudes(
    schema: Schema, scalings: Mapping[str, Scaling], samples: Fields, unexplained: float
) -> dict[str, Amplitude]:
    """Return the power law of each output whose size follows one in these scaled samples.

    It may leave the share `unexplained` of the variance of the size's logarithm.
    """
    names = [name for name in schema.inputs if _is_positive(schema, name, scalings, samples)]
    if not names or schema.history:
        return {}
    logarithms = [_logarithms(samples[name].double(), scalings[name]).numpy() for name in names]
    X, cuts = np.hstack(logarithms), np.cumsum([part.shape[1] for part in logarithms])[:-1]
    batch, laws = Batch({k: v.double().numpy() for k, v in samples.items()}, schema.fields), {}
    for name, field in schema.outputs.items():
        shift, scale = np.array([scalings[name].shift, scalings[name].scale])
        if not scale.any():
            continue
        values = np.nan_to_num(batch[name]).reshape(len(X), -1, field.components)
        shares = batch.shares(name).reshape(values.shape) * field.components
        zero, logged = -shift / np.where(scale > 0, scale, np.inf), scalings[name].kind == "log"
        if logged:
            values, scale, zero = np.exp(values * scale), np.exp(shift - shift.max()), 0 * zero
        level, sizes = zero, partial(_sizes, values, shares, scale)
        signed = field.kind in (VECTOR, TENSOR) or name in negated(schema.symmetries)
        left, powers = _power_law(X, sizes(zero))
        if field.shape and not (logged or signed):
            means = (shares * values).sum(1)
            rough = _power_law(X, sizes(means[:, None]))[1]
            other = _level(means, np.exp((X - X.mean(0)) @ rough))
            if (law := _power_law(X, sizes(other)))[0] < left / 2:
                level, (left, powers) = other, law
        if not left < unexplained:
            continue
        bias = -float((X @ powers).mean())
        parts = (part.tolist() for part in np.split(powers, cuts))
        laws[name] = Amplitude(level.tolist(), bias, dict(zip(names, parts, strict=True)))
    return laws


def _is_positive(
    schema: Schema, name: str, scalings: Mapping[str, Scaling], samples: Fields
) -> bool:
    """Tell whether an input is a positive scalar, or a log-scaled field on a grid."""
    field, scaling = schema.inputs[name], scalings[name]
    if field.is_geometry or field.frames or not any(scaling.scale):
        return False
    if field.shape:
        return scaling.kind == "log" and bool(field.axes)
    if scaling.kind == "log":
        return True
    low, high = scaling.decode(samples[name]).aminmax(dim=0)
    return clear_of_zero(low, high, len(samples[name]))


def clear_of_zero(low: Any, high: Any, runs: int) -> bool:
    """Tell whether a scalar with this range in so many runs can be trusted to stay positive."""
    return bool((low > _GAPS * (high - low) / runs).all())


def _logarithms(scaled: Tensor, scaling: Scaling) -> Tensor:
    """Return the logarithm of an input over its usual value, as (samples, components)."""
    shift, scale = constant(scaling.shift, scaled), constant(scaling.scale, scaled)
    if scaling.kind != "log":
        return (1 + scaled * scale / shift).clamp(min=_LEAST).log()
    nodes = scaled.reshape(scaled.shape[0], -1, scaled.shape[-1])
    active = nodes == nodes
    return scale * nodes.where(active, 0.0).sum(1) / active.sum(1).clamp(min=1)


def _sizes(values: Numbers, shares: Numbers, scale: Numbers, level: Numbers) -> Numbers:
    """Return the root mean square of each sample about a level, in some physical unit."""
    return np.sqrt((shares * ((values - level) * scale / scale.max()) ** 2).sum((1, 2)))


def _power_law(X: Numbers, sizes: Numbers) -> tuple[float, Numbers]:
    """Fit a power law, and return the share of variance that it leaves, and its slopes.

    The variance is that of log(sizes), and the errors are those of leave-one-out.
    """
    if len(X) < 2 * X.shape[1] + 4 or not (sizes > _LEAST * np.median(sizes)).all():
        return np.inf, np.zeros(X.shape[1])
    X, y = X - X.mean(0), np.log(sizes) - np.log(sizes).mean()
    inverse = np.linalg.pinv(X, 1e-3)
    leverage = (X * inverse.T).sum(1) + 1 / len(X)
    errors = (y - X @ (inverse @ y)) / np.maximum(1 - leverage, 1e-9)
    return np.square(errors).mean() / y.var() if y.std() > _VARIES else np.inf, inverse @ y


def _level(means: Numbers, factors: Numbers) -> Numbers:
    """Return the value that a field tends to as its amplitude vanishes, such as 293 K."""
    X = np.column_stack([1 / factors, np.ones(len(factors))])
    return np.linalg.lstsq(X, means / factors[:, None], rcond=None)[0][0]
