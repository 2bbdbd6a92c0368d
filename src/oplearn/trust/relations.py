"""Finds the scalar inputs that did not vary freely of each other, as a tube's two diameters do.

A relation is a measure of a design that kept within narrow limits in all runs. It counts if
independent inputs would have left those limits so often that the runs cannot be a coincidence.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import combinations
from math import comb, log
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial import KDTree
from torch import Tensor

from oplearn.data.axis import Numbers
from oplearn.data.dataset import evenly
from oplearn.data.geometry import Flags, like
from oplearn.trust.margins import is_even_in_logarithm, likely_ends

COINCIDENCE = 0.005  # the chance that independent inputs show a relation
FEWEST_TOGETHER = 5  # runs that change several inputs, to show how those act together
_RUNS, _DRAWS = 512, 1024  # the most runs that are looked at, and the independent designs
_TERMS = 8  # of a regression, at most
_NEEDED = 4.5  # standard errors of each term, so that no relation names a bystander
_PAIRED = {"slab": 24, "curve": 12}  # the most columns of which every pair is tried
_SLOPES = (-2.4, -1.0, -0.4, 0.4, 1.0, 2.4)  # of the lines that may cut a corner off a pair
_SAME = 0.02  # of a range. Runs that differ by less count as one.
_ROUNDING = 1e-3  # of a range, which an exact relation leaves to a search
_CHANCE = 1e-3  # that a new run passes one limit of a relation


@dataclass(frozen=True, eq=False)
class Relation:
    """A measure of designs, which are the rows of a table with a column for each parameter.

    Attributes:
        columns: The parameters that it depends on.
        seen: The least and the greatest measure of the runs.
        usual: The limits that a new run of their kind keeps to.
        one_at_a_time: Whether it says that the runs changed only one of the parameters each.
    """

    columns: tuple[int, ...]
    measure: Callable[[Any], Any]  # of an array, or of a tensor in an exported graph
    seen: tuple[float, float]
    usual: tuple[float, float]
    one_at_a_time: bool = False

    def margins(self, designs: Numbers) -> Numbers:
        """Return (designs, limits), which is zero or more for a design among the runs."""
        values = self.measure(designs)[:, None]
        return np.hstack([values - self.seen[0], self.seen[1] - values])[:, np.isfinite(self.seen)]

    def is_usual(self, designs: Any) -> Any:
        values = self.measure(designs)
        return (self.usual[0] <= values) & (values <= self.usual[1])


@dataclass(frozen=True, eq=False)
class _Scale:
    """Maps the range of each column to the unit interval, after taking the `logs`."""

    logs: Flags
    low: Numbers
    size: Numbers

    @classmethod
    def of(cls, runs: Numbers, logs: Flags) -> "_Scale":
        warped = np.log(runs, out=runs.copy(), where=logs)
        size = np.ptp(warped, axis=0)
        return cls(logs, warped.min(0), np.where(size > 0, size, np.inf))

    def __call__(self, designs: Any) -> Any:
        if isinstance(designs, Tensor):
            designs = designs.clamp(min=1e-30).log().where(torch.tensor(self.logs), designs)
        elif self.logs.any():
            designs = np.log(designs.clip(1e-300), out=designs.copy(), where=self.logs)
        return (designs - like(self.low, designs)) / like(self.size, designs)


def find_relations(runs: Numbers, inputs: Sequence[Sequence[int]]) -> list[Relation]:
    """Return the relations among the columns of `runs`.

    `inputs` lists the columns that vary, with those of one category together.
    """
    if len(inputs) < 2:
        return []
    even = _Scale.of(runs, np.array([is_even_in_logarithm(column) for column in runs.T]))
    relations = list(_one_at_a_time(runs, inputs, even))
    relations = relations or list(_pairings(runs, inputs, even))
    some = runs[evenly(len(runs), _RUNS)]
    shuffled, smooth = _independent(some, inputs)
    candidates = [(one, smooth, tries) for one, tries in _slabs(some, inputs, smooth)]
    candidates += [(one, shuffled, tries) for one, tries in _curves(some, inputs, even)]
    cells = np.round(even(some) / _SAME)

    def surprise(relation: Relation, draws: Numbers, tries: float) -> float:
        """Return the logarithm of the chance that independent runs all keep to the relation."""
        distinct = len(np.unique(cells[:, relation.columns], axis=0))
        inside = (np.sum(_keeps_to(relation, draws)) + 1) / (len(draws) + 1)
        return (distinct - len(relation.columns)) * log(inside) + log(tries)

    ranked = sorted((surprise(*one), index) for index, one in enumerate(candidates))
    for index in (index for chance, index in ranked if chance < log(COINCIDENCE)):
        relation, draws, tries = candidates[index]
        for earlier in relations:
            if set(earlier.columns) <= set(relation.columns) or earlier.one_at_a_time:
                draws = draws[_keeps_to(earlier, draws)]
        if len(draws) > 32 and surprise(relation, draws, tries) < log(COINCIDENCE):
            relations.append(_for_all_runs(relation, runs))
    return relations


def _keeps_to(relation: Relation, designs: Numbers) -> Flags:
    return np.all(relation.margins(designs) >= 0, 1)


def _for_all_runs(relation: Relation, runs: Numbers) -> Relation:
    """Return a candidate with the limits that all runs keep to, and new ones too."""
    values = relation.measure(runs)
    if relation.seen[0] == -np.inf:
        seen = max(relation.seen[1], values.max())
        return replace(relation, seen=(-np.inf, seen), usual=(-np.inf, 1.5 * seen))
    low, high = values.min() - _ROUNDING, values.max() + _ROUNDING
    least, most = likely_ends([values - values.mean()], _CHANCE)[:, 0] + values.mean()
    fitted = 2 * (high - low) * len(relation.columns) / len(runs)  # its weights suit these runs
    limits = min(least - fitted, low - _SAME), max(most + fitted, high + _SAME)
    return replace(relation, seen=(low, high), usual=limits)


def _independent(runs: Numbers, inputs: Sequence[Sequence[int]]) -> tuple[Numbers, Numbers]:
    """Draw designs whose inputs are independent: from the runs' values, and from between them."""
    random = np.random.default_rng(0)
    shuffled = np.tile(runs[0], (_DRAWS, 1))
    for columns in inputs:
        shuffled[:, columns] = runs[random.integers(len(runs), size=_DRAWS)][:, columns]
    smooth = shuffled.copy()
    for column in (columns[0] for columns in inputs if len(columns) == 1):
        smooth[:, column] = np.quantile(np.unique(runs[:, column]), random.random(_DRAWS))
    return shuffled, smooth


