"""Which fields are the inputs and which the outputs, and whether they fit together."""

import re
from collections.abc import Sequence
from itertools import product

from oplearn.base.errors import OplearnError, listing, unknown, warn
from oplearn.io.reading import Reading
from oplearn.io.runs.sources import natural_order

Names = str | Sequence[str] | None
Task = tuple[list[str], list[str]]

# Names that say which side they are on.
PAIRS = (
    ("x", "y"),
    ("input", "output"),
    ("inputs", "outputs"),
    ("input", "target"),
    ("inputs", "targets"),
    ("a", "u"),
    ("f", "u"),
    ("coeff", "sol"),
    ("source", "solution"),
)


def as_names(names: Names, option: str) -> list[str] | None:
    if names is None or isinstance(names, str):
        return None if names is None else [names]
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise OplearnError(f"`{option}` is a list of field names, not {names!r}.")
    return list(dict.fromkeys(names))


def choose_task(reading: Reading, inputs: list[str] | None, outputs: list[str] | None) -> Task:
    """Return the inputs and outputs: the given names, completed from the layout or clear names."""
    given = [*(inputs or ()), *(outputs or ())]
    check_present(reading, given)
    if inputs is None and outputs == []:  # samples that no solver has run
        inputs = _varying(reading)
    if inputs is None:
        inputs = _usual_side(reading, 0, given, other_is_known=outputs is not None)
    if outputs is None:
        outputs = _usual_side(reading, 1, inputs, other_is_known=True)
    check_present(reading, inputs + outputs)
    if reading.ambiguity:
        raise OplearnError(reading.ambiguity)
    if both := set(inputs) & set(outputs):
        raise OplearnError(f"An input and an output cannot share a name: {listing(both)}.")
    _check_paired(reading, inputs + outputs)
    _check_order(reading, inputs + outputs)
    return inputs, outputs


def choose_states(
    reading: Reading, inputs: list[str] | None, outputs: list[str] | None, forcing: list[str]
) -> Task:
    """Return the inputs, with the forcing, and the states of trajectories."""
    others = [name for name in _varying(reading) if name not in [*(inputs or ()), *forcing]]
    suggested = suggest_task(reading) if reading.layout else None
    if outputs is None and suggested:
        outputs = [name for name in suggested[1] if name not in forcing]
    elif outputs is None and len(others) == 1 and not reading.errors:
        outputs = others
    if not outputs:
        raise _undecided(reading)
    if inputs is None:
        # Li et al. keep the first frame apart, and that is no constant of a simulation.
        stated = suggested and any(reading.fields[name].evolves for name in suggested[1])
        inputs = suggested[0] if suggested and (stated or reading.trajectories) else []
        if unused := [name for name in others if name not in outputs and not suggested]:
            warn(f"Not used: {listing(unused)}. Name those that matter as inputs or forcing.")
    inputs = [name for name in dict.fromkeys(inputs + forcing) if name not in outputs]
    return choose_task(reading, inputs, outputs)


def suggest_task(reading: Reading) -> Task | None:
    """Return the inputs and outputs that the layout or the names suggest, or None.

    A suggestion must leave out nothing that varies by sample.
    """
    if reading.inputs is not None and reading.outputs is not None:
        # Files at several viscosities, say: without it the outputs would not be determined.
        parameters = [
            name
            for name in _varying(reading)
            if name not in reading.inputs + reading.outputs and reading.fields[name].per_file
        ]
        return reading.inputs + parameters, reading.outputs
    if reading.errors:
        return None
    fields = reading.data_fields()
    plain = {re.sub(r"_?(train|test)_?", "", name.lower()): name for name in fields}
    for first, second in PAIRS:
        if first in plain and second in plain:
            pair = plain[first], plain[second]
            counts = {fields[name].count for name in pair}
            others = [name for name in _varying(reading) if name not in pair]
            if len(plain) == len(fields) and not any(fields[n].count in counts for n in others):
                return [pair[0]], [pair[1]]
    return None


def _usual_side(reading: Reading, side: int, other: list[str], other_is_known: bool) -> list[str]:
    suggested = suggest_task(reading)
    if suggested and not set(suggested[side]) & set(other):
        return suggested[side]
    rest = [name for name in _varying(reading) if name not in other]
    if other_is_known and len(rest) == 1 and not reading.errors:
        return rest
    raise _undecided(reading)


def _varying(reading: Reading) -> list[str]:
    return [name for name, entry in reading.data_fields().items() if not entry.is_constant]


