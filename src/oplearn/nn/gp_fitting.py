"""Finds the kernels and the weights of Gaussian processes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController
from torch import Tensor

from oplearn.nn.gp import KERNELS, SETTINGS, Process, bands, covariance
from oplearn.nn.gp_likelihood import JITTERS, likelihood

Vector = NDArray[np.float64]

_LEAST_NOISE = 1e-10  # of the mean variance. With less, rounding would swamp finite differences.
_SEARCHED = 320  # samples whose likelihood is maximised
_JUDGED = 1024  # samples whose leave-one-out error chooses among the kernels
_EVIDENCE = 4  # modes depend on each other, so together they count as at most so many
_FEWEST_STEPS = 8  # that are worth a search for each band
# On a sweep, the likelihood cannot see what lies between the levels, and favours kernels that
# collapse onto them. So a length scale spans three gaps between levels, and a warp bends over one.
_SHORTEST_LENGTH = 3
_ROWS = 2048  # samples whose covariances are held at a time


@dataclass(frozen=True)
class Kernel:
    """A kernel's name, its `SETTINGS` as rows, and the noise as a share of the mean variance."""

    name: str
    settings: Tensor
    noise: Tensor

    def matrix(self, x: Tensor) -> Tensor:
        """Return the covariances of noisy values at x."""
        settings = dict(zip(SETTINGS, self.settings, strict=True))
        return _with_noise(covariance(self.name, settings, x, x), self.noise)


@dataclass(frozen=True)
class Features:
    """For each feature: its input, the group that shares its settings, and whether it is warped."""

    inputs: Sequence[int]
    groups: Sequence[int]
    warped: Sequence[bool]


class _Search:
    """A search for the hyperparameters that maximise marginal likelihood times a Gaussian prior.

    Each setting of a feature is the sum of a term for its group and one for its input, so that the
    groups of a field learn from each other. The last entry of the vector of hyperparameters is the
    logarithm of the noise.
    """

    def __init__(self, x: Tensor, features: Features, steps: int) -> None:
        self.x, self.steps = x[:_SEARCHED].numpy(), steps
        groups, inputs = max(features.groups) + 1, max(features.inputs) + 1
        rows = np.eye(groups + inputs)
        self.terms = (rows[list(features.groups)] + rows[groups + np.array(features.inputs)]).T
        self.warped = np.array(features.warped)
        # One over these lengths limits the bend and the inverse length. The others have no limit.
        self.lengths = np.outer(
            [1, 0, _SHORTEST_LENGTH, 0, 0, 0], _usual_gaps(x).numpy() * self.warped
        )
        size = -0.5 * np.log(max(1.0, float(x.var(0, correction=0).sum())))
        # In the order of SETTINGS. All but the pivot are logarithms.
        means = np.array([-1.0, -1.5, size - 0.7, size - 1, size, size - 1])
        deviations = np.array([1.5, 1.0, 1.5, 2.0, 3.0, 3.0])
        shares = np.r_[np.full(groups, 0.5), np.full(inputs, 0.87)]
        self.mean = np.r_[np.outer(means, np.arange(groups + inputs) < groups).ravel(), -12.0]
        self.deviation = np.r_[np.outer(deviations, shares).ravel(), 8.0]

    def kernel(self, name: str, vector: Vector) -> Kernel:
        noise = np.exp(vector[-1:]) + _LEAST_NOISE
        return Kernel(name, torch.from_numpy(self._settings(vector)[0]), torch.from_numpy(noise))

    def _settings(self, vector: Vector) -> tuple[Vector, Vector]:
        """Return the settings of each feature, and the slope of each in its own terms."""
        sums = vector[:-1].reshape(len(SETTINGS), -1) @ self.terms
        rates = np.exp(sums)
        rates[0] *= self.warped
        damping = 1 / (1 + (rates * self.lengths) ** 2)  # which keeps a rate below its limit
        settings = rates * np.sqrt(damping)
        slopes = settings * damping
        settings[1], slopes[1] = sums[1], 1
        return settings, slopes

    def best(
        self, name: str, y: Tensor, shares: Tensor, start: Vector, mean: Vector, effort: float = 1
    ) -> Vector:
        """Find the most probable hyperparameters under a prior about `mean`, from `start`.

        Each column of y counts by its share. `effort` is the share of the steps to spend.
        """
        x, columns, counts = self.x, y[:_SEARCHED].numpy(), shares.numpy()

        def cost(point: Vector) -> tuple[float, Vector]:
            vector = mean + point * unit
            (settings, slopes), noise = self._settings(vector), np.exp(vector[-1])
            marginal = likelihood(name, settings, noise + _LEAST_NOISE, x, columns, counts)
            gradient = np.append(
                (marginal.settings * slopes) @ self.terms.T, marginal.noise * noise
            )
            prior = point * unit / self.deviation
            total = gradient + prior / self.deviation
            return (marginal.value + prior @ prior / 2) / len(x), total * unit / len(x)

        unit = np.minimum(self.deviation, 4)
        ends = (self.mean + np.outer([-5, 5], self.deviation) - mean) / unit
        ends[1, -1] = (3 - mean[-1]) / unit[-1]
        limit = max(1, int(self.steps * effort))
        options = {"maxiter": limit, "maxfun": limit, "ftol": 1e-5, "maxls": 8, "maxcor": 20}
        optimum = minimize(
            cost, (start - mean) / unit, jac=True, method="L-BFGS-B", bounds=ends.T, options=options
        )
        return mean + optimum.x * unit


