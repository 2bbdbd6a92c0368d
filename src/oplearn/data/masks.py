"""Tells the NaN that mark inactive nodes from those of failed runs, and finds fill values."""

from collections.abc import Mapping
from functools import reduce

import numpy as np
from scipy import ndimage

from oplearn.data.axis import Numbers
from oplearn.data.batch import Batch
from oplearn.data.field import Field
from oplearn.data.geometry import Flags, Mask, covers, spread_over
from oplearn.data.schema import Schema

_NINES = [float("9" * digits) for digits in range(4, 10)]
_HUGE = [1e20, 1e30, 1e32, 1e34, 1e35, 1e36, 1e37, 1e38, 9.96921e36, 3.4028235e38, 1.7976931e308]
FILL_VALUES = np.array(
    [-999, -999.25, -999.9, -999.99, -9999.9, -32767, -32768]
    + [sign * value for value in _NINES + _HUGE for sign in (1, -1)]
)


class Gaps:
    """The nodes at which each sample of each field is NaN, gathered a batch at a time.

    Attributes:
        broken: By field and sample, whether it holds infinity, or NaN that cannot be a mask: in
            only some components or frames of a node, or at every node.
    """

    def __init__(self, fields: Mapping[str, Field], count: int) -> None:
        self._fields, self._count = fields, count
        self._bits: dict[str, dict[int, tuple[tuple[int, ...], bytes]]] = {k: {} for k in fields}
        self._known: dict[bytes, bytes] = {}  # so that a mask that never moves is held once
        self.broken = {name: np.zeros(count, bool) for name in fields}

    def add(self, batch: Batch) -> None:
        for name, values in batch.items():
            for index in np.flatnonzero(
                ~np.isfinite(values).reshape(len(values), -1).all(1)
            ).tolist():
                sample, row = batch.own(name, index), batch.rows[index]
                gaps = np.isnan(sample).reshape(
                    *sample.shape[: len(self._fields[name].space.shape)], -1
                )
                whole = gaps.all(-1)
                if np.isinf(sample).any() or whole.all() or (gaps.any(-1) != whole).any():
                    self.broken[name][row] = True
                elif whole.any():
                    bits = np.packbits(whole).tobytes()
                    self._bits[name][row] = whole.shape, self._known.setdefault(bits, bits)

    def find_masks(self, schema: Schema) -> dict[str, Mask]:
        """Find the masks: NaN that all runs have, or with which an output follows an input.

        An input on whose nodes no output lies is its own witness: its NaN move in most runs.
        """
        rows = np.flatnonzero(~np.any(list(self.broken.values()), 0)).tolist()
        gapped = [name for name in self._fields if self._bits[name].keys() & set(rows)]
        moving = [k for k in gapped if k in schema.inputs and self._moves(k, rows)]
        masks = {}
        for name in (name for name in gapped if name in schema.outputs):
            follows = tuple(other for other in moving if self._follows(name, other, rows))
            if schema.history and not follows and self._moves(name, rows):
                follows = (name,)  # a state's first frame is an input
            masks[name] = Mask(self._always(name, follows, rows), follows)
        followed = {other for mask in masks.values() for other in mask.follows}
        for name in moving:
            seen = any(covers(self._fields[name], field) for field in schema.outputs.values())
            if not seen and 2 * len(self._moved(name, rows)) > len(rows):
                followed.add(name)
        for name in (name for name in gapped if name in schema.inputs):
            follows = (name,) if name in followed else ()
            masks[name] = Mask(self._always(name, follows, rows), follows)
        return {k: mask for k, mask in masks.items() if mask.follows or mask.fixed is not None}

    def failed(self, schema: Schema, masks: Mapping[str, Mask]) -> dict[str, Flags]:
        """Flag, by field, the samples that are broken or have NaN that the masks do not explain.

        A given field may have values at its inactive nodes, which are ignored. A truth may not.
        """
        failures = {name: flags.copy() for name, flags in self.broken.items()}
        for name, field in self._fields.items():
            mask = masks.get(name, Mask())
            for row in range(self._count) if name in masks else self._bits[name]:
                expected = self._covered(name, mask.follows, row)
                gaps = self._at(name, row)
                if mask.fixed is not None:
                    fixed = nearest_flags(mask.fixed, field.space.shape)
                    if fixed.shape != mask.fixed.shape:  # on another grid its edge is uncertain
                        fixed = np.where(_near_edge(mask.fixed, fixed.shape), gaps, fixed)
                    expected = expected | fixed
                wrong = gaps & ~expected if name in schema.given else gaps != expected
                failures[name][row] |= wrong.any()
        return failures

    def has_gaps(self, name: str, row: int) -> bool:
        return bool(self.broken[name][row]) or row in self._bits[name]

    def _at(self, name: str, row: int) -> Flags:
        flags = np.zeros(self._fields[name].space.shape, bool)
        if row in self._bits[name]:
            shape, bits = self._bits[name][row]
            part = flags[tuple(map(slice, shape))]
            part[:] = np.unpackbits(np.frombuffer(bits, np.uint8), count=part.size).reshape(shape)
        return flags

    def _covered(self, name: str, follows: tuple[str, ...], row: int) -> Flags:
        field, flags = self._fields[name], np.zeros(self._fields[name].space.shape, bool)
        for other in follows:
            flags |= spread_over(self._at(other, row)[None], self._fields[other], field)[0]
        return flags

    def _moves(self, name: str, rows: list[int]) -> bool:
        return len({self._bits[name].get(row) for row in rows}) > 1

    def _moved(self, name: str, rows: list[int]) -> list[int]:
        """Return the runs that have NaN at other nodes than those where all runs do."""
        always = self._always(name, (), rows)
        common = False if always is None else always
        return [row for row in rows if (self._at(name, row) != common).any()]

    def _follows(self, name: str, other: str, rows: list[int]) -> bool:
        """Tell whether an output is NaN where an input is, in most runs in which that moves."""
        if not covers(self._fields[other], self._fields[name]):
            return False
        moved = self._moved(other, rows)
        held = [
            not (self._covered(name, (other,), row) & ~self._at(name, row)).any() for row in moved
        ]
        return 2 * sum(held) > len(held)

    def _always(self, name: str, follows: tuple[str, ...], rows: list[int]) -> Flags | None:
        """Return the nodes that are NaN in every run, and not always because of followed inputs."""
        if not self._bits[name].keys() >= set(rows) or name in follows:
            return None
        always = reduce(np.logical_and, (self._at(name, row) for row in rows))
        always &= ~reduce(np.logical_and, (self._covered(name, follows, row) for row in rows))
        return always if always.any() else None


