"""The network `gp`: Gaussian processes between the principal components of fields."""

from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from oplearn.base.checks import check_counts
from oplearn.data.describe import Shapes
from oplearn.data.field import Field
from oplearn.data.regression import principal_components
from oplearn.data.schema import Schema
from oplearn.nn.gp import GP, Basis, Output, bands, module_list
from oplearn.nn.gp_fitting import Features, Kernel, choose_kernels, condition, regress
from oplearn.operators.flat import FlatOperator, split_outputs
from oplearn.operators.interpolation import regrid
from oplearn.operators.operator import Fields, Resources, Space

_NUMBERS = 32  # an input of at most so many values keeps them as its features
_BASIS_VALUES = 2**26  # in the directions of all fields together
_BASIS_SAMPLES = 1536  # that give the principal components
_BLOCK_VALUES = 2**22  # taken to float64 at a time
_KEPT_VALUES = 2**25  # in the features and coefficients of all samples
_REGRESSION_WORK = 2**38  # samples × centres² × processes
CENTRES = 1536  # the most samples that are interpolated. Further ones enter by least squares.


class GPOperator(FlatOperator):
    """Gaussian processes from the inputs to the principal components of each output.

    Its arguments are limits. A fitted one adds the sizes that it found, under "found".
    """

    name = "gp"
    iterative = False
    network: GP

    def __init__(
        self, schema: Schema, arguments: dict[str, Any], revision: int | None = None
    ) -> None:
        super().__init__(schema, arguments, revision)
        check_counts(**{key: arguments[key] for key in ("rank", "modes", "centres", "steps")})
        sizes = arguments.get("found") or {
            "centres": 1,
            "ranks": [1] * len(schema.inputs),
            "modes": [1] * len(schema.outputs),
            "kernels": [["gaussian"]] * len(schema.outputs),
        }
        ranks, centres = sizes["ranks"], sizes["centres"]
        inputs = [Basis(f.size, n) for f, n in zip(schema.inputs.values(), ranks, strict=True)]
        parts = zip(schema.outputs.values(), sizes["modes"], sizes["kernels"], strict=True)
        outputs = [Output(f.size, n, kernels, sum(ranks), centres) for f, n, kernels in parts]
        self.network = GP(inputs, outputs, centres)
        self._samples_used = 0

    @classmethod
    def default_arguments(cls, schema: Schema, resources: Resources) -> dict[str, Any]:
        return {"rank": 512, "modes": 512, "centres": CENTRES, "steps": 60}

    @classmethod
    def space(cls, schema: Schema, arguments: dict[str, Any]) -> Space:
        return {"rank": [8, 32, 128, 512], "steps": [15, 60, 240]}

    @classmethod
    @torch.no_grad()
    def create(
        cls,
        schema: Schema,
        arguments: dict[str, Any],
        some: Callable[[], Fields],
        revision: int | None = None,
    ) -> Self:
        fields = some()
        order = _order(fields)
        inputs = [
            _input_basis(fields[name], order, _affordable(schema, arguments["rank"]))
            for name in schema.inputs
        ]
        x = torch.cat(
            [_project(b, fields[k]) for k, b in zip(schema.inputs, inputs, strict=True)], 1
        )
        features = _features(schema.inputs.values(), inputs)
        steps = -(-arguments["steps"] * 4 // max(4, len(schema.outputs)))
        outputs, kernels = [], []
        for name in schema.outputs:
            basis = _components(fields[name], order, _affordable(schema, arguments["modes"]))[0]
            outputs.append(basis)
            y = _project(basis, fields[name])
            kernels.append(choose_kernels(x[order], y[order], features, steps))
        operator = cls._assembled(schema, arguments, revision, inputs, outputs, kernels, len(x))
        operator._condition(*operator._reduced(fields))
        return operator

    @torch.no_grad()
    def fit_all(self, batches: Callable[[], Iterable[Fields]]) -> None:
        """Find the weights again from more samples. Components and kernels stay."""
        count = sum(len(next(iter(fields.values()))) for fields in batches())
        if count <= self._samples_used:
            return
        bases = [output.basis for output in self.network.outputs]
        width = sum(len(basis.directions) for basis in (*self.network.inputs, *bases))
        kept = torch.from_numpy(np.random.default_rng(0).permutation(count) < _KEPT_VALUES // width)
        parts, start = [], 0
        for fields in batches():
            x, ys = self._reduced(fields)
            parts.append([values[kept[start : start + len(x)]] for values in (x, *ys)])
            start += len(x)
        x, *ys = (torch.cat(column) for column in zip(*parts, strict=True))
        self._condition(x, ys)

    def forward(self, inputs: Fields, shapes: Shapes) -> Fields:
        vectors = [
            regrid(inputs[name], field.axes, field.shape).flatten(1)
            for name, field in self.schema.inputs.items()
        ]
        return split_outputs(self.schema, self.network(vectors).to(vectors[0].dtype), shapes)

    @classmethod
    def _assembled(
        cls,
        schema: Schema,
        arguments: dict[str, Any],
        revision: int | None,
        inputs: list[Basis],
        outputs: list[Basis],
        kernels: list[list[Kernel]],
        samples: int,
    ) -> Self:
        """Return an operator that lacks only its centres and weights."""
        sizes = {
            "centres": 1,
            "ranks": [len(basis.directions) for basis in inputs],
            "modes": [len(basis.directions) for basis in outputs],
            "kernels": [[kernel.name for kernel in group] for group in kernels],
        }
        operator = cls(schema, arguments | {"found": sizes}, revision)
        operator.network.inputs = module_list(inputs)
        for output, basis, group in zip(operator.network.outputs, outputs, kernels, strict=True):
            output.basis = basis
            for process, kernel in zip(output.processes, group, strict=True):
                process.settings.copy_(kernel.settings)
                process.noise.copy_(kernel.noise)
        return operator

    def _reduced(self, fields: Fields) -> tuple[Tensor, list[Tensor]]:
        """Return the features of these samples, and the coefficients of each output."""
        inputs = zip(self.schema.inputs, self.network.inputs, strict=True)
        outputs = zip(self.schema.outputs, self.network.outputs, strict=True)
        x = torch.cat([_project(basis, fields[name]) for name, basis in inputs], 1)
        return x, [_project(output.basis, fields[name]) for name, output in outputs]

    def _condition(self, x: Tensor, ys: list[Tensor]) -> None:
        """Set the centres and the weights."""
        order = _order({"x": x})
        processes = sum(len(output.processes) for output in self.network.outputs)
        affordable = self.arguments["centres"] / max(1, processes / 16) ** (1 / 3)
        count = min(len(x), max(1, int(affordable)))
        chosen = order[:count]
        used = order[: max(count, _REGRESSION_WORK // (count**2 * processes))]
        self.network.centres.data = centres = x[chosen]
        self.arguments["found"]["centres"] = count
        self._samples_used = len(x)
        for output, y in zip(self.network.outputs, ys, strict=True):
            for process, band in zip(output.processes, bands(y.shape[1]), strict=True):
                process.weights.data = y.new_empty(count, band.stop - band.start)
                if len(used) > count:
                    regress(process, centres, x[used], y[used, band])
                else:
                    condition(process, centres, y[chosen, band])


def _order(fields: Fields) -> Tensor:
    """Return a fixed shuffle of the samples.

    The first few then stand for all of a sorted study.
    """
    return torch.from_numpy(np.random.default_rng(0).permutation(len(next(iter(fields.values())))))


def _affordable(schema: Schema, limit: int) -> int:
    return min(limit, max(8, _BASIS_VALUES // sum(f.size for f in schema.fields.values())))


def _components(values: Tensor, order: Tensor, limit: int) -> tuple[Basis, Tensor]:
    """Return at least one orthonormal principal component, and the deviation along each."""
    rows = (values if len(values) <= _BASIS_SAMPLES else values[order[:_BASIS_SAMPLES]]).flatten(1)
    pca = principal_components(rows.numpy(), limit)
    basis = Basis(rows.shape[1], max(1, len(pca.singular)))
    basis.mean.copy_(torch.from_numpy(pca.mean))
    if not len(pca.singular):  # a constant field
        basis.directions.zero_()
        return basis, torch.ones(1, dtype=torch.float64)
    basis.directions.copy_(torch.from_numpy(pca.directions))
    # The smallest come out slightly askew, and would pick up a share of the largest.
    factor = torch.linalg.cholesky(basis.directions @ basis.directions.T)
    for block in basis.directions.split(max(1, _BLOCK_VALUES // len(factor)), 1):
        block.copy_(torch.linalg.solve_triangular(factor, block, upper=False))
    return basis, torch.from_numpy(pca.singular / len(rows) ** 0.5)


def _input_basis(values: Tensor, order: Tensor, limit: int) -> Basis:
    """Return the map to an input's features.

    A number has variance one, and so has a whole field.
    """
    if values[0].numel() > min(_NUMBERS, limit):
        basis, deviations = _components(values, order, limit)
        basis.directions.div_(deviations.norm())
        return basis
    rows = values.flatten(1).double()
    deviations = rows.std(0, correction=0)
    basis = Basis(rows.shape[1], rows.shape[1])
    basis.mean.copy_(rows.mean(0))
    basis.directions.copy_(torch.diag(torch.where(deviations > 1e-6, 1 / deviations, 0)))
    return basis


def _features(fields: Iterable[Field], bases: list[Basis]) -> Features:
    """Describe the features: each number is a warped group, and a field has groups of modes."""
    inputs: list[int] = []
    groups: list[int] = []
    warped: list[bool] = []
    for index, (field, basis) in enumerate(zip(fields, bases, strict=True)):
        rank = len(basis.directions)
        numbers = rank == field.size <= _NUMBERS
        for length in [1] * rank if numbers else [band.stop - band.start for band in bands(rank)]:
            groups += [groups[-1] + 1 if groups else 0] * length
        inputs += [index] * rank
        warped += [numbers] * rank
    return Features(inputs, groups, warped)


def _project(basis: Basis, values: Tensor) -> Tensor:
    blocks = values.flatten(1).split(max(1, _BLOCK_VALUES // len(basis.mean)))
    return torch.cat([basis.project(block) for block in blocks])
