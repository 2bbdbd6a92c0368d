"""Gives each output its winner among the closed-form models and a network, on held-out samples."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from oplearn.data.dataset import Dataset, set_times, source_rows, spread
from oplearn.data.metrics import Comparison, overall
from oplearn.data.retiming import cut_frames
from oplearn.data.schema import Schema
from oplearn.data.times import frame_counts
from oplearn.fitting.closed_forms import Fold, Trial, best, sample_errors
from oplearn.fitting.splits import Splits
from oplearn.fitting.stepping import windows
from oplearn.operators.blend import Blend, Member
from oplearn.operators.scaling import Scaling, fit_scalings
from oplearn.surrogate.engine import Engine

Shares = dict[str, dict[str, float]]  # by output, then by a model's label

CROSS_VALIDATED = (256, 2**21)  # the most runs and values
HELD_OUT = (256, 2**22)  # the most samples and values that decide
_MIXES = (0.25, 0.5, 0.75)  # of the network in a blend
_GAIN = 0.95  # a blend has to bring the error down to this share


def make_folds(splits: Splits, count: int) -> list[Fold]:
    """The first holds out the validation samples. With few runs, `count` in all take turns.

    Trajectories that are too few to spare one hold out their last frames.
    """
    whole, training = splits.whole, splits.training
    history = Schema.of(training).history
    if "validation" not in splits.parts:
        return _last_frames(training) if history else []
    held_out = spread(splits.parts["validation"], *HELD_OUT)
    values = len(whole.runs) * sum(one.size for one in training.fields.values())
    few = whole.runs.max() < CROSS_VALIDATED[0] and values <= CROSS_VALIDATED[1]
    if history or not few or "validation" in splits.given:
        return [
            Fold(training, windows(held_out, history + 64, len(held_out)) if history else held_out)
        ]
    others = np.random.default_rng(0).permutation(np.unique(whole.runs[~whole.validating]))
    parts = np.array_split(others, min(len(others), count - 1))
    flags = [whole.validating, *(np.isin(whole.runs, part) for part in parts)]
    return [Fold(whole.retimed[~held], whole.data[held]) for held in flags]


def _last_frames(data: Dataset) -> list[Fold]:
    name = next(iter(data.outputs))
    count = min(frame_counts(data.outputs[name], data.fields[name]))
    kept, stepped = count - max(2, count // 5), [k for k, f in data.fields.items() if f.frames]
    if kept < 8:
        return []
    early = cut_frames(data, dict.fromkeys(stepped, kept))
    late = cut_frames(data, dict.fromkeys(stepped, count - kept + 1), [kept - 1] * len(data))
    return [Fold(set_times(early, {}), set_times(late, {}))]


def shares_of(
    trials: Sequence[Trial], network: Engine | None, label: str, fold: Fold
) -> tuple[Shares, Shares]:
    """Each model's share of each output, and its error there. `label` is the network's."""
    outputs = list(fold.held_out.outputs)
    errors = {
        k: {t.candidate.label: t.error(k) for t in trials if k in t.errors[0]} for k in outputs
    }
    closed = {name: best(trials, name) for name in outputs}
    shares = {name: {trial.candidate.label: 1.0} for name, trial in closed.items() if trial}
    if network is None:
        return shares, errors
    batches = list(network.comparisons(fold.held_out, 1))
    truths, guesses = ([batch[side] for batch in batches] for side in (1, 2))
    for name, trial in closed.items():
        alone = errors[name][label] = float(sample_errors(truths, guesses, name).mean())
        if trial is None:
            shares[name] = {label: 1.0}
            continue
        rivals = [
            one[2] for one in trial.engines[0].comparisons(trial.candidate.view(fold.held_out), 1)
        ]
        options = {0.0: float(sample_errors(truths, rivals, name).mean()), 1.0: alone}
        for mix in () if network.schema.history else _MIXES:
            mixed = [
                {name: mix * a[name] + (1 - mix) * b[name]}
                for a, b in zip(guesses, rivals, strict=True)
            ]
            options[mix] = float(sample_errors(truths, mixed, name).mean()) / _GAIN
        mix = min(options, key=options.__getitem__)
        shares[name] = {k: v for k, v in {trial.candidate.label: 1 - mix, label: mix}.items() if v}
    return shares, errors


def one_winner(errors: Shares) -> Shares:
    """States are fed back together, so one model steps them all."""
    labels = next(iter(errors.values()))
    winner = min(labels, key=lambda label: overall(own[label] for own in errors.values()))
    return {name: {winner: 1.0} for name in errors}


def combined(engines: Mapping[str, Engine], shares: Shares, training: Dataset) -> Engine:
    """The one engine that gives every output, or else their blend. `engines` go by label."""
    used = [label for label in engines if any(label in own for own in shares.values())]
    schema = Schema.of(training)
    if len(used) == 1 and engines[used[0]].schema.fields.keys() == schema.fields.keys():
        return engines[used[0]]
    members = [
        Member(
            engines[label].operator,
            engines[label].scalings,
            {k: own[label] for k, own in shares.items() if label in own},
        )
        for label in used
    ]
    # An input is a logarithm if any member takes one, so that it is checked to be positive.
    kinds = dict.fromkeys(schema.fields, "affine")
    for member in members:
        kinds |= {
            k: "log"
            for k, one in member.scalings.items()
            if one.kind == "log" and k in schema.inputs
        }
    scalings: Mapping[str, Scaling] = fit_scalings(training, kinds)
    device = next(
        (engines[label].device for label in used if not engines[label].operator.flat),
        engines[used[0]].device,
    )
    return Engine(Blend(schema, scalings, members), scalings, device=device)


@dataclass(frozen=True, eq=False)
class CrossValidated(Engine):
    """An engine that answers for each of its training runs with a model that never saw that run.

    Attributes:
        by_row: That model, by the run's row in its source.
    """

    by_row: Mapping[int, Engine] = field(default_factory=dict)

    def comparisons(self, data: Dataset, batch_size: int | None = None) -> Iterator[Comparison]:
        for index, row in enumerate(source_rows(data)):
            yield from self.by_row[row].comparisons(data[index])


def cross_validated(
    final: Engine, trials: Sequence[Trial], folds: Sequence[Fold]
) -> CrossValidated:
    """Each fold is answered by the models that the other folds choose, to test the choice too."""
    by_row: dict[int, Engine] = {}
    for index, fold in enumerate(folds):
        chosen = {name: best(trials, name, without=index) for name in final.schema.outputs}
        engines = {
            trial.candidate.label: trial.engines[index] for trial in chosen.values() if trial
        }
        shares = {name: {trial.candidate.label: 1.0} for name, trial in chosen.items() if trial}
        by_row |= dict.fromkeys(
            source_rows(fold.held_out), combined(engines, shares, fold.training)
        )
    return CrossValidated(
        final.operator, final.scalings, final.record, final.device, final.summary, by_row=by_row
    )
