"""Symmetries of an operator: changes that turn one valid sample into another.

A symmetry is written as steps joined by "+", applied from left to right:

    flip x          mirror the axis about its middle
    swap x y        exchange two axes
    shift y 0.5     move along a periodic axis by a share of its length
    negate u0 u     change the sign of these fields

A flip and a swap also turn the components of a field that is declared a vector.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError, lookup
from oplearn.data.axis import Axis, cells
from oplearn.data.field import TENSOR, VECTOR, Field
from oplearn.data.geometry import Geometry

MAX_GROUP = 96


@dataclass(frozen=True, eq=False)
class Rearrangement:
    """One symmetry's effect on one field: new.flat[i] = old.flat[source.flat[i]] @ turn.

    `turn` is a signed permutation of a vector's components, or a 1 × 1 matrix that holds a sign.
    """

    source: NDArray[np.intp]
    turn: NDArray[np.int64]

    def then(self, other: "Rearrangement") -> "Rearrangement":
        return Rearrangement(self.source.ravel()[other.source], self.turn @ other.turn)


Symmetry = dict[str, Rearrangement]


def symmetry_group(generators: Sequence[str], fields: Mapping[str, Field]) -> list[Symmetry]:
    """Return all distinct products of the generators, the identity first, on these fields' grids.

    They act on each frame of a trajectory alike.
    """
    if generators and any(field.is_geometry for field in fields.values()):
        raise OplearnError("Symmetries need a grid with straight axes, unlike scattered points.")
    if generators and any(field.kind == TENSOR for field in fields.values()):
        raise OplearnError("No symmetry turns a tensor. Leave out the symmetries, or tensors=.")
    fields = {name: field.frame for name, field in fields.items()}
    identity = {name: _identity(field) for name, field in fields.items()}
    steps = [_parse(text, fields, identity) for text in generators]
    group, known = [identity], {_key(identity)}
    for element in group:  # grows while it is walked
        for step in steps:
            product = _compose(element, step)
            if (key := _key(product)) not in known:
                group.append(product)
                known.add(key)
        if len(group) > MAX_GROUP:
            raise OplearnError(f"The symmetries {list(generators)} have over {MAX_GROUP} products.")
    return group


def negated(generators: Sequence[str]) -> set[str]:
    """Return the names of the fields whose sign some symmetry changes."""
    steps = [step.split() for text in generators for step in text.split("+")]
    return {name for verb, *names in steps if verb == "negate" for name in names}


def _identity(field: Field) -> Rearrangement:
    turn = np.eye(field.components if field.kind == VECTOR else 1, dtype=np.int64)
    return Rearrangement(np.arange(prod(field.shape)).reshape(field.shape), turn)


def _compose(first: Symmetry, second: Symmetry) -> Symmetry:
    return {name: first[name].then(second[name]) for name in first}


def _key(symmetry: Symmetry) -> tuple[tuple[bytes, bytes], ...]:
    return tuple((change.turn.tobytes(), change.source.tobytes()) for change in symmetry.values())


def _parse(text: str, fields: Mapping[str, Field], symmetry: Symmetry) -> Symmetry:
    axes = {axis.name: axis for field in fields.values() for axis in field.axes}
    for step in text.split("+"):
        words = step.split()
        match words:
            case ["negate", *names] if names:
                for name in names:
                    lookup("field", name, fields, f"the symmetry {text!r}")
            case ["flip", _] | ["shift", _, _] | ["swap", _, _]:
                for name in words[1 : 3 if words[0] == "swap" else 2]:
                    lookup("axis", name, axes, f"the symmetry {text!r}")
            case _:
                raise OplearnError(
                    f"Cannot read the symmetry {text!r}. Its steps, joined by +, look like "
                    "'flip x', 'swap x y', 'shift x 0.5' and 'negate u'."
                )
        try:
            moves = {name: _step(words, name, field) for name, field in fields.items()}
        except ValueError as error:
            raise OplearnError(f"The symmetry {text!r} does not apply: {error}.") from error
        symmetry = _compose(symmetry, moves)
    return symmetry


def _step(words: list[str], name: str, field: Field) -> Rearrangement:
    verb, *arguments = words
    same = _identity(field)
    if verb == "negate":
        return replace(same, turn=-same.turn if name in arguments else same.turn)
    if field.kind == VECTOR and verb != "shift":
        same = replace(same, turn=_turned(same.turn, verb, arguments, name))
    names = [axis.name for axis in field.axes]
    involved = [names.index(word) for word in arguments if word in names]
    if not involved:
        return same
    if field.components > 1 and field.kind != VECTOR and verb != "shift":
        raise ValueError(
            f"how the components of {name!r} would change is not known. If they point along the "
            f"axes, say so with vectors=[{name!r}] (--vectors)"
        )
    index, other = involved[0], involved[-1]
    axis, count = field.axes[index], field.shape[index]
    if verb == "flip":
        return replace(same, source=same.source.take(_mirrored(axis, count), index))
    if verb == "shift":
        nodes = _shifted(axis, count, float(arguments[1]))
        return replace(same, source=same.source.take(nodes, index))
    alike = replace(field.axes[other], name=axis.name) == axis and field.shape[other] == count
    if index == other or not alike:
        raise ValueError(f"{name!r} needs two such axes, with the same extent and nodes")
    return replace(same, source=same.source.swapaxes(index, other))


def _turned(turn: NDArray[np.int64], verb: str, axes: list[str], name: str) -> NDArray[np.int64]:
    turn, directions = turn.copy(), ["xyz".index(axis) for axis in axes if axis != "t"]
    if max(directions, default=0) >= len(turn) or (verb == "swap" and len(directions) < 2):
        raise ValueError(f"the vector {name!r} lacks a component along one of those axes")
    turn[:, directions] = -turn[:, directions] if verb == "flip" else turn[:, directions[::-1]]
    return turn


def _mirrored(axis: Axis, count: int) -> NDArray[np.intp]:
    if axis.places and not np.allclose(axis.places, 1 - np.array(axis.places[::-1]), atol=1e-5):
        raise ValueError(f"the uneven nodes along {axis.name} are not their own mirror image")
    if axis.nodes != "left":
        return np.arange(count)[::-1]
    if not axis.periodic:
        raise ValueError("nodes on the left edges of cells have no mirror image")
    return -np.arange(count) % count


def _shifted(axis: Axis, count: int, share: float) -> NDArray[np.intp]:
    period = cells(count, axis.nodes)
    if (
        not axis.periodic
        or axis.places
        or not np.isfinite(share)
        or abs(share * period - round(share * period)) > 1e-9
    ):
        raise ValueError(
            f"a shift needs an even, periodic axis and a whole number of its {period} cells"
        )
    return (np.arange(count) - round(share * period)) % period


def broken_masks(geometry: Geometry, group: Sequence[Symmetry]) -> list[str]:
    """Name the fields whose inactive nodes some element of the group moves onto active ones."""
    fixed = {name: mask.fixed for name, mask in geometry.masks.items() if mask.fixed is not None}
    return [
        name
        for name, flags in fixed.items()
        if any((flags.ravel()[element[name].source] != flags).any() for element in group)
    ]
