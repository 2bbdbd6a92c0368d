"""Completes the inputs of a `morph`: its mesh from the parameters, or those from a surface."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial import KDTree

from oplearn.base.errors import OplearnError
from oplearn.data.axis import Numbers
from oplearn.data.batch import Part
from oplearn.data.cells import dimension_of
from oplearn.data.dataset import (
    Dataset,
    all_cells,
    blocks,
    evenly,
    from_fields,
    set_provenance,
    source_rows,
)
from oplearn.data.field import NORMALS, POSITIONS, on_part
from oplearn.data.points import is_cells
from oplearn.data.schema import Schema
from oplearn.data.skins import OTHER_SHAPE, SAME_SHAPE, Surface, boundary_of, departure, skin_of
from oplearn.data.surfaces import area_vectors
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.match import match_to_model
from oplearn.surrogate.own_mesh import by_keys, own_geometry, parameters_in, parameters_of

Inputs = Mapping[str, Any] | Dataset
Designs = dict[str, Numbers]  # (samples, entries) for each parameter

_STARTS, _TRIES = 16, 4  # runs, and how many of those with the nearest shapes may start a search
_HELD = 0.005  # of the corners, for which a shift counts, so that a parameter that moves all wins
_CORNERS = 2048  # of the given surface's faces


def completed(engine: Engine, inputs: Inputs) -> tuple[Inputs, dict[str, Any]]:
    """Return the inputs with all that the model can tell by itself, and what was added to them."""
    schema = engine.schema
    named = inputs.inputs | inputs.outputs if isinstance(inputs, Dataset) else inputs
    if not isinstance(named, Mapping):
        return inputs, {}
    parts = [part for part in ("", *schema.parts) if on_part(part, POSITIONS) in named]
    lacking = [name for name in parameters_of(schema).inputs if name not in named]
    if len(parts) > len(schema.parts) and not lacking:
        return inputs, {}
    added = {}
    if parts and lacking and set(lacking) <= set(shaping(engine, lacking)):
        added = _read_off(engine, inputs, lacking, parts)
    data = _parameters(engine, inputs, added)
    geometry = own_geometry(engine, parameters_in(data))
    added |= by_keys({name: part for name, part in geometry.items() if name not in parts})
    if not isinstance(inputs, Dataset):
        return _facing(geometry, engine, {**inputs, **added}, parts), added
    if parts:  # A data set has all its parts or none.
        inputs = match_to_model(inputs, _without(engine, lacking), outputs=False)
        values = inputs.inputs | data.inputs
        return from_fields(values, inputs.fields | data.fields, values, inputs), added
    whole = match_to_model(data.inputs | added, schema, outputs=False)
    kept = from_fields(whole.inputs, whole.fields, whole.inputs, data)
    return set_provenance(kept, cells=[all_cells(whole, 0)] * (max(source_rows(kept)) + 1)), added


def parameters_for(engine: Engine, data: Dataset) -> Dataset:
    """Return only the parameters of these designs. Any that they lack are read off the surfaces."""
    lacking = parameters_of(engine.schema).inputs.keys() - data.fields.keys()
    return _parameters(engine, completed(engine, data)[0] if lacking else data, {})


def mesh_for(engine: Engine, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Return the geometry of one or more designs, as `predict` takes it."""
    return by_keys(own_geometry(engine, parameters_in(_parameters(engine, inputs, {}))))


def shaping(engine: Engine, names: Collection[str]) -> list[str]:
    """Name those of these parameters of which each entry clearly moves the surface."""
    shapes, runs, moving = _Shapes(engine), engine.summary.runs, []
    for name in (k for k in names if k in runs and not engine.schema.inputs[k].is_choice):
        gaps = []
        for entry, values in enumerate(runs[name].numpy().T):
            designs = {k: one[:1].numpy().repeat(2, 0) for k, one in runs.items()}
            designs[name][:, entry] = values.min(), values.max()
            low, high = shapes.surfaces(designs)
            gaps.append(max((departure(low[part], high[part]) for part in low), default=0))
        moving += [name] if min(gaps) > OTHER_SHAPE else []
    return moving


class _Shapes:
    """Gives the boundaries of the model's own mesh for some designs."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._faces = engine, dict[str, Any]()

    def surfaces(self, designs: Designs) -> list[dict[str, Surface]]:
        fields, count = self._engine.schema.inputs, len(next(iter(designs.values())))
        packed = {
            k: fields[k].pack(v.reshape(count, *fields[k].array_shape)) for k, v in designs.items()
        }
        geometry = own_geometry(self._engine, packed)
        return [
            {name: one for name, part in geometry.items() if (one := self._of(name, part, index))}
            for index in range(count)
        ]

    def _of(self, name: str, part: Part, index: int) -> Surface | None:
        points, cells = part.mesh(index)
        if not cells:
            return boundary_of(part, index)
        if name not in self._faces:
            self._faces[name] = skin_of(points, cells)
        return Surface.of(points, self._faces[name], by_area=False)


def _read_off(engine: Engine, inputs: Inputs, names: list[str], parts: list[str]) -> dict[str, Any]:
    """Return the parameters for which the model's own shape lies closest to each given surface."""
    runs = {name: values.numpy() for name, values in engine.summary.runs.items()}
    shapes, fields = _Shapes(engine), engine.schema.inputs
    if not isinstance(inputs, Dataset):  # Any mesh will do for the parts that are not given.
        first = {k: v[:1].reshape(1, *fields[k].array_shape) for k, v in runs.items()}
        geometry = own_geometry(engine, {k: fields[k].pack(v) for k, v in first.items()})
        others = by_keys({name: part for name, part in geometry.items() if name not in parts})
        inputs = {k: v if is_cells(k) else v[0] for k, v in others.items()} | dict(inputs)
    designs = []
    for batch in blocks(match_to_model(inputs, _without(engine, names), outputs=False), 1):
        known = {k: fields[k].unpack(batch[k]).reshape(1, -1) for k in runs if k not in names}
        wanted = {k: one for k in parts if (one := _corners(batch.geometry[k]))}
        if not wanted:
            raise OplearnError(f"Give {names[0]!r}, or the cells of the surface to read it from.")
        designs.append(_closest(shapes, wanted, known, {name: runs[name] for name in names}))
    return {k: np.reshape([one[k] for one in designs], (-1, *fields[k].array_shape)) for k in names}


