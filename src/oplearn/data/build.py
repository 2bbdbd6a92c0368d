"""From the arguments of `Dataset` to its values, their descriptions and their provenance."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from oplearn.base.errors import OplearnError, warn
from oplearn.data.choices import as_discrete, as_texts, category_field, is_text
from oplearn.data.curvilinear import mesh_fields
from oplearn.data.describe import (
    Axes,
    Domain,
    as_tensors,
    as_vectors,
    by_name,
    describe_fields,
    labels_by_name,
)
from oplearn.data.field import Field
from oplearn.data.grid import Grid, curvilinear
from oplearn.data.points import Points, attach, placed
from oplearn.data.provenance import Provenance
from oplearn.data.ragged import Ragged
from oplearn.data.space import Frames
from oplearn.data.times import Times, check_time_step, read_times, with_times
from oplearn.data.values import Values, as_samples, as_values, count_samples, without_fill


@dataclass(frozen=True)
class Built:
    """The values, descriptions, provenance and times that make up a data set.

    `labelled` names the fields whose axes were stated, and not merely taken for x, y and z.
    """

    values: dict[str, Values]
    fields: dict[str, Field]
    labelled: set[str]
    provenance: Provenance
    times: Times


def build(
    given: Mapping[str, Any],
    stepped: Collection[str] = (),
    *,
    axes: Axes = None,
    domain: Domain | Points = None,
    units: Mapping[str, str] | None = None,
    vectors: Collection[str] = (),
    tensors: Collection[str] = (),
    discrete: Collection[str] = (),
    times: Any = None,
    time_step: float | None = None,
    missing: float | None = None,
    names: Sequence[str] | None = None,
    alike: bool = True,
) -> Built:
    """Check and describe the given arrays, and return what makes up a data set.

    `stepped` names the states and the forcing of trajectories. See `with_times` for `alike`.
    """
    if times is not None and time_step is not None:
        raise OplearnError("Give the frames' times= or their time_step=, not both.")
    texts = {k: as_texts(k, v) for k, v in given.items() if k not in stepped and is_text(v)}
    given = {**given, **{name: np.zeros(column.shape) for name, column in texts.items()}}
    cells, grid = None, None if isinstance(domain, Points) else domain
    if isinstance(domain, Points):
        labels = _labels_on_points(axes, given, stepped)
        values, labels, cells = attach(domain, given, labels, stepped)
    else:
        values, labels = _on_grids(given, axes, stepped, framed=bool(stepped) or times is not None)
    count, shapes = count_samples(values), {name: array.shape for name, array in values.items()}

    frames, timed = None, stepped
    if stepped:
        frames = Frames(0, step=check_time_step(time_step))
    elif times is not None or isinstance(domain, Points):
        frames = Frames(0, stepped=False)
        timed = [name for name, text in labels.items() if "t" in str(text).split()]
    fields = as_vectors(describe_fields(shapes, labels, grid, units, frames, timed), vectors)
    fields = as_tensors(fields, tensors)
    if missing is not None:
        if not isinstance(missing, Real):
            raise OplearnError(f"missing= is a fill value, such as -9999, not {missing!r}.")
        values |= {name: without_fill(values[name], float(missing)) for name in given}
    values |= texts
    fields |= {name: category_field(name, column.tolist()) for name, column in texts.items()}
    fields = as_discrete(fields, discrete)
    if isinstance(domain, Points):
        fields = placed(fields, domain)
    else:
        _check_ragged(values, fields)
        _note_forcing(fields, shapes, labels, stepped)
        if coordinates := _curvilinear(grid):
            mesh, described = mesh_fields(coordinates, fields, count)
            values, fields = {**mesh, **values}, described | fields
    stated = {} if times is None else read_times(times, fields, count)
    provenance = Provenance(_names(names, count), cells=cells, missing=missing and float(missing))
    labelled = {*labels, *(timed if labels else ()), *(k for k in fields if fields[k].is_geometry)}
    return Built(
        values, with_times(fields, values, stated, alike=alike), labelled, provenance, stated
    )


def _on_grids(
    given: Mapping[str, Any], axes: Axes, stepped: Collection[str], *, framed: bool
) -> tuple[dict[str, Values], dict[str, str]]:
    values = {k: (as_samples if framed else as_values)(k, array) for k, array in given.items()}
    count_samples(values)
    labels = labels_by_name(axes, {name: array.shape for name, array in values.items()})
    if stepped and isinstance(axes, str):  # it speaks of the frames, so of no field that lacks them
        labels = {name: text for name, text in labels.items() if name in stepped}
    for name in (name for name, text in labels.items() if "p" in str(text).split()):
        raise OplearnError(f"Field {name!r} has an axis of points, so it needs domain=Points(...).")
    return values, labels


def _labels_on_points(axes: Axes, given: Mapping[str, Any], stepped: Collection[str]) -> Any:
    if not isinstance(axes, str):
        return by_name(axes or {}, given, "axes")
    shapes = {name: as_samples(name, given[name]).shape for name in stepped or given}
    return labels_by_name(axes, shapes)


def _check_ragged(values: Mapping[str, Values], fields: Mapping[str, Field]) -> None:
    """Refuse samples on a grid that differ in more than their number of frames."""
    for name, samples in values.items():
        if isinstance(samples, Ragged):
            others = [i for i, label in enumerate(fields[name].layout) if label != "t"]
            if len({tuple(np.take(sample.shape, others)) for sample in samples}) > 1:
                raise OplearnError(
                    f"The samples of {name!r} differ in more than their number of frames. Samples "
                    "on different meshes need domain=oplearn.Points(...)."
                )


def _note_forcing(
    fields: Mapping[str, Field],
    shapes: Mapping[str, tuple[int, ...]],
    labels: Mapping[str, str],
    stepped: Collection[str],
) -> None:
    for name in fields.keys() - labels.keys() - set(stepped):
        if fields[name].axes and shapes[name] in (shapes[state] for state in stepped):
            warn(f"The input {name!r} has the shape of a state. Is it a forcing, with frames?")


def _curvilinear(domain: Domain) -> Mapping[str, Any]:
    if isinstance(domain, Mapping) and any(map(curvilinear, domain.values())):
        raise OplearnError("A curvilinear Grid is the domain of all fields, not of one by name.")
    return curvilinear(domain) if isinstance(domain, Grid) else {}


def _names(names: Sequence[str] | None, count: int) -> list[str] | None:
    if names is not None and (isinstance(names, str) or len(names) != count):
        raise OplearnError(f"names= lists one name for each of the {count} samples.")
    return None if names is None else list(map(str, names))