# SciPy's idle threads would otherwise spin against PyTorch's, which takes four times as long.
@ThreadpoolController().wrap(limits=1, user_api="blas")
def choose_kernels(x: Tensor, y: Tensor, features: Features, steps: int) -> list[Kernel]:
    """Choose a kernel for each band of the columns of y: principal components, largest first.

    Kernels are fitted to all the columns together, and the best of them again to each band. A band
    takes the one with the least leave-one-out error. `steps` bounds each search.
    """
    x, y = x[:_JUDGED], y[:_JUDGED]
    search, sizes = _Search(x, features, steps), y.norm(dim=0) + 1e-300
    shares = (sizes / sizes[0]) ** 0.5
    shares = shares * min(1, _EVIDENCE / shares.sum())
    common, start = {}, search.mean
    for name in KERNELS:
        common[name] = search.best(name, y, shares, start, search.mean)
        start = common[KERNELS[0]]
    kernels = [search.kernel(name, vector) for name, vector in common.items()]
    errors = torch.stack([_errors(kernel, x, y) for kernel in kernels])
    chosen, total = [], 0.0
    for band in bands(y.shape[1]):
        part = y[:, band]
        scored = list(zip(errors[:, band].sum(1).tolist(), kernels, strict=True))
        least = min(error for error, _ in scored)
        # A band that adds little to the error is not worth a search of its own.
        if y.shape[1] > 1 and least > 0.02 * total and steps >= _FEWEST_STEPS:
            shares = torch.full_like(part[0], min(1, _EVIDENCE / part.shape[1]))
            for _, kernel in sorted(scored, key=lambda pair: pair[0])[:2]:
                start = common[kernel.name]
                vector = search.best(kernel.name, part, shares, start, start, 0.5)
                band_kernel = search.kernel(kernel.name, vector)
                scored.append((float(_errors(band_kernel, x, part).sum()), band_kernel))
        least, kernel = min(scored, key=lambda pair: pair[0])
        chosen.append(kernel)
        total += least
    return chosen


def condition(process: Process, x: Tensor, y: Tensor) -> None:
    """Set the weights for the values y at the centres x."""
    factor = _cholesky(_with_noise(process.covariance(x, x), process.noise))
    process.weights.copy_(torch.cholesky_solve(y, factor))


def regress(process: Process, centres: Tensor, x: Tensor, y: Tensor) -> None:
    """Set the weights from more samples than centres, as a subset of regressors."""
    among = process.covariance(centres, centres)
    variance = among.diagonal().mean()
    factor = _cholesky(_with_noise(among, among.new_tensor(_LEAST_NOISE)))
    gram, products = torch.zeros_like(among), torch.zeros_like(process.weights)
    for rows, values in zip(x.split(_ROWS), y.split(_ROWS), strict=True):
        whitened = torch.linalg.solve_triangular(
            factor, process.covariance(centres, rows), upper=False
        )
        gram.addmm_(whitened, whitened.T)
        products.addmm_(whitened, values)
    gram.diagonal().add_(process.noise * variance)
    solved = torch.cholesky_solve(products, _cholesky(gram))
    process.weights.copy_(torch.linalg.solve_triangular(factor.T, solved, upper=True))


def _usual_gaps(x: Tensor) -> Tensor:
    """Return each feature's median distance between neighbouring values that differ."""
    gaps = x.sort(0).values.diff(dim=0, prepend=x.amin(0, keepdim=True))
    return gaps.where(gaps > 0, torch.nan).nanmedian(0).values.nan_to_num()


def leave_one_out(kernel: Kernel, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Return each value's error when it is left out, and each row's variance at an amplitude of 1.

    See Rasmussen and Williams (2006), eq. 5.12.
    """
    factor = _cholesky(kernel.matrix(x))
    variances = 1 / torch.cholesky_inverse(factor).diagonal()[:, None]
    return torch.cholesky_solve(y, factor) * variances, variances


def _errors(kernel: Kernel, x: Tensor, y: Tensor) -> Tensor:
    """Return each column's sum of squared leave-one-out errors."""
    return leave_one_out(kernel, x, y)[0].square().sum(0)


def _with_noise(matrix: Tensor, noise: Tensor) -> Tensor:
    return matrix + torch.diag((noise * matrix.diagonal().mean()).expand(len(matrix)))


def _cholesky(matrix: Tensor) -> Tensor:
    """Return the lower Cholesky factor, with as little more noise as rounding makes necessary."""
    for noise in JITTERS:
        factor, failed = torch.linalg.cholesky_ex(_with_noise(matrix, matrix.new_tensor(noise)))
        if not failed:
            return factor
    return torch.full_like(matrix, torch.nan)  # so that no half-made factor passes for a model
