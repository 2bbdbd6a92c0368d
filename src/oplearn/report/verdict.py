"""What a run's errors mean, in words."""

from collections.abc import Mapping
from math import floor, inf, isfinite, log10
from typing import Any

Record = Mapping[str, Any]

BASELINES = {
    "mean": "the mean field",
    "linear": "linear regression",
    "gp": "a Gaussian process",
    "persistence": "persistence",
}
_FITTED = ("linear", "gp")  # baselines that are networks too
_IN_UNITS = ("rmse", "max_error", "peak_error")
CLEARLY = 1.1  # a smaller ratio of two errors is a tie
OVERFITTING = 1.5  # held-out error over training error
FEW = 10  # held-out samples
_FEW_STEPS, _NEAR = 1000, 3  # A network gains so many times, and more, after so few steps.
CLOSE = 1e-3  # of the mean field's error


def number(value: float | None) -> str:
    return "undefined" if value is None or not isfinite(value) else f"{value:#.3g}".rstrip(".")


def _of_rollout(error: float | None) -> str:
    return "blows up" if error == inf else number(error)


def error_table(record: Record, *, r2: bool = False) -> tuple[list[str], list[list[str]]]:
    """Return the heads and the rows of the table of errors, with a row for each output."""
    scores, part = record["relative_l2"], record["scored_on"]
    columns = {part: scores[part], "mean field": record["baselines"]["mean"]}
    columns |= {
        BASELINES[k].removeprefix("a "): v for k, v in record["baselines"].items() if k != "mean"
    } | scores
    cell = _of_rollout if "rollout" in record else number
    rows = [[name, *(cell(errors[name]) for errors in columns.values())] for name in scores[part]]
    if r2:
        rows = [[*row, _r2(record["r2"][part][row[0]])] for row in rows]
    return ["field", *columns, *["r2"] * r2], rows


def physical_table(errors: Record, units: Mapping[str, str]) -> tuple[list[str], list[list[str]]]:
    """Return the heads and the rows of the errors in each output's own unit, and of r2."""
    rows = [
        [
            name,
            *(f"{number(errors[key][name])} {units.get(name, '')}".strip() for key in _IN_UNITS),
            _r2(errors["r2"][name]),
        ]
        for name in errors["rmse"]
    ]
    return ["field", "rmse", "max error", "peak error", "r2"], rows


def tried_table(record: Record) -> tuple[list[str], list[list[str]]]:
    """Return the heads and rows of a table of the models that "auto" weighed to the end.

    Each has its held-out error of each output.
    """
    tried = record["tried"]
    labels = dict.fromkeys(label for errors in tried.values() for label in errors)
    rows = [
        [k, *(number(errors_of[k]) if k in errors_of else "" for errors_of in tried.values())]
        for k in labels
    ]
    return ["model", *tried], rows


def chosen_lines(shares: Record) -> list[str]:
    """Return a sentence for each output that says which models give it."""

    def model(blend: dict[str, float]) -> str:
        return " and ".join(
            f"{share:.0%} {label}" if share < 1 else label for label, share in blend.items()
        )

    return [f"{name} comes from {model(blend)}." for name, blend in shares.items()]


def _r2(value: float | None) -> str:
    """Spell r2 with the digits that tell it from 1."""
    if value is None or not isfinite(value):
        return "undefined"
    return f"{value:.{min(8, max(3, 1 - floor(log10(max(1 - value, 1e-9)))))}f}"


def step_table(by_step: Record, persistence_by_step: Record) -> tuple[list[str], list[list[str]]]:
    """Return the heads and rows of a table of a rollout's errors.

    It has a column for some of the steps, and for each state its errors and those of persistence.
    """
    count = len(next(iter(by_step.values())))
    steps = sorted(
        {count, *(n for k in range(9) for n in (10**k, 2 * 10**k, 5 * 10**k) if n < count)}
    )
    rows = [
        [label, *(_of_rollout(errors[step - 1]) for step in steps[-8:])]
        for name in by_step
        for label, errors in (
            (name, by_step[name]),
            (f"{name}, persistence", persistence_by_step[name]),
        )
    ]
    return ["step", *map(str, steps[-8:])], rows


def verdict(record: Record) -> dict[str, str]:
    """Say of each output whether it beats the baselines, whether it overfits, and what helps."""
    return {name: " ".join(_judge(record, name)) for name in record["zero_targets"]}


def runs_scored(record: Record, name: str) -> int:
    """Return the number of runs behind an output's stated errors."""
    part = record["scored_on"]
    by_output = record.get("validated_on", {}) if part == "validation" else {}
    return by_output.get(name, record["samples"][part])


def is_bound(record: Record, name: str) -> bool:
    """Tell whether an output's errors were widened to a bound, since so few runs were held out."""
    return record["scored_on"] == "validation" and name in record.get("bound", {})


def uses_network(record: Record, name: str) -> bool:
    """Tell whether a network that was trained in steps has a share in this output."""
    chosen = record.get("chosen", {}).get(name)
    is_chosen = not chosen or record["recipe"].get("network") in chosen
    return bool(is_chosen and record["training"]["history"])


