"""The samples of a run: which train, which choose the best weights, and which are only scored."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from oplearn.analysis.calibration import samples_needed
from oplearn.base.errors import OplearnError
from oplearn.data.dataset import SMALL, Dataset, in_memory, spread
from oplearn.data.geometry import Flags
from oplearn.data.retiming import on_model_frames
from oplearn.data.schema import Schema
from oplearn.data.screening import Keys, Screened, screen
from oplearn.data.symmetry import symmetry_group
from oplearn.fitting import format_1
from oplearn.fitting.fingerprints import digest_of, fingerprints_of, is_format_1
from oplearn.fitting.notes import notes_on
from oplearn.fitting.start import digest
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.match import match_to_model
from oplearn.trust.sketches import SKETCHED, resembles, sketches_of
from oplearn.trust.summary import Summary, parameters_of

HELD_OUT = 0.1
FEWEST_TO_HOLD_OUT = 5


@dataclass(frozen=True)
class Whole:
    """All sound samples of the data, before they were divided.

    Attributes:
        retimed: The same on the frames that a model works with.
        runs: The number of each one's run, which its copies share.
        keys: Those by which they are recognised.
        validating: Which of them are the validation samples.
        unseen: Which of them may be held out, since no model that the run starts from knows them.
    """

    data: Dataset
    retimed: Dataset
    runs: Keys
    keys: Keys
    validating: Flags
    unseen: Flags


@dataclass(frozen=True)
class Splits:
    """Sound samples, in parts that share none. Copies of a run stay together.

    Attributes:
        parts: "training" and, where there are such samples, "validation" and "test".
        calibration: Samples that were set aside for the error bars, if any.
        given: The parts that the user gave, beside the data.
        skipped: The number of failed runs, in all parts.
        fingerprints: Of the "data" that can affect the weights, and of the "test" samples.
        notes: What was found or left out, for the user to read.
        keys: Those of the training and validation samples, by which they are recognised.
        left_out: For each given part, how many of its samples had been seen in an earlier one.
        warnings: What the user has to be warned of.
        earlier: The summary of the model that the run goes on from.
    """

    parts: dict[str, Dataset]
    calibration: Dataset | None
    given: list[str]
    skipped: int
    fingerprints: dict[str, str | None]
    notes: list[str]
    keys: Keys
    whole: Whole
    left_out: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    earlier: Summary = field(default_factory=Summary)

    @property
    def training(self) -> Dataset:
        return self.parts["training"]

    @property
    def headline(self) -> str:
        """The part whose error says most about new samples."""
        return list(self.parts)[-1]

    @property
    def is_format_1(self) -> bool:
        return is_format_1(self.fingerprints["data"])

    def remembered(self, summary: Summary, *, all_trained: bool = False) -> Summary:
        """The summary with the keys by which a model recognises the samples that it has seen."""
        whole, keys = self.whole, np.union1d(self.keys, self.earlier.keys.numpy())
        spared = np.unique(whole.keys[whole.validating & (not all_trained)])
        runs, earlier = parameters_of(whole.data), self.earlier.runs
        if runs and runs.keys() == earlier.keys():
            both = torch.cat([torch.cat([own[k] for k in runs], 1) for own in (earlier, runs)])
            columns = both.unique(dim=0).split([values.shape[1] for values in runs.values()], 1)
            runs = {name: values.clone() for name, values in zip(runs, columns, strict=True)}
        trained = spread(whole.retimed if all_trained else self.training, *SKETCHED)
        schema = Schema.of(trained)
        shaped = any(one.shape for one in schema.given.values())  # scalars have their keys
        return replace(
            summary,
            sketches=sketches_of(trained, schema) if shaped else {},
            runs=runs,
            keys=torch.tensor(keys),
            spared=torch.tensor(spared.tolist(), dtype=torch.int64),
            seen=self.earlier.seen,
        )

    def changed(self, change: Callable[[Dataset], Dataset], notes: list[str]) -> "Splits":
        """These splits with each data set described anew, and with further notes."""
        whole = replace(
            self.whole, data=change(self.whole.data), retimed=change(self.whole.retimed)
        )
        return replace(
            self,
            parts={part: change(data) for part, data in self.parts.items()},
            calibration=self.calibration and change(self.calibration),
            whole=whole,
            notes=[*self.notes, *notes],
        )


def split(
    data: Dataset,
    validation: Dataset | None,
    test: Dataset | None,
    *,
    seed: int,
    skip_bad: bool,
    coverage: float | None = None,
    earlier: str | None = None,
    start: Engine | None = None,
    share: float = HELD_OUT,
) -> Splits:
    """`earlier` is the fingerprint of a stored run or study that goes on with the same parts.

    The samples that `start` was trained on only train. Without `validation`, that `share` of the
    runs is held out.
    """
    if not data.outputs:
        raise OplearnError("The data set has no outputs to learn.")
    old = is_format_1(earlier)
    data = in_memory(format_1.as_seen(data) if old else data, SMALL)
    if Schema.of(data).history and Schema.of(data).frame_count == 1:
        raise OplearnError("The trajectories have one frame. Learning a step takes at least two.")
    sound = screen(data, Schema.of(data) if old else None, skip_bad=skip_bad)
    retimed = on_model_frames(sound.data)
    schema, notes = Schema.of(retimed), list(notes_on(sound, retimed))
    _check_masks_are_symmetric(schema)

    given, skipped = {}, sound.skipped
    digests = {"data": format_1.digest(data) if old else digest_of(sound)}
    for part, samples in {"validation": validation, "test": test}.items():
        if samples is not None:
            try:
                matched = in_memory(match_to_model(samples, schema, outputs=True), SMALL)
                given[part] = screen(matched, schema, skip_bad=skip_bad)
            except OplearnError as error:
                raise OplearnError(f"In the {part} samples: {error}") from error
            digests[part] = format_1.digest(matched) if old else digest_of(given[part])
            skipped += given[part].skipped
    if skipped:
        notes.append(f"Samples skipped because they hold NaN or infinity: {skipped}.")

    seen, left_out, warnings = sound.identities, {}, []
    for part, own in list(given.items()):
        # Other outputs for the same inputs, such as a finer solver's, may still validate.
        known = own.among(seen) if part == "test" else np.isin(own.keys, [] if old else sound.keys)
        known |= _trained_on(start, own)
        if known.any():
            left_out[part] = int(known.sum())
            notes.append(
                f"Left out of the {part} samples, as copies of earlier ones: {known.sum()}."
            )
        if known.all():
            warnings.append(f"All {part} samples are among the earlier ones, so none was used.")
            del given[part]
        else:
            given[part] = own = own.only(~known)
            seen = np.concatenate([seen, own.identities]) if part == "validation" else seen

    runs = np.arange(len(sound.data)) if old else _runs(sound.identities)
    if copies := len(runs) - runs.max() - 1:
        notes.append(f"Samples that repeat another run, and stay in its part: {copies}.")
    unseen = ~np.isin(runs, runs[_trained_on(start, sound)])
    if start:
        digests["data"] += digest(start)
    if not unseen.all():
        notes.append(f"Samples that the start was trained on, which only train: {(~unseen).sum()}.")
    spared = sound.among(start.summary.spared.numpy()) if start else ~unseen
    share = 0 if "validation" in given else share
    training, held, aside = _divide(runs, unseen & ~spared, spared, seed, coverage, share)
    if old:
        training &= ~format_1.dropped(sound, training)
    parts = {"training": retimed if training.all() else retimed[training]}
    parts |= {"validation": sound.data[held]} if held.any() else {}
    parts |= {part: own.data for part, own in given.items()}
    calibration = sound.data[aside] if len(aside) else None
    whole = Whole(sound.data, retimed, runs, sound.identities, held, unseen)
    keys = np.setdiff1d(seen, sound.identities[aside])
    fingerprints = (format_1.fingerprints if old else fingerprints_of)(Schema.of(data), digests)
    return Splits(
        parts,
        calibration,
        list(given),
        skipped,
        fingerprints,
        notes,
        keys,
        whole,
        left_out,
        warnings,
        start.summary if start else Summary(),
    )


def has_all_runs(data: Dataset, start: Engine) -> bool:
    """Whether `data` hold every run that `start` has seen."""
    found, keys = screen(data, start.schema, skip_bad=True), start.summary.keys.numpy()
    return bool(len(keys) and np.isin(keys, [found.given_keys, found.keys]).all())


def _trained_on(start: Engine | None, samples: Screened) -> Flags:
    if start is None:
        return np.zeros(len(samples.data), bool)
    spared = samples.among(start.summary.spared.numpy())
    known = start.summary.recognises(samples, start.schema)
    return (known | resembles(samples.data, start.schema, start.summary.sketches)) & ~spared


def _runs(keys: Keys) -> Keys:
    """The number of each sample's run. Copies share one, and runs count in order of appearance."""
    _, firsts, runs = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[runs]


