"""Labels what a user hands to a trained model as the model's schema does, and compares the two."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from oplearn.base.errors import OplearnError, listing, unknown, warn
from oplearn.data.build import build
from oplearn.data.cells import of_part
from oplearn.data.choices import is_text, known_texts
from oplearn.data.compare import same_places
from oplearn.data.curvature import features_among, with_features
from oplearn.data.curvilinear import cell_sizes
from oplearn.data.dataset import (
    Dataset,
    from_fields,
    is_labelled,
    set_provenance,
    set_times,
    source_rows,
    times_of,
    unused_of,
)
from oplearn.data.field import POSITIONS, SCALAR, WEIGHTS, Field, on_part
from oplearn.data.labels import DROPPED
from oplearn.data.points import CELLS, geometry_of, points_named
from oplearn.data.ragged import Ragged
from oplearn.data.schema import Schema
from oplearn.data.times import check_time_step, read_times
from oplearn.data.values import Values, as_samples, as_values, count_samples, without_fill
from oplearn.io.load import read
from oplearn.io.request import Request
from oplearn.io.runs.sources import is_in_memory
from oplearn.operators.quantities import with_quantities
from oplearn.surrogate.frames import checked_times
from oplearn.surrogate.statements import (
    check_constants,
    check_coordinate_units,
    like_known,
    output_directions,
)

Described = tuple[dict[str, Values], dict[str, Field]]


def match_to_model(
    given: Mapping[str, Any] | Dataset,
    schema: Schema,
    *,
    outputs: bool,
    times: Any = None,
    time_step: float | None = None,
) -> Dataset:
    """Return a data set of the model's inputs, and perhaps its outputs, out of `given`.

    They may lie on any numbers of nodes.

    What `given` leaves open is taken from the schema. What it states otherwise is refused.
    `times` and `time_step` take the place of what it states of those.
    """
    if is_in_memory(given):
        given = read(given, Request(), schema, truth=outputs)
    if not isinstance(given, Mapping | Dataset):
        example = ", ".join(f"{name!r}: …" for name in schema.given)
        raise OplearnError(f"Give a Dataset, or the fields by name, as in {{{example}}}.")
    origin = given if isinstance(given, Dataset) else None
    named: Mapping[str, Any] = given.inputs | given.outputs if isinstance(given, Dataset) else given
    known = schema.fields if outputs else schema.given
    if outputs and schema.quantities:  # Their truth comes from the fields, whatever else is given.
        solved = schema.only([name for name in known if name not in schema.quantities])
        data = match_to_model(given, solved, outputs=True, times=times, time_step=time_step)
        return with_quantities(data, schema.quantities)
    if features := features_among(known):  # They come from the cells, whatever else is given.
        bare = schema.only([name for name in schema.fields if name not in features])
        given = given if origin else {k: v for k, v in named.items() if k not in features}
        data = match_to_model(given, bare, outputs=outputs, times=times, time_step=time_step)
        return with_features(data)
    check_names(named, known, schema, origin)
    texts = {k: known_texts(k, named[k], f.categories) for k, f in known.items() if f.categories}
    for name in (name for name in known.keys() - texts.keys() if is_text(named.get(name))):
        raise OplearnError(f"Field {name!r} holds text, and held numbers in training.")
    # Until the samples are counted, a category's place is held by a scalar.
    named = {**named, **{k: np.zeros(v.shape) if v.ndim else 0.0 for k, v in texts.items()}}
    known = {k: SCALAR if k in texts else field for k, field in known.items()}

    cells, stated = None, dict(times_of(origin)) if origin else {}
    if not schema.on_points:
        values, fields = _on_lattices(named, known, schema, origin)
    elif origin and POSITIONS in origin.fields and known.keys() <= origin.fields.keys():
        values, fields = {name: named[name] for name in known}, origin.fields
    else:
        values, fields, cells = _on_points(named, known, schema)
    count = count_samples(values)
    if times is not None:
        named_too = schema.history or isinstance(times, Mapping)
        described = schema.fields if named_too else schema.outputs
        stated |= read_times(times, described, count)
    if step := check_time_step(time_step):
        stated = {}
        fields = {
            k: replace(f, frames=f.frames and replace(f.frames, step=step))
            for k, f in fields.items()
        }
    if origin:
        check_coordinate_units(origin, schema, times=not step and times is None)
    matched = {}
    for name, trained in known.items():
        original = origin.fields.get(name) if origin else None
        matched[name] = schema.fields[name]
        if name not in texts:
            matched[name] = like_known(name, fields[name], original, trained, schema, stated, count)
    if schema.missing is not None and not np.isnan(schema.missing):
        values = {
            k: v if known[k].is_geometry else without_fill(v, schema.missing)
            for k, v in values.items()
        }
    values |= {name: np.broadcast_to(column, count) for name, column in texts.items()}

    data = from_fields(values, matched, schema.inputs, origin)
    if cells:  # a data set without points gets the model's own mesh, for every row of its source
        rows = max(source_rows(data)) + 1
        data = set_provenance(data, cells=[cells[0]] * rows if origin else cells)
    if origin:
        data = set_provenance(data, descending=output_directions(origin, schema))
    others = {name: named[name] for name in named.keys() & schema.constants.keys()}
    check_constants(data, schema, (unused_of(origin) if origin else {}) | others)
    return checked_times(set_times(data, stated), schema, outputs=outputs)


def check_names(
    named: Mapping[str, Any],
    known: Mapping[str, Field],
    schema: Schema,
    origin: Dataset | None = None,
) -> None:
    """Refuse inputs that are missing or lie on another kind of space, and warn of unused ones."""
    theirs = origin.fields.get(POSITIONS) if origin else None
    ours = schema.inputs.get(POSITIONS)
    if (
        theirs
        and theirs.is_geometry
        and not (ours and ours.is_geometry and ours.on_points == theirs.on_points)
    ):
        trained = "scattered points" if schema.on_points else "a grid"
        here = "scattered points" if theirs.on_points else "a curvilinear grid"
        raise OplearnError(
            f"The model was trained on {trained}, and these fields lie on {here}. Train one on "
            "such fields, which on points may be a 'transformer'."
        )
    needed = [name for name in known if name in schema.needed or name not in schema.given]
    for name in (name for name in needed if name not in named):
        missing = unknown("field", name, map(str, named), "what was given")
        raise OplearnError(f"The model needs {listing(needed)}. {missing}")
    usable = [*schema.fields, *schema.constants, *schema.extras]
    if origin is None and (unused := [name for name in named if name not in usable]):
        warn(f"The model does not use {listing(unused)}; its inputs are {listing(schema.given)}.")


def _on_lattices(
    named: Mapping[str, Any], known: Mapping[str, Field], schema: Schema, origin: Dataset | None
) -> Described:
    values: dict[str, Values] = {
        name: (as_samples if field.frames else as_values)(name, named[name])
        for name, field in known.items()
        if name in named
    }
    fields = {
        name: origin.fields[name]
        if origin and is_labelled(origin, name) and not origin.fields[name].categories
        else _unlabelled(name, array.shape, known[name])
        for name, array in values.items()
        if array.ndim
    }
    count = count_samples({name: values[name] for name in fields}) if fields else 1
    if POSITIONS in fields and known[POSITIONS].is_geometry and WEIGHTS not in values:
        sizes = cell_sizes(fields[POSITIONS].pack(values[POSITIONS]), known[POSITIONS].axes)[
            ..., None
        ]
        fields[WEIGHTS] = known[WEIGHTS].with_shape(sizes.shape[1:-1])
        values[WEIGHTS] = fields[WEIGHTS].unpack(sizes)

    # A bare number holds for every sample, and at every node of the grid that its field shares.
    shared = {known[name].space: field for name, field in fields.items()}
    for name in known.keys() - fields.keys():
        field, other = known[name], shared.get(known[name].space)
        if field.frames and field.frames.stepped:
            raise OplearnError(f"Field {name!r} needs its frames: the axes '{field.labels}'.")
        if name in values and other:
            field = replace(field, space=other.space, flipped=other.flipped)
        elif other and other.space.shape != field.space.shape:
            raise OplearnError(f"On another curvilinear grid, give its nodes as {POSITIONS!r}.")
        one = np.asarray(values[name]) if name in values else schema.geometry.mesh[name]
        values[name] = field.unpack(np.broadcast_to(one, (count, *field.shape, field.components)))
        fields[name] = field
    return {name: values[name] for name in known}, fields


def _unlabelled(name: str, shape: tuple[int, ...], known: Field) -> Field:
    """Describe a field of which nothing is stated. Its axes stand in the order of training."""
    field = known.on_array(name, shape)
    axes = (replace(axis, assumed=True) for axis in field.domain.axes)
    frames = field.frames and replace(field.frames, step=None, times=())
    return replace(field.with_axes(axes), frames=frames, unit="")


def _on_points(
    named: Mapping[str, Any], known: Mapping[str, Field], schema: Schema
) -> tuple[dict[str, Values], dict[str, Field], Any]:
    """Return a mapping's values, fields and cells, on its own points or else the model's mesh."""
    stated = {k: v for k, v in named.items() if k in schema.extras or k in known}
    stated = {k: v for k, v in stated.items() if k not in known or known[k].is_geometry}
    points = points_named(stated | _own_geometry(stated, schema), schema.parts)
    if lacking := [k for k in known.keys() - geometry_of(points) if known[k].is_geometry]:
        raise OplearnError(f"The model needs {lacking[0]!r}. Give it, or the cells of that part.")
    given = {name: named[name] for name, field in known.items() if not field.is_geometry}
    bare = [name for name, values in given.items() if isinstance(values, Real)]
    stepped = [k for k in given if (frames := known[k].frames) and frames.stepped]
    for name in set(bare) & set(stepped):
        raise OplearnError(f"Field {name!r} needs its frames: the axes '{known[name].labels}'.")
    axes = {
        name: " ".join(label for label in known[name].labels.split() if label != DROPPED)
        for name in given
        if known[name].frames or (not known[name].shape and known[name].components > 1)
    }
    if bare:  # such a number holds for all samples, and at all their points
        others = {name: given[name] for name in given.keys() - bare}
        labels = {name: axes[name] for name in axes.keys() - bare}
        places = build(others, stepped, axes=labels, domain=points, alike=False).values
        for name in bare:
            fields = (known[name].on_mesh_of(len(nodes)) for nodes in places[known[name].positions])
            given[name] = [
                f.unpack(np.full((1, *f.shape, f.components), given[name]))[0] for f in fields
            ]
    built = build(given, stepped, axes=axes, domain=points, alike=False)
    return {name: built.values[name] for name in known}, built.fields, built.provenance.cells


def _own_geometry(stated: Mapping[str, Any], schema: Schema) -> dict[str, Any]:
    """Return the model's own geometry for each part that is left out, or given as bare points."""
    mesh, geometry = schema.geometry.mesh, dict[str, Any]()
    for part in ("", *schema.parts) if mesh else ():
        name, others = on_part(part, POSITIONS), {on_part(part, key) for key in (CELLS, WEIGHTS)}
        if name not in stated or (
            not others & stated.keys() and _is_own(stated[name], mesh[name][0])
        ):
            fields = {k: schema.inputs[k] for k in mesh if schema.inputs[k].part == part}
            geometry |= {
                k: mesh[k][0, :, 0] if f.kind == WEIGHTS else mesh[k][0] for k, f in fields.items()
            }
            geometry[name] = stated.get(name, geometry[name])
            geometry[on_part(part, CELLS)] = of_part(schema.geometry.cells or {}, part) or None
    return geometry


def _is_own(coordinates: Any, model_points: Any) -> bool:
    given = as_samples(POSITIONS, coordinates)
    if isinstance(given, Ragged) or given.shape[-2:] != model_points.shape:
        return False
    return same_places(np.asarray(given), model_points, 0)
