"""Where a model's runs lay: the range of each scalar input, and how those were related."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from oplearn.base.display import span
from oplearn.base.errors import listing
from oplearn.data.axis import Numbers
from oplearn.data.field import DISCRETE, Field
from oplearn.data.geometry import Flags
from oplearn.operators.interpolation import regrid
from oplearn.trust.margins import FAR, LEAST, likely_ends
from oplearn.trust.relations import Relation, find_relations

FALSE_ALARMS = 0.004  # the share of new runs that the ranges of all scalars together may flag
FEWEST_OF_A_KIND = 3  # runs of a category. With fewer, held-out errors say nothing of it.
PLACE = "\0"  # which no name holds
ROUNDING = 1e-6  # of a value, as in `Scaling.departs`


class Verdict(Enum):
    """What becomes of a sample that is not inside a model's region."""

    OUTSIDE = "It is predicted, and flagged."
    FAR = "It is refused, unless the user asks to extrapolate."
    IMPOSSIBLE = "It is refused."


@dataclass(frozen=True)
class Finding:
    """A reason why some samples are not inside a model's region.

    Attributes:
        names: The inputs that it concerns.
        text: Whole sentences, with `PLACE` where the samples are to be named.
    """

    names: tuple[str, ...]
    text: str
    rows: list[int]
    verdict: Verdict = Verdict.OUTSIDE

    def at(self, place: str) -> str:
        """Return the text with the samples named."""
        return self.text.replace(PLACE, place)


@dataclass(frozen=True, eq=False)
class Column:
    """One number among the scalar inputs: a scalar, a list's entry, or a category's 0 or 1.

    Attributes:
        name: The input that it belongs to.
        entry: Its place among that input's numbers.
        values: Its value in each run.
    """

    label: str
    name: str
    entry: int
    described: Field
    values: Numbers

    @property
    def ends(self) -> tuple[float, float]:
        return float(self.values.min()), float(self.values.max())


