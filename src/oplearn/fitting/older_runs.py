"""Turns a stopped run or a study of an earlier release into today's split and plan.

No other module knows that they differ. They keep the samples that they held out, since their
networks have learned from all the others.
"""

import hashlib
from dataclasses import fields, replace
from typing import Any

import numpy as np

from oplearn.analysis.calibration import samples_needed
from oplearn.base.files import to_json
from oplearn.data.axis import Axis
from oplearn.data.dataset import Dataset, blocks, from_fields, set_provenance
from oplearn.data.field import NUMBERS, TENSOR, VECTOR
from oplearn.data.geometry import Flags, Geometry
from oplearn.data.schema import Schema
from oplearn.data.screening import Keys, screen
from oplearn.data.stored import schema_to_json
from oplearn.fitting.fingerprints import FINGERPRINT
from oplearn.fitting.folds import Fold, Folds, calibration_count, holding_out
from oplearn.fitting.layout import layout_of, numbered
from oplearn.fitting.networks import Plan
from oplearn.fitting.runs import Runs, screened_runs
from oplearn.fitting.split import TOO_FEW, Split, given_validation
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.match import match_to_model

_SECOND = "2:"  # starts the fingerprints of the second format. Those of the first have no mark.
_LEAKS = (
    "An earlier release began this run, and held out runs that share their levels or their design "
    "with training runs. Fit again with --overwrite to get errors that hold."
)


def is_older(earlier: dict[str, Any] | None) -> bool:
    """Tell whether these stored settings are those of an earlier release."""
    return bool(earlier and not earlier["data"].startswith(FINGERPRINT))


def is_first_format(earlier: dict[str, Any] | None) -> bool:
    """Tell whether the run began before `fit` looked for structure or chose a model."""
    return bool(earlier and ":" not in earlier["data"])


def stored_plan(earlier: dict[str, Any], split: Split) -> Plan:
    """Return the plan in a checkpoint's settings."""
    known = {entry.name for entry in fields(Plan)}
    entries = {key: value for key, value in earlier.get("plan", {}).items() if key in known}
    plan = Plan(
        **{"minutes": earlier["minutes"]} | entries | {"revision": earlier.get("revision", 1)}
    )
    if "variant" not in entries:  # then a few shapes got no waves, without a trial
        training = split.parts(None)[0]
        plan.variant = -1 if Schema.of(training).mesh_varies and _were_few(training) else 0
    return plan


def as_it_began(earlier: dict[str, Any] | None, network: object) -> dict[str, Any]:
    """Return the settings of a problem's stopped run, whose tuned recipe may have changed since."""
    if not earlier or network not in (None, earlier["recipe"]["network"]):
        return {}
    return {key: value for key, value in earlier["recipe"].items() if key != "structure"}


def marked_like(earlier: dict[str, Any] | None, fingerprint: str) -> str:
    """Return one of today's fingerprints as the release that began the run would mark it."""
    return fingerprint.replace(FINGERPRINT, _SECOND, 1) if is_older(earlier) else fingerprint


