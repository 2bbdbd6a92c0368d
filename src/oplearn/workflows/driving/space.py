"""The designs that `drive` may try, from the bounds and the values that the user gave."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np
import torch
from scipy.stats import qmc
from torch import Tensor

from oplearn.analysis.parameters import Parameter
from oplearn.analysis.ranges import Ranges
from oplearn.base.errors import OplearnError
from oplearn.operators.scaling import DECADES
from oplearn.trust.region import Region

Design = dict[str, Any]


def ranges_from(over: Mapping[str, Any], known: Mapping[str, Any]) -> Ranges:
    """Return the ranges of these bounds and choices, with the known inputs held."""
    if not (isinstance(over, Mapping) and over):
        raise OplearnError("over= (--over) gives each input that is to vary its bounds.")
    for name in over.keys() & known.keys():
        raise OplearnError(f"{name!r} is given twice. It is either varied or known.")
    held = {
        name: [value] if isinstance(value, str) else (value, value) for name, value in known.items()
    }
    parameters = [_parameter(name, stated) for name, stated in {**over, **held}.items()]
    if not any(one.varies for one in parameters):
        raise OplearnError("All inputs are held, so there is nothing to vary.")
    shapes = {one.name: (len(one.categories),) if one.categories else () for one in parameters}
    return Ranges(tuple(parameters), shapes, {}, Region.of({}, {}, None))


def first_designs(ranges: Ranges, count: int, seed: int) -> Tensor:
    """Return a Latin hypercube whose points are well spread, or fewer where choices repeat."""
    sampler = qmc.LatinHypercube(len(ranges.varied), optimization="random-cd", seed=seed)
    designs = ranges.from_unit(torch.from_numpy(sampler.random(count)))
    return designs[np.sort(np.unique(designs, axis=0, return_index=True)[1])]


def spelt(ranges: Ranges, designs: Tensor) -> list[Design]:
    """Return the designs as the solver gets them: with texts, whole numbers and ten digits."""
    spelt_designs = []
    for row in designs.tolist():
        varied, design = dict(zip(ranges.labels, row, strict=True)), Design()
        for one in ranges.parameters:
            value = varied.get(one.label, one.low)
            design[one.name] = min(max(float(f"{value:.10g}"), one.low), one.high)
            if one.categories:
                design[one.name] = one.spelt(value)
            elif one.choices:
                design[one.name] = int(value) if value.is_integer() else value
        spelt_designs.append(design)
    return spelt_designs


def values_of(ranges: Ranges, designs: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
    """Return columns of designs as `Ranges.values` has them. Another category is all zeros."""
    return {
        one.name: np.equal.outer(np.array(designs[one.name], str), one.categories).astype(float)
        if one.categories
        else np.array(designs[one.name], float).reshape(-1, 1)
        for one in ranges.parameters
    }


def _parameter(name: str, stated: Any) -> Parameter:
    values = list(stated) if isinstance(stated, list | tuple | set | np.ndarray) else []
    one = Parameter(name, name, (np.nan, np.nan), 0, 0)
    if values and all(isinstance(value, str) for value in values):
        texts = tuple(sorted(set(values)))
        return replace(one, categories=texts).among(range(len(texts)))
    if values and all(isinstance(value, Real) and isfinite(value) for value in values):
        if isinstance(stated, set) or len(values) > 2:
            return one.among(values)
        if len(values) == 2 and values[0] <= values[1]:
            low, high = map(float, values)
            one = replace(one, low=low, high=high, log=0 < 10 ** DECADES[0] * low <= high)
            return one.among([low]) if low == high and isinstance(values[0], int) else one
    raise OplearnError(
        f"{name!r} takes bounds (low, high), a set of numbers or a list of texts, and a known "
        f"input one number or text. It has {stated!r}."
    )
