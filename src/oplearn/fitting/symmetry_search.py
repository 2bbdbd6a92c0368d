"""Finds symmetries: a model that was never told of a true one errs no more on its images."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, product

import numpy as np

from oplearn.base.errors import OplearnError
from oplearn.data.dataset import Dataset, from_fields, in_memory, packed, spread
from oplearn.data.field import NUMBERS, TENSOR, VECTOR
from oplearn.data.metrics import Evaluation
from oplearn.data.schema import Schema
from oplearn.data.symmetry import Symmetry, broken_masks, symmetry_group
from oplearn.surrogate.engine import Engine

_TESTED = (48, 2**20)  # held-out samples and values
_GLANCE, _FAR = 3, 3.0  # so many samples rule out a symmetry that raises the error so many times
_SAME = 1.15  # the most that a true symmetry raises it on all of them
_MOST = 32  # symmetries in all, since a prediction takes the mean over them
_SIGNED = 4  # the most fields of which every combination of signs is tried


def can_have_symmetries(data: Dataset) -> bool:
    """Tell whether no symmetry is declared, and an input lies on a straight grid."""
    fixed = any(field.is_geometry or field.kind == TENSOR for field in data.fields.values())
    return not (data.symmetries or fixed) and any(f.axes for f in Schema.of(data).given.values())


def find_symmetries(judge: Engine, held_out: Dataset) -> tuple[list[str], list[str]]:
    """Return generators of the symmetries, and the fields that are vectors under them."""
    data = in_memory(spread(held_out, *_TESTED))
    directions = max(len(set(field.space.labels) - {"t"}) for field in data.fields.values())
    vectors = [
        k for k, f in data.fields.items() if f.axes and max(2, directions) <= f.components <= 3
    ]
    turning = with_symmetries(data, [], vectors)
    stages = [(data[:_GLANCE], _FAR), (data, _SAME)]
    errors = [judge.score(samples, quick=True) for samples, _ in stages]
    accepted, size = list[str](), 1
    for text in _candidates(data):
        with suppress(OplearnError):  # it may not apply to this grid, or have too many products
            group = symmetry_group([*accepted, text], turning.fields)
            if not size < len(group) <= _MOST or broken_masks(judge.schema.geometry, group):
                continue
            element = symmetry_group([text], turning.fields)[1]
            if all(
                _ratio(judge.score(_image(samples, element), quick=True), plain) <= limit
                for (samples, limit), plain in zip(stages, errors, strict=True)
            ):
                accepted, size = [*accepted, text], len(group)
    moved = any("flip" in text or "swap" in text for text in accepted)
    return accepted, [name for name in vectors if moved and data.fields[name].kind == NUMBERS]


def with_symmetries(data: Dataset, symmetries: Sequence[str], vectors: Sequence[str]) -> Dataset:
    fields = data.fields | {name: replace(data.fields[name], kind=VECTOR) for name in vectors}
    return from_fields(data.inputs | data.outputs, fields, data.inputs, data, symmetries=symmetries)


def _candidates(data: Dataset) -> Iterator[str]:
    """Yield the symmetries to try, the simplest first: each move with each choice of signs."""
    axes = {
        axis.name: axis for field in data.fields.values() for axis in field.axes if axis.name != "t"
    }
    flips, swaps = [f"flip {k}" for k in axes], [f"swap {a} {b}" for a, b in combinations(axes, 2)]
    halves = [f"shift {name} 0.5" for name, axis in axes.items() if axis.periodic]
    pairs = [*combinations(flips + swaps, 2), *product(flips, halves), *combinations(halves, 2)]
    quarters = [half.replace("0.5", "0.25") for half in halves]
    batch = packed(data)
    signed = [
        k for k, v in batch.items() if np.nanmin(v) < 0 < np.nanmax(v) and not set(k) & set(" +")
    ]
    sizes = range(len(signed) + 1) if len(signed) <= _SIGNED else (0, len(signed))
    signs = [
        f"negate {' '.join(some)}" if some else ""
        for n in sizes
        for some in combinations(signed, n)
    ]
    for move in ["", *flips, *swaps, *halves, *map(" + ".join, pairs), *quarters]:
        yield from filter(None, (" + ".join(filter(None, (move, sign))) for sign in signs))


def _image(data: Dataset, element: Symmetry) -> Dataset:
    values = {}
    for name, block in packed(data).items():
        change = element[name]
        moved = block.reshape(len(block), change.source.size, -1)[:, change.source.ravel()]
        turned = moved.reshape(-1, len(change.turn)) @ change.turn
        values[name] = data.fields[name].unpack(turned.reshape(block.shape))
    return from_fields(values, data.fields, data.inputs, data)


def _ratio(image: Evaluation, plain: Evaluation) -> float:
    """Return the most that any output's error has risen."""
    ratios = [
        image.rmse[name] / error if error else np.inf
        for name, error in plain.rmse.items()
        if error or image.rmse[name]
    ]
    return float(np.nan_to_num(max(ratios, default=1.0), nan=np.inf))