def _one_at_a_time(
    runs: Numbers, inputs: Sequence[Sequence[int]], scale: _Scale
) -> Iterator[Relation]:
    """Yield the relation of inputs that have a base value, and that no run changes together."""
    unit, base, based = scale(runs), np.zeros(runs.shape[1]), []
    for columns in inputs:
        values, counts = np.unique(unit[:, columns].round(6), axis=0, return_counts=True)
        if has_base_level(counts):
            base[columns] = values[counts.argmax()]
            based.append(columns)

    def second_change(designs: Any) -> Any:
        changes = abs(scale(designs) - like(base, designs))
        largest = second = 0 * changes[:, 0]
        for columns in based:
            change = reduce(_greater, (changes[:, column] for column in columns))
            largest, second = (
                _greater(largest, change),
                _greater(second, -_greater(-largest, -change)),
            )
        return second

    if len(based) < 2:
        return
    # A few runs that change several inputs speak only for their own surroundings.
    others = unit[second_change(runs) >= _SAME]
    if len(others) < min(FEWEST_TOGETHER, len(runs) / 4):
        columns = tuple(column for some in based for column in some)
        near = partial(_to_nearest, scale, columns, KDTree(others[:, columns]))

        def measure(designs: Any) -> Any:
            changes = second_change(designs)
            return -_greater(-changes, -near(designs)) if len(others) else changes

        yield Relation(columns, measure, (-np.inf, _SAME), (-np.inf, 2.5 * _SAME), True)


def has_base_level(counts: NDArray[np.int64]) -> bool:
    """Tell whether one level of an input, whose levels have so many runs, is the usual one."""
    return bool(len(counts) > 1 and counts.max() > 2 * np.sort(counts)[:-1].mean())


def _pairings(runs: Numbers, inputs: Sequence[Sequence[int]], scale: _Scale) -> Iterator[Relation]:
    """Yield the pairs of a category and another input that occur only in some combinations.

    The other is a category too, or a number that the first one fixes, as an alloy does its density.
    """
    pairs = [(a, b) for a, b in combinations(inputs, 2) if max(len(a), len(b)) > 1]
    unit = scale(runs).round(6)
    for pair in pairs:
        category, other = sorted(pair, key=len, reverse=True)
        columns = (*category, *other)
        first, second = (np.unique(unit[:, k], axis=0, return_inverse=True)[1] for k in pair)
        seen = np.unique(np.c_[first, second], axis=0)
        if len(other) == 1 and len(seen) > len(np.unique(unit[:, category], axis=0)):
            continue
        inside = np.bincount(first)[seen[:, 0]] @ np.bincount(second)[seen[:, 1]] / len(runs) ** 2
        if (len(runs) - len(seen)) * log(inside) < log(COINCIDENCE / len(pairs)):
            measure = partial(_to_nearest, scale, columns, KDTree(unit[:, columns]))
            yield Relation(columns, measure, (-np.inf, _ROUNDING), (-np.inf, 2.5 * _SAME))