def nearest_flags(flags: Flags, shape: tuple[int, ...]) -> Flags:
    """Return `flags` on other numbers of nodes, each of which takes the flag of its cell."""
    pairs = zip(flags.shape, shape, strict=True)
    return flags[np.ix_(*(((np.arange(new) + 0.5) * old / new).astype(int) for old, new in pairs))]


def _near_edge(flags: Flags, shape: tuple[int, ...]) -> Flags:
    around = np.ones((3,) * flags.ndim)
    edge = ndimage.binary_dilation(flags, around) & ndimage.binary_dilation(~flags, around)
    return nearest_flags(edge, shape)


class FillValues:
    """Looks for a usual fill value, such as −9999 or 1e20, far outside a field's other values."""

    def __init__(self) -> None:
        self._suspects: dict[str, set[float]] = {}
        self._ends: dict[str, list[float]] = {}

    @np.errstate(over="ignore")
    def add(self, name: str, values: Numbers) -> None:
        ends = _ends(values)
        while suspects := [end for end in ends if is_fill_value(end)]:
            self._suspects.setdefault(name, set()).update(suspects)
            values = values[~np.isin(values, suspects)]
            ends = _ends(values)
        self._ends[name] = _ends(np.array([*ends, *self._ends.get(name, ())]))

    def first(self) -> tuple[str, float] | None:
        """Return the first field that has a fill value, with that value, or else None."""
        for name, suspects in self._suspects.items():
            low, high = self._ends[name] or (0.0, 0.0)
            size = max(abs(low), abs(high))
            for value in sorted(suspects) if self._ends[name] else ():
                far = max(low - value, value - high) > (0.1 if value < 0 else 3) * (high - low)
                if 0 < 1e6 * size < abs(value) if abs(value) > 1e19 else far:
                    return name, value
        return None


def is_fill_value(value: float) -> bool:
    """Tell whether a number is one of the usual fill values."""
    return abs(value) > 998 and bool(np.isclose(value, FILL_VALUES, 2e-7, 0).any())


def _ends(values: Numbers) -> list[float]:
    """Return the least and the greatest finite value, or an empty list."""
    ends = [values.min(initial=np.inf), values.max(initial=-np.inf)]
    if not np.isfinite(ends).all():
        values = values[np.isfinite(values)]
        ends = [values.min(), values.max()] if values.size else []
    return list(map(float, ends))
