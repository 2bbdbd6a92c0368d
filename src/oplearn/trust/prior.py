"""What an input's training samples look like, as a Gaussian over its low modes."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from oplearn.trust.modes import Modes

COMPONENTS = 64
FAINTEST = 0.003  # of the first component's deviation


@dataclass(frozen=True)
class Prior:
    """A Gaussian over the low modes of an input.

    modes = mean + Σ z_k deviations_k directions_k, with z_k standard normal, in scaled units.

    Attributes:
        ends: The least and the greatest value of each of the field's components.
    """

    mean: Tensor
    directions: Tensor
    deviations: Tensor
    ends: Tensor

    @classmethod
    def learn(cls, modes: Tensor, ends: Tensor) -> Self:
        """Return the prior from the principal components of `modes`, a row for each sample."""
        mean = modes.double().mean(0).to(modes)  # or its rounding would pass for a component
        _, singular, directions = torch.linalg.svd(modes - mean, full_matrices=False)
        count = min(COMPONENTS, int((singular > FAINTEST * singular[0] + 1e-6).sum()))
        return cls(mean, directions[:count], singular[:count] / len(modes) ** 0.5, ends)

    def scores(self, modes: Tensor) -> Tensor:
        """Return the standard normal scores z of these modes."""
        return (modes - self.mean) @ self.directions.T / self.deviations

    def modes(self, z: Tensor) -> Tensor:
        return self.mean + (z * self.deviations) @ self.directions

    def values(self, z: Tensor, basis: Modes, shape: tuple[int, ...]) -> Tensor:
        """Return the input's values for these scores.

        A field, but not a scalar, stays in the range of training.
        """
        values = basis.synthesise(self.modes(z), shape)
        return values.clamp(*self.ends) if shape else values
