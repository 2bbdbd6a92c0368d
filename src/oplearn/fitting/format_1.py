"""How a run or a study of format 1 saw its data, so that it goes on with the very same samples."""

import hashlib
from dataclasses import replace

import numpy as np

from oplearn.base.files import to_json
from oplearn.data.axis import Axis
from oplearn.data.dataset import Dataset, blocks, from_fields, set_provenance
from oplearn.data.geometry import Flags, Geometry
from oplearn.data.schema import Schema
from oplearn.data.screening import Screened
from oplearn.data.stored import schema_to_json

_HASHED_AT_ONCE = 2**19  # values
_RARE = 0.1


def as_seen(data: Dataset) -> Dataset:
    """Arrays lay in their stored order, uneven nodes on the unit box, and no value was a fill."""

    def plain(axis: Axis) -> Axis:
        axis = Axis.unstated(axis.name) if axis.places else axis
        return replace(axis, assumed=(axis.extent, axis.origin) == (1, 0))

    fields = {name: field.with_axes(map(plain, field.axes)) for name, field in data.fields.items()}
    seen = from_fields(
        data.inputs | data.outputs, fields, data.inputs, data, symmetries=data.symmetries
    )
    return set_provenance(seen, geometry=Geometry(ignores_coordinates=True), missing=np.nan)


def digest(data: Dataset) -> str:
    hashed, each = hashlib.sha256(), sum(field.size for field in data.fields.values())
    for batch in blocks(data, max(1, _HASHED_AT_ONCE // each)):
        for values in batch.values():
            hashed.update(np.ascontiguousarray(values).data)
    return hashed.hexdigest()


def fingerprints(schema: Schema, digests: dict[str, str]) -> dict[str, str | None]:
    entry = schema_to_json(schema)
    entry = {
        key: entry[key] for key in ("inputs", "outputs", "symmetries", "history") if key in entry
    }
    text = to_json([entry, *(digests[part] for part in digests if part != "test")])
    return {"data": hashlib.sha256(text.encode()).hexdigest(), "test": digests.get("test")}


def dropped(sound: Screened, training: Flags) -> Flags:
    """The rare samples with an output field of zeros, which were not trained on."""
    kept = training.copy()
    for name in sound.data.outputs:
        zero = sound.peaks[name] == 0
        rare = 0 < zero.sum() <= max(1, _RARE * len(zero)) and (kept & ~zero).any()
        if rare and sound.data.fields[name].shape:
            kept &= ~zero
    return training & ~kept