def _corners(part: Part) -> Surface | None:
    """Return corners of a surface's faces, which unlike their middles lie on the true shape."""
    points, cells = part.mesh(0)
    if dimension_of(cells) < points.shape[1] - 1:
        return boundary_of(part, 0, _CORNERS)
    faces = skin_of(points, cells)
    chosen = evenly(faces.size, _CORNERS)
    vectors = area_vectors(points, faces[chosen // faces.shape[1]])
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-300)
    return Surface(points[faces.ravel()[chosen]], vectors / lengths)


def _closest(
    shapes: _Shapes, wanted: Mapping[str, Surface], known: Designs, runs: Designs
) -> Designs:
    """Return the design that has the wanted surfaces. Those parameters that `runs` has are free."""
    table = np.hstack(list(runs.values()))
    ends, spans = np.cumsum([one.shape[1] for one in runs.values()])[:-1], np.ptp(table, axis=0)

    def design(values: Numbers) -> Designs:
        return dict(zip(runs, np.hsplit(values[None], ends), strict=True))

    def gaps(values: Numbers, shift: Numbers) -> Numbers:
        (ours,) = shapes.surfaces(known | design(values))
        moved = {k: Surface(one.positions - shift, one.normals) for k, one in wanted.items()}
        return np.concatenate([ours[part].offsets(moved[part]) for part in wanted])

    # The surface may shift a little, so that a small offset is not taken for another parameter.
    positions = np.vstack([one.positions for one in wanted.values()])
    noise, still = SAME_SHAPE / 5 * np.ptp(positions, axis=0).max(), np.zeros(positions.shape[1])
    some = table[evenly(len(table), _STARTS)]
    starts = sorted(some, key=lambda one: np.abs(gaps(one, still)).sum())[:_TRIES]

    def residuals(x: Numbers, start: Numbers) -> Numbers:
        """Return the gaps for the solver. Its steps are relative, so `x` lies around one."""
        changes, shift = np.split(x - 1, [len(start)])
        shift = 50 * noise * shift
        return np.append(
            gaps(start + spans * changes, shift), (_HELD * len(positions)) ** 0.5 * shift
        )

    options = {"loss": "soft_l1", "f_scale": noise, "diff_step": 1e-4, "xtol": 1e-3, "max_nfev": 30}
    fits = []
    for start in starts:
        fit = least_squares(residuals, np.ones(len(start) + len(still)), args=[start], **options)
        fits.append((fit.cost, start + spans * (fit.x[: len(start)] - 1)))
        if np.quantile(np.abs(fit.fun), 0.98) < 2 * noise:
            break
    return design(min(fits, key=lambda pair: pair[0])[1])


def _facing(geometry: Mapping[str, Part], engine: Engine, inputs: Any, parts: list[str]) -> Inputs:
    """Turn the given parts' normals as the model's are, since no cells tell the meshed side."""
    for name in (name for name in parts if geometry[name].normals is not None):
        data, normals = match_to_model(inputs, engine.schema, outputs=False), []
        for index, batch in enumerate(blocks(data, 1)):
            part, row = batch.geometry[name], min(index, len(geometry[name].positions) - 1)
            nearest = KDTree(geometry[name].positions[row]).query(part.positions[0])[1]
            agreement = (part.normals[0] * geometry[name].normals[row, nearest]).sum()
            normals.append(part.normals[0] * np.sign(agreement))
        is_shared = np.ndim(inputs[on_part(name, POSITIONS)][0]) == 1
        inputs = inputs | {on_part(name, NORMALS): normals[0] if is_shared else normals}
    return inputs


def _without(engine: Engine, names: Collection[str]) -> Schema:
    return engine.schema.only([name for name in engine.schema.inputs if name not in names])


def _parameters(engine: Engine, inputs: Inputs, added: dict[str, Any]) -> Dataset:
    """Return the inputs that do not lie on the mesh, with those that were `added`."""
    schema = parameters_of(engine.schema)
    if not isinstance(inputs, Dataset):
        named = {k: v for k, v in inputs.items() if k in schema.inputs or k in schema.constants}
        return match_to_model(named | added, schema, outputs=False)
    values = {k: v for k, v in (inputs.inputs | inputs.outputs).items() if k in schema.inputs}
    values, fields = values | added, {**schema.inputs, **inputs.fields}
    inputs = from_fields(values, fields, values, inputs) if values else inputs
    return match_to_model(inputs, schema, outputs=False)
