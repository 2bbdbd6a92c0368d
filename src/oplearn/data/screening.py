"""One pass over a data set, to find its failed runs and its fingerprint."""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError
from oplearn.data.dataset import Dataset, blocks, locate


@dataclass(frozen=True)
class Screened:
    """The sound samples of a data set.

    Attributes:
        skipped: How many others held NaN or infinity.
        peaks: For each field, the largest absolute value in each sound sample.
        fingerprint: Changes with any value of any field.
    """

    data: Dataset
    skipped: int
    peaks: dict[str, NDArray[np.float64]]
    fingerprint: str


def screen(data: Dataset, *, skip_bad: bool = False) -> Screened:
    """Refuse, or with `skip_bad` leave out, the samples that hold NaN or infinity."""
    if not len(data):
        raise OplearnError("The data set has no samples.")
    digest, found = hashlib.sha256(), []
    for block in blocks(data):
        rows = [np.ascontiguousarray(values).reshape(len(values), -1) for values in block.values()]
        found.append([np.abs(values).max(1) for values in rows])
        for values in rows:
            digest.update(values.data)
    peaks = np.hstack(found)
    faulty = ~np.isfinite(peaks)
    sound = ~faulty.any(0)
    if not sound.all() and not (skip_bad and sound.any()):
        raise _refusal(data, faulty)
    return Screened(
        data if sound.all() else data[np.flatnonzero(sound)],
        int((~sound).sum()),
        dict(zip(data.fields, peaks[:, sound], strict=True)),
        digest.hexdigest(),
    )


def _refusal(data: Dataset, faulty: NDArray[np.bool_]) -> OplearnError:
    row, field = np.argwhere(faulty.T)[0]
    name, count = list(data.fields)[field], faulty.any(0).sum()
    remedy = "Mend them, or leave them out with skip_bad=True (--skip-bad)."
    return OplearnError(
        f"Field {name!r} holds NaN or infinity in {locate(data, name, row)}. Samples like that: "
        f"{count} of {len(data)}. {remedy if count < len(data) else 'None is left to work with.'}"
    )
