"""Checks what a user hands to a trained model, and labels it as the model's schema does."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError, listing, unknown, warn
from oplearn.data.dataset import Dataset, from_fields, is_labelled
from oplearn.data.field import Field
from oplearn.data.grid import Grid, cells, name_axes
from oplearn.data.points import CELLS, POINTS, WEIGHTS, Points
from oplearn.data.schema import Schema
from oplearn.data.values import Values, as_values, count_samples

_ASPECT_TOLERANCE = 1.1


def match_to_model(given: Mapping[str, Any] | Dataset, schema: Schema, *, outputs: bool) -> Dataset:
    """The model's inputs, and perhaps its outputs, out of `given`, on any numbers of nodes."""
    if not isinstance(given, Mapping | Dataset):
        example = ", ".join(f"{name!r}: …" for name in schema.given)
        raise OplearnError(f"Give a Dataset, or the fields by name, as in {{{example}}}.")
    known = schema.fields if outputs else schema.given
    named = given.inputs | given.outputs if isinstance(given, Dataset) else given
    if isinstance(given, Dataset) and Schema.of(given).scattered and not schema.scattered:
        raise OplearnError(
            "The model was trained on a grid, and these fields lie on scattered points. For those, "
            "train a 'transformer' on Points."
        )
    for name in known:
        if name not in named and not (schema.scattered and name == WEIGHTS):
            missing = unknown("field", name, map(str, named), "what was given")
            raise OplearnError(f"The model needs {listing(known)}. {missing}")
    usable = [*schema.fields, *[CELLS] * schema.scattered]
    if isinstance(given, Mapping) and (unused := [k for k in given if k not in usable]):
        warn(f"The model does not use {listing(unused)}; its inputs are {listing(schema.given)}.")
    if schema.scattered:
        return _on_points(given, named, known, schema)

    values = _broadcast({name: as_values(name, named[name]) for name in known}, known)
    origin, fields = given if isinstance(given, Dataset) else None, {}
    for name, field in known.items():
        if origin is not None and is_labelled(origin, name):
            fields[name] = _as_labelled(name, origin.fields[name], field)
        else:
            fields[name] = field.on_array(name, values[name].shape)
        if origin is not None:
            _compare_statements(name, origin.fields[name], field)
        _compare_shapes(name, fields[name].frame, field.frame)
    data = from_fields(values, fields, schema.inputs, origin)
    if outputs and schema.history:
        frames = {name: field.frames for name, field in fields.items() if field.frames}
        if len(set(frames.values())) > 1 or min(frames.values()) <= schema.history:
            raise OplearnError(
                f"A score needs trajectories of one length, with over {schema.history} frames. "
                f"These have: {listing(f'{name} {count}' for name, count in frames.items())}."
            )
    return data


def _on_points(
    given: Any, named: Mapping[str, Any], known: Mapping[str, Field], schema: Schema
) -> Dataset:
    origin = given if isinstance(given, Dataset) else None
    if origin is None or not Schema.of(origin).scattered or not known.keys() <= named.keys():
        given = _placed(named, known)
    values = given.inputs | given.outputs
    for name, usual in known.items():
        field = given.fields[name]
        if (field.scattered, field.components) != (usual.scattered, usual.components):
            raise OplearnError(
                f"Field {name!r} is {field.describe()}, but in training it was {usual.describe()}. "
                "Every field has a leading sample axis."
            )
        _compare_statements(name, field, usual)
    return from_fields({name: values[name] for name in known}, given.fields, schema.inputs, origin)


def _placed(named: Mapping[str, Any], known: Mapping[str, Field]) -> Dataset:
    """The data set of a mapping that holds its own points. A bare number holds at all of them."""
    points = Points(
        named[POINTS],
        cells=None if CELLS in known else named.get(CELLS),
        weights=named.get(WEIGHTS),
    )
    fields = {name: named[name] for name in known if name not in (POINTS, WEIGHTS)}
    bare = [name for name, values in fields.items() if isinstance(values, Real)]
    axes = {k: "n c" for k in fields if not known[k].axes and known[k].components > 1}

    def dataset(names: Iterable[str]) -> Dataset:
        some = {name: fields[name] for name in names}
        return Dataset(some, axes={k: axes[k] for k in axes if k in some}, domain=points)

    for name in bare:
        places = dataset(fields.keys() - bare).inputs[POINTS]
        shapes = [(len(p),) * known[name].scattered + (known[name].components,) for p in places]
        fields[name] = [np.full(shape, named[name]) for shape in shapes]
    return dataset(fields)


