"""The samples of a run: which train, which choose the best weights, and which are only scored."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from oplearn.analysis.calibration import samples_needed
from oplearn.base.errors import OplearnError
from oplearn.base.files import to_json
from oplearn.data.dataset import Dataset, locate
from oplearn.data.points import WEIGHTS
from oplearn.data.schema import Schema
from oplearn.data.screening import Screened, screen
from oplearn.surrogate.match import match_to_model

HELD_OUT = 0.1
FEWEST_TO_HOLD_OUT = 5
RARE = 0.1
OUTLYING = 30  # times the largest value of a usual sample


@dataclass(frozen=True)
class Splits:
    """Sound samples, in parts that share none.

    Attributes:
        parts: "training" and, where there are such samples, "validation" and "test".
        calibration: Samples that were set aside for the error bars, if any.
        given: The parts that the user gave, beside the data.
        skipped: The number of samples with NaN or infinity, in all parts.
        fingerprints: Of the "data" that can affect the weights, and of the "test" samples.
        notes: What was left out, for the user to read.
    """

    parts: dict[str, Dataset]
    calibration: Dataset | None
    given: list[str]
    skipped: int
    fingerprints: dict[str, str | None]
    notes: list[str]

    @property
    def training(self) -> Dataset:
        return self.parts["training"]

    @property
    def headline(self) -> str:
        """The part whose error says most about new samples."""
        return list(self.parts)[-1]


def split(
    data: Dataset,
    validation: Dataset | None,
    test: Dataset | None,
    *,
    seed: int,
    skip_bad: bool,
    coverage: float | None = None,
) -> Splits:
    if not data.outputs:
        raise OplearnError("The data set has no outputs to learn.")
    schema, sound = Schema.of(data), screen(data, skip_bad=skip_bad)
    if schema.frames == 1:
        raise OplearnError("The trajectories have one frame. Learning a step takes at least two.")
    count, notes = len(sound.data), list(_doubts(sound))
    training, held = np.ones(count, bool), {}
    order, calibration = np.random.default_rng(seed).permutation(count), None
    if validation is None and count >= FEWEST_TO_HOLD_OUT:
        training[order[: max(1, round(HELD_OUT * count))]] = False
        held["validation"] = sound.data[~training]
    if coverage is not None:
        aside = order[-_calibration_count(count, coverage) :]
        training[aside], calibration = False, sound.data[aside]

    # A rare all-zero field is most likely a run that wrote nothing, and would distort the scaling.
    for name in data.outputs:
        zero = sound.peaks[name] == 0
        rare = 0 < zero.sum() <= max(1, RARE * count) and (training & ~zero).any()
        if rare and schema.outputs[name].axes and (dropped := (training & zero).sum()):
            training &= ~zero
            notes.append(
                f"Samples left out of training because {name} is zero everywhere: {dropped}."
            )

    skipped, digests = sound.skipped, {}
    given = {k: v for k, v in {"validation": validation, "test": test}.items() if v is not None}
    for part, samples in given.items():
        try:
            screened = screen(match_to_model(samples, schema, outputs=True), skip_bad=skip_bad)
        except OplearnError as error:
            raise OplearnError(f"In the {part} samples: {error}") from error
        held[part], skipped = screened.data, skipped + screened.skipped
        digests[part] = screened.fingerprint
    if skipped:
        notes.append(f"Samples skipped because they hold NaN or infinity: {skipped}.")
    parts = {"training": sound.data if training.all() else sound.data[training]} | held
    test_digest = digests.pop("test", None)
    described = to_json([schema.to_json(), sound.fingerprint, *digests.values()])
    fingerprints = {"data": hashlib.sha256(described.encode()).hexdigest(), "test": test_digest}
    return Splits(parts, calibration, list(given), skipped, fingerprints, notes)


def _calibration_count(count: int, coverage: float) -> int:
    """A tenth, or twice the fewest that will do, but never over a third."""
    needed = samples_needed(coverage)
    if 3 * needed > count:
        raise OplearnError(
            f"A coverage of {coverage:g} needs {needed} samples for the calibration, and so "
            f"{3 * needed} in all. There are {count}. Add samples, or ask for less coverage."
        )
    return min(max(round(HELD_OUT * count), 2 * needed), count // 3)


def _doubts(sound: Screened) -> Iterator[str]:
    for name, field in sound.data.fields.items():
        if field.may_be_numbers:
            yield (
                f"{name} is taken for a field on {field.size} nodes. If it lists parameters or "
                f'components, label it so: --axes "{name}=n c".'
            )
        peaks = sound.peaks[name]
        usual = np.quantile(peaks, 1 - RARE, method="lower")
        measured = field.axes and not (field.scattered and name == WEIGHTS)
        if measured and 0 < usual < peaks.max() / OUTLYING:
            yield (
                f"{name} reaches a size of {peaks.max():.3g} in "
                f"{locate(sound.data, name, int(peaks.argmax()))}, while most samples stay within "
                f"{usual:.3g}. If that is a fill value or a failed run, it will spoil the model."
            )
