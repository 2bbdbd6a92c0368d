"""How far beyond the range of some runs a new run of the same kind may lie."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import lgamma, log, pi

import numpy as np
from scipy.special import softmax, stdtrit

from oplearn.data.axis import Numbers

LEAST = 0.05  # of the range. So close to the runs, a model is as good as among them.
FAR = 0.5  # of the range. Further out, a scalar is far outside.
_CLEAR = 1e-3  # of a scalar's greatest size. One that came closer to zero may well reach it.
_TO_ZERO = 4  # times the chance that is allowed towards zero, where wrong units lie
_UNLIKELY = 0.05  # A law of less weight does not keep a far value from being refused.
_WIDEST = {"uniform": 0.45, "normal": 1.1}  # of the range, however few the runs
# The chance of each law, by its kind and by whether it holds for the logarithm. Most studies are
# designed between bounds.
_PRIOR = {
    ("uniform", False): 0.72,
    ("uniform", True): 0.12,
    ("normal", False): 0.12,
    ("normal", True): 0.04,
}


@dataclass(frozen=True)
class _Law:
    """A distribution of unknown place and width, for some values or for their logarithms."""

    kind: str
    values: Numbers
    logged: bool

    def evidence(self) -> float:
        """Return the logarithm of the values' likelihood, under Jeffreys' prior."""
        x, n = self.values, len(self.values)
        jacobian = -(n - 1) * float(x.mean()) if self.logged else 0.0
        if self.kind == "uniform":
            return jacobian - (n - 1) * log(np.ptp(x)) - log(n * (n - 1))
        squares = log(pi * n) + 2 * log(np.ptp(x)) + log((x / np.ptp(x)).var())
        return jacobian + lgamma((n - 1) / 2) - (n - 1) / 2 * squares - log(2 * n**0.5)

    def ends(self, chance: float) -> Numbers:
        """Return the two values beyond each of which a new one lies with this chance."""
        x, n, size = self.values, len(self.values), np.ptp(self.values)
        seen = np.array([x.min(), x.max()])
        if self.kind == "uniform":
            margins = np.full(2, (chance * (n + 1)) ** (-1 / (n - 1)) - 1)
        else:
            deviation = (x / size).std(ddof=1) * (1 + 1 / n) ** 0.5
            reach = -stdtrit(n - 1, min(chance, 0.5)) * deviation
            margins = reach - np.abs(seen - x.mean()) / size
        ends = seen + np.array([-size, size]) * margins.clip(0, _WIDEST[self.kind])
        return np.exp(ends) if self.logged else ends


def likely_ends(columns: Sequence[Numbers], chance: float) -> Numbers:
    """Return (2, columns): the values beyond each of which a new run lies with about this chance.

    A column may be uniform or normal, and so may its logarithm. Each of these laws has a say as
    far as the values support it. Few runs hardly tell them apart, so the columns vote together.
    """
    laws = [_laws(values) for values in columns]
    evidence = [np.array([law.evidence() for law in options]) for options in laws]
    shares, chances = dict(_PRIOR), []
    for _ in range(8):
        chances = [
            softmax(logs + np.log([shares[law.kind, law.logged] for law in options]))
            if options
            else logs
            for options, logs in zip(laws, evidence, strict=True)
        ]
        votes = dict(_PRIOR)
        for options, weights in zip(laws, chances, strict=True):
            for law, weight in zip(options, weights, strict=True):
                votes[law.kind, law.logged] += weight
        shares = {kind: count / sum(votes.values()) for kind, count in votes.items()}

    ends = zip(columns, laws, chances, strict=True)
    return np.array(
        [_ends(values, options, weights, chance) for values, options, weights in ends]
    ).T


def _ends(values: Numbers, laws: list[_Law], weights: Numbers, chance: float) -> list[float]:
    """Return the ends of one column, from its laws and the chance that each is the true one."""
    low, high = values.min(), values.max()
    if not laws:
        return [low, high]
    size, reached = high - low, [low - LEAST * (high - low), high + LEAST * (high - low)]
    bounded = sum(w for law, w in zip(laws, weights, strict=True) if law.kind == "uniform")
    for law, weight in zip(laws, weights, strict=True):
        ends = law.ends(chance / weight) if weight > chance else np.zeros(0)
        if weight < _UNLIKELY:
            ends = ends.clip(low - FAR * size, high + FAR * size)
        reached += ends.tolist()
    least, most = min(reached), max(reached)
    if bounded > 0.5 or any(law.logged for law, w in zip(laws, weights, strict=True) if w > 0.5):
        # A margin that reached zero would pass a value in too large a unit. Of n values that are
        # uniform from zero, a new one lies below a share f of the least with the chance f / n.
        share = min(0.1, _TO_ZERO * chance * len(values))
        least = max(least, share * low) if low > _CLEAR * high > 0 else least
        most = min(most, share * high) if high < _CLEAR * low < 0 else most
    return [least, most]


def is_even_in_logarithm(values: Numbers) -> bool:
    """Tell whether these values span a decade, and their logarithms are the more nearly uniform."""
    if not 0 < 10 * values.min() < values.max():
        return False
    even = np.linspace(0, 1, len(values))
    plain, logged = (
        np.abs(np.sort(v - v.min()) / np.ptp(v) - even).mean() for v in (values, np.log(values))
    )
    return bool(logged < plain / 2)


def _laws(values: Numbers) -> list[_Law]:
    if not np.ptp(values):
        return []
    has_logs = 0 < 2 * values.min() < values.max()  # in a narrower range they change nothing
    return [
        _Law(kind, np.log(values) if logged else values, logged)
        for kind, logged in _PRIOR
        if has_logs or not logged
    ]
