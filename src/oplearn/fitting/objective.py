"""The training loss: each output's physical relative error, brought to order one."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from oplearn.data.batch import Batch
from oplearn.data.schema import shapes_of
from oplearn.operators.operator import Fields
from oplearn.operators.scaling import Scaling
from oplearn.surrogate.engine import Engine
from oplearn.training.losses import norms, of_differences

SMALLEST = 0.05  # of a typical sample's size. A smaller one must not take over the gradient.
GENTLEST = 0.3  # of a typical variation across the domain


class Objective:
    """The training loss of a batch: the mean of the losses of its outputs."""

    def __init__(self, engine: Engine, derivative_weight: float, cell_power: float = 1) -> None:
        self._schema, self._derivative_weight = engine.schema, derivative_weight
        self._cell_power = cell_power
        self._losses = {
            k: _FieldLoss(engine.scalings[k], engine.device) for k in engine.schema.outputs
        }
        self._fields = schema = engine.schema.fields
        # Most fields lie on an even grid, where weights would only slow the step down.
        self._weighted = {
            name
            for name, field in engine.schema.outputs.items()
            if name in engine.schema.geometry.masks
            or not field.space.even
            or (field.space.shape and any(other.is_geometry for other in schema.values()))
            or (field.frames and not field.frames.stepped)
        }

    def __call__(self, operator: Callable[..., Fields], batch: Fields) -> Tensor:
        """Return each sample's loss."""
        given, truths = self._schema.split(Batch(batch, self._fields))
        predicted, terms = operator(dict(given), shapes_of(truths)), []
        for name, loss in self._losses.items():
            error, truth, weights = predicted[name] - truths[name], truths[name], None
            if name in self._weighted:
                weights = truths.weights(name)
                if self._cell_power != 1:
                    weights = (weights**self._cell_power).where(weights > 0, 0.0)
                error, truth = (values.where(weights > 0, 0.0) for values in (error, truth))
            # Points have no neighbours to take differences with.
            share = 0 if self._fields[name].on_points else self._derivative_weight
            terms.append(loss(error, truth, share, weights))
        return torch.stack(terms).mean(0)


class _FieldLoss:
    """The loss of one output field.

    It is ‖physical error‖ / ‖physical truth‖, times the field's typical size over its variation.

    The factor lets a head of 100 ± 1 count as much as a flux of ±1e-7.
    """

    def __init__(self, scaling: Scaling, device: torch.device) -> None:
        self._log = scaling.kind == "log"
        shift, scale = np.array([scaling.shift, scaling.scale])
        size = 1.0 if self._log else _root_mean_square(np.hypot(shift, scale))
        weights = scale > 0 if self._log else scale / _root_mean_square(scale)
        constants = np.array([weights, scale / size, shift / size])
        self._weights, self._scale, self._shift = torch.tensor(constants).float().to(device)

    def __call__(
        self,
        error: Tensor,
        truth: Tensor,
        derivative_weight: float = 0,
        weights: Tensor | None = None,
    ) -> Tensor:
        error, physical = error * self._weights, truth * self._scale + self._shift
        differences = (
            of_differences(error, truth * self._weights, GENTLEST, weights)
            if derivative_weight
            else 0
        )
        weighed: Callable[[Tensor], Tensor] = torch.positive
        if weights is not None:
            weighed = (
                (weights / weights.mean(list(range(1, weights.ndim)), keepdim=True)).sqrt().mul
            )
        error = weighed(error)
        if self._log:
            # Half for the peaks, which decide the physical error, and half for all the decades.
            peaks = physical.flatten(1).softmax(1).view(truth.shape)
            loss = (norms(error * peaks) / norms(weighed(peaks)) + norms(error)) / 2
        else:
            size = norms(weighed(physical))
            loss = norms(error) / size.clamp(min=SMALLEST).where(size > 1e-5, 1.0)
        return loss + derivative_weight * differences if derivative_weight else loss


def _root_mean_square(values: np.ndarray) -> float:
    return float(np.hypot.reduce(values) / len(values) ** 0.5) or 1.0
