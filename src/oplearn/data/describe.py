"""From the shapes of arrays, and what a user says of them, to the description of each field."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import product
from typing import TypeVar

from oplearn.base.errors import OplearnError, listing, lookup
from oplearn.data.field import TENSOR, VECTOR, Field
from oplearn.data.grid import AXIS_NAMES, Grid, axes_of
from oplearn.data.labels import COMPONENTS, read_layout
from oplearn.data.space import Cloud, Frames, Lattice

T = TypeVar("T")
Shapes = Mapping[str, tuple[int, ...]]
Axes = str | Mapping[str, str] | None
Domain = Grid | Mapping[str, Grid] | None


def labels_by_name(axes: Axes, shapes: Shapes) -> dict[str, str]:
    """Return each field's labels. One string serves all fields that have as many axes."""
    if not isinstance(axes, str):
        return dict(by_name(axes or {}, shapes, "axes"))
    fitting = {
        name: " ".join(words)
        for words in ([word for word in axes.split() if word != COMPONENTS], axes.split())
        for name, shape in shapes.items()
        if len(words) > 1 and len(words) in (len(shape), len(shape) - shape[1:].count(1))
    }
    if not fitting:
        described = listing(f"{name!r} is {shape}" for name, shape in shapes.items())
        raise OplearnError(f"The axes {axes!r} fit no field: {described}.")
    return fitting


def by_name(given: Mapping[str, T] | str, fields: Shapes, what: str) -> Mapping[str, T]:
    if not isinstance(given, Mapping):
        raise OplearnError(f"`{what}` maps the names of fields to values; got {given!r}.")
    for name in given:
        lookup("field", name, fields, f"the data set, but `{what}` names it")
    return given


def describe_fields(
    shapes: Shapes,
    labels: Mapping[str, str],
    domain: Domain,
    units: Mapping[str, str] | None,
    frames: Frames | None = None,
    timed: Collection[str] = (),
) -> dict[str, Field]:
    """Return the description of each field, from its array's shape and its labels.

    The `timed` fields have such `frames`, and `domain` is then space alone.
    """
    units = by_name(units or {}, shapes, "units")
    layouts = {k: read_layout(k, shapes[k], labels.get(k), frames=k in timed) for k in shapes}
    _check_order(layouts, labels)
    grids = by_name(domain, shapes, "domain") if isinstance(domain, Mapping) else {}
    names = [name for name in AXIS_NAMES if not (frames and name == "t")]
    used = [name for name in names if any(name in layout for layout in layouts.values())]
    shared = Grid() if domain is None or isinstance(domain, Mapping) else domain

    fields = {}
    for name, layout in layouts.items():
        sizes = dict(zip(layout, shapes[name][1:], strict=True))
        if frames and "t" in sizes and name not in timed:
            raise OplearnError(f"Field {name!r} varies in time, so it is a state or a forcing.")
        counts = {label: sizes[label] for label in used if label in sizes}
        if name in grids:
            axes = axes_of(grids[name], counts, list(counts), f"field {name!r}")
        else:
            axes = axes_of(shared, counts, used, "the data set")
        space = Cloud((sizes["p"],)) if "p" in sizes else Lattice((), tuple(counts.values()))
        when = replace(frames, count=sizes["t"]) if frames and name in timed else None
        field = Field(layout, space, when, sizes.get(COMPONENTS, 1), unit=units.get(name, ""))
        fields[name] = field.with_axes(axes)
    return fields


def as_vectors(fields: Mapping[str, Field], names: Collection[str] | str) -> dict[str, Field]:
    """Return the fields, with these declared vectors, whose components lie along x, y and z."""
    declared = dict(fields)
    for name in [names] if isinstance(names, str) else names:
        field = lookup("field", name, fields, "the data set, but `vectors` names it")
        directions = [label for label in field.space.labels if label in "xyz"]
        least = max(("xyz".index(label) + 1 for label in directions), default=1)
        if not least <= field.components <= 3:
            raise OplearnError(
                f"Field {name!r} is {field.describe()}. A vector has a component (c) along each of "
                "its axes, in the order x, y, z."
            )
        declared[name] = replace(field, kind=VECTOR)
    return declared


def as_tensors(fields: Mapping[str, Field], names: Collection[str] | str) -> dict[str, Field]:
    """Return the fields, with these declared tensors of six or of nine components."""
    declared = dict(fields)
    for name in [names] if isinstance(names, str) else names:
        field = lookup("field", name, fields, "the data set, but `tensors` names it")
        if field.components not in (6, 9):
            raise OplearnError(
                f"Field {name!r} is {field.describe()}. A tensor has the components xx, yy, zz, "
                "xy, yz and xz, or all nine by rows."
            )
        declared[name] = replace(field, kind=TENSOR)
    return declared


def _check_order(layouts: Mapping[str, tuple[str, ...]], labels: Mapping[str, str]) -> None:
    """Refuse a field without labels beside one that is stored as y x: it may not be x y."""
    orders = {name: [k for k in layout if k in AXIS_NAMES] for name, layout in layouts.items()}
    for name, other in product(orders, labels):
        same_count = len(orders[name]) == len(orders[other]) > 1
        if name not in labels and same_count and orders[name] != orders[other]:
            raise OplearnError(
                f"Field {other!r} has the axes {labels[other]!r}, so those of {name!r} are in "
                f"doubt. Label it too, as 'n {' '.join(orders[other])}' if it is stored alike."
            )
