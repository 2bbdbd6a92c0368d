"""`oplearn.minimize`: the best design, as a model predicts it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from oplearn.analysis.design_values import DesignValues, Mesher, plain
from oplearn.analysis.improvement import functions_of
from oplearn.analysis.named_fields import NeedsMesh
from oplearn.analysis.ranges import Ranges, ranges_of, unrelated
from oplearn.analysis.search import ROUGH, SMOOTH, Search
from oplearn.base.checks import check_counts
from oplearn.base.errors import OplearnError, listing, warn
from oplearn.data.axis import Numbers
from oplearn.data.dataset import Dataset
from oplearn.data.field import POSITIONS
from oplearn.data.points import is_cells
from oplearn.operators.formulas import Function
from oplearn.surrogate.completing import mesh_for
from oplearn.surrogate.engine import Engine, without_mesh
from oplearn.surrogate.inputs import find_outside, unusable_warnings
from oplearn.surrogate.match import match_to_model
from oplearn.surrogate.module import SurrogateModule
from oplearn.surrogate.outputs import LOWER, UPPER, output_fields, predictions
from oplearn.surrogate.own_mesh import makes_mesh
from oplearn.surrogate.surrogate import Surrogate, engine_for, engine_of

MAX_STARTS = 32


@dataclass(frozen=True, eq=False)
class Design:
    """The best design. Its fields have no sample axis, and a scalar is a float.

    Attributes:
        inputs: The varied and the known ones, and the mesh if it was made for this design.
        outputs: What the model predicts for them.
        band: Each output's lower and upper end (prediction interval). Empty without error bars.
        objective: The objective's value for this design.
        constraints: Each constraint's least value. With `safe`, that is the worst within the band.
        feasible: False if no design met the constraints. This one then misses them by least.
        converged: False if the search was still finding better designs when it had to end.
        out_of_distribution: Whether the inputs are unlike those of training.
    """

    inputs: dict[str, Any]
    outputs: dict[str, Any]
    band: dict[str, tuple[Any, Any]]
    objective: float
    constraints: list[float]
    feasible: bool
    converged: bool
    out_of_distribution: bool


@dataclass(frozen=True, eq=False)
class Solution:
    """A design, and what files and pictures need beside it.

    Attributes:
        point: Where it lies in the unit cube of the `ranges`.
        data: Its inputs, as the `engine` takes them.
    """

    design: Design
    point: Numbers
    ranges: Ranges
    values: DesignValues
    engine: Engine
    data: Dataset


def minimize(
    model: Surrogate,
    objective: Function | str,
    *,
    over: Mapping[str, Any] | None = None,
    known: Mapping[str, Any] | None = None,
    constraints: Sequence[Function | str] = (),
    safe: bool = False,
    extrapolate: bool = False,
    mesh: Mesher | None = None,
    starts: int = 8,
    seed: int = 0,
) -> Design:
    """Find the scalar inputs for which the model predicts the least `objective`.

    It keeps to the region of the runs, and warns if the design is infeasible, not converged or
    out of distribution.

    Args:
        objective: A function of the fields `f`, or a formula such as "max(stress)". `f` maps each
            input's and output's name to a tensor in physical units, with a sample axis first.
        over: Bounds (low, high) by name, or a list of categories. A scalar that is neither here nor
            `known` is varied over its range of training, or over its few whole numbers.
        known: The inputs that are held, without a sample axis.
        constraints: Functions of `f` whose values all have to be zero or more, or comparisons
            such as "peak <= 150".
        safe: Meet the constraints for all outputs within the model's band.
        extrapolate: Allow bounds far outside the runs, and designs that break their relations.
        mesh: From the scalar inputs by name to that design's `oplearn.Points`, or to a mapping
            with its "points", "cells" and input fields. It returns None if there is no such shape.
        starts: How many points the descent starts from.

    Returns:
        The best `Design` that was found, with its predicted outputs.
    """
    options: dict[str, Any] = {"safe": safe, "mesh": mesh, "starts": starts, "seed": seed}
    design = solve(
        model, objective, over, known, constraints, extrapolate=extrapolate, **options
    ).design
    if not design.feasible:
        warn(describe_failure(design))
    return design


def solve(
    model: Surrogate,
    objective: Function | str,
    over: Mapping[str, Any] | None,
    known: Mapping[str, Any] | None,
    constraints: Sequence[Function | str],
    *,
    safe: bool,
    extrapolate: bool,
    mesh: Mesher | None,
    starts: int,
    seed: int,
) -> Solution:
    """Search as `minimize` does, and return the `Solution`.

    It does not warn of an infeasible design.
    """
    engine = engine_of(model)
    _check_options(engine, safe=safe, mesh=mesh, starts=starts, seed=seed)
    functions = functions_of(objective, constraints, engine.schema)
    if mesh is None and makes_mesh(engine) and POSITIONS not in (known or {}):
        mesh = partial(_own_mesh, engine)
    supplied = _supplied(engine, known, mesh)
    ranges = ranges_of(engine, over, known, supplied=supplied, whole_numbers=True)
    if extrapolate:
        ranges = unrelated(ranges)
    else:
        ranges.refuse_far(torch.from_numpy(ranges.bounds), "what is asked for")
    ranges.tell_of_choices()
    for message in unusable_warnings(engine):
        warn(message)

    def search_with(values: DesignValues) -> tuple[Search, DesignValues]:
        count = len(ranges.varied)
        if middle := values.inputs(torch.full((1, count), 0.5).double(), values.mesh):
            _predicted(engine, middle, safe=safe)  # so that bad inputs are refused at once
        slopes = None if safe or values.mesh else values.slopes
        effort, choices = ROUGH if values.mesh else SMOOTH, [len(p.choices) for p in ranges.varied]
        points = ranges.sample(effort.points, seed)
        return Search(values, slopes, points, choices, effort, seed), values

    with_mesh = partial(DesignValues, SurrogateModule(engine), ranges, functions, safe=safe)
    try:  # scalars that need no mesh are found without one
        search, values = search_with(with_mesh(None if without_mesh(engine) else mesh))
    except NeedsMesh:
        if mesh is None:
            raise
        search, values = search_with(with_mesh(mesh))
    _check_objective(
        search.first_values, ranges, constrained=bool(functions[1:] or ranges.relations)
    )
    values.check_peaks(search.best)
    converged = search.run(starts)
    values.check_peaks(search.best)
    if not converged:
        warn("The search has not converged, so better designs may exist. Try more starts.")

    point = torch.tensor(search.best)[None]
    inputs = values.inputs(point, mesh) or values.inputs(point, None)
    used, data, outputs, band = _predicted(engine, inputs, safe=safe)
    least, *margins = values.by_function(search.best[None])[0].tolist()
    findings = find_outside(used, data, extrapolate=True)
    if strange := bool(findings):
        reasons = " ".join(finding.at("this design") for finding in findings)
        warn(
            f"The design is unlike those of training (out of distribution). {reasons} Its "
            "prediction may be far off, and no stated error or band holds for it."
        )
    inputs = {k: one if is_cells(k) else plain(one[0]) for k, one in ranges.arrays(inputs).items()}
    design = Design(inputs, outputs, band, least, margins, search.feasible, converged, strange)
    return Solution(design, search.best, ranges, values, used, data)


def describe_failure(design: Design, names: Sequence[str] = ()) -> str:
    """Return in words which constraints an infeasible design misses.

    Without `names` they go by number.
    """
    names = names or [f"constraint {index}" for index in range(len(design.constraints))]
    pairs = zip(names, design.constraints, strict=True)
    by = [f"{name} by {-value:.4g}" for name, value in pairs if value < 0]
    missed = (
        listing(by)
        if by
        else "the relations that the inputs had in the runs, which extrapolate=True lifts"
    )
    return (
        f"No feasible design was found. The nearest misses {missed}. Widen the bounds, or loosen "
        "the constraints."
    )


def _check_options(engine: Engine, *, safe: bool, mesh: Any, starts: int, seed: int) -> None:
    check_counts(starts=starts)
    check_counts(0, seed=seed)
    if starts > MAX_STARTS:
        raise OplearnError(f"starts is {starts}, and the limit is {MAX_STARTS}.")
    if safe and engine.band is None:
        raise OplearnError(
            "safe (--safe) needs error bars. Get them from oplearn.calibrate(model, unseen), or "
            "train with coverage=0.9 (--coverage)."
        )
    if mesh is not None and not callable(mesh):
        raise OplearnError("mesh= is a function of the design. Give one fixed mesh with known=.")


def _own_mesh(engine: Engine, design: dict[str, Any]) -> dict[str, Any]:
    made = mesh_for(engine, {name: np.array(values)[None] for name, values in design.items()})
    return {name: values if is_cells(name) else values[0] for name, values in made.items()}


def _supplied(engine: Engine, known: Any, mesh: Callable[..., Any] | None) -> list[str]:
    """Return the names of the input fields that need not be known."""
    schema, inputs = engine.schema, list(engine.schema.inputs)
    if mesh:
        return inputs
    if not schema.mesh_varies or POSITIONS in (known or {}):
        return []
    if part := without_mesh(engine):
        return [name for name in inputs if name not in part.schema.inputs]
    raise OplearnError(
        "This model needs the mesh of each design. In Python, give a function that makes it as "
        "mesh=. Or fit the scalar outputs from the table of runs alone."
    )


def _check_objective(values: Numbers, ranges: Ranges, *, constrained: bool) -> None:
    defined = values[np.isfinite(values[:, 0]) & ~np.isnan(values).any(1), 0]
    if not defined.size:
        raise OplearnError(
            f"The objective or a constraint is NaN, or there is no mesh, for all {len(values)} "
            "designs that were tried first. Inactive nodes are NaN: leave them out, as formulas do."
        )
    if len(defined) > 1 and not constrained and not np.ptp(defined):
        raise OplearnError(f"The objective does not change with {listing(ranges.labels)}.")


def _predicted(
    engine: Engine, inputs: Mapping[str, Any], *, safe: bool
) -> tuple[Engine, Dataset, dict[str, Any], dict[str, tuple[Any, Any]]]:
    """Return the engine that suits one design, its inputs as a data set, its outputs and band."""
    engine = engine_for(engine, inputs)
    usable = [*engine.schema.inputs, *engine.schema.extras]
    arrays = {k: v if is_cells(k) else v.numpy() for k, v in inputs.items() if k in usable}
    data = match_to_model(arrays, engine.schema, outputs=False)
    find_outside(engine, data, extrapolate=True)
    fields = output_fields(engine, data, 1, bounds=False)
    banded = safe or bool(engine.band and not engine.uncalibrated(data, fields, 1))
    outputs = next(predictions(engine, data, bounds=banded, precise=True))
    outputs = {name: plain(values[0]) for name, values in outputs.items()}
    band = {k: (outputs[LOWER.format(k)], outputs[UPPER.format(k)]) for k in fields if banded}
    return engine, data, {name: outputs[name] for name in fields}, band
