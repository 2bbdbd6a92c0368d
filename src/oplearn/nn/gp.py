"""Gaussian processes between principal components, as torch modules in float64."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import TypeVar, cast

import torch
from torch import Tensor, nn

KERNELS = ("matern52", "gaussian", "matern32")
# A kernel has one value of each of these for each feature. `covariance` says what they mean.
SETTINGS = ("bend", "pivot", "inverse_length", "product", "linear", "warped_linear")

Settings = Mapping[str, Tensor]
Module = TypeVar("Module", bound=nn.Module)


def bands(count: int) -> list[slice]:
    """Return slices for the modes 1, 2, 3-4, 5-8, and so on, up to `count`."""
    ends = [0, *(2**power for power in range(count.bit_length()) if 2**power < count), count]
    return [slice(start, stop) for start, stop in pairwise(ends) if start < stop]


def covariance(kernel: str, settings: Settings, x: Tensor, y: Tensor) -> Tensor:
    """Return the covariances between the rows of x and of y, whose features are of order one.

    With w the warped features, ρ the named kernel, and each dot product weighted by a setting:
    1 + ρ(|w − w'|) (1 + x · x') + x · x' + w · w'.
    """
    warped_x = _warped(x, settings)
    warped_y = warped_x if y is x else _warped(y, settings)
    a, b = warped_x * settings["inverse_length"], warped_y * settings["inverse_length"]
    squares = ((a * a).sum(1, keepdim=True) + (b * b).sum(1) - 2 * a @ b.T).abs()
    if kernel == "gaussian":
        near = torch.exp(-squares / 2)
    elif kernel == "matern52":
        r = torch.sqrt(5 * squares + 2.0**-70)  # the root has no slope at zero
        near = (1 + r + r * r / 3) * torch.exp(-r)
    else:
        r = torch.sqrt(3 * squares + 2.0**-70)
        near = (1 + r) * torch.exp(-r)
    product = (x * settings["product"] ** 2) @ y.T
    linear = (x * settings["linear"] ** 2) @ y.T
    warped_linear = (warped_x * settings["warped_linear"] ** 2) @ warped_y.T
    return 1 + near * (1 + product) + linear + warped_linear


def _warped(x: Tensor, settings: Settings) -> Tensor:
    """Return asinh(bend (x − pivot)), scaled so that −2 and 2 stay in place, or x for no bend.

    It is linear near the pivot and logarithmic far from it, and unlike a logarithm takes any x.
    """
    bent = settings["bend"] > 0
    bend = torch.where(bent, settings["bend"], torch.ones_like(settings["bend"]))

    def curve(values: Tensor | int) -> Tensor:  # ONNX Runtime has no asinh in float64
        t = bend * (values - settings["pivot"])
        sign = 1 - 2 * (t < 0).to(t.dtype)
        return sign * torch.log(sign * t + torch.sqrt(t * t + 1))

    low, high = curve(-2), curve(2)
    return torch.where(bent, 4 * (curve(x) - low) / (high - low) - 2, x)


class Basis(nn.Module):
    """A mean and `rank` directions among vectors of `size` values."""

    def __init__(self, size: int, rank: int) -> None:
        super().__init__()
        self.mean = _empty(size)
        self.directions = _empty(rank, size)

    def project(self, values: Tensor) -> Tensor:
        return (values.double() - self.mean) @ self.directions.T

    def expand(self, coefficients: Tensor) -> Tensor:
        return coefficients @ self.directions + self.mean


class Process(nn.Module):
    """The posterior mean of one band of modes: a weighted sum of kernels about the centres."""

    def __init__(self, kernel: str, features: int, centres: int, modes: int) -> None:
        super().__init__()
        if kernel not in KERNELS:
            raise ValueError(f"{kernel!r} is not one of the kernels {KERNELS}")
        self.kernel = kernel
        self.settings = _empty(len(SETTINGS), features)
        self.noise = _empty(1)  # a share of the mean variance; only fitting reads it
        self.weights = _empty(centres, modes)

    def covariance(self, x: Tensor, y: Tensor) -> Tensor:
        settings = {name: self.settings[row] for row, name in enumerate(SETTINGS)}
        return covariance(self.kernel, settings, x, y)

    def forward(self, x: Tensor, centres: Tensor) -> Tensor:
        return self.covariance(x, centres) @ self.weights


class Output(nn.Module):
    """One output field: its principal components, and a process for each band of them."""

    def __init__(
        self, size: int, modes: int, kernels: Sequence[str], features: int, centres: int
    ) -> None:
        super().__init__()
        self.basis = Basis(size, modes)
        self.processes = module_list(
            Process(kernel, features, centres, band.stop - band.start)
            for kernel, band in zip(kernels, bands(modes), strict=True)
        )

    def forward(self, x: Tensor, centres: Tensor) -> Tensor:
        coefficients = [process(x, centres) for process in self.processes]
        return self.basis.expand(torch.cat(coefficients, 1))


class GP(nn.Module):
    """A model that maps a flat vector for each input to all outputs as one vector."""

    def __init__(self, inputs: Sequence[Basis], outputs: Sequence[Output], centres: int) -> None:
        super().__init__()
        self.centres = _empty(centres, sum(len(basis.directions) for basis in inputs))
        self.inputs, self.outputs = module_list(inputs), module_list(outputs)

    def features(self, inputs: Sequence[Tensor]) -> Tensor:
        pairs = zip(self.inputs, inputs, strict=True)
        return torch.cat([basis.project(values) for basis, values in pairs], 1)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        x = self.features(inputs)
        return torch.cat([output(x, self.centres) for output in self.outputs], 1)


def module_list(modules: Iterable[Module]) -> Sequence[Module]:
    """Return an `nn.ModuleList` whose entries keep their type."""
    return cast(Sequence[Module], nn.ModuleList(modules))


def _empty(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape, dtype=torch.float64))
