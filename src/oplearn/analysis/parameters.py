"""The numbers and choices among a model's inputs, as in training or as a user states them.

Each is a *parameter*, with a label such as `a` or `loads[0]`. A category's value is its number in
the list of categories.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oplearn.base.errors import OplearnError
from oplearn.data.axis import Numbers
from oplearn.data.choices import as_texts, unknown_category
from oplearn.surrogate.engine import Engine
from oplearn.trust.margins import is_even_in_logarithm
from oplearn.trust.region import ROUNDING
from oplearn.trust.summary import parameter_names

FEW = 10  # whole numbers, which are taken for choices if they recur


@dataclass(frozen=True)
class Parameter:
    """One number or choice among a model's inputs.

    Attributes:
        name: The input that it belongs to.
        trained: Its least and greatest value in training, or NaN if the model's file lacks them.
        low, high: Its bounds. They are equal if it is held.
        log: Whether its runs were spread evenly in its logarithm.
        positive: Whether the model takes only positive values of it.
        choices: The only values that it takes, if there are such.
        categories: The text that each value stands for, if it is a category.
        guessed: Whether nobody declared its choices, so that bounds make it continuous.
        stated: Whether the user gave its bounds or its value.
        distribution: Its distribution from `scipy.stats`, if the user gave one in place of bounds.
    """

    label: str
    name: str
    trained: tuple[float, float]
    low: float
    high: float
    log: bool = False
    positive: bool = False
    choices: tuple[float, ...] = ()
    categories: tuple[str, ...] = ()
    guessed: bool = False
    stated: bool = False
    distribution: Any = None

    @property
    def varies(self) -> bool:
        return self.low < self.high

    def among(self, choices: Any) -> "Parameter":
        """Return this parameter with only these values."""
        choices = tuple(sorted(set(map(float, choices))))
        return replace(self, choices=choices, low=choices[0], high=choices[-1], log=False)

    def spelt(self, value: float) -> str:
        """Return a value as its user would write it."""
        return self.categories[round(value)] if self.categories else f"{value:.6g}"


def trained_parameters(engine: Engine, *, whole_numbers: bool = False) -> list[Parameter]:
    """Return a model's parameters with their ranges. A few `whole_numbers` may count as choices."""
    region, parameters = engine.region, []
    for name in parameter_names(engine.schema):
        field = engine.schema.inputs[name]
        columns = {k: column for k, column in enumerate(region.columns) if column.name == name}
        floors = np.broadcast_to(engine.floors.get(name, -np.inf), field.size)
        if field.categories:
            seen = np.flatnonzero(engine.scalings[name].shift)
            one = Parameter(name, name, (seen[0], seen[-1]), 0, 0, categories=field.categories)
            parameters.append(one.among(seen))
        elif not columns:
            labels = [f"{name}[{k}]" for k in range(field.size)] if field.size > 1 else [name]
            parameters += [
                Parameter(label, name, (np.nan, np.nan), np.nan, np.nan, positive=floor >= 0)
                for label, floor in zip(labels, floors.tolist(), strict=True)
            ]
        else:
            for (index, column), floor in zip(columns.items(), floors.tolist(), strict=True):
                low, high = column.ends
                high = high if high - low > ROUNDING * abs(low) else low
                log = is_even_in_logarithm(column.values)
                one = Parameter(column.label, name, (low, high), low, high, log, floor >= 0)
                choices = region.levels.get(index)
                if choices is None and whole_numbers and one.varies:
                    choices = _few_whole_numbers(column.values)
                if choices is not None:
                    one = replace(one.among(choices), guessed=not field.is_choice)
                parameters.append(one)
    return parameters


def _few_whole_numbers(values: Numbers) -> Numbers | None:
    distinct = np.unique(values)
    is_few = len(distinct) <= min(FEW, len(values) / 2)
    return distinct if is_few and (distinct == distinct.round()).all() else None


