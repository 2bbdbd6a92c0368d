"""What a user should know of the samples before they are trained on."""

from collections.abc import Iterator

import numpy as np

from oplearn.base.files import valid_text
from oplearn.data.dataset import Dataset, provenance_of
from oplearn.data.geometry import Geometry
from oplearn.data.schema import Schema
from oplearn.data.screening import Screened

RARE = 0.1
OUTLYING = 30  # times the largest value of a usual sample


def notes_on(sound: Screened, retimed: Dataset) -> Iterator[str]:
    """Return notes on these samples, which `retimed` has on the model's frames."""
    schema = Schema.of(retimed)
    yield from provenance_of(retimed).notes
    yield from mask_notes(schema.geometry)
    for name, described in schema.outputs.items():
        if (frames := described.frames) and frames.interpolated:
            how = f"steps of {frames.step:g}" if frames.stepped else f"{frames.count} common frames"
            yield f"The times of {name} are uneven or differ, and are interpolated to {how}."
    for name, described in schema.fields.items():
        if described.may_be_numbers:
            yield (
                f"{name} is taken for a field on {described.size} nodes. If it lists parameters or "
                f'components, label it so: --axes "{name}=n c".'
            )
        peaks = sound.peaks[name]
        typical = np.quantile(peaks, 1 - RARE, method="lower")
        if described.shape and not described.is_measured and 0 < typical < peaks.max() / OUTLYING:
            run = valid_text(sound.data.names[int(peaks.argmax())])  # a path would be handed on
            place = f"sample {run}" if run.isdecimal() else run
            yield (
                f"{name} reaches a size of {peaks.max():.3g} in {place}, while most samples stay "
                f"within {typical:.3g}. If that is a fill value or a failed run, it will spoil the "
                "model."
            )
        zero = int((peaks == 0).sum())
        if name in schema.outputs and described.shape and 0 < zero <= max(1, RARE * len(peaks)):
            yield (
                f"Samples in which {name} is zero everywhere: {zero}. They count as data, so "
                "remove them if they are failed runs."
            )


def mask_notes(geometry: Geometry) -> Iterator[str]:
    for name, mask in geometry.masks.items():
        where = [] if mask.fixed is None else [f"at {mask.fixed.sum()} of its nodes in every run"]
        where += [
            "at nodes that differ by run" if k == name else f"where {k} is" for k in mask.follows
        ]
        yield f"{name} has a mask: it is inactive (NaN) {', and '.join(where)}."