def unit_points(at: Any, outputs: Mapping[str, Field]) -> dict[str, NDArray[np.float64]]:
    """`predict`'s `at`, for each output that it concerns, as (points, axes) on the unit box."""
    if any(field.scattered or field.frames for field in outputs.values()):
        raise OplearnError("at= needs a model on a grid that does not step in time.")
    if not isinstance(at, Mapping):
        at = {name: at for name, field in outputs.items() if field.axes}
    if not at:
        raise OplearnError("at= needs an output that lives on a domain.")
    points = {}
    for name, places in at.items():
        if name not in outputs:
            raise unknown("output", name, outputs, "the model")
        axes, places = outputs[name].axes, np.asarray(as_values("at", places), np.float64)
        places = places[:, None] if places.ndim == 1 and len(axes) == 1 else places
        if places.shape[1:] != (len(axes),) or not places.size:
            names = " ".join(axis.name for axis in axes)
            raise OplearnError(
                f"For {name!r}, at= takes (points, {len(axes)}) coordinates ({names}), not shape "
                f"{places.shape}. A mapping gives each output its own points."
            )
        points[name] = (places - [a.origin for a in axes]) / [a.extent for a in axes]
        for axis, column in zip(axes, points[name].T, strict=True):
            inside = np.isfinite(column) if axis.periodic else abs(column - 0.5) <= 0.5 + 1e-6
            if not inside.all():
                point = listing(f"{x:g}" for x in places[inside.argmin()])
                raise OplearnError(
                    f"The point ({point}) lies outside the domain of {name!r}, whose {axis.name} "
                    f"runs from {axis.origin:g} to {axis.origin + axis.extent:g}."
                )
    return points


def _broadcast(values: dict[str, Values], known: Mapping[str, Field]) -> dict[str, Values]:
    """A bare number holds for every sample, and at every node of the grid that its field shares."""
    arrays = {name: array for name, array in values.items() if array.ndim}
    grids = {
        (field.frame.domain, field.frame.shape): field.on_array(
            name, arrays[name].shape
        ).frame.shape
        for name, field in known.items()
        if name in arrays and len(arrays) < len(values)
    }
    count = count_samples(arrays) if arrays else 1
    for name in values.keys() - arrays.keys():
        field = known[name]
        if field.frames:
            raise OplearnError(f"Field {name!r} needs its frames: the axes '{field.labels}'.")
        shape = (count, *grids.get((field.domain, field.shape), field.shape), field.components)
        arrays[name] = field.unpack(np.broadcast_to(np.asarray(values[name]), shape))
    return {name: arrays[name] for name in values}


def _as_labelled(name: str, field: Field, known: Field) -> Field:
    same_axes = [a.name for a in field.axes] == [a.name for a in known.axes]
    if not same_axes or field.components != known.components:
        raise OplearnError(
            f"Field {name!r} has the axes '{field.labels}' ({field.describe()}), but in training "
            f"it had '{known.labels}' ({known.describe()})."
        )
    return replace(field, domain=known.domain, unit=known.unit)


def _compare_statements(name: str, field: Field, known: Field) -> None:
    """Warn where a data set states a unit or a domain, and the model was trained on another."""
    if field.unit and known.unit and field.unit != known.unit:
        warn(f"Field {name!r} is in {field.unit}, but the model was trained on {known.unit}.")
    if field.frames and known.frames:
        time, usual = field.axes[-1], known.axes[-1]
        if not (time.assumed or usual.assumed) and abs(time.extent / usual.extent - 1) > 1e-3:
            raise OplearnError(
                f"The frames of {name!r} are {time.extent:g} apart, but the model steps by "
                f"{usual.extent:g}."
            )
    field, known = field.frame, known.frame
    silent = field.domain == name_axes(Grid(), [axis.name for axis in field.axes], name)
    for axis, usual in zip(() if silent else field.axes, known.axes, strict=False):
        offsets = np.array([axis.extent - usual.extent, axis.origin - usual.origin])
        if abs(offsets).max() > 1e-4 * usual.extent or axis.nodes != usual.nodes:
            warn(f"Field {name!r} lies on {field.domain}, but the model knows only {known.domain}.")
            return


def _compare_shapes(name: str, field: Field, known: Field) -> None:
    if field.shape == known.shape:
        return
    if known.may_be_numbers:
        raise OplearnError(
            f"Field {name!r} had {known.size} values a sample in training, and now {field.size}."
        )
    for axis, count, trained in zip(known.axes, field.shape, known.shape, strict=True):
        if axis.trimmed and count != trained:
            warn(
                f"The model was trained with a stride that cut {axis.name} of {name!r} to "
                f"[{axis.origin:.4g}, {axis.origin + axis.extent:.4g}], and these {count} nodes "
                "are taken to span that. If they span the whole domain, the prediction is off by "
                "up to a training cell. Use the same stride, or train with one that keeps the ends."
            )
            break
    if len(field.shape) < 2:
        return
    nodes = [axis.nodes for axis in known.axes]
    intervals = [list(map(cells, shape, nodes)) for shape in (field.shape, known.shape)]
    # Refining doubles either the nodes or the intervals, and one of the two may keep the ratio.
    factors = np.divide([field.shape, intervals[0]], [known.shape, intervals[1]])
    stretched = (factors.max(1) / factors.min(1)).min() > _ASPECT_TOLERANCE
    if stretched or sorted(field.shape) == sorted(known.shape):
        warn(
            f"Field {name!r} is {field.describe()}, but in training it was {known.describe()}: the "
            "aspect ratio has changed. Is the grid transposed?"
        )
