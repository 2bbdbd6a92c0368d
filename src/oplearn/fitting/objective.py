"""The training loss: each output's physical relative error, brought to order one."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from oplearn.data.points import WEIGHTS
from oplearn.data.schema import shapes_of
from oplearn.operators.operator import Fields
from oplearn.operators.scaling import Scaling
from oplearn.surrogate.engine import Engine
from oplearn.training.losses import norms, of_differences

SMALLEST = 0.05  # of a typical sample's size. A smaller one must not take over the gradient.
GENTLEST = 0.3  # of a typical variation across the domain


class Objective:
    def __init__(self, engine: Engine, derivative_weight: float) -> None:
        self._schema, self._derivative_weight = engine.schema, derivative_weight
        self._losses = {
            k: _FieldLoss(engine.scalings[k], engine.device) for k in engine.schema.outputs
        }

    def __call__(self, operator: Callable[..., Fields], batch: Fields) -> Tensor:
        """Each sample's loss."""
        given, truth = self._schema.split(batch)
        predicted, terms = operator(given, shapes_of(truth)), []
        for name, loss in self._losses.items():
            error = predicted[name] - truth[name]
            if self._schema.outputs[name].scattered:  # they have weights, and no neighbours
                roots = (given[WEIGHTS] / given[WEIGHTS].mean(1, keepdim=True)).sqrt()
                terms.append(loss(error, truth[name], roots=roots))
            else:
                terms.append(loss(error, truth[name], self._derivative_weight))
        return torch.stack(terms).mean(0)


class _FieldLoss:
    """‖physical error‖ / ‖physical truth‖, times the field's typical size over its variation.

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
        roots: Tensor | None = None,
    ) -> Tensor:
        error, physical = error * self._weights, truth * self._scale + self._shift
        weighed = (lambda values: values) if roots is None else roots.mul
        error = weighed(error)
        if self._log:
            # Half for the peaks, which decide the physical error, and half for all the decades.
            peaks = physical.flatten(1).softmax(1).view(truth.shape)
            loss = (norms(error * peaks) / norms(weighed(peaks)) + norms(error)) / 2
        else:
            size = norms(weighed(physical))
            loss = norms(error) / size.clamp(min=SMALLEST).where(size > 1e-5, 1.0)
        if derivative_weight:
            loss = loss + derivative_weight * of_differences(error, truth * self._weights, GENTLEST)
        return loss


def _root_mean_square(values: np.ndarray) -> float:
    return float(np.hypot.reduce(values) / len(values) ** 0.5) or 1.0