def _divide(
    runs: Keys, new: Flags, spared: Flags, seed: int, coverage: float | None, share: float
) -> tuple[Flags, Flags, Keys]:
    """Which samples train, which validate, and the rows that calibrate: one for each such run.

    Only `new` samples are drawn. Those that an earlier model `spared` validate again.
    """
    total, again = int(runs.max()) + 1, np.unique(runs[spared])
    order = np.random.default_rng(seed).permutation(total)
    order = order[np.isin(order, runs[new])]
    wanted = min(max(1, round(share * total)) - len(again), len(order) // FEWEST_TO_HOLD_OUT)
    held = np.append(again, order[: max(0, wanted)]) if share else order[:0]
    which = "" if new.all() else " that are new to the start"
    count = 0 if coverage is None else _calibration_count(len(order), coverage, which)
    aside = order[len(order) - count :]
    firsts = np.unique(runs, return_index=True)[1]
    return ~np.isin(runs, [*held, *aside]), np.isin(runs, held), firsts[aside]


def _calibration_count(count: int, coverage: float, which: str) -> int:
    """A tenth, or twice the fewest that will do, but never over a third."""
    needed = samples_needed(coverage)
    if 3 * needed > count:
        raise OplearnError(
            f"A coverage of {coverage:g} needs {needed} samples for the calibration, and so "
            f"{3 * needed} in all. There are {count}{which}. Add samples, or ask for less coverage."
        )
    return min(max(round(HELD_OUT * count), 2 * needed), count // 3)


def _check_masks_are_symmetric(schema: Schema) -> None:
    fixed = {k: mask.fixed for k, mask in schema.geometry.masks.items() if mask.fixed is not None}
    for text in schema.symmetries if fixed else ():
        for element in symmetry_group([text], schema.fields):
            for name, flags in fixed.items():
                if not np.array_equal(flags.ravel()[element[name].source], flags):
                    raise OplearnError(
                        f"The symmetry {text!r} does not hold for the mask of {name!r}."
                    )
