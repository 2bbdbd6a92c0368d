"""Gathers what the report shows, and fills the run folder."""

from dataclasses import replace

import numpy as np

from oplearn.analysis.validity import influences, related_inputs, training_choices, training_ranges
from oplearn.base.files import atomic_write, to_json, valid_text, write_text
from oplearn.base.overwrite import marked_markup, marked_png
from oplearn.data.batch import filled
from oplearn.data.dataset import Dataset, spread
from oplearn.data.field import Field
from oplearn.data.metrics import Comparison, Evaluation, overall
from oplearn.data.schema import Schema
from oplearn.data.spectrum import power_by_wavenumber
from oplearn.fitting.scoring import Scored
from oplearn.report.drawing import png
from oplearn.report.findings import Array, Example, Findings, Parity, Spectrum
from oplearn.report.page import render
from oplearn.report.panels import prediction_figure
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.model_file import write_model
from oplearn.workflows.run_folder import RunFolder

METRICS_VERSION = 1
STUDIED = (256, 2**20)  # samples and values behind the spectra and the parity plots
_PLOTTED = 3000  # values in one of those


def write_results(folder: RunFolder, engine: Engine, scored: Scored) -> None:
    write_model(folder.model, engine)
    findings = _findings(scored.engine, scored.data, scored.errors)
    findings = replace(findings, record=engine.record, weights=engine.weights)
    findings = replace(
        findings, ranges=training_ranges(engine), influences=influences(engine, scored.data)
    )
    findings = replace(findings, choices=training_choices(engine), related=related_inputs(engine))
    with atomic_write(folder.picture) as draft:
        draft.write_bytes(marked_png(png(prediction_figure(findings, "median")), "fit"))
    write_text(folder.report, marked_markup(render(findings), "fit"))
    write_text(folder.metrics, to_json({"format_version": METRICS_VERSION} | engine.record, 2))
    folder.checkpoint.unlink(missing_ok=True)
    folder.solutions.unlink(missing_ok=True)
    folder.clear_stages()


def _findings(engine: Engine, data: Dataset, found: Evaluation) -> Findings:
    errors = np.array(list(found.per_sample.values())).T
    scored = np.flatnonzero(~np.isnan(errors).all(1)).tolist() or [0]
    ranked = sorted(scored, key=lambda row: overall(errors[row]))
    examples = {}
    for rank, position in {"worst": -1, "median": len(ranked) // 2}.items():
        if len(ranked) < 3 and rank != "median":
            continue
        row = ranked[position]
        ((given, truth, guess),) = engine.comparisons(data[row])
        own = {name: float(values[row]) for name, values in found.per_sample.items()}
        run = valid_text(data[row].names[0])  # not its path, since a report is handed on
        place = f"sample {run}" if run.isdecimal() else run
        examples[rank] = Example(place, given, truth, guess, own)

    studied, spectra = list(engine.comparisons(spread(data, *STUDIED))), {}
    for name in (name for name in data.outputs if data.fields[name].axes):
        field = data.fields[name].frame
        true, predicted = (
            np.concatenate(
                [_as_samples(filled(batch[side][name]), data.fields[name]) for batch in studied]
            )
            for side in (1, 2)
        )
        if peak := np.abs(true).max():
            parts = (true / peak, (predicted - true) / peak)
            powers = [power_by_wavenumber(field, part) for part in parts]
            spectra[name] = Spectrum(*(np.sqrt(power / powers[0].sum()) for power in powers))
    return Findings(
        record=engine.record,
        weights=engine.weights,
        schema=Schema.of(data, engine.schema.history),
        logarithmic={name for name, scaling in engine.scalings.items() if scaling.kind == "log"},
        errors=found.per_sample,
        examples=examples,
        spectra=spectra,
        parities={name: _parity(name, studied) for name in data.outputs},
    )


def _parity(name: str, studied: list[Comparison]) -> Parity:
    count, random = sum(truth.count for _, truth, _ in studied), np.random.default_rng(0)
    pairs, peaks, ends = [], [], []
    for _, truth, predicted in studied:
        for row, weights in enumerate(truth.weights(name)):
            both = np.stack([side[name][row][weights > 0] for side in (truth, predicted)])
            pairs.append(both[:, random.permutation(both.shape[1])[: 1 + _PLOTTED // count]])
            peaks.append(np.abs(both).max(1) * np.sign(both[0, np.abs(both[0]).argmax()]))
            ends += [both[0].min(), both[0].max()]
    values, peak = np.hstack(pairs), np.transpose(peaks)
    return Parity(values[0], values[1], peak[0], peak[1], (min(ends), max(ends)))


def _as_samples(values: Array, field: Field) -> Array:
    """Each frame of a trajectory counts as one."""
    return np.concatenate(np.moveaxis(values, -2, 0)) if field.frames else values