def _judge(record: Record, name: str) -> list[str]:
    part = record["scored_on"]
    error = record["relative_l2"][part][name]
    mean = record["baselines"]["mean"][name]
    count, zeros = runs_scored(record, name), record["zero_targets"][name]
    if reason := record.get("unusable", {}).get(name):
        return [f"Do not use this output: {reason}."]
    if zeros == count:
        return [f"It is zero in every {part} sample, so it has no relative error."]
    if part == "training":
        return [
            "No run can stand for a new design, so nothing is known of those. More runs are needed."
        ]
    if error is None or not isfinite(error):
        if "rollout" in record:
            return ["Some rollouts blow up. Train for longer, or with more unroll or noise."]
        return ["Some predictions are not finite. Do not use this model."]
    if _is_constant(error, mean):
        return ["It never varies, and the model returns that constant."]
    advice, reason = _advice(record, name)
    settled = "chosen" in record or advice == "nothing"
    sentences = [_against_baselines(error, _rivals(record, name), settled), reason]
    runs = f"{count} {'test' if part == 'test' else 'held-out'} run{'s' * (count > 1)}"
    if is_bound(record, name):
        sentences.insert(0, f"Its relative error is at most {number(error)}, a bound from {runs}.")
    elif spread := record.get("standard_error", {}).get(name):
        sentences.insert(0, f"Its relative error is {number(error)} ± {spread:.1g}, on {runs}.")
    if count < FEW and not is_bound(record, name):
        sentences.append(f"The figures are rough: the number of {part} samples is only {count}.")
    if zeros:
        sentences.append(f"Samples without a relative error, since it is zero everywhere: {zeros}.")
    return sentences


def _is_constant(error: float, mean_field_error: float) -> bool:
    """Tell whether an output never varies, and the model returns it in single precision."""
    return mean_field_error < 1e-14 and error < 1e-6


def _rivals(record: Record, name: str) -> dict[str, float]:
    """Return the errors of the baselines, without one that is the model itself."""
    chosen = list(record.get("chosen", {}).get(name) or [record.get("recipe", {}).get("network")])
    errors = {key: errors[name] for key, errors in record["baselines"].items() if [key] != chosen}
    return {key: error for key, error in errors.items() if number(error) != "undefined"}


def _against_baselines(error: float, baselines: dict[str, float], settled: bool) -> str:
    for key, trivial in baselines.items():
        if key not in _FITTED and error * CLEARLY > trivial:
            beat = "beat" if error >= trivial else "clearly beat"
            return f"The model does not {beat} {BASELINES[key]}: it has learned little here."
    best, key = min((value, key) for key, value in baselines.items())
    label = BASELINES[key]
    if error * CLEARLY < best:
        factor = f"{best / error:,.1f}".removesuffix(".0") if error else "infinitely many"
        return f"It beats every other baseline: its error is {factor} times below that of {label}."
    if best * CLEARLY < error:
        advice = " on these runs" if settled else f": try {key!r}"
        return f"The model beats the mean field, but {label} is better{advice}."
    return f"The model beats the mean field, and is as good as {label}."


def next_step(record: Record, name: str) -> str:
    """Say in a few words what would make an output better."""
    if name in record.get("unusable", {}):
        return "do not use it: see the verdict"
    error = record["relative_l2"][record["scored_on"]][name]
    if record["scored_on"] == "training":
        return "more runs"
    if error is None or not isfinite(error):
        return "more time" if "rollout" in record else "see the verdict"
    advice = _advice(record, name)[0]
    best = min(_rivals(record, name).items(), key=lambda pair: pair[1], default=("", inf))
    is_beaten = best[0] in _FITTED and best[1] * CLEARLY < error and "chosen" not in record
    return f"try {best[0]!r}" if is_beaten and advice != "nothing" else advice


def _is_undertrained(record: Record, name: str, error: float) -> bool:
    """Tell whether a network came near this error in few steps, and did not yet overfit."""
    training, tried = record["training"], record.get("tried", {}).get(name, {})
    if not 0 < training.get("steps", 0) < _FEW_STEPS:
        return False
    if not tried.get(record["recipe"]["network"], inf) < _NEAR * error:
        return False
    last = training["history"][-1]
    return "validation" not in last or last["validation"][name] < _NEAR * last["training"][name]


def _advice(record: Record, name: str) -> tuple[str, str]:
    """Return what would make an output better: in a few words, and with the reason."""
    error, trained = (record["relative_l2"][key][name] for key in (record["scored_on"], "training"))
    if record["training"]["ending"] != "finished" and uses_network(record, name):
        return "more time", "Training ended early."
    mean = record["baselines"]["mean"][name]
    if error < CLOSE * mean or _is_constant(error, mean):
        return "nothing", f"That is under {CLOSE:.1%} of its variation, so little is left to gain."
    if name in record.get("short_of_time", ()):
        return "more time", "The time was too short to try a Gaussian process, so allow more."
    if _is_undertrained(record, name, error):
        return "more time", "The time was too short to train a network well, so allow more."
    chosen = record.get("chosen", {}).get(name)
    if chosen and record["recipe"].get("network") not in chosen:
        return "more runs", "It is a closed-form model, which gains from more runs."
    measured = error / record["bound"][name] if is_bound(record, name) else error
    if trained is not None and measured > OVERFITTING * trained:
        return "more runs", (
            f"It is overfitting (the error on training samples is {number(trained)}), so more data "
            "would help more than more time."
        )
    if not record["training"]["history"]:
        return (
            "try a network",
            "It is not overfitting, so only a nonlinear network can do much better.",
        )
    return "more time", "It is not overfitting, so more time should help more than more data."
