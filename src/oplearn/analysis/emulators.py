"""Small Gaussian processes from a design's parameters to one number, which guide the next runs.

Unlike a model, they tell their own variance, whatever gave the numbers. Designs are the rows of a
table, with a column for each parameter and for each category.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from scipy.special import log_ndtr
from torch import Tensor

from oplearn.analysis.variance import Process
from oplearn.data.axis import Numbers
from oplearn.data.geometry import Flags
from oplearn.data.regression import principal_components
from oplearn.nn.gp import SETTINGS, covariance
from oplearn.nn.gp_fitting import Features, Kernel, choose_kernels, leave_one_out

_STEPS = 40  # of each search for a kernel
_MODES = 4  # of a field


@dataclass(frozen=True, eq=False)
class Standard:
    """Gives each column a deviation of about one, after taking the logarithms of some."""

    logs: Flags
    middle: Numbers
    spread: Numbers

    @classmethod
    def of(cls, table: Numbers, *, logs: bool) -> Self:
        logged = (table.min(0) > 0) & logs
        warped = np.log(table, out=table.copy(), where=logged)
        spans = np.ptp(warped, axis=0)
        return cls(logged, warped.min(0) + spans / 2, np.where(spans > 0, spans / 12**0.5, np.inf))

    def __call__(self, table: Numbers) -> Tensor:
        warped = np.log(table.clip(1e-300), out=table.copy(), where=self.logs)
        return torch.from_numpy((warped - self.middle) / self.spread)


@dataclass(frozen=True, eq=False)
class Standardiser:
    """Standardises values, perhaps after the logarithm of their distance from a pole.

    Attributes:
        side: 1 if the values lie above the pole, −1 if below, and 0 without one.
    """

    pole: float = 0.0
    side: int = 0
    mean: float = 0.0
    deviation: float = 1.0

    def fitted(self, values: Numbers) -> Self:
        warped = self(values)
        return replace(self, mean=float(warped.mean()), deviation=float(warped.std()) or 1.0)

    def __call__(self, values: Numbers) -> Numbers:
        if self.side:
            values = self.side * np.log((self.side * (values - self.pole)).clip(1e-300))
        return (values - self.mean) / self.deviation

    def log_slopes(self, values: Numbers) -> Numbers:
        return -np.log(self.deviation * np.where(self.side, np.abs(values - self.pole), 1))


@dataclass(frozen=True, eq=False)
class Emulator:
    """A process of the warped values `y` at the standardised designs `x`.

    Attributes:
        amplitude: The variance for which the kernel's value of one stands.
        error: The root mean square of its leave-one-out errors, over the deviation of the values.
    """

    standard: Standard
    warp: Standardiser
    kernel: Kernel
    x: Tensor
    y: Tensor
    amplitude: float
    error: float

    def covariance(self, x: Tensor, y: Tensor) -> Tensor:
        settings = dict(zip(SETTINGS, self.kernel.settings, strict=True))
        return covariance(self.kernel.name, settings, x, y)

    def predict(self, designs: Numbers) -> tuple[Numbers, Numbers]:
        """Return the mean and the deviation of the warped value at each design."""
        x = self.standard(designs)
        whitened = self._whitening @ self.covariance(self.x, x)
        prior = torch.cat([self.covariance(some, some).diagonal() for some in x.split(128)])
        variance = self.amplitude * (prior - whitened.square().sum(0)).clamp(min=1e-14)
        return (self._whitening @ self.y @ whitened).numpy(), variance.sqrt().numpy()

    def log_chance(self, designs: Numbers) -> Numbers:
        """Return the logarithm of the probability that the value is zero or more."""
        mean, deviation = self.predict(designs)
        return log_ndtr((mean - self.warp(np.zeros(1))) / deviation)

    def believing(self, designs: Numbers) -> Self:
        """Return the process that has seen its own predictions at these designs too."""
        x, y = self.standard(designs), torch.from_numpy(self.predict(designs)[0])
        return replace(self, x=torch.cat([self.x, x]), y=torch.cat([self.y, y]))

    def process(self, designs: Numbers, share: float) -> Process:
        """Return it at these designs, for a choice among them. It counts by that share."""
        noise, weight = float(self.kernel.noise), share * self.amplitude
        return Process(self.covariance, self.x, self.standard(designs), noise, weight)

    @cached_property
    def _whitening(self) -> Tensor:
        values, vectors = torch.linalg.eigh(self.kernel.matrix(self.x))
        return (vectors / values.clamp(min=1e-14 * float(values[-1])).sqrt()).T


def emulator_of(runs: Numbers, values: Numbers, span: Numbers, pole: float = np.nan) -> Emulator:
    """Return the process that predicts left-out runs best: a plain one, or one of logarithms.

    Args:
        span: Designs that reach as far as any of which it will be asked.
        pole: A value that a power law would never cross, such as zero for a mass.
    """
    sides = np.unique(np.sign(values - pole))
    warps = [Standardiser(pole, int(sides[0]))] if len(sides) == 1 and abs(sides[0]) == 1 else []
    options = [(False, Standardiser()), *((logs, warp) for warp in warps for logs in (False, True))]
    columns, scored = list(range(runs.shape[1])), []
    features = Features(columns, columns, [True] * len(columns))
    for logs, warp in options:
        standard, warp = Standard.of(np.vstack([runs, span]), logs=logs), warp.fitted(values)
        x, y = standard(runs), torch.from_numpy(warp(values))
        (kernel,) = choose_kernels(x, y[:, None], features, _STEPS)
        errors, variances = (one.flatten() for one in leave_one_out(kernel, x, y[:, None]))
        amplitude = float(y @ (errors / variances)) / len(y) + 1e-300
        physical = errors.numpy() / np.exp(warp.log_slopes(values))
        error = float(np.sqrt(np.mean(physical**2)) / (values.std() or 1))
        variances = amplitude * variances
        density = (
            warp.log_slopes(values).sum() - (errors**2 / variances + variances.log()).sum() / 2
        )
        scored.append((float(density), Emulator(standard, warp, kernel, x, y, amplitude, error)))
    return max(scored, key=lambda pair: pair[0])[1]


def emulators_of(runs: Numbers, output: list[Numbers], span: Numbers) -> dict[Emulator, float]:
    """Return processes for an output that has an array in each run, with their shares of it.

    A field is known by its principal components, or on meshes that differ by some quantiles.
    """
    if output[0].size == 1:
        return {emulator_of(runs, np.ravel(output).astype(float), span, 0.0): 1.0}
    if len({values.shape for values in output}) > 1:
        output = [np.nanquantile(values, np.linspace(0, 1, 17), axis=0) for values in output]
    rows = np.nan_to_num(np.reshape(output, (len(runs), -1))).astype(float)
    scores = principal_components(rows, _MODES).scores.astype(float)
    shares = scores.var(0) / scores.var(0).sum()
    return {
        emulator_of(runs, one, span): share for one, share in zip(scores.T, shares, strict=True)
    }


def success_of(runs: Numbers, failed: Numbers, span: Numbers) -> Emulator:
    """Return a process whose value is positive where the solver is likely to succeed."""
    labels = np.append(np.ones(len(runs)), -np.ones(len(failed)))
    return emulator_of(np.vstack([runs, failed]), labels, span)
