"""Fields and schemas as stored files spell them. Every key is written out here, and stays for ever.

In a file, a field's "grid" lists its points and its frames too, each as an axis of a special kind.
A key that format 1 lacked is written only where it differs from what its absence means.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oplearn.data.axis import Axis
from oplearn.data.field import NUMBERS, POSITIONS, WEIGHTS, Field
from oplearn.data.geometry import Geometry, Mask
from oplearn.data.schema import Schema
from oplearn.data.space import Cloud, Frames, Lattice

Json = dict[str, Any]
Arrays = Mapping[str, Mapping[str, NDArray[Any]]]

_POINTS = {"name": "p", "extent": 1.0, "origin": 0.0, "nodes": "scattered", "boundary": "free"}


def field_to_json(name: str, field: Field) -> Json:
    grid = [_POINTS] if field.on_points else list(map(_axis_to_json, field.domain.axes))
    entry = {
        "layout": list(field.layout),
        "shape": list(field.shape),
        "components": field.components,
        "grid": [*grid, _frames_to_json(field.frames)] if field.frames else grid,
        "unit": field.unit,
    }
    entry |= _unless(_usual_kind(name, field.on_points), kind=field.kind)
    entry |= _unless([], categories=[*field.categories], component_names=[*field.component_names])
    return entry | _unless("", part=field.part)


def field_from_json(name: str, entry: Json) -> Field:
    grid, shape, frames = list(entry["grid"]), list(entry["shape"]), None
    if grid and grid[-1]["nodes"] == "frames":
        frames = _frames_from_json(grid.pop(), shape.pop())
    on_points = grid == [_POINTS]
    space = Cloud(tuple(shape), entry.get("part", "")) if on_points else Lattice((), tuple(shape))
    kind = entry.get("kind", _usual_kind(name, on_points))
    field = Field(tuple(entry["layout"]), space, frames, entry["components"], kind, entry["unit"])
    field = replace(field, categories=tuple(entry.get("categories", ())))
    field = replace(field, component_names=tuple(entry.get("component_names", ())))
    if len(grid) != len(shape):
        raise ValueError(f"the grid of {name!r} does not fit its shape")
    return field if on_points else field.with_axes(map(_axis_from_json, grid))


def schema_to_json(schema: Schema) -> Json:
    """Return a schema as JSON, without the arrays that `geometry_arrays` gives."""
    entry: Json = {
        "inputs": {name: field_to_json(name, field) for name, field in schema.inputs.items()},
        "outputs": {name: field_to_json(name, field) for name, field in schema.outputs.items()},
        "symmetries": list(schema.symmetries),
    }
    masks = {name: list(mask.follows) for name, mask in schema.geometry.masks.items()}
    missing = None if schema.missing is None else repr(schema.missing)  # JSON has no NaN
    entry |= _unless(0, history=schema.history) | _unless(
        None, missing=missing, on_cells=schema.on_cells
    )
    entry |= _unless("", time_unit=schema.time_unit, length_unit=schema.length_unit)
    entry |= _unless(
        {}, masks=masks, constants=dict(schema.constants), quantities=dict(schema.quantities)
    )
    entry |= _unless([], vanishing=list(schema.geometry.vanishing))
    numbered = schema.geometry.cells is not None
    return entry | _unless(False, numbered=numbered, placed=not schema.geometry.ignores_coordinates)


def geometry_arrays(geometry: Geometry) -> Arrays:
    fixed = {name: mask.fixed for name, mask in geometry.masks.items() if mask.fixed is not None}
    return {"masks": fixed, "mesh": geometry.mesh, "cells": geometry.cells or {}}


def schema_from_json(entry: Json, arrays: Arrays | None = None) -> Schema:
    """Read a schema. Without the `arrays`, it describes the fields but cannot predict."""
    inputs, outputs = (
        {name: field_from_json(name, field) for name, field in entry[side].items()}
        for side in ("inputs", "outputs")
    )
    fixed, mesh, cells = ((arrays or {}).get(key, {}) for key in ("masks", "mesh", "cells"))
    masks = {k: Mask(fixed.get(k), tuple(follows)) for k, follows in entry.get("masks", {}).items()}
    return Schema(
        inputs,
        outputs,
        tuple(entry["symmetries"]),
        entry.get("history", 0),
        Geometry(
            masks,
            mesh,
            dict(cells) if entry.get("numbered") else None,
            "placed" not in entry,
            tuple(entry.get("vanishing", ())),
        ),
        entry.get("constants", {}),
        float(entry["missing"]) if "missing" in entry else None,
        entry.get("on_cells", None if "placed" in entry else False),
        entry.get("time_unit", ""),
        entry.get("length_unit", ""),
        entry.get("quantities", {}),
    )


def _axis_to_json(axis: Axis) -> Json:
    entry: Json = {"name": axis.name, "extent": axis.extent, "origin": axis.origin}
    entry |= {"nodes": axis.nodes, "boundary": axis.boundary}
    entry |= _unless(
        False, trimmed=axis.trimmed, descending=axis.descending, latitude=axis.latitude
    )
    return (
        entry | _unless(_is_unit(entry), assumed=axis.assumed) | _unless([], places=[*axis.places])
    )


def _axis_from_json(entry: Json) -> Axis:
    return Axis(
        entry["name"],
        entry["extent"],
        entry["origin"],
        entry["nodes"],
        entry["boundary"],
        trimmed=entry.get("trimmed", False),
        assumed=entry.get("assumed", _is_unit(entry)),
        places=tuple(entry.get("places", ())),
        descending=entry.get("descending", False),
        latitude=entry.get("latitude", False),
    )


def _frames_to_json(frames: Frames) -> Json:
    entry = {"name": "t", "extent": frames.step or 1.0, "origin": 0.0, "nodes": "frames"}
    entry |= {"boundary": "free"} | _unless(False, assumed=frames.step is None)
    entry |= _unless(True, stepped=frames.stepped) | _unless([], times=[*frames.times])
    return entry | _unless(False, interpolated=frames.interpolated)


def _frames_from_json(entry: Json, count: int) -> Frames:
    step = None if entry.get("assumed") else entry["extent"]
    times = tuple(np.array(entry.get("times", ()), float).tolist())
    return Frames(count, entry.get("stepped", True), step, times, entry.get("interpolated", False))


def _is_unit(entry: Json) -> bool:
    return (entry["extent"], entry["origin"]) == (1, 0)


def _usual_kind(name: str, on_points: bool) -> str:
    return name if on_points and name in (POSITIONS, WEIGHTS) else NUMBERS


def _unless(default: Any, **entries: Any) -> Json:
    return {key: value for key, value in entries.items() if value != default}
