"""The runs that a fit is given, screened for failures, copies and runs that a start has seen."""

from dataclasses import dataclass, field

import numpy as np

from oplearn.base.errors import OplearnError
from oplearn.base.progress import notify
from oplearn.data.dataset import SMALL, Dataset, in_memory
from oplearn.data.geometry import Flags
from oplearn.data.retiming import on_model_frames
from oplearn.data.schema import Schema
from oplearn.data.screening import Keys, Screened, screen
from oplearn.data.symmetry import broken_masks, symmetry_group
from oplearn.fitting.combining import is_network
from oplearn.fitting.fingerprints import digest_of, fingerprints_of
from oplearn.fitting.notes import notes_on
from oplearn.fitting.start import digest
from oplearn.surrogate.engine import Engine, members_of
from oplearn.surrogate.match import match_to_model
from oplearn.trust.sketches import resembles
from oplearn.trust.summary import Summary


@dataclass
class Runs:
    """The sound runs of the data, and of the validation and test samples that the user gave.

    Attributes:
        retimed: The sound runs on the frames that a model works with.
        known: Which runs the start was trained on, so that they cannot be held out.
        spared: Which runs the start was only validated on.
        start: The summary of the model that the fit goes on from.
        keys: The hashes by which a model recognises these runs and the validation samples.
        given: The "validation" and "test" samples, without copies of earlier runs.
        left_out: How many such copies each of those parts had.
        skipped: The number of failed runs in all parts.
        fingerprints: The digests of the "data" that can affect the weights, and of the "test".
    """

    sound: Screened
    retimed: Dataset
    known: Flags
    spared: Flags
    start: Summary
    keys: Keys
    skipped: int
    notes: list[str]
    given: dict[str, Dataset] = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    fingerprints: dict[str, str | None] = field(default_factory=dict)

    def note(self, finding: str) -> None:
        """Tell the user of a finding, and keep it for the model's record."""
        self.notes.append(finding)
        notify(finding)


def screened_runs(
    data: Dataset, given: dict[str, Dataset], start: Engine | None, *, skip_bad: bool
) -> Runs:
    """Screen the data, and the `given` "validation" and "test" samples against them."""
    if not data.outputs:
        raise OplearnError("The data set has no outputs to learn.")
    data = in_memory(data, SMALL)
    if Schema.of(data).history and Schema.of(data).frame_count == 1:
        raise OplearnError("The trajectories have one frame. Learning a step takes at least two.")
    sound = screen(data, skip_bad=skip_bad)
    retimed = on_model_frames(sound.data)
    schema, notes = Schema.of(retimed), list(notes_on(sound, retimed))
    for text in schema.symmetries if schema.geometry.masks else ():
        for name in broken_masks(schema.geometry, symmetry_group([text], schema.fields)):
            raise OplearnError(f"The symmetry {text!r} does not hold for the mask of {name!r}.")
    summary = start.summary if start else Summary()
    known, spared = _trained_on(start, sound), sound.among(summary.spared.numpy())
    runs = Runs(sound, retimed, known, spared, summary, sound.identities, sound.skipped, notes)

    digests = {"data": digest_of(sound) + (digest(start) if start else "")}
    for part, samples in given.items():
        try:
            matched = in_memory(match_to_model(samples, schema, outputs=True), SMALL)
            screened = screen(matched, schema, skip_bad=skip_bad)
        except OplearnError as error:
            raise OplearnError(f"In the {part} samples: {error}") from error
        digests[part] = digest_of(screened)
        _add_part(runs, part, screened, start)
    runs.fingerprints = fingerprints_of(Schema.of(data), digests)
    if runs.skipped:
        notes.append(f"Samples skipped because they hold NaN or infinity: {runs.skipped}.")
    if known.any():
        notes.append(f"Samples that the start was trained on, which only train: {known.sum()}.")
    return runs


def is_superseded(start: Engine, data: Dataset) -> bool:
    """Tell whether a start is a closed form whose runs all come again, and could not validate."""
    if any(map(is_network, members_of(start))):
        return False
    screened, keys = screen(data, start.schema, skip_bad=True), start.summary.keys.numpy()
    return bool(len(keys) and np.isin(keys, [screened.given_keys, screened.keys]).all())


def _add_part(runs: Runs, part: str, samples: Screened, start: Engine | None) -> None:
    """Add the validation or test samples, but for those that copy an earlier run."""
    runs.skipped += samples.skipped
    # Other outputs for the same inputs, such as a finer solver's, may still validate.
    copies = samples.among(runs.keys) if part == "test" else np.isin(samples.keys, runs.sound.keys)
    copies |= _trained_on(start, samples)
    if count := int(copies.sum()):
        runs.left_out[part] = count
        runs.notes.append(f"Left out of the {part} samples, as copies of earlier ones: {count}.")
    if copies.all():
        runs.warnings.append(f"All {part} samples are among the earlier ones, so none was used.")
        return
    samples = samples.only(~copies)
    runs.given[part] = samples.data
    if part == "validation":
        runs.keys = np.concatenate([runs.keys, samples.identities])


def _trained_on(start: Engine | None, samples: Screened) -> Flags:
    if start is None:
        return np.zeros(len(samples.data), bool)
    spared = samples.among(start.summary.spared.numpy())
    known = start.summary.recognises(samples, start.schema)
    return (known | resembles(samples.data, start.schema, start.summary.sketches)) & ~spared
