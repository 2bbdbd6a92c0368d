"""Gathers what the report shows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from oplearn.analysis.validity import influences, related_inputs, training_choices, training_ranges
from oplearn.base.files import valid_text
from oplearn.data.axis import Numbers
from oplearn.data.batch import Batch, filled
from oplearn.data.dataset import Dataset, blocks, spread, times_of
from oplearn.data.field import TENSOR, VECTOR, Field
from oplearn.data.metrics import Comparison, overall
from oplearn.data.schema import Schema
from oplearn.data.spectrum import power_by_wavenumber
from oplearn.data.units import same_unit
from oplearn.fitting.scoring import Scored
from oplearn.report.findings import Example, Findings, Output, Parity, Spectrum
from oplearn.report.scene import Scene
from oplearn.report.shown import Shown, dips, peak_of
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.own_mesh import makes_mesh

STUDIED = (256, 2**21)  # samples and values behind the spectra and the parity plots
_PLOTTED = 3000  # values in one of those
_SAME_PEAK = 0.02  # of the peaks' range, by which a solver's own may differ from its field's


def findings_of(engine: Engine, scored: Scored) -> Findings:
    """Return how a model did on the runs that it was scored on."""
    schema = replace(
        Schema.of(scored.data, engine.schema.history),
        time_unit=engine.schema.time_unit,
        length_unit=engine.schema.length_unit,
    )
    errors = np.array(list(scored.errors.per_sample.values())).T
    rows = np.flatnonzero(~np.isnan(errors).all(1)).tolist() or [0]
    middle = sorted(rows, key=lambda row: overall(errors[row]))[len(rows) // 2]
    median = _example(scored, schema, middle)
    ends, peaks = _extremes(scored.runs or [scored.data], schema.outputs)
    has_band = engine.has_band_for(scored.data[middle])
    common = _studied(scored) if has_band or not scored.by_output else []
    band_widths = _band_widths(engine, common) if has_band else {}

    has_mesh, outputs = any(field.is_geometry for field in schema.inputs.values()), {}
    for name, field in schema.outputs.items():
        score = scored.by_output.get(name, scored)
        studied = common if score is scored else _studied(score)
        worst = int(score.errors.largest[name].argmax())
        example = _example(score, schema, worst)
        outputs[name] = Output(
            errors=score.errors.per_sample[name],
            worst=replace(example, errors={name: example.errors[name]}),
            parity=_parity(name, field, studied),
            spectrum=_spectrum(name, score.data.fields[name], studied) if field.axes else None,
            ends=ends[name],
            peak_output=_peak_output(name, schema, peaks),
            dip_error=_dip_error(name, studied) if field.shape and field.components == 1 else None,
            band_widths=band_widths.get(name),
            influences=influences(engine, name),
        )
    return Findings(
        record=engine.record,
        weights=engine.weights,
        schema=schema,
        logarithmic={name for name, scaling in engine.scalings.items() if scaling.kind == "log"},
        outputs=outputs,
        median=median,
        needs_mesh=has_mesh and not (engine.schema.geometry.mesh or makes_mesh(engine)),
        ranges=training_ranges(engine) | _time_span((scored.runs or [scored.data])[0], schema),
        choices=training_choices(engine),
        related=related_inputs(engine),
    )


def _example(scored: Scored, schema: Schema, row: int) -> Example:
    ((given, truth, prediction),) = scored.engine.comparisons(scored.data[row])
    errors = {name: float(values[row]) for name, values in scored.errors.per_sample.items()}
    run = valid_text(scored.data[row].names[0])  # not its path, since a report is handed on
    drawn = [name for name, field in given.fields.items() if field.shape and not field.is_geometry]
    inputs = {name: _scene(given, name, schema, 0) for name in drawn if name in given}
    outputs = {name: _scene(truth, name, schema, schema.history) for name in drawn if name in truth}
    run = f"sample {run}" if run.isdecimal() else run
    return Example(run, given, truth, prediction, errors, inputs, outputs)


def _scene(batch: Batch, name: str, schema: Schema, first: int) -> Scene:
    """Return where a field lies, whose frames are those of its run from the `first` on."""
    field = batch.fields[name].with_shape(batch[name].shape[1:-1])
    numbers, times = first + np.arange(field.frame_count), None
    if field.frames:
        stated = batch.times[name][0] if name in batch.times else field.frames.times
        if len(stated) > numbers[-1]:
            times = np.asarray(stated, float)[numbers]
        elif field.frames.step:
            times = field.frames.step * numbers.astype(float)
    return Scene.of(
        replace(batch, fields={**batch.fields, name: field}), name, schema, times, first
    )


def _time_span(training: Dataset, schema: Schema) -> dict[str, tuple[float, float, str]]:
    """Return the first and the last time of the outputs in training, if they have times."""
    for name in schema.outputs:
        field, stated = training.fields[name], times_of(training).get(name)
        ends = [end for run in stated or () for end in (run[0], run[-1])]
        if field.frames and field.frames.step and not ends:
            ends = [0, field.frames.step * (field.frame_count - 1)]
        for axis, count in zip(field.axes, field.shape, strict=False):
            ends += list(axis.coordinates(count)) if axis.name == "t" else []
        if ends:
            return {"time": (min(ends), max(ends), schema.time_unit)}
    return {}


def _extremes(
    parts: Sequence[Dataset], outputs: Mapping[str, Field]
) -> tuple[dict[str, tuple[float, float]], dict[str, Numbers]]:
    """Return each output's least and greatest value in all runs, and its peak in each."""
    rows: dict[str, list[tuple[float, ...]]] = {name: [] for name in outputs}
    for batch in (batch for data in parts for batch in blocks(data)):
        for name, field in outputs.items():
            rows[name] += [(np.nanmin(v), np.nanmax(v), peak_of(field, v)) for v in batch[name]]
    tables = {name: np.array(runs).T for name, runs in rows.items()}
    ends = {name: (low.min(), high.max()) for name, (low, high, _) in tables.items()}
    return ends, {name: table[2] for name, table in tables.items()}


