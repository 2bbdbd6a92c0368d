"""What the runs' own numbers show of which columns were chosen and which were computed."""

import re
from collections.abc import Collection, Mapping
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oplearn.data.axis import Numbers

Columns = Mapping[str, NDArray[Any]]

# A column is determined if a fit to the others predicts this share of a held-out run's variance.
DETERMINED = 0.9
# Inputs are chosen independently, so the others predict less than this share of any of them.
INDEPENDENT = 0.25
_COUNTERS = re.compile(r"(.*[\W_])?(id|index|idx|number|no|seed|iter\w*|count(er)?)", re.IGNORECASE)
_LOGGED = re.compile(r"(cpu|wall|run|elapsed|solve\w*).?time.*|converged|status|residual\w*", re.I)


def is_counter(name: str, values: NDArray[Any]) -> bool:
    """Tell whether a column counts the runs, or logs the solver's work, and so has no role."""
    is_whole = values.dtype.kind != "U" and not (values % 1).any()
    return bool(_LOGGED.fullmatch(name) or (is_whole and _COUNTERS.fullmatch(name)))


def split_scalars(columns: Columns, named: Collection[str]) -> tuple[list[str], list[str]]:
    """Return the columns that are inputs, and those that are results. Neither, if that is unclear.

    A relation does not say which of its columns is the result. But inputs are independent of one
    another, and stand together, at the start of a table or at its end.

    Args:
        named: The columns that are named like results. They are results unless an input follows.
    """
    columns, marked = _without_marked_runs(columns)
    for order in (list(columns), list(columns)[::-1]):
        inputs: dict[str, NDArray[Any]] = {}
        for name in order:
            if _is_full_sweep(inputs) or _explained(columns[name], inputs) > INDEPENDENT:
                break
            inputs[name] = columns[name]
        while inputs and list(inputs)[-1] in named:
            inputs.popitem()
        rest = [name for name in columns if name not in inputs]
        follow = _is_full_sweep(inputs) or all(
            k in named or is_determined(columns[k], inputs) for k in rest
        )
        rivals = [columns[name] for name in rest if name not in marked]
        if inputs and follow and _is_convincing(inputs, rivals):
            return [name for name in columns if name in inputs], rest
    return [], []


def _is_full_sweep(inputs: Columns) -> bool:
    """Tell whether the runs are all combinations of these inputs' levels, each once."""
    if len(inputs) < 2:
        return False
    runs = list(zip(*inputs.values(), strict=True))
    return len(set(runs)) == len(runs) == prod(len(set(values)) for values in inputs.values())


def _is_convincing(inputs: Columns, results: list[NDArray[Any]]) -> bool:
    """Tell whether the runs sufficed to test the inputs, and no result would suit better as one."""
    numbers = [values for values in inputs.values() if values.dtype.kind != "U"]
    if len(numbers) < 2:
        return True
    if len(numbers[0]) < _runs_needed(len(inputs)):
        return False

    def correlation(some: list[NDArray[Any]]) -> float:
        return float(np.abs(np.triu(np.ma.corrcoef(np.ma.masked_invalid(some)), 1)).max())

    others = (
        [*numbers[:k], one, *numbers[k + 1 :]]
        for k in range(len(numbers))
        for one in results
        if one.dtype.kind != "U"
    )
    by_chance = correlation(numbers) < 2 / len(numbers[0]) ** 0.5
    return by_chance or all(correlation(some) >= correlation(numbers) for some in others)


def _runs_needed(terms: int) -> float:
    return 1.5 * terms + 4


def is_determined(values: NDArray[Any], causes: Columns) -> bool:
    """Tell whether these columns predict the values of runs that a fit has not seen."""
    return _explained(values, causes) > DETERMINED


def _without_marked_runs(columns: Columns) -> tuple[Columns, list[str]]:
    """Return the runs but those in which the last two columns agree, as marks of failure do.

    Also name the columns that hold one such mark in all those runs, and so are results.
    """
    if len(columns) < 3:
        return columns, []
    *_, before, last = columns.values()
    if not (kept := before != last).mean() > 0.5:
        return columns, []
    marks = set(last[~kept].tolist())
    marked = [k for k, v in columns.items() if len(marks) == 1 and set(v[~kept].tolist()) == marks]
    return {name: values[kept] for name, values in columns.items()}, marked


def _explained(values: NDArray[Any], causes: Columns) -> float:
    """Return the share of the variance that the best of a few plain laws predicts."""
    if values.dtype.kind == "U" or not causes:
        return 0.0
    numbers = [one for one in causes.values() if one.dtype.kind != "U"]
    texts = [one for one in causes.values() if one.dtype.kind == "U"]
    kinds = [1.0 * (one == kind) for one in texts for kind in np.unique(one)[1:]]
    sound = np.isfinite([values, *numbers]).all(0)
    shares = [0.0]
    for change in (np.asarray, _logarithm):
        linear = [_standard(change(one[sound])) for one in numbers] + [k[sound] for k in kinds]
        squares = [a * b for k, a in enumerate(linear[: len(numbers)]) for b in linear[k:]]
        for terms in (linear, linear + squares):
            if sound.sum() >= _runs_needed(len(terms)):
                shares.append(_held_out_share(np.array(terms).T, change(values[sound])))
    return max(shares)


def _logarithm(values: Numbers) -> Numbers:
    return np.log(np.abs(values)) if (values > 0).all() or (values < 0).all() else values


def _standard(values: Numbers) -> Numbers:
    return (values - values.mean()) / (values.std() or 1) if len(values) else values


def _held_out_share(terms: Numbers, values: Numbers) -> float:
    """Return the R² of least squares, where each run is predicted from all the others."""
    design, values = np.c_[np.ones(len(values)), terms], _standard(values)
    inverse = np.linalg.pinv(design)
    leverage = np.einsum("ij,ji->i", design, inverse).clip(max=1 - 1e-9)
    errors = (values - design @ (inverse @ values)) / (1 - leverage)
    return float(1 - np.mean(errors**2)) if values.any() else 0.0
