"""Checks of numeric arguments."""

from math import inf
from numbers import Integral, Real

from oplearn.base.errors import OplearnError


def check_counts(least: int = 1, /, **counts: int) -> None:
    for name, count in counts.items():
        if isinstance(count, bool) or not isinstance(count, Integral) or count < least:
            raise OplearnError(f"{name} must be a whole number of at least {least}, not {count!r}.")


def check_amounts(zero: bool = False, /, **amounts: float) -> None:
    for name, amount in amounts.items():
        number = isinstance(amount, Real) and not isinstance(amount, bool)
        if not (number and (0 < amount < inf or (zero and amount == 0))):
            least = "zero or more" if zero else "above zero"
            raise OplearnError(f"{name} must be a finite number, {least}, not {amount!r}.")
