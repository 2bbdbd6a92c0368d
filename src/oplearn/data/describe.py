"""From the shapes of arrays, and what a user says of them, to the description of each field."""

from collections.abc import Collection, Mapping
from itertools import product
from typing import TypeVar

from oplearn.base.errors import OplearnError, listing, lookup
from oplearn.data.field import COMPONENTS, DROPPED, Field, read_layout
from oplearn.data.grid import AXIS_NAMES, POINT_AXIS, Axis, Grid, grid_of, name_axes

T = TypeVar("T")
Shapes = Mapping[str, tuple[int, ...]]
Axes = str | Mapping[str, str] | None
Domain = Grid | Mapping[str, Grid] | None


def labels_by_name(axes: Axes, shapes: Shapes) -> dict[str, str]:
    """One string of labels applies to each field that has as many axes, with its c or without."""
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
    time: Axis | None = None,
    timed: Collection[str] = (),
) -> dict[str, Field]:
    """With the frame axis `time`, the `timed` fields are trajectories, and `domain` is space."""
    units = by_name(units or {}, shapes, "units")
    layouts = {k: read_layout(k, shapes[k], labels.get(k), frames=k in timed) for k in shapes}
    _check_order(layouts, labels)
    own = by_name(domain, shapes, "domain") if isinstance(domain, Mapping) else {}
    used = [name for name in AXIS_NAMES if any(name in layout for layout in layouts.values())]
    used = [name for name in used if not (time and name == "t")]
    shared = Grid() if domain is None or isinstance(domain, Mapping) else domain
    shared = name_axes(shared, used, "the data set")

    fields = {}
    for name, layout in layouts.items():
        sizes = dict(zip(layout, shapes[name][1:], strict=True))
        sizes.pop(DROPPED, None)
        if time and "t" in sizes and name not in timed:
            raise OplearnError(f"Field {name!r} varies in time, so it is a state or a forcing.")
        grid = grid_of(axis for axis in shared.axes if axis.name in sizes)
        if name in own:
            grid = name_axes(own[name], [axis.name for axis in grid.axes], f"field {name!r}")
        grid = grid_of([*grid.axes, *(a for a in (time, POINT_AXIS) if a and a.name in sizes)])
        shape = tuple(sizes[axis.name] for axis in grid.axes)
        fields[name] = Field(layout, shape, sizes.get(COMPONENTS, 1), grid, units.get(name, ""))
    if len({fields[name].frames for name in timed}) > 1:
        counts = listing(f"{name!r} has {fields[name].frames}" for name in timed)
        raise OplearnError(f"The states and the forcing differ in their frames: {counts}.")
    return fields


def _check_order(layouts: Mapping[str, tuple[str, ...]], labels: Mapping[str, str]) -> None:
    """Beside a field that is stored as y x, one without labels cannot be taken for x y."""
    orders = {name: [k for k in layout if k in AXIS_NAMES] for name, layout in layouts.items()}
    for name, other in product(orders, labels):
        same_count = len(orders[name]) == len(orders[other]) > 1
        if name not in labels and same_count and orders[name] != orders[other]:
            raise OplearnError(
                f"Field {other!r} has the axes {labels[other]!r}, so those of {name!r} are in "
                f"doubt. Label it too, as 'n {' '.join(orders[other])}' if it is stored alike."
            )
