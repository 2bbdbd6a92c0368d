"""One pass over a data set, which finds its failed runs, its copies, its masks and its mesh."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError
from oplearn.data.axis import Numbers
from oplearn.data.dataset import (
    Dataset,
    all_cells,
    blocks,
    is_predicted,
    locate,
    numbered_alike,
    packed,
    provenance_of,
    set_provenance,
)
from oplearn.data.geometry import Flags, Geometry
from oplearn.data.masks import FillValues, Gaps
from oplearn.data.schema import Schema

Keys = NDArray[np.int64]

_FEW_INPUTS = 5
_MARKED_RUNS = 3  # with one value in their only result. In several results, two suffice.
_GAP = 0.1  # of the range of an output's other values, by which such a mark lies beyond them
_START = 2  # frames that tell a trajectory, so that a shorter copy of it is recognised
_MASK_RULE = (
    "NaN mark inactive nodes only where they are the same in all runs, or where an output's match "
    "those of an input. If these mark a shape, give them a value, and add the shape as an input "
    "of 0 and 1."
)


class MarkedRuns(OplearnError):
    """The refusal of runs that have one `value` in every result."""

    def __init__(self, message: str, value: float = np.nan) -> None:
        super().__init__(message)
        self.value = value


@dataclass(frozen=True)
class Screened:
    """The sound samples of a data set.

    Attributes:
        skipped: How many others were failed runs.
        peaks: For each field, the largest absolute value in each sound sample.
        given_keys: For each sound sample, a hash of what a prediction of it starts from. Copies of
            a run share it, even if one was saved as float32.
        keys: For each sound sample, such a hash of all its fields.
        fingerprint: A hash that changes with any value of any field, in any sample.
    """

    data: Dataset
    skipped: int
    peaks: dict[str, Numbers]
    given_keys: Keys
    keys: Keys
    fingerprint: str

    def among(self, keys: Keys) -> Flags:
        """Flag each sample that has one of its keys among these."""
        return np.isin(self.given_keys, keys) | np.isin(self.keys, keys)

    @property
    def identities(self) -> Keys:
        """Return the keys that tell copies: of the inputs, or all fields if those hardly vary."""
        return self.given_keys if len(np.unique(self.given_keys)) >= _FEW_INPUTS else self.keys

    def only(self, kept: Flags) -> "Screened":
        return (
            self
            if kept.all()
            else replace(
                self,
                data=self.data[np.flatnonzero(kept)],
                peaks={name: peaks[kept] for name, peaks in self.peaks.items()},
                given_keys=self.given_keys[kept],
                keys=self.keys[kept],
            )
        )


def screen(data: Dataset, schema: Schema | None = None, *, skip_bad: bool = False) -> Screened:
    """Refuse, or with `skip_bad` leave out, the samples with infinity or with NaN beside a mask.

    The masks are those of `schema`. Without one, they and the mesh are found from `data`.
    """
    if not len(data):
        raise OplearnError("The data set has no samples.")
    if is_predicted(data):
        raise OplearnError(
            f"These outputs are a model's predictions ({locate(data, list(data.fields)[-1], 0)}), "
            "so they cannot serve as the truth. Give the solver's own results."
        )
    described = schema or Schema.of(data)
    gaps, fills, digest = Gaps(data.fields, len(data)), FillValues(), hashlib.sha256()
    hashes: dict[str, list[bytes]] = {name: [] for name in data.fields}
    ends: dict[str, list[Numbers]] = {name: [] for name in data.fields}
    starts: dict[str, list[bytes]] = {name: [] for name in described.outputs if described.history}
    for batch in blocks(data):
        gaps.add(batch)
        for name, values in batch.items():
            fills.add(name, values)
            rows = values.reshape(len(values), -1)
            ends[name].append(np.array([np.fmin.reduce(rows, 1), np.fmax.reduce(rows, 1)], float))
        for row in range(batch.count):
            for name in batch:
                digest.update(np.ascontiguousarray(batch.own(name, row)).data)
                hashes[name].append(_rounded_hash(batch.own(name, row)))
            for name, runs in starts.items():
                runs.append(_rounded_hash(batch.own(name, row)[..., :_START, :]))
    refuse_fill_value(fills, data, described)
    extremes = {name: np.concatenate(parts, 1) for name, parts in ends.items()}
    if provenance_of(data).missing is None and described.missing is None:
        _refuse_marked_runs(extremes, data, described)

    masks = schema.geometry.masks if schema else gaps.find_masks(described)
    failed = gaps.failed(described, masks)
    sound = ~np.any(list(failed.values()), 0)
    if not sound.all() and not (skip_bad and sound.any()):
        remedy = "Mend them, or leave them out with skip_bad=True (--skip-bad)."
        raise failure(data, gaps, failed, remedy if sound.any() else "None is left to work with.")
    given = _keys([starts.get(name, hashes[name]) for name in described.given])
    whole = _keys([hashes[name] for name in described.fields])
    largest = {name: np.abs(both).max(0) for name, both in extremes.items()}
    screened = Screened(data, int((~sound).sum()), largest, given, whole, digest.hexdigest()).only(
        sound
    )
    geometry = described.geometry
    if schema is None:
        as_stored = geometry.ignores_coordinates
        geometry = replace(
            _mesh(screened.data, hashes, sound), masks=masks, ignores_coordinates=as_stored
        )
    return replace(screened, data=set_provenance(screened.data, geometry=geometry))


def refuse_fill_value(fills: FillValues, data: Dataset, schema: Schema) -> None:
    """Refuse a fill value that is left, unless the user has said that there is none."""
    named = [one for one in (provenance_of(data).missing, schema.missing) if one is not None]
    if (suspect := fills.first()) and not np.isnan(named).any():
        name, value = suspect
        if named:
            raise OplearnError(
                f"Field {name!r} holds {value:g}, far from its other values. That looks like a "
                f"fill value beside the one that was named, {named[0]:g}. Put NaN in its place. If "
                "it is a true value, put NaN for the other, and give missing=float('nan')."
            )
        raise OplearnError(
            f"Field {name!r} holds {value:g}, far from its other values. That looks like a fill "
            f"value: name it with missing={value:g} (--missing {value:g}). If it is a true value, "
            "say so with missing=float('nan') (--missing nan)."
        )


def _refuse_marked_runs(extremes: dict[str, Numbers], data: Dataset, schema: Schema) -> None:
    """Refuse runs whose results are all one number, with which a script marks a failure.

    Args:
        extremes: The least and the greatest value of each field in each run, as (2, runs).
    """
    results = np.concatenate([extremes[name] for name in schema.outputs] or [np.zeros((1, 0))])
    flat = results[0, np.ptp(results, axis=0) == 0]
    values, counts = np.unique(flat[flat != 0], return_counts=True)  # No load gives zero.
    if not len(values) or counts.max() < (2 if len(schema.outputs) > 1 else _MARKED_RUNS):
        return
    value = values[counts.argmax()]
    marked = (results == value).all(0)
    others = results[:, ~marked & np.isfinite(results).all(0)]
    # True results that level off lie at the end of the others' range, and not beyond a gap.
    ranges = [
        (pair.min(), pair.max()) for pair in np.split(others, len(schema.outputs)) if pair.size
    ]
    apart = any(max(low - value, value - high) > _GAP * (high - low) > 0 for low, high in ranges)
    # A level of an input, such as a heater that is off, may explain them.
    levels = (extremes[name][0] for name in schema.inputs if not schema.inputs[name].shape)
    explained = any(((level == level[marked][0]) == marked).all() for level in levels)
    if apart and not explained:
        place = locate(data, next(iter(schema.outputs)), int(marked.argmax()))
        raise MarkedRuns(
            f"{marked.sum()} runs have {value:g} in every result, first {place}. That looks like "
            f"the mark of a failed run: leave them out with --missing={value:g} --skip-bad (in "
            f"Python, missing={value:g} and skip_bad=True). If they are true, say --missing nan.",
            float(value),
        )


def failure(data: Dataset, gaps: Gaps, failed: dict[str, Flags], remedy: str = "") -> OplearnError:
    """Return the error that names the first failed sample."""
    flags = np.array(list(failed.values()))
    row, index = np.argwhere(flags.T)[0].tolist()
    name = list(failed)[index]
    cause = "holds NaN or infinity" if gaps.has_gaps(name, row) else "has values at inactive nodes"
    rule = "" if gaps.broken[name][row] else f" {_MASK_RULE}"
    return OplearnError(
        f"Field {name!r} {cause} in {locate(data, name, row)}. Samples like that: "
        f"{flags.any(0).sum()} of {len(data)}.{rule} {remedy}".strip()
    )


def _rounded_hash(values: Numbers) -> bytes:
    """Hash a sample's values with the digits of float32, whatever their size."""
    fractions, exponents = np.frexp(np.where(np.isfinite(values), values, 0.0) + 0.0)
    fractions, carries = np.frexp(fractions.astype(np.float32))
    digest = hashlib.sha256(np.ascontiguousarray(fractions).data)
    digest.update((exponents + carries).astype(np.int16).tobytes())
    return digest.digest()[:8]


def _keys(hashes: list[list[bytes]]) -> Keys:
    joined = (hashlib.sha256(b"".join(sample)).digest()[:8] for sample in zip(*hashes, strict=True))
    return np.frombuffer(b"".join(joined), "<i8").astype(np.int64)


def _mesh(data: Dataset, hashes: dict[str, list[bytes]], sound: Flags) -> Geometry:
    names = [name for name, field in data.fields.items() if field.is_geometry]
    if not (names and numbered_alike(data)):
        return Geometry()
    cells = all_cells(data, 0)
    rows = np.flatnonzero(sound)
    moves = any(hashes[name][row] != hashes[name][rows[0]] for name in names for row in rows)
    first = packed(data, slice(1))
    return Geometry({}, {} if moves else {name: first[name].copy() for name in names}, cells)