def _peak_output(name: str, schema: Schema, peaks: Mapping[str, Numbers]) -> str | None:
    """Name a scalar output that equals this field's peak in all runs."""
    scalars = [k for k, field in schema.outputs.items() if not field.shape and field.size == 1]
    for scalar in scalars if schema.outputs[name].shape else ():
        gap, sizes = np.abs(np.abs(peaks[scalar]) - np.abs(peaks[name])).max(), np.abs(peaks[name])
        alike = same_unit(schema.outputs[scalar].unit, schema.outputs[name].unit)
        if alike and gap < _SAME_PEAK * np.ptp(sizes):
            return scalar
    return None


def _band_widths(engine: Engine, studied: list[Comparison]) -> dict[str, tuple[float, float]]:
    """Return the mean and the greatest width of each output's band in these runs."""
    means, greatest = defaultdict(list), defaultdict(list)
    for given, truth, predicted in studied:
        for name, half in engine.half_widths(given, predicted).items():
            shares = truth.shares(name)
            widths = np.where(shares > 0, 2 * half, 0)
            means[name].append(np.nansum(shares * widths) / truth.count)
            greatest[name].append(np.nanmax(widths))
    return {name: (float(np.mean(means[name])), float(max(greatest[name]))) for name in means}


def _studied(scored: Scored) -> list[Comparison]:
    return list(scored.engine.comparisons(spread(scored.data, *STUDIED)))


def _parity(name: str, field: Field, studied: list[Comparison]) -> Parity:
    count, random = sum(truth.count for _, truth, _ in studied), np.random.default_rng(0)
    pairs, peaks = [], []
    for _, truth, predicted in studied:
        for row, weights in enumerate(truth.weights(name)):
            both = np.stack([side[name][row][weights[..., 0] > 0] for side in (truth, predicted)])
            true, guess = (
                peak_of(field, np.nan_to_num(side, nan=np.inf, posinf=np.inf)) for side in both
            )
            peaks.append([true, np.copysign(guess, true) if field.shape else guess])
            if field.shape and field.kind in (VECTOR, TENSOR):
                both = Shown(name, field, None).of(both)
            both = both.reshape(2, -1)
            pairs.append(both[:, random.permutation(both.shape[1])[: 1 + _PLOTTED // count]])
    return Parity(*np.hstack(pairs), *np.transpose(peaks))


def _dip_error(name: str, studied: list[Comparison]) -> float | None:
    """Return the mean error of a field's lowest value, if it dips in any run."""
    runs = [
        (truth[name][row][weights > 0], predicted[name][row][weights > 0])
        for _, truth, predicted in studied
        for row, weights in enumerate(truth.weights(name))
    ]
    if not any(dips(true) for true, _ in runs):
        return None
    return float(np.mean([abs(guess.min() - true.min()) for true, guess in runs]))


def _spectrum(name: str, field: Field, studied: list[Comparison]) -> Spectrum | None:
    true, predicted = (
        np.concatenate([_as_samples(filled(batch[side][name]), field) for batch in studied])
        for side in (1, 2)
    )
    if not (peak := np.abs(true).max()):
        return None
    parts = (true / peak, (predicted - true) / peak)
    powers = [power_by_wavenumber(field.frame, part) for part in parts]
    return Spectrum(*(np.sqrt(power / powers[0].sum()) for power in powers))


def _as_samples(values: Numbers, field: Field) -> Numbers:
    """Count each frame of a trajectory as a sample."""
    return np.concatenate(np.moveaxis(values, -2, 0)) if field.frames else values
