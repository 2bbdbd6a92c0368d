"""Read a data set from files: for `fit`, for a trained model, or to see what they hold."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from oplearn.base.errors import OplearnError, warn
from oplearn.base.progress import notify
from oplearn.data.dataset import Dataset, provenance_of
from oplearn.data.describe import Axes, Domain
from oplearn.data.field import on_part, on_thin_parts, with_thin_parts
from oplearn.data.labels import DROPPED
from oplearn.data.lazy import held
from oplearn.data.points import POINTS, WEIGHTS
from oplearn.data.schema import Schema
from oplearn.io.assemble import assemble, main_count
from oplearn.io.frames import split_frames, steady_view
from oplearn.io.points import admit_points, looks_like_points
from oplearn.io.reading import Labelled, Reading
from oplearn.io.request import Request, Samples
from oplearn.io.runs.gather import gather
from oplearn.io.runs.origin import Origin
from oplearn.io.runs.sample_axis import samples_first
from oplearn.io.runs.sources import Source
from oplearn.io.stride import check_stride
from oplearn.io.task import Names, as_names, check_present, choose_states, choose_task
from oplearn.io.unwritten import mark_unwritten


def load(
    source: Source,
    *,
    inputs: Names = None,
    outputs: Names = None,
    axes: Axes = None,
    domain: Domain = None,
    units: Mapping[str, str] | None = None,
    symmetries: Sequence[str] | None = None,
    vectors: Names = None,
    tensors: Names = None,
    discrete: Names = None,
    trajectories: bool = False,
    forcing: Names = None,
    time_step: float | None = None,
    points: str | None = None,
    missing: float | None = None,
    constants: Mapping[str, float] | None = None,
    stride: int = 1,
    samples: Samples = None,
) -> Dataset:
    """Read simulations from NumPy, MATLAB, HDF5, netCDF, Zarr, PyTorch, table and mesh files.

    HDF5 files, .npy files and folders of runs stay on disk until their samples are needed.

    Args:
        source: A file, a folder or a glob, an `xarray.Dataset` or a PyVista mesh, or a list.
        inputs, outputs: The names of the fields. Known layouts, and names such as x and y, need
            neither. `outputs=[]` loads only inputs.
        axes, domain, units, symmetries, vectors, missing: As for `Dataset`, and in place of what
            the files say. They describe the samples on the files' whole grid, before any stride.
        tensors: As for `Dataset`, beside those that the files declare.
        discrete: As for `Dataset`. A table's column that mixes names such as 316L with others
            becomes a category too.
        trajectories: Load them as `Dataset.trajectories`. The `outputs` are the states.
        forcing, time_step: Of those: the inputs that have frames, and the time between two.
        points: The array that holds the coordinates, if the fields lie on scattered points. Arrays
            called "cells" and "weights" are then those of `Points`. For mesh files, "nodes" or
            "cells" says where the values are to lie.
        constants: Values by name that hold in all runs, in place of what the files say.
        stride: Keep every n-th node along each spatial axis, starting with the first.
        samples: The samples to keep, such as `range(1000)` or `slice(-200, None)`.

    Returns:
        The runs as a `Dataset`. Large arrays are read when they are used.
    """
    options = dict(locals())
    data = read(options.pop("source"), Request(**options))
    for note in provenance_of(data).notes:
        notify(note)
    return data


def read(
    source: Source, request: Request, schema: Schema | None = None, *, truth: bool = True
) -> Dataset:
    """Read the data set that `request` asks for from a source.

    For a trained model, its `schema` names the fields, with the outputs if `truth` is wanted. Axes
    and domains that the files omit are then taken from it.
    """
    if schema:
        request = _for_model(request, schema, truth)
    return choose(open_reading(source, request, schema), request, schema)


def choose(reading: Reading, request: Request, schema: Schema | None = None) -> Dataset:
    """Build the data set that `request` asks for from the fields that `open_reading` found."""
    reading = in_view(reading, request, schema)
    inputs, outputs = as_names(request.inputs, "inputs"), as_names(request.outputs, "outputs")
    forcing = as_names(request.forcing, "forcing") or []
    if reading.points:
        inputs = inputs and [k for k in inputs if k not in (reading.points, POINTS)]
        if inputs is None and set(reading.data_fields()) == set(outputs or ()):
            inputs = []  # the shape is all that varies
    if reading.trajectories:
        inputs, outputs = choose_states(reading, inputs, outputs, forcing)
    else:
        inputs, outputs = choose_task(reading, inputs, outputs)
        if not (inputs or reading.points or reading.curvilinear or schema):
            raise OplearnError("Name at least one input.")
    for name in outputs if schema and schema.history else ():
        origin, entry = reading.origins[name], reading.fields[name]
        if origin.counts is None and entry.count == 1 and entry.labels is None:
            warn(
                f"{name!r} in {reading.place} has one axis fewer than in training, and is taken "
                "for one trajectory. If it holds first frames, give it a time axis of length one."
            )
    request = _for_thin_parts(replace(request, axes=samples_first(request.axes)), inputs + outputs)
    labels = _labels_of(schema) if schema else request.axes
    reading = mark_unwritten(reading, outputs, axes=labels, trajectories=reading.trajectories)
    return assemble(reading, inputs, outputs, request, schema)


def open_reading(source: Source, request: Request, schema: Schema | None = None) -> Reading:
    """Return all fields of a source, still unread, on the points that are asked for."""
    check_stride(request.stride)
    inputs, outputs = as_names(request.inputs, "inputs"), as_names(request.outputs, "outputs")
    forcing = as_names(request.forcing, "forcing") or []
    named = [*(inputs or ()), *(outputs or ()), *forcing]
    points = request.points or (POINTS if schema and schema.on_points else None)
    mesh = schema.geometry.mesh if schema and schema.on_points else None
    reading = gather(
        source,
        axes=_axes(request, schema),
        wanted=named,
        only=None not in (inputs, outputs),
        for_model=bool(schema),
        points=points,
        outputs=outputs or (),
        on_cells=schema.on_cells if schema else None,
        nodes=mesh[POINTS][0] if mesh else None,
        one_run=request.one_run,
    )
    if schema and points and points not in reading.fields and not request.points:
        points = (
            reading.points
            or looks_like_points(reading)
            or (None if schema.geometry.mesh else points)
        )
    if points := points or reading.points:
        if WEIGHTS in named:
            raise OplearnError(f"On points, {WEIGHTS!r} are those of the mesh. Rename that field.")
        reading = admit_points(reading, points)
    choices = set(as_names(request.discrete, "discrete") or ()) - reading.fields.keys()
    choices |= {k for k, field in schema.inputs.items() if field.categories} if schema else set()
    for name in reading.as_text.keys() & choices:
        reading.fields[name], reading.origins[name] = reading.as_text[name]
        reading.errors.pop(name, None)
    return _with_constants(_with_lists(reading, named, schema), request.constants or {})


def in_view(reading: Reading, request: Request, schema: Schema | None = None) -> Reading:
    """Return the reading with its series in time as trajectories, histories or last frames."""
    stepped = bool(schema.history) if schema else reading.trajectories or request.trajectories
    if (request.forcing or request.time_step is not None) and not stepped:
        raise OplearnError("A forcing or a time step needs trajectories=True (--trajectories).")
    inputs = as_names(request.inputs, "inputs") or []
    reading = steady_view(replace(reading, trajectories=stepped), _axes(request, schema), inputs)
    return reading if stepped else split_frames(reading)


def _axes(request: Request, schema: Schema | None) -> Axes:
    """Return the user's axis labels, and the model's for the other fields that are asked for."""
    if not schema or isinstance(request.axes, str):
        return request.axes
    named = {*(request.inputs or ()), *(request.outputs or ())}
    return {k: text for k, text in _labels_of(schema).items() if k in named} | dict(
        request.axes or {}
    )


def _for_model(request: Request, schema: Schema, truth: bool) -> Request:
    inputs = [name for name, field in schema.inputs.items() if not field.is_geometry]
    forcing = [name for name in inputs if schema.history and schema.inputs[name].frames]
    outputs = [
        k for k in schema.outputs if k not in schema.quantities and (truth or schema.history)
    ]
    inputs += [] if schema.geometry.mesh else [on_part(part, POINTS) for part in schema.parts]
    missing = schema.missing if request.missing is None else request.missing
    return replace(
        request, inputs=inputs, outputs=outputs, forcing=forcing, missing=missing, symmetries=()
    )


def _for_thin_parts(request: Request, names: list[str]) -> Request:
    """Return the request with all that it says of a field said of its shells and beams too."""
    changes: dict[str, Any] = {}
    for option in ("vectors", "tensors"):
        if declared := as_names(getattr(request, option), option):
            changes[option] = with_thin_parts(declared, names)
    for option in ("units", "axes"):
        if isinstance(stated := getattr(request, option), Mapping):
            carried = {k: text for name, text in stated.items() for k in on_thin_parts(name, names)}
            changes[option] = {**carried, **stated}
    return replace(request, **changes)


def _labels_of(schema: Schema) -> dict[str, str]:
    return {
        name: " ".join(label for label in field.labels.split() if label != DROPPED)
        for name, field in schema.fields.items()
        if not (field.is_geometry and field.part)
    }


def _with_lists(reading: Reading, wanted: Sequence[str], schema: Schema | None) -> Reading:
    """Make each wanted field NAME that the source lacks of its scalars NAME_0, NAME_1 and so on."""
    fields, origins = dict(reading.fields), dict(reading.origins)
    for name in (name for name in wanted if name not in reading.names):
        numbered_names = [k for k in reading.names if re.fullmatch(rf"{re.escape(name)}_\d+", k)]
        if len(numbered_names) < 2 or set(numbered_names) & set(wanted):
            continue
        size = schema.fields[name].size if schema and name in schema.fields else 0
        titles = [
            f"{name}_{index}"
            for index in range(max(len(numbered_names), min(size, len(numbered_names) + 1)))
        ]
        check_present(reading, titles)
        if size and len(titles) > size:
            raise OplearnError(
                f"{name!r} has {size} entries in the model, and {len(titles)} in {reading.place}."
            )
        entries = [fields[title] for title in titles]
        if all(e.is_scalar for e in entries) and len({(e.count, e.unit) for e in entries}) == 1:
            columns = [fields.pop(title).values.whole().ravel() for title in titles]
            fields[name] = Labelled(held(np.stack(columns, 1)), unit=entries[0].unit)
            origins[name] = origins[titles[0]]
    return replace(reading, fields=fields, origins=origins)


def _with_constants(reading: Reading, constants: Mapping[str, float]) -> Reading:
    fields, origins, runs = dict(reading.fields), dict(reading.origins), main_count(reading) or 1
    for name, value in constants.items():
        if not (isinstance(value, Real) and np.isfinite(value)):
            raise OplearnError(f"A constant is a finite number, unlike {name}={value!r}.")
        entry = fields.get(name, Labelled(held(np.zeros(runs)), ()))
        parts = tuple(held(np.broadcast_to(float(value), part.shape)) for part in entry.parts)
        values = held(np.broadcast_to(float(value), entry.values.shape))
        fields[name] = replace(entry, values=values, parts=parts, not_data="")
        origins.setdefault(name, Origin(("the constants",), (runs,)))
    return replace(reading, fields=fields, origins=origins)
