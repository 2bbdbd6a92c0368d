"""The one checker of a model's inputs: are they inside its region, outside it, or impossible?"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oplearn.base.errors import OplearnError, listing, warn
from oplearn.data.axis import Numbers
from oplearn.data.batch import Batch
from oplearn.data.dataset import Dataset, blocks, from_fields, locate
from oplearn.data.field import POSITIONS, WEIGHTS
from oplearn.data.geometry import Flags
from oplearn.data.masks import FillValues, Gaps
from oplearn.data.screening import failure, refuse_fill_value
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.own_mesh import makes_mesh, morphs_of, other_shapes
from oplearn.surrogate.solids import Solid, lacks_solid, one_by_one
from oplearn.trust.meshes import other_meshes
from oplearn.trust.region import Finding, Verdict
from oplearn.trust.summary import measurable
from oplearn.trust.values import impossible_values

EXTRAPOLATE = "To predict there regardless, add extrapolate=True (--extrapolate)."

_NAMED = 5  # samples in a message
_FEW = 16  # values of a field that may be a list of parameters


def has_scalars(engine: Engine, inputs: object) -> bool:
    """Tell whether an optimiser may take differences in an input.

    For those, float32 is too coarse.
    """
    fields = engine.schema.inputs.values()
    bare = isinstance(inputs, Mapping) and any(map(np.isscalar, inputs.values()))
    return bare or any(not f.space.shape or f.size <= _FEW for f in fields)


def check_use(
    engine: Engine, data: Dataset, *, strict: bool = False, extrapolate: bool = False
) -> Flags:
    """Check a model and its inputs before a prediction, and return which samples are outside.

    Those are warned of, and so is an unusable model. With `strict` both are refused.
    """
    findings = find_outside(engine, data, extrapolate=extrapolate)
    return tell(data, findings, unusable_warnings(engine), strict=strict)


def check_inputs(engine: Engine, data: Dataset, *, scoring: bool = False) -> None:
    """Refuse what the model cannot take. In `scoring`, a failed logarithm only scores badly."""
    floors = {k: 0.0 for k, one in engine.scalings.items() if one.kind == "log" and not scoring}
    for batch in _sound_batches(engine, data):
        _check_meshes(engine, data, batch)
        findings = impossible_values(batch, engine.schema, engine.scalings, floors)
        _refuse(data, in_rows(findings, batch), Verdict.IMPOSSIBLE)


def find_outside(engine: Engine, data: Dataset, *, extrapolate: bool) -> list[Finding]:
    """Return why samples lie outside. Those far outside are refused, unless we `extrapolate`."""
    merged: dict[str, Finding] = {}
    for batch in _sound_batches(engine, data, 1 if one_by_one(engine, data) else None):
        whole = batch
        if lacks_solid(engine, batch) and not makes_mesh(engine):
            whole = Solid(engine, batch, {}, locate(data, POSITIONS, batch.rows[0])).batch
        else:
            _check_meshes(engine, data, batch)
        scaled = measurable(whole, engine.schema, engine.scalings)
        findings = list(findings_of(engine, whole, scaled))
        if makes_mesh(engine):  # Its own shape is a better judge than the runs' meshes are.
            findings = [one for one in findings if not {POSITIONS, WEIGHTS} & set(one.names)]
        if morphs_of(engine):
            findings += other_shapes(engine, batch)
        for finding in in_rows(findings, batch):
            _refuse(data, [finding], Verdict.IMPOSSIBLE)
            merged.setdefault(finding.text, replace(finding, rows=[])).rows.extend(finding.rows)
    if not extrapolate:
        _refuse(data, merged.values(), Verdict.FAR)
    return list(merged.values())


def findings_of(
    engine: Engine, given: Mapping[str, Numbers], scaled: Mapping[str, Any]
) -> Iterator[Finding]:
    """Yield all that stands against these packed inputs, which are `scaled` too."""
    schema, summary = engine.schema, engine.summary
    yield from impossible_values(given, schema, engine.scalings, engine.floors)
    if engine.region.columns:
        yield from engine.region.findings(engine.region.packed_table(given))
    yield from summary.strange(scaled, schema)
    if isinstance(given, Batch):
        yield from summary.strange_meshes(given, schema)


def tell(
    data: Dataset, findings: Sequence[Finding], warnings: Sequence[str] = (), *, strict: bool
) -> Flags:
    """Warn of the samples outside, or with `strict` refuse them. Return which they are."""
    outside = np.isin(np.arange(len(data)), [row for one in findings for row in one.rows])
    if outside.any():
        warnings = [
            *warnings,
            f"Samples unlike those of training (out of distribution): {outside.sum()} of "
            f"{len(data)}. {' '.join(sentence(data, one) for one in findings)} Their predictions "
            "may be far off, and no stated error or band holds for them. Check the units.",
        ]
    if strict and warnings:
        raise OplearnError(" ".join(warnings))
    for message in warnings:
        warn(message)
    return outside


def sentence(data: Dataset, finding: Finding) -> str:
    """Return a finding with the places of its first samples."""
    return finding.at(listing((locate(data, finding.names[0], r) for r in finding.rows), _NAMED))


def unusable_warnings(engine: Engine) -> list[str]:
    """Return one message on the outputs that are unusable, or none."""
    reasons = [f"for {name!r}: {reason}" for name, reason in engine.unusable.items()]
    return [f"This model should not be used {'. Nor '.join(reasons)}."] if reasons else []


def _refuse(data: Dataset, findings: Iterable[Finding], verdict: Verdict) -> None:
    if sentences := [sentence(data, one) for one in findings if one.verdict == verdict]:
        way_out = [f"Check the units. {EXTRAPOLATE}"] if verdict == Verdict.FAR else []
        raise OplearnError(" ".join(sentences + way_out if way_out else sentences[:1]))


def in_rows(findings: Iterable[Finding], batch: Batch) -> Iterator[Finding]:
    """Number the samples as their data set does."""
    return (replace(one, rows=[batch.rows[row] for row in one.rows]) for one in findings)


def _sound_batches(engine: Engine, data: Dataset, size: int | None = None) -> Iterator[Batch]:
    """Yield what is given, and refuse NaN and fill values."""
    if not len(data):
        raise OplearnError("The data set has no samples.")
    schema, stored = engine.schema, data.inputs | data.outputs
    data = from_fields({k: stored[k] for k in schema.given}, data.fields, data.inputs, data)
    gaps, fills = Gaps(data.fields, len(data)), FillValues()
    for batch in blocks(data, size):
        gaps.add(batch)
        for name, values in batch.items():
            fills.add(name, values)
        refuse_fill_value(fills, data, schema)
        yield batch
    failed = gaps.failed(schema, schema.geometry.masks)
    if any(flags.any() for flags in failed.values()):
        raise failure(data, gaps, failed)


def _check_meshes(engine: Engine, data: Dataset, batch: Batch) -> None:
    if not batch.geometry or makes_mesh(engine):  # which takes any points
        return
    takes_any = engine.operator.takes_any_mesh
    findings = other_meshes(batch, engine.schema, engine.summary.mesh, by_number=not takes_any)
    _refuse(data, in_rows(findings, batch), Verdict.IMPOSSIBLE)
    if engine.operator.needs_faces and not all(batch.geometry[""].cells or [{}]):
        raise OplearnError(
            "The model finds the shape from the cells. For single positions, use at=."
        )
    if takes_any and engine.had_weights and np.isin(batch[WEIGHTS], (0, 1)).all():
        raise OplearnError(
            "The points had cells or weights in training, and have none here, so they would "
            "count differently. Give their cells, or the area that each stands for as weights."
        )
