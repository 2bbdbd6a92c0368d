"""The least of a function on the unit cube, under constraints, whatever the units of either."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import optimize

from oplearn.data.axis import Numbers

Values = Callable[[Numbers], Numbers]


@dataclass(frozen=True)
class Effort:
    """How closely to search. Values count as shares of how much they vary over the cube.

    Attributes:
        points: The number of points of the first look, and of each look around the best point.
        step: The step of central differences.
        accuracy: The accuracy at which a descent ends, unless rounding is greater.
        gain: A neighbour of the best point that is better by so much shows a stall.
    """

    points: int
    iterations: int
    step: float
    accuracy: float
    gain: float


SMOOTH = Effort(points=256, iterations=100, step=1e-3, accuracy=1e-10, gain=1e-4)
# For values that are costly and jump a little, as when each design gets a new mesh.
ROUGH = Effort(points=32, iterations=20, step=2e-2, accuracy=1e-4, gain=1e-2)

_SLACK = 1e-6  # by which a constraint may fail, and still count as met
_UNDEFINED = 1e6
_RADII = (0.1, 0.03, 0.01, 0.003)
_ROUNDS = 6
_COMBINATIONS = 32  # of choices, each of which gets a descent of its own
_LONG = 5  # evaluations in one step of a descent


class Search:
    """SLSQP from the most promising of many points. It keeps the best point that it has met.

    Args:
        values: From points (n, dimensions) to rows: the objective, and then the constraints, which
            hold where they are zero or more. A row with NaN is never chosen.
        slopes: From one point to the derivatives (values, dimensions). Where there is no such
            function, or it disagrees with central differences, those are taken.
        points: The points of the first look.
        choices: For each dimension, into how many equal parts with one value each it is cut, or 0.
    """

    def __init__(
        self,
        values: Values,
        slopes: Values | None,
        points: Numbers,
        choices: Sequence[int],
        effort: Effort,
        seed: int,
    ) -> None:
        self._values, self._slopes, self._effort = values, slopes, effort
        self._calls = 0
        self._random = np.random.default_rng(seed)
        self._choices = np.array(choices)
        self._points = self._centred(points)
        self.first_values = values(self._points)
        self._scales = np.array([_scale(column) for column in self.first_values.T])
        self._accuracy = max(effort.accuracy, min(10 * self._rounding(), effort.gain))
        self.best, self._rank = self._points[0], (np.inf, np.inf)
        self._inside = np.inf, self.best  # the best of the points that need no slack
        self._ranks = self._noted(self._points, self.first_values / self._scales)

    @property
    def feasible(self) -> bool:
        return self._rank[0] == 0

    def run(self, starts: int) -> bool:
        """Search, and return whether it came to rest: no point near the best is clearly better."""
        chosen = self._spread(starts)
        if self._slopes and not all(map(self._slopes_agree, chosen[:3])):
            self._slopes = None
        for start in [*chosen, *self._best_of_each_choice(chosen)]:
            self._improve(start)
        for _ in range(_ROUNDS):
            before = self._rank
            self._at(self._neighbours())
            for start in self._switched():
                self._improve(start)
            if at_rest := np.allclose(before, self._rank, 0, self._effort.gain):
                break
            self._improve(self.best)
        if self.feasible:
            self._step_inside()
        return at_rest

    def _improve(self, start: Numbers) -> None:
        if self._choices.all():
            self._at(start[None])
            return
        if not self.feasible:
            start = self._approach(start)
        if self.feasible:
            self._descend(start)

    def _centred(self, points: Numbers) -> Numbers:
        """Move each choice to the middle of its part."""
        counts = self._choices.clip(1)
        middles = ((points * counts).astype(int).clip(0, counts - 1) + 0.5) / counts
        return np.where(self._choices, middles, points)

    def _best_of_each_choice(self, chosen: list[Numbers]) -> list[Numbers]:
        """Return the best first point of each combination of choices that `chosen` lacks."""
        firsts = {point[self._choices > 0].tobytes(): point for point in chosen}
        tried = len(firsts)
        for point in self._ranked():
            firsts.setdefault(point[self._choices > 0].tobytes(), point)
        return list(firsts.values())[tried:_COMBINATIONS]

    def _switched(self) -> list[Numbers]:
        """Return the best point with each other value of one choice."""
        points = []
        for dimension, count in enumerate(self._choices.tolist()):
            for place in (np.arange(count) + 0.5) / max(count, 1):
                if abs(place - self.best[dimension]) > 0.25 / count:
                    points.append(self.best.copy())
                    points[-1][dimension] = place
        return points

    def _ranked(self) -> list[Numbers]:
        order = sorted(range(len(self._points)), key=self._ranks.__getitem__)
        return [self._points[row] for row in order if self._ranks[row][0] < np.inf]

    def _bounds(self, start: Numbers) -> list[tuple[float, float]]:
        """Return the bounds of a descent, which keeps its choices."""
        pairs = zip(start.tolist(), self._choices, strict=True)
        return [(place, place) if count else (0, 1) for place, count in pairs]

    def _rounding(self) -> float:
        """Return how much the scaled values differ between points that are all but the same."""
        defined = self._points[np.isfinite(self.first_values).all(1)][:4]
        moved = [self._values(defined + shift) for shift in (0, 1e-13)] if len(defined) else [0, 0]
        return float(np.nan_to_num(np.abs(np.subtract(*moved)) / self._scales).max())

    def _at(self, points: Numbers) -> Numbers:
        """Return the scaled values at these points, and keep the best point."""
        points, self._calls = points.clip(0, 1), self._calls + 1
        scaled = self._values(points) / self._scales
        self._noted(points, scaled)
        return np.where(np.isnan(scaled).any(1, keepdims=True), np.nan, scaled)

    def _noted(self, points: Numbers, scaled: Numbers) -> list[tuple[float, float]]:
        """Return each point's shortfall in the constraints and its objective.

        Keep the best point.
        """
        shortfalls = (scaled[:, 1:] + max(_SLACK, self._accuracy)).clip(max=0)
        pairs = np.c_[np.linalg.norm(shortfalls, axis=1), scaled[:, 0]]
        pairs[~np.isfinite(pairs).all(1)] = np.inf
        ranks = list(map(tuple, pairs.tolist()))
        if (least := min(ranks)) < self._rank:
            self.best, self._rank = points[ranks.index(least)].copy(), least
        inside = np.where((scaled[:, 1:] >= self._accuracy).all(1), pairs[:, 1], np.inf)
        if inside.min() < self._inside[0]:
            self._inside = inside.min(), points[inside.argmin()].copy()
        return ranks

    def _spread(self, count: int) -> list[Numbers]:
        """Return the best first points, but for those that lie close to a better one."""
        near, apart = list[Numbers](), list[Numbers]()
        distance = (2 * count) ** (-1 / self._points.shape[1])
        for point in self._ranked():
            close = any(np.abs(point - other).max() < distance for other in apart)
            (near if close else apart).append(point)
        return (apart + near)[:count]

    def _neighbours(self) -> Numbers:
        steps = self._random.standard_normal(self._points.shape)
        return self._centred(self.best + steps * np.resize(_RADII, len(steps))[:, None])

    def _differences(self, point: Numbers) -> Numbers:
        steps = self._effort.step * np.eye(len(point))
        ends = np.stack([point + steps, point - steps]).clip(0, 1)
        ahead, behind = np.split(self._at(ends.reshape(-1, len(point))), 2)
        return np.nan_to_num((ahead - behind).T / np.diag(ends[0] - ends[1]), posinf=0, neginf=0)

    def _jacobian(self, point: Numbers) -> Numbers:
        point = point.clip(0, 1)
        exact = self._slopes(point) / self._scales[:, None] if self._slopes else np.array(np.nan)
        return exact if np.isfinite(exact).all() else self._differences(point)

    def _slopes_agree(self, point: Numbers) -> bool:
        return np.allclose(self._jacobian(point), self._differences(point), 0.02, 0.005)

    def _remembered(self) -> tuple[Values, Values]:
        """Return cached functions for the finite values and the derivatives at one point.

        SciPy asks for each twice.
        """
        undefined = np.r_[_UNDEFINED, np.full(len(self._scales) - 1, -_UNDEFINED)]
        values = lru_cache(1)(lambda point: self._at(np.array([point]))[0])
        slopes = lru_cache(1)(lambda point: self._jacobian(np.array(point)))

        def finite(point: Numbers) -> Numbers:
            row = np.nan_to_num(values(tuple(point)), True, np.nan, _UNDEFINED, -_UNDEFINED)
            return np.where(np.isnan(row), undefined, row)

        return finite, lambda point: slopes(tuple(point)).copy()

    def _descend(self, start: Numbers, margin: float = 0.0) -> None:
        values, slopes = self._remembered()
        calls = [self._calls]

        def stop_if_stuck(_: Numbers) -> None:
            """Long line searches show that the slopes have failed: at a kink, or in rounding."""
            calls.append(self._calls)
            if (np.diff(calls) > _LONG).sum() > 2:
                raise StopIteration

        limits = {
            "type": "ineq",
            "fun": lambda x: values(x)[1:] - margin,
            "jac": lambda x: slopes(x)[1:],
        }
        with suppress(StopIteration):  # which only a newer SciPy catches itself
            optimize.minimize(
                lambda x: values(x)[0],
                start,
                jac=lambda x: slopes(x)[0],
                method="SLSQP",
                bounds=self._bounds(start),
                constraints=[limits] if len(self._scales) > 1 else [],
                callback=stop_if_stuck,
                options={"maxiter": self._effort.iterations, "ftol": self._accuracy},
            )

    def _approach(self, start: Numbers) -> Numbers:
        """Reduce the shortfall alone, in which SLSQP is poor where nothing near is feasible."""
        values, slopes = self._remembered()

        def squares(x: Numbers) -> tuple[float, Numbers]:
            short = values(x)[1:].clip(max=0)
            return short @ short, 2 * short @ slopes(x)[1:]

        least = _SLACK**2 / 100
        options = {"maxfun": self._effort.iterations // 2, "ftol": least, "gtol": least}
        bounds = self._bounds(start)
        return optimize.minimize(squares, start, jac=True, bounds=bounds, options=options).x

    def _step_inside(self) -> None:
        """Meet the constraints to the last digit, where that costs next to nothing."""
        for margin in self._accuracy * np.array([3, 1e2, 1e4]):
            if self._inside[0] > self._rank[1] and not self._choices.all():
                self._descend(self.best, margin)
            if self._inside[0] <= self._rank[1] + 10 * self._effort.gain:
                self.best = self._inside[1]
                return


def _scale(values: Numbers) -> float:
    """Return how much the values vary, whatever a few do; else their size, or else 1."""
    values = values[np.isfinite(values)]
    if not values.size:
        return 1.0
    departures, size = np.abs(values - np.median(values)), np.abs(values).max()
    typical = np.median(departures) or departures.max()
    return float(typical if departures.max() > 1e-12 * size else size) or 1.0