def restated(
    key: str, parameters: list[Parameter], value: Any, varies: bool, distributions: bool
) -> list[Parameter]:
    """Return these parameters with the bounds, the distribution or the value that the user gave."""
    for one in (one for one in parameters if one.stated):
        raise OplearnError(f"{one.label!r} is given twice. It is either varied or known.")
    if parameters[0].categories:
        return [_among_texts(parameters[0], value, varies)]
    if varies and parameters[0].choices and isinstance(value, set):
        for number in value - set(parameters[0].choices):
            raise OplearnError(f"No run had {number!r} as {key!r}.")
        return [replace(one.among(value), stated=True, guessed=False) for one in parameters]
    distribution = value if varies and hasattr(value, "support") else None
    if distribution is not None and not distributions:
        raise OplearnError(f"Give {key!r} bounds (low, high) here, and not a distribution.")
    if distribution is not None and np.size(distribution.support()) > 2:
        raise OplearnError(f"Give each entry its own distribution, as in {parameters[0].label!r}.")
    try:
        low, high = (
            value.support() if distribution is not None else value if varies else [value] * 2
        )
        ends = [
            np.broadcast_to(np.ravel(end).astype(float), len(parameters)) for end in (low, high)
        ]
    except (TypeError, ValueError):
        each = f", each one number or {len(parameters)}" if len(parameters) > 1 else ""
        wanted = (
            f"(low, high){each}, or a set of its discrete values"
            if varies
            else f"{len(parameters)} number(s)"
        )
        raise OplearnError(f"{key!r} takes {wanted}, not {value!r}.") from None
    if not (ends[0] <= ends[1]).all() or (distribution is None and not np.isfinite(ends).all()):
        raise OplearnError(f"{key!r} needs finite numbers, the lower one first, not {value!r}.")
    pairs = zip(parameters, np.transpose(ends).tolist(), strict=True)
    return [_between(one, low, high, distribution) for one, (low, high) in pairs]


def _between(one: Parameter, low: float, high: float, distribution: Any) -> Parameter:
    if one.positive and low <= 0 and distribution is None:
        raise OplearnError(
            f"The model takes a logarithm or a power of {one.label!r}, so that must be positive, "
            f"not {low:g}."
        )
    if one.trained[0] == one.trained[1]:
        check_constant(one.label, one.low, None, [low, high])
        low = high = one.low
    if one.choices and not one.guessed and low < high and distribution is None:
        if not (kept := [value for value in one.choices if low <= value <= high]):
            raise OplearnError(
                f"None of the values of {one.label!r} lies from {low:g} to {high:g}."
            )
        return replace(one.among(kept), stated=True)
    bounded = replace(one, low=low, high=high, log=one.log and low > 0, choices=())
    return replace(bounded, stated=True, distribution=distribution)


def _among_texts(one: Parameter, value: Any, varies: bool) -> Parameter:
    texts = np.ravel(as_texts(one.name, value)).tolist()
    if not texts or (len(texts) > 1 and not varies):
        raise OplearnError(f"The category {one.name!r} takes one text as known, or a list as over.")
    seen = list(map(one.spelt, one.choices))
    for text in (text for text in texts if text not in seen):
        raise unknown_category(one.name, text, seen)
    return replace(one.among(map(one.categories.index, texts)), stated=True)


def check_constant(label: str, usual: float, bounds: Any, value: Any) -> None:
    """Refuse bounds, or another value, for a number that never varied in training."""
    if bounds is not None or not np.allclose(as_numbers(label, value), usual, ROUNDING, 0):
        raise OplearnError(
            f"The model cannot react to {label!r}, which was {usual:.7g} in all its runs. Leave it "
            "out, or train on runs in which it varies."
        )


def as_numbers(name: str, value: Any) -> Numbers:
    try:
        return np.ma.filled(np.ma.asarray(value, float), np.nan).copy()
    except (TypeError, ValueError):
        raise OplearnError(f"The known {name!r} must be a number or an array of them.") from None
