"""Read a data set from files."""

from collections.abc import Mapping, Sequence
from typing import Any

from oplearn.base.errors import OplearnError, warn
from oplearn.data.dataset import Dataset, from_fields, set_provenance
from oplearn.data.describe import Axes, Domain, describe_fields, labels_by_name
from oplearn.data.field import Field
from oplearn.data.grid import Grid, frame_axis
from oplearn.data.points import WEIGHTS
from oplearn.io.assemble import (
    Samples,
    about,
    choose_rows,
    describe,
    geometry_by_label,
    labels_text,
    locator,
    values_of,
    warn_of,
)
from oplearn.io.frames import split_frames, stated_time_step
from oplearn.io.points import admit_points, load_points
from oplearn.io.reading import Labelled
from oplearn.io.runs.gather import gather
from oplearn.io.runs.sources import Source
from oplearn.io.stride import check_stride, strided_field
from oplearn.io.task import Names, as_names, choose_states, choose_task


def load(
    source: Source,
    *,
    inputs: Names = None,
    outputs: Names = None,
    axes: Axes = None,
    domain: Domain = None,
    units: Mapping[str, str] | None = None,
    symmetries: Sequence[str] | None = None,
    trajectories: bool = False,
    forcing: Names = None,
    time_step: float | None = None,
    points: str | None = None,
    stride: int = 1,
    samples: Samples = None,
) -> Dataset:
    """Read simulations from .npy, .npz, .mat, HDF5, NetCDF-4, .pt, .csv and mesh files.

    HDF5 files, .npy files and folders of runs stay on disk until their samples are needed.

    Args:
        source: A file, a folder or a glob, or a list of them.
        inputs, outputs: The names of the fields. Known layouts, and names such as x and y, need
            neither. `outputs=[]` loads only inputs.
        axes, domain, units, symmetries: As for `Dataset`, and in place of what the files say.
            They describe the stacked samples on the files' whole grid, before any stride.
        trajectories: Load them as `Dataset.trajectories`. The `outputs` are the states.
        forcing, time_step: Of those: the inputs that have frames, and the time between two.
        points: The array that holds the coordinates, if the fields lie on scattered points. Arrays
            called "cells" and "weights" are then those of `Points`. A mesh file needs none of this.
        stride: Keep every n-th node along each spatial axis, starting with the first.
        samples: The samples to keep, such as `range(1000)` or `slice(-200, None)`.
    """
    check_stride(stride)
    inputs, outputs = as_names(inputs, "inputs"), as_names(outputs, "outputs")
    forcing = as_names(forcing, "forcing") or []
    named = [*(inputs or ()), *(outputs or ()), *forcing]
    only = None not in (inputs, outputs)
    reading = gather(source, axes=axes, wanted=named, only=only, points=points)
    trajectories = trajectories or reading.trajectories
    if (forcing or time_step is not None) and not trajectories:
        raise OplearnError("A forcing or a time step needs trajectories=True (--trajectories).")
    if points := points or reading.points:
        gridded = {"trajectories": trajectories, "domain": domain, "symmetries": symmetries}
        for option in (k for k, value in (gridded | {"stride": stride > 1}).items() if value):
            raise OplearnError(f"{reading.place} lies on points, and `{option}` needs a grid.")
        if isinstance(axes, str):
            raise OplearnError('On points, label the axes by field, as in "parameters=n c".')
        if WEIGHTS in named:
            raise OplearnError(f"On points, {WEIGHTS!r} are those of the mesh. Rename that field.")
        reading = admit_points(reading, points)
        return load_points(
            reading, inputs, outputs, axes=axes or {}, units=units or {}, samples=samples
        )

    if trajectories:
        inputs, outputs = choose_states(reading, inputs, outputs, forcing)
    else:
        reading = split_frames(reading)
        inputs, outputs = choose_task(reading, inputs, outputs)
        if not inputs:
            raise OplearnError("Name at least one input.")
    entries = {name: reading.fields[name] for name in inputs + outputs}
    rows = choose_rows(samples, next(iter(entries.values())).count, reading.place)

    with about(reading):
        timed = outputs + forcing if trajectories else []
        whole = _describe(entries, axes, domain, units, timed, time_step)
        fields = {name: strided_field(name, field, stride) for name, field in whole.items()}

    if symmetries is None:
        # They were declared for the file's own fields and grid.
        same = (inputs, outputs) == (reading.inputs, reading.outputs)
        symmetries = reading.symmetries if same and axes is None and domain is None else ()
    if symmetries and any(fields[name].domain != whole[name].domain for name in fields):
        warn(f"A stride of {stride} shifts or shortens the domain, so its symmetries are not used.")
        symmetries = ()
    values = {name: values_of(entry, rows, whole[name], stride) for name, entry in entries.items()}
    return set_provenance(
        from_fields(values, fields, inputs, symmetries=symmetries), locate=locator(reading, rows)
    )


def _describe(
    entries: Mapping[str, Labelled],
    axes: Axes,
    domain: Domain,
    units: Mapping[str, str] | None,
    timed: list[str],
    time_step: float | None,
) -> dict[str, Field]:
    """The fields as their files describe them, where the caller does not. `timed` have frames."""
    shapes = {name: entry.values.shape for name, entry in entries.items()}
    labels = {name: labels_text(e.labels) for name, e in entries.items() if e.labels is not None}
    labels |= labels_by_name(axes, shapes)
    time = None
    if timed:
        timed = timed + [name for name, text in labels.items() if "t" in str(text).split()]
        if time_step is None:
            time_step = stated_time_step(timed[0], entries[timed[0]], labels.get(timed[0]))
        time = frame_axis(time_step)
    times = {name: time if name in timed else None for name in entries}
    stated = {k: describe(k, entry, labels.get(k), times[k]).frame for k, entry in entries.items()}
    domains = _override({name: field.domain for name, field in stated.items()}, domain)
    units = _override({name: field.unit for name, field in stated.items()}, units)
    fields = describe_fields(shapes, labels, domains, units, time, dict.fromkeys(timed))
    for name, entry in entries.items():
        placed = isinstance(domain, Grid) or name in (domain or {})
        geometry = {} if placed else geometry_by_label(name, entry, labels.get(name), times[name])
        warn_of(name, entry, geometry)
    return fields


def _override(stated: dict[str, Any], given: Any) -> Any:
    if given is None:
        return stated
    return stated | dict(given) if isinstance(given, Mapping) else given
