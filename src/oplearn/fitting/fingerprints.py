"""Tells whether a stopped run is given the same data again."""

import hashlib

from oplearn.base.files import to_json
from oplearn.data.dataset import times_of
from oplearn.data.schema import Schema
from oplearn.data.screening import Screened

FINGERPRINT = "3:"  # starts each fingerprint, and changes whenever data are hashed or split anew


def digest_of(screened: Screened) -> str:
    """Return a digest of the values, and of the times of their frames."""
    times = {name: [run.tolist() for run in runs] for name, runs in times_of(screened.data).items()}
    return hashlib.sha256(to_json([screened.fingerprint, times]).encode()).hexdigest()


def fingerprints_of(schema: Schema, digests: dict[str, str]) -> dict[str, str | None]:
    """Return the fingerprints. Only what is listed here counts, so new attributes change none."""
    fields = [
        [
            name,
            name in schema.inputs,
            one.shape,
            one.components,
            one.kind,
            one.frames and one.frames.step,
        ]
        + [[a.name, a.extent, a.origin, a.nodes, a.boundary, a.places] for a in one.axes]
        for name, one in schema.fields.items()
    ]
    text = to_json([fields, schema.symmetries, digests["data"], digests.get("validation")])
    data = FINGERPRINT + hashlib.sha256(text.encode()).hexdigest()
    return {"data": data, "test": FINGERPRINT + digests["test"] if "test" in digests else None}