def _slabs(
    runs: Numbers, inputs: Sequence[Sequence[int]], draws: Numbers
) -> Iterator[tuple[Relation, float]]:
    """Yield the linear relations and power laws that may count, each with its number of rivals."""
    varied = [column for columns in inputs for column in columns]
    positive = (runs.min(0) > 0) & (runs.max(0) > 1.2 * runs.min(0))
    for logs in [np.zeros_like(positive), positive][: 1 + positive.any()]:
        scale = _Scale.of(runs, logs)
        unit = scale(runs)
        weights = np.array([*_regressions(unit, varied), *_corners(len(logs), varied)])
        if not len(weights):
            continue
        # einsum starts no threads, which would compete with PyTorch's.
        seen, drawn = (np.einsum("ij,kj->ik", x, weights) for x in (unit, scale(draws)))
        low, high = seen.min(0) - _ROUNDING, seen.max(0) + _ROUNDING
        inside = ((low <= drawn) & (drawn <= high)).mean(0).clip(1 / len(draws))
        for index in np.flatnonzero(len(runs) * np.log(inside) < log(COINCIDENCE / len(varied))):
            columns = tuple(np.flatnonzero(weights[index]).tolist())
            measure, ends = partial(_along, scale, weights[index]), (low[index], high[index])
            tries = 40 * len(columns) * comb(len(varied), len(columns))
            yield Relation(columns, measure, ends, ends), tries


def _along(scale: _Scale, weights: Numbers, designs: Any) -> Any:
    return scale(designs) @ like(weights, designs)


def _regressions(unit: Numbers, varied: list[int]) -> Iterator[Numbers]:
    """Yield the weights of each column less its regression on one, two and more of the others."""
    centred = unit - unit.mean(0)
    products = np.einsum("ij,ik->jk", centred, centred)
    for target in varied:
        left, terms = products.copy(), list[int]()
        while len(terms) < min(_TERMS, len(unit) // 3) and left[target, target] > 1e-12:
            others = [k for k in varied if k != target and left[k, k] > 1e-9]
            if not others:
                break
            best = max(others, key=lambda k: left[target, k] ** 2 / left[k, k])
            left -= np.outer(left[best], left[best]) / left[best, best]
            terms.append(best)
            weights, inverse = (
                np.eye(unit.shape[1])[target],
                np.linalg.inv(products[terms][:, terms]),
            )
            weights[terms] = -inverse @ products[terms, target]
            variances = inverse.diagonal() * left[target, target] / (len(unit) - len(terms) - 1)
            if (weights[terms] ** 2 > _NEEDED**2 * variances).all():
                yield weights / np.abs(weights).max()


def _corners(count: int, varied: list[int]) -> Iterator[Numbers]:
    """Yield weights of two columns, which find limits such as a hole smaller than its plate."""
    for pair in combinations(varied, 2) if len(varied) <= _PAIRED["slab"] else ():
        for slope in _SLOPES:
            weights = np.zeros(count)
            weights[list(pair)] = 1, slope
            yield weights / np.abs(weights).max()


def _curves(
    runs: Numbers, inputs: Sequence[Sequence[int]], scale: _Scale
) -> Iterator[tuple[Relation, float]]:
    """Yield for each pair of inputs the distance to the nearest run, which finds any thin shape."""
    pairs = list(combinations(inputs, 2)) if len(inputs) <= _PAIRED["curve"] else []
    for first, second in pairs:
        columns = (*first, *second)
        points = scale(runs)[:, columns]
        apart = points[np.unique(np.round(points / _SAME), axis=0, return_index=True)[1]]
        if len(apart) > 4:
            # A near copy may be the nearest run, so the next one tells how far apart they lie.
            gap = KDTree(apart).query(apart, 3)[0][:, 2].max()
            ends = -np.inf, max(0.7 * gap, 2 * _SAME)
            measure = partial(_to_nearest, scale, columns, KDTree(points))
            yield Relation(columns, measure, ends, ends), 20 * len(pairs)


def _to_nearest(scale: _Scale, columns: tuple[int, ...], runs: KDTree, designs: Any) -> Any:
    points = scale(designs)[:, list(columns)].clip(0, 1)
    if isinstance(points, Tensor):
        return (points[:, None] - like(runs.data, points)).square().sum(2).amin(1).sqrt()
    return runs.query(np.nan_to_num(points))[0]


def _greater(a: Any, b: Any) -> Any:
    return torch.maximum(a, b) if isinstance(a, Tensor) else np.maximum(a, b)