def older_split(
    earlier: dict[str, Any],
    data: Dataset,
    given: dict[str, Dataset],
    start: Engine | None,
    *,
    skip_bad: bool,
    coverage: float | None,
    share: float,
) -> Split:
    """Divide the data as the run or study did. That `share` of the runs validated."""
    data = _as_numbers(data, TENSOR)
    if is_first_format(earlier):
        runs = _first_format_runs(data, given, skip_bad)
        designs = np.arange(len(runs.retimed))
    else:
        runs = screened_runs(data, given, start, skip_bad=skip_bad)
        has_vectors = any(one.kind == VECTOR for one in data.fields.values())
        # No mesh file declared vectors then.
        if has_vectors and not data.symmetries and not _is_same(runs, earlier):
            plain = screened_runs(_as_numbers(data, VECTOR), given, start, skip_bad=skip_bad)
            runs = plain if _is_same(plain, earlier) else runs
        runs.fingerprints = {k: v and marked_like(earlier, v) for k, v in runs.fingerprints.items()}
        designs = numbered(runs.sound.identities)
    total, again = int(designs.max()) + 1, np.unique(designs[runs.spared])
    order = np.random.default_rng(earlier["seed"]).permutation(total)
    order = order[~np.isin(order, designs[runs.known | runs.spared])]
    wanted = min(max(1, round(share * total)) - len(again), len(order) // 5)
    held = np.isin(designs, [*again, *order[: max(0, wanted)]])

    others = np.unique(designs[~runs.known & ~held])
    chose = earlier.get("recipe", {}).get("network") == "auto"
    crossed = chose and held.any() and len(others) and _were_few(runs.sound.data)
    crossed = crossed and "validation" not in runs.given
    if coverage and not (crossed and len(order) + len(again) >= samples_needed(coverage)):
        aside, crossed = order[len(order) - calibration_count(len(order), coverage) :], False
    else:
        aside = order[:0]
    if "validation" in runs.given:
        return given_validation(runs, designs, aside)

    training = ~held & ~np.isin(designs, aside)
    if is_first_format(earlier):
        training &= ~_rare_zeros(runs, training)
    only = [Fold(np.flatnonzero(training), np.flatnonzero(held))] if held.any() else []
    folds = (
        _cross_validation(earlier, designs, held, others) if crossed else Folds(only, only, only)
    )
    calibration = runs.sound.data[np.unique(designs, return_index=True)[1][aside]] or None
    split = Split(runs, runs.retimed, runs.sound.data, designs, folds, calibration=calibration)
    split = replace(split, test=runs.given.get("test"), whole=runs.retimed if crossed else None)
    if not held.any():
        return replace(split, unknown=TOO_FEW.format(""))
    return replace(split, unknown=_LEAKS, calibration=None) if _leaks(runs, training) else split


def _is_same(runs: Runs, earlier: dict[str, Any]) -> bool:
    return bool(marked_like(earlier, runs.fingerprints["data"] or "") == earlier["data"])


def _as_numbers(data: Dataset, kind: str) -> Dataset:
    """Return the data as those releases read them, which took fields of this kind for numbers."""
    plain = {k: replace(one, kind=NUMBERS) for k, one in data.fields.items() if one.kind == kind}
    values, symmetries = data.inputs | data.outputs, data.symmetries
    return from_fields(values, data.fields | plain, data.inputs, data, symmetries=symmetries)


def _were_few(data: Dataset) -> bool:
    values = len(data) * sum(field.size for field in data.fields.values())
    return len(data) <= 256 and values <= 2**21 and not Schema.of(data).history


def _cross_validation(earlier: dict[str, Any], designs: Keys, held: Flags, others: Keys) -> Folds:
    thorough = (earlier["minutes"] or earlier["epochs"] / 100) > 0.3 or earlier["coverage"]
    count = min(len(others), 9 if thorough else 4)
    parts = np.array_split(np.random.default_rng(0).permutation(others), count)
    flags = np.array([held, *(np.isin(designs, part) for part in parts)])
    members = np.array_split(flags, min(5, len(flags)))
    folds = [holding_out(one) for one in flags]
    return Folds(folds, folds[:1], [holding_out(some.max(0)) for some in members])


def _leaks(runs: Runs, training: Flags) -> bool:
    """Tell whether today's folds would keep together what these have torn apart."""
    layout = layout_of(runs)
    merged = layout.designs.max() < numbered(runs.sound.identities).max()
    return bool(merged or not layout.is_plain)


def _first_format_runs(data: Dataset, given: dict[str, Dataset], skip_bad: bool) -> Runs:
    """Return the runs as a release with format 1 saw them.

    Arrays lay in their stored order, uneven nodes on the unit box, and no value was a fill.
    """

    def plain(axis: Axis) -> Axis:
        axis = Axis.unstated(axis.name) if axis.places else axis
        return replace(axis, assumed=(axis.extent, axis.origin) == (1, 0))

    described = {name: one.with_axes(map(plain, one.axes)) for name, one in data.fields.items()}
    described = {name: replace(one, component_names=()) for name, one in described.items()}
    values = data.inputs | data.outputs
    data = from_fields(values, described, data.inputs, data, symmetries=data.symmetries)
    data = set_provenance(data, geometry=Geometry(ignores_coordinates=True), missing=np.nan)
    schema = Schema.of(data)
    unmasked = screen(data, schema, skip_bad=skip_bad)
    runs = screened_runs(unmasked.data, given, None, skip_bad=skip_bad)
    runs.skipped += unmasked.skipped

    digests = {k: _digest(match_to_model(one, schema, outputs=True)) for k, one in given.items()}
    entry = schema_to_json(schema)
    entry = {k: entry[k] for k in ("inputs", "outputs", "symmetries", "history") if k in entry}
    text = to_json([entry, _digest(data), *(v for k, v in digests.items() if k != "test")])
    runs.fingerprints = {"data": hashlib.sha256(text.encode()).hexdigest()}
    runs.fingerprints["test"] = digests.get("test")
    return runs


def _digest(data: Dataset) -> str:
    hashed, each = hashlib.sha256(), sum(field.size for field in data.fields.values())
    for batch in blocks(data, max(1, 2**19 // each)):
        for values in batch.values():
            hashed.update(np.ascontiguousarray(values).data)
    return hashed.hexdigest()


def _rare_zeros(runs: Runs, training: Flags) -> Flags:
    """Flag the rare samples with an output field of zeros, which were not trained on."""
    kept = training.copy()
    for name, field in Schema.of(runs.retimed).outputs.items():
        zero = runs.sound.peaks[name] == 0
        if field.shape and 0 < zero.sum() <= max(1, 0.1 * len(zero)) and (kept & ~zero).any():
            kept &= ~zero
    return training & ~kept