@dataclass(frozen=True, eq=False)
class Region:
    """The scalar inputs for which a model holds. A design is a row with a value for each column.

    Attributes:
        usual: (2, columns): the limits within which a design is inside.
        far: The limits beyond which it is far outside.
        levels: For some columns, the only values at which the model was tested.
    """

    columns: list[Column]
    usual: Numbers
    far: Numbers
    relations: list[Relation] = field(default_factory=list)
    levels: Mapping[int, Numbers] = field(default_factory=dict)

    @classmethod
    def of(
        cls, runs: Mapping[str, Numbers], fields: Mapping[str, Field], images: Numbers | None
    ) -> "Region":
        """Learn the region of these runs, whose inputs are each (runs, entries).

        `images` is their table under all symmetries. Without it, only their ranges are known.
        """
        columns = [
            Column(
                name if values.shape[1] == 1 else f"{name}[{index}]",
                name,
                index,
                fields[name],
                column,
            )
            for name, values in runs.items()
            for index, column in enumerate(values.T)
        ]
        if not columns:
            return cls([], np.zeros((2, 0)), np.zeros((2, 0)))
        table = np.unique(np.hstack(list(runs.values())), axis=0)
        known = table if images is None else np.unique(images, axis=0)
        seen = [
            plain if np.isin(imaged, plain).all() else imaged
            for plain, imaged in zip(table.T, known.T, strict=True)
        ]
        inside, far = _limits(seen)
        inputs: dict[str, list[int]] = {}
        for index, column in enumerate(columns):
            if np.ptp(seen[index]) > ROUNDING * np.abs(seen[index]).max():
                key = column.name if column.described.categories else column.label
                inputs.setdefault(key, []).append(index)
        if images is None:
            return cls(columns, inside, far)
        levels = {
            index: tested
            for index, column in enumerate(columns)
            if (tested := _levels(column.described, seen[index])) is not None
        }
        return cls(columns, inside, far, find_relations(known, list(inputs.values())), levels)

    def packed_table(self, given: Mapping[str, Numbers]) -> Numbers:
        """Return the designs of these packed inputs."""
        parts = []
        for name, described in {one.name: one.described for one in self.columns}.items():
            values = given[name]
            if values.shape[1:-1] != described.shape:  # a short field, on other nodes
                values = regrid(torch.tensor(values), described.axes, described.shape).numpy()
            parts.append(described.unpack(values).reshape(len(values), -1))
        return np.hstack(parts)

    def labels(self, relation: Relation) -> list[str]:
        """Name the parameters of a relation, and a category only once."""
        columns = [self.columns[index] for index in relation.columns]
        return list(dict.fromkeys(c.name if c.described.categories else c.label for c in columns))

    def findings(self, designs: Numbers) -> Iterator[Finding]:
        """Yield the reasons why any of these designs lie outside."""
        inside = (self.usual[0] <= designs) & (designs <= self.usual[1])
        for index in () if inside.all() else np.flatnonzero(~inside.all(0)).tolist():
            values, (low, high) = designs[:, index], self.far[:, index]
            far = ~((low <= values) & (values <= high))
            column = self.columns[index]
            outside = (
                f"outside the range of training ({span(*column.ends, column.described.unit, 4)})"
            )
            yield from self._of_column(index, f"has values far {outside}", far, Verdict.FAR)
            yield from self._of_column(index, f"has values {outside}", ~far & ~inside[:, index])
        for index, levels in self.levels.items():
            yield from self._between_levels(index, levels, designs[:, index])
        for index in self._rare:
            category = self.columns[index].described.categories[self.columns[index].entry]
            text = f"is {category!r}, which fewer than {FEWEST_OF_A_KIND} runs had,"
            if (chosen := designs[:, index] == 1).any():
                name = self.columns[index].name
                rows = np.flatnonzero(chosen).tolist()
                yield Finding((name,), f"Field {name!r} {text} in {PLACE}.", rows)
        told = np.zeros(len(designs), bool)  # one broken relation says enough
        for relation in self.relations:
            if (broken := ~told & ~relation.is_usual(designs)).any():
                told |= broken
                yield self._of_relation(relation, broken)

    def outside(self, designs: Tensor) -> Tensor:
        """Return 1 for the designs that have `findings` and else 0, in a way that can be traced."""
        low, high = designs.new_tensor(self.usual)
        inside = [(low <= designs) & (designs <= high), designs[:, self._rare] != 1]
        for index, levels in self.levels.items():
            gaps = designs[:, index, None] - designs.new_tensor(levels)
            if self.columns[index].described.kind == DISCRETE:
                slack = designs.new_tensor(ROUNDING * np.abs(levels))
                inside.append((gaps.abs() - slack).amin(1, keepdim=True) <= 0)
            else:
                margin = LEAST * float(levels[1] - levels[0])
                inside.append((gaps[:, :1] <= margin) | (gaps[:, 1:] >= -margin))
        inside += [relation.is_usual(designs)[:, None] for relation in self.relations]
        return 1 - torch.cat([one.double() for one in inside if one.shape[1]], 1).amin(1)

    @cached_property
    def _rare(self) -> list[int]:
        """Return the columns of the categories that had too few runs to be tested on."""
        chosen = (
            (k, one.values.sum()) for k, one in enumerate(self.columns) if one.described.categories
        )
        return [index for index, runs in chosen if 0 < runs < FEWEST_OF_A_KIND]

    def _between_levels(self, index: int, levels: Numbers, values: Numbers) -> Iterator[Finding]:
        if self.columns[index].described.kind == DISCRETE:
            seen = np.any(np.abs(values[:, None] - levels) <= ROUNDING * np.abs(levels), 1)
            if not seen.all():
                text = (
                    f"takes only the values {listing(f'{v:.7g}' for v in levels)}, and has another"
                )
                yield from self._of_column(index, text, ~seen, Verdict.FAR)
        else:
            margin = LEAST * (levels[1] - levels[0])
            between = (levels[0] + margin < values) & (values < levels[1] - margin)
            yield from self._of_column(
                index, "lies between the only two levels of training", between
            )

    def _of_column(
        self, index: int, text: str, flags: Any, verdict: Verdict = Verdict.OUTSIDE
    ) -> Iterator[Finding]:
        if flags.any():
            column, rows = self.columns[index], np.flatnonzero(flags).tolist()
            yield Finding(
                (column.name,), f"Field {column.label!r} {text} in {PLACE}.", rows, verdict
            )

    def _of_relation(self, relation: Relation, flags: Flags) -> Finding:
        labels = listing(map(repr, self.labels(relation)))
        text = f"The inputs {labels} were related in training, and break that relation"
        if relation.one_at_a_time:
            text = f"The runs changed {labels} one at a time, and several change together"
        names = tuple(self.columns[index].name for index in relation.columns)
        return Finding(names, f"{text} in {PLACE}.", np.flatnonzero(flags).tolist())


def _levels(described: Field, values: Numbers) -> Numbers | None:
    """Return the values of a discrete input, or the two of a scalar that had only two."""
    ordered = np.sort(values)
    if described.kind == DISCRETE:
        return np.unique(ordered)
    gaps = np.diff(ordered)[1:-1]  # each level has at least two runs
    if len(gaps) < 2 or described.categories or not gaps.max() > 0.9 * np.ptp(ordered):
        return None
    below, above = np.split(ordered, [2 + gaps.argmax()])
    # The lower levels of a sweep over decades lie close too, but differ by their own size.
    is_tight = all(np.ptp(one) <= LEAST * np.abs(one).max() for one in (below, above))
    return np.array([below[-1], above[0]]) if is_tight else None


def _limits(columns: list[Numbers]) -> tuple[Numbers, Numbers]:
    """Return the usual and the far limits of columns that had these values."""
    seen = np.array([(values.min(), values.max()) for values in columns]).T
    outward = np.array([[-1], [1]])
    margins = outward * (likely_ends(columns, FALSE_ALARMS / 2 / len(columns)) - seen)
    margins = np.maximum(margins, ROUNDING * np.abs(seen).max(0))
    far = np.maximum(margins, FAR * (seen[1] - seen[0]))
    return seen + outward * margins, seen + outward * far