def _undecided(reading: Reading) -> OplearnError:
    fields = reading.data_fields()
    errors = " ".join(
        [*reading.errors.values(), *filter(None, (e.uneven for e in fields.values()))][:3]
    )
    if not fields:
        left_out = listing(f"{name!r} is {why}" for name, why in left_out_of(reading).items())
        return OplearnError(errors or f"{reading.place} holds no fields (left out: {left_out}).")
    shapes = listing((f"{name} {entry.values.shape}" for name, entry in fields.items()), 30)
    return OplearnError(
        f"{errors} Say which fields of {reading.place} are inputs and which are outputs, in the "
        "form --inputs a,b --outputs u (in Python, inputs=[...] and "
        f"outputs=[...]). The fields are: {shapes}.".lstrip()
    )


def left_out_of(reading: Reading) -> dict[str, str]:
    """Return the entries that are not data, each with the reason."""
    not_data = {name: entry.not_data for name, entry in reading.fields.items() if entry.not_data}
    return {
        name: why for name, why in reading.left_out.items() if name not in reading.fields
    } | not_data


def check_present(reading: Reading, names: Sequence[str]) -> None:
    for name in names:
        if name in reading.fields and reading.fields[name].uneven:
            raise OplearnError(reading.fields[name].uneven)
        if name in reading.fields:
            continue
        if name in reading.errors:
            raise OplearnError(reading.errors[name])
        if name in reading.left_out:
            why = reading.left_out[name].rstrip(".")
            raise OplearnError(f"{name!r} in {reading.place} cannot be a field: {why}.")
        if alike := [other for other in reading.fields if other.lower() == name.lower()]:
            raise OplearnError(
                f"There is no field {name!r} in {reading.place}. Did you mean {alike[0]!r}? "
                "Capitals matter in names."
            )
        # It may be a column of a table that could not be read.
        errors = list(reading.errors.values())[:3]
        errors += [
            f"{k} is left out: {why}." for k, why in reading.left_out.items() if ". To read" in why
        ][:3]
        missing = unknown("field", name, reading.data_fields(), reading.place)
        raise OplearnError(" ".join([str(missing), *errors]))


def _check_paired(reading: Reading, names: Sequence[str]) -> None:
    """Refuse fields whose samples do not pair up: sample i of each must come from the same run."""
    series = [name for name in names if reading.origins[name].is_series]
    for name in series[1:]:
        ours, theirs = reading.origins[series[0]], reading.origins[name]
        if ours.places == theirs.places or (ours.counts is None) != (theirs.counts is None):
            continue
        pairs = zip(ours.keys(), theirs.keys(), strict=False)
        counts = zip(ours.counts or (), theirs.counts or (), strict=False)
        odd = [i for some in (pairs, counts) for i, (a, b) in enumerate(some) if a != b]
        if odd:
            raise OplearnError(
                f"The files of {series[0]!r} and {name!r} do not pair up: {ours.places[min(odd)]} "
                f"would go with {theirs.places[min(odd)]}, but their names or sample counts differ."
            )
    if len({reading.fields[name].count for name in names}) > 1:
        counts_text = listing(
            f"{name!r} has {reading.fields[name].count} ({reading.origins[name]})" for name in names
        )
        raise OplearnError(f"The fields differ in their number of samples: {counts_text}.")


def _check_order(reading: Reading, names: Sequence[str]) -> None:
    """Refuse, or warn of, files that are paired by position and not in their numbers' order.

    A shell lists run10 before run2, and that order is refused.
    """
    origins = dict.fromkeys(reading.origins[name] for name in names)
    for series, other in product(origins, origins):
        matched_by_name = (
            other.is_series or other.batches or (other.table and series.counts is None)
        )
        if matched_by_name or not series.is_series:
            continue
        places = list(series.places)
        if places == sorted(places, key=natural_order):
            continue
        paired = f"The samples of {other} are paired with files by their position, and the order"
        if places in (sorted(places), sorted(places, key=_without_punctuation)):
            raise OplearnError(
                f"{paired} {listing(places, 4)} is a shell's, not that of their numbers. For that "
                "of the numbers, give the folder, or a glob in quotes. For another, rename them."
            )
        warn(f"{paired} given, {listing(places, 4)}, is not that of their numbers.")


def _without_punctuation(place: str) -> str:
    """Return the key by which a shell sorts names in most languages."""
    return re.sub(r"[\W_]", "", place).lower()
