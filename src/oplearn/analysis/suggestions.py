"""`oplearn.suggest`: the inputs to simulate next."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from oplearn.analysis.aims import Aim
from oplearn.analysis.ranges import Ranges, parameter_table, ranges_of, unrelated
from oplearn.analysis.variance import Process, distance_process, fitted_processes, most_informative
from oplearn.base.checks import check_counts
from oplearn.base.errors import OplearnError, lookup, unknown, warn
from oplearn.base.progress import notify
from oplearn.data.axis import Numbers
from oplearn.data.dataset import Dataset, blocks, set_provenance
from oplearn.data.schema import Schema
from oplearn.data.screening import screen
from oplearn.operators.formulas import Function
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.inputs import check_inputs, unusable_warnings
from oplearn.surrogate.match import match_to_model
from oplearn.surrogate.surrogate import Surrogate, engine_for, engine_of
from oplearn.trust.margins import is_even_in_logarithm
from oplearn.trust.novelty import measure
from oplearn.trust.summary import measurable, parameter_names, parameters_of

METHODS = ("auto", "uncertainty", "spread")
MOST_RUNS, MOST_CANDIDATES = 1000, 20_000
_DESIGNS = 4096  # to choose from, if the user has no candidates
_SAME = 1e-4  # of a parameter's range: a table's rounding makes no new run


class Suggestions(dict[str, Any]):
    """Inputs by name, with a sample for each suggested run. The most useful comes first.

    Attributes:
        method: "improvement", "uncertainty" or "spread", whichever chose them.
        rows: Where they stand among the candidates, if there were any.
    """

    def __init__(self, inputs: Mapping[str, Any], method: str, rows: list[int]) -> None:
        super().__init__(inputs)
        self.method, self.rows = method, rows


def suggest(
    model: Surrogate,
    count: int,
    *,
    outputs: Sequence[str] = (),
    objective: Function | str | None = None,
    constraints: Sequence[Function | str] = (),
    over: Mapping[str, Any] | None = None,
    known: Mapping[str, Any] | None = None,
    candidates: Mapping[str, Any] | Dataset | None = None,
    method: str = "auto",
    extrapolate: bool = False,
    seed: int = 0,
) -> Suggestions:
    """Choose the `count` runs to simulate next, and return their inputs as arrays by name.

    This is active learning. It proposes new values only for scalar inputs. To choose among input
    fields or meshes, give `candidates`.

    Args:
        outputs: The outputs whose error the runs are to lower. The default is all.
        objective, constraints: As in `minimize`. With those, the runs go where they are expected
            to improve most on the best so far (Bayesian optimisation).
        over: Bounds (low, high) by input, or a list of categories. The default is each scalar's
            range of training, or its few whole numbers.
        known: The inputs to hold, without a sample axis.
        candidates: Inputs to choose from, as `predict` takes them, or only the scalar ones.
        method: "uncertainty" goes where runs lower the variance of Gaussian processes most.
            "spread" fills the gaps between the runs, and suits every model. "auto" takes the first
            if the model has such processes, or if `outputs` are named.
        extrapolate: Also propose designs that break the relations of the runs so far.
        seed: The seed of the designs from which it chooses, if there are no candidates.

    Returns:
        An array for each input, the most useful run first. Its `rows` are the candidates chosen.
    """
    check_counts(count=count)
    check_counts(0, seed=seed)
    if count > MOST_RUNS:
        raise OplearnError(f"At most {MOST_RUNS} runs are suggested at a time, not {count}.")
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if candidates is not None and (over or known):
        raise OplearnError("Candidates state all their inputs, so leave out over= and known=.")
    engine, outputs = engine_of(model), [outputs] if isinstance(outputs, str) else list(outputs)
    for name in outputs:
        lookup("output", name, engine.schema.outputs, "the model")
    if objective is None and constraints:
        raise OplearnError("Constraints need an objective.")
    if objective is not None and (outputs or method != "auto"):
        raise OplearnError("With an objective, leave out outputs= and method=.")
    aim = Aim(engine, outputs, objective, constraints, {})
    with torch.no_grad():
        if candidates is None:
            ranges = _ranges(engine, over, known)
            ranges = unrelated(ranges) if extrapolate else ranges
            aim = replace(aim, fields=ranges.fields)
            suggestions = _from_ranges(aim, count, ranges, method, seed, extrapolate)
        else:
            suggestions = _from_candidates(aim, count, candidates, method)
    for message in unusable_warnings(engine):
        warn(message)
    return suggestions


def schema_for(engine: Engine, given: Mapping[str, Any]) -> Schema:
    """Return the schema of the inputs that candidates with these names have: all, or scalars."""
    schema, scalars = engine.schema, parameter_names(engine.schema)
    others = [name for name in schema.given if name not in scalars]
    if not scalars or not _lacking(schema, given) or any(name in given for name in others):
        return schema
    return replace(schema.only(scalars), history=0)


def _ranges(engine: Engine, over: Any, known: Any) -> Ranges:
    if not parameter_names(engine.schema):
        raise OplearnError(
            "The model has no scalar inputs, and fields are not made up. Give some to choose from, "
            "with candidates= (--candidates)."
        )
    return ranges_of(engine, over, known, supplied=engine.schema.given, whole_numbers=True)


def _from_ranges(
    aim: Aim, count: int, ranges: Ranges, method: str, seed: int, extrapolate: bool
) -> Suggestions:
    engine = aim.engine
    ranges.tell_of_choices()
    if any(relation.one_at_a_time for relation in ranges.relations):
        notify(
            "The runs changed one input at a time, and so do these. To learn how the inputs act "
            "together, add extrapolate=True (--extrapolate)."
        )
    unit = ranges.sample(_DESIGNS, seed)
    designs = ranges.from_unit(torch.from_numpy(unit[(ranges.margins(unit) >= 0).all(1)]))
    if all(one.choices for one in ranges.varied):
        designs = designs.unique(dim=0)
        designs = designs[~_among_runs(engine, ranges.values(designs))]
    if len(designs) < count:
        raise OplearnError(
            f"{count} runs are asked for, but only {len(designs)} new designs were found within "
            "the region of the runs. Give bounds with over= (--over), or add extrapolate=True."
        )
    if aim.objective is not None:
        if not extrapolate:
            ranges.refuse_far(designs, "most of these designs", 0.5)
        counted = ranges.holds(aim.runs) if aim.runs else []
        designs = aim.improvement(counted, ranges.columns(designs)).within(ranges, count, seed)
        return Suggestions(ranges.arrays(ranges.inputs(designs)), "improvement", [])
    values, part = ranges.values(designs), engine_for(engine, ranges.fields)

    def samples() -> Iterator[Dataset]:
        for some in designs.split(256):
            yield match_to_model(ranges.arrays(ranges.inputs(some)), part.schema, outputs=False)

    fitted = _fitted(aim, part, samples(), values, {**values, **ranges.fields}, method)
    rows = most_informative(fitted or _by_parameters(engine, values, count), count)
    chosen = ranges.arrays(ranges.inputs(designs[rows]))
    return Suggestions(chosen, "uncertainty" if fitted else "spread", [])


def _from_candidates(aim: Aim, count: int, candidates: Any, method: str) -> Suggestions:
    engine = aim.engine
    named = candidates.fields if isinstance(candidates, Dataset) else candidates
    schema = schema_for(engine, named) if isinstance(named, Mapping) else engine.schema
    data = match_to_model(candidates, schema, outputs=False)
    if len(data) > MOST_CANDIDATES:
        raise OplearnError(f"Give at most {MOST_CANDIDATES:,} candidates, not {len(data):,}.")
    for name in parameter_names(schema):
        if (size := data.fields[name].size) != (trained := schema.inputs[name].size):
            raise OplearnError(f"{name!r} has {trained} entries in the model, and {size} here.")
    part = engine_for(engine, data)
    if not _lacking(part.schema, data.fields):
        check_inputs(part, data)
    given = schema if schema.history else replace(schema, outputs={})
    screened = screen(set_provenance(data, predicted=False), given)
    firsts = np.unique(screened.given_keys, return_index=True)[1]
    done = screened.among(engine.summary.keys.numpy())
    if engine.schema.geometry.mesh or not any(one.is_geometry for one in data.fields.values()):
        done |= _among_runs(engine, parameters_of(data, len(data), schema))
    new = np.sort(firsts[~done[firsts]])
    if len(new) < count:
        raise OplearnError(
            f"{count} runs are asked for, but only {len(new)} of the {len(data)} candidates differ "
            "from each other and from the model's runs."
        )
    data = data[new]
    values = parameters_of(data, len(data), schema)
    if aim.objective is not None:
        table = parameter_table(values) if values else np.zeros((len(data), 0))
        rows, method = aim.improvement(True, table).among(table, count), "improvement"
    elif fitted := _fitted(aim, part, iter([data]), values, data.fields, method):
        rows, method = most_informative(fitted, count), "uncertainty"
    else:
        spread = _by_parameters(engine, values, count) + _by_fields(engine, data, count)
        rows, method = most_informative(spread, count) if spread else list(range(count)), "spread"
    chosen = data[np.array(rows)]
    inputs = {k: values[:] for k, values in (chosen.inputs | chosen.outputs).items()}
    inputs = {k: values for k, values in inputs.items() if k not in schema.geometry.mesh}
    return Suggestions(inputs, method, new[rows].tolist())


def _among_runs(engine: Engine, values: Mapping[str, Tensor]) -> Any:
    """Flag the designs that have the scalars of a run, if no other input could tell them apart."""
    kept, given = engine.summary.runs, engine.schema.given
    if not kept or not all(name in kept or one.is_geometry for name, one in given.items()):
        return np.zeros(len(next(iter(values.values()), [0])), bool)
    runs, designs = parameter_table(kept), parameter_table({name: values[name] for name in kept})
    both = np.concatenate([runs, designs]).T
    x = np.stack([_in_unit_range(v, len(runs), 0) if np.ptp(v) else 0 * v for v in both], 1)
    return KDTree(x[: len(runs)]).query(x[len(runs) :], p=np.inf)[0] < _SAME


def _lacking(schema: Schema, given: Mapping[str, Any]) -> list[str]:
    """Return the inputs that a prediction needs beside those given."""
    return [name for name in schema.needed if name not in given]


def _fitted(
    aim: Aim,
    engine: Engine,
    designs: Iterator[Dataset],
    scalars: Mapping[str, Tensor],
    given: Mapping[str, Any],
    method: str,
) -> list[Process]:
    """Return the processes of the outputs at these designs, or none if runs are to be spread."""
    if method == "spread":
        return []
    lacking = _lacking(engine.schema, given)
    by_output = {} if lacking or engine.schema.history else fitted_processes(engine, designs)
    processes = []
    for name in aim.outputs or aim.engine.schema.outputs:
        if name in by_output:
            processes += [one for one in by_output[name] if one.weight > 0]
        elif scalars and (by_output or aim.outputs or method == "uncertainty"):
            processes += aim.processes(name, parameter_table(scalars))
    if not processes and (method == "uncertainty" or aim.outputs):
        cause = f"it needs {lacking[0]!r} too" if lacking else "it needs more than scalars"
        raise OplearnError(f"The model cannot say where it is unsure: {cause}. Use 'spread'.")
    return processes


def _by_parameters(engine: Engine, values: Mapping[str, Tensor], count: int) -> list[Process]:
    """Return a list with a process of the distances between the designs and the runs.

    It is empty if they do not differ.
    """
    if not values:
        return []
    designs = runs = parameter_table(values)
    if engine.summary.runs:
        runs = parameter_table({name: engine.summary.runs[name] for name in values})
    else:
        runs = runs[:0]
        warn(
            "This model's file does not hold the inputs of its runs, so the suggestions may lie "
            "close to them. A model that is trained anew holds them."
        )
    both = np.concatenate([runs, designs]).T
    columns = [
        _in_unit_range(column, len(runs), len(runs))
        for column in both
        if np.ptp(column) > 1e-6 * np.abs(column).max() or np.ptp(column[len(runs) :]) > 0
    ]
    features = torch.from_numpy(np.stack(columns, 1)) if columns else None
    return (
        []
        if features is None
        else [distance_process(features[: len(runs)], features[len(runs) :], count)]
    )


def _in_unit_range(values: Numbers, runs: int, first: int) -> Numbers:
    """Scale values, which start with so many `runs`, so that those from the `first` on span one."""
    if runs and values.min() > 0 and is_even_in_logarithm(values[:runs]):
        values = np.log(values)
    return (values - values.mean()) / (np.ptp(values[first:]) or np.ptp(values))


def _by_fields(engine: Engine, data: Dataset, count: int) -> list[Process]:
    """Return a list with a process of the distances between the candidates' fields.

    The fields of the runs are not kept.
    """
    schema, scalars = engine.schema, parameter_names(engine.schema)
    names = [
        k
        for k in data.fields
        if k not in (*scalars, *schema.geometry.mesh) and not data.fields[k].is_measured
    ]
    parts: dict[str, list[Tensor]] = {name: [] for name in names}
    for batch in blocks(data) if names else ():
        scaled = measurable(batch, schema, engine.scalings)
        for name in names:
            field = schema.given[name]
            measures, modes = measure(field, scaled[name], scaled.get(field.weights))
            part = np.hstack(list(measures.values())) if field.on_points else modes
            parts[name].append(torch.from_numpy(part).flatten(1).double())
    features = [torch.cat(part) for part in parts.values()]
    sizes = [float(part.var(0, correction=0).sum().sqrt()) for part in features]
    features = [part / size for part, size in zip(features, sizes, strict=True) if size > 1e-6]
    if not features:
        return []
    x = torch.cat(features, 1)
    x = x - x.mean(0)
    # Their main directions, as large together as so many features that are uniform from 0 to 1.
    x = x @ torch.linalg.svd(x[:1024], full_matrices=False).Vh[:16].T
    x = x * (x.shape[1] / 12 / len(features)) ** 0.5
    return [distance_process(x[:0], x, count)]
