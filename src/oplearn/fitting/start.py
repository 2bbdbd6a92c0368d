"""Going on from an earlier model: its networks train further, and it serves as a first guess."""

import hashlib
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from oplearn.base.errors import OplearnError, listing
from oplearn.data.dataset import Dataset, from_fields
from oplearn.data.field import TENSOR, VECTOR
from oplearn.data.transfer import leaves_grid
from oplearn.fitting.choice import Choice
from oplearn.fitting.combining import blended, is_network
from oplearn.fitting.recipe import Recipe, Training, resolve
from oplearn.operators.own import OwnOperator
from oplearn.operators.stepper import Stepper
from oplearn.surrogate.engine import Engine, members_of
from oplearn.surrogate.inputs import check_inputs
from oplearn.surrogate.match import match_to_model

_RATE = 0.5  # of the usual learning rate, so that what was learned is kept
_FAINT = 1e-10  # of a guess's squared peak. What varies less tells nothing of its factor.
_GUESSED = 2**24  # values, at most, in the data whose first guess is corrected


def like_start(data: Dataset, start: Engine) -> Dataset:
    """Return the fields of `start` out of `data`, with its boundaries, vectors and symmetries."""
    try:
        matched = match_to_model(data, start.schema, outputs=True)
    except OplearnError as error:
        raise OplearnError(f"The data do not suit the start. {error}") from error
    if new := data.outputs.keys() - start.schema.outputs.keys() - start.schema.inputs.keys():
        raise OplearnError(
            f"The start does not give {listing(sorted(new))}. Leave that out of the outputs, or "
            "fit without a start."
        )
    kinds = {k: f.kind for k, f in start.schema.fields.items() if f.kind in (VECTOR, TENSOR)}
    described = {k: replace(f, kind=kinds.get(k, f.kind)) for k, f in matched.fields.items()}
    values, symmetries = matched.inputs | matched.outputs, start.schema.symmetries
    return from_fields(values, described, matched.inputs, matched, symmetries=symmetries)


def digest(start: Engine) -> str:
    """Return a digest of a start's weights, so that a stopped run goes on only from the same."""
    hasher = hashlib.sha256()
    for tensor in start.operator.network.state_dict().values():
        hasher.update(tensor.cpu().contiguous().numpy().data)
    return hasher.hexdigest()


def networks_to_continue(choice: Choice, data: Dataset) -> list[Engine]:
    """Return the start's networks that train further on `data`: only one, if that is named."""
    if (start := choice.start) is None:
        return []
    check_inputs(start, data)
    networks = [
        Engine(member.operator, member.scalings, device=start.device)
        for member in members_of(start)
        if is_network(member) and not (member.operator.flat and _other_nodes(member.operator, data))
    ]
    if choice.network is not None:
        name = choice.network if isinstance(choice.network, str) else OwnOperator.name
        if not (networks := [one for one in networks if one.operator.name == name][:1]):
            raise OplearnError(
                f"The start has no network {name!r} that can train further on these data. Leave "
                "out the network, and the start serves as a first guess."
            )
    if not (networks or (choice.choosing and can_guess(start, data))):
        raise OplearnError(
            "The start has no network to train further, and cannot serve as a first guess "
            "on these nodes or frames. Fit all the runs without a start."
        )
    return networks


def with_networks(start: Engine, networks: Sequence[Engine], data: Dataset) -> Engine:
    """Return the start with these networks in place of its own, and with the shares that it had."""
    members = members_of(start)
    if len(members) == 1:
        return networks[0]
    closed = [(Engine(m.operator, m.scalings), m.shares) for m in members if not is_network(m)]
    totals = {k: sum(m.shares.get(k, 0) for m in members if is_network(m)) for k in data.outputs}
    shares = {name: total / len(networks) for name, total in totals.items() if total}
    return blended([*closed, *((network, shares) for network in networks)], data)


def can_guess(start: Engine, data: Dataset) -> bool:
    """Tell whether the start can be part of a model of `data`.

    For that, `data` has to be small enough to be held twice.
    """
    values = len(data) * sum(field.size for field in data.fields.values())
    if start.schema.history or values > _GUESSED:
        return False
    for member in members_of(start):
        schema = member.operator.schema
        if member.operator.flat and not schema.has_nodes_of(data):
            return False
        placed = schema.geometry.masks or schema.geometry.mesh or schema.frames
        if _other_nodes(member.operator, data) and (placed or leaves_grid(schema, data.fields)):
            return False
    return True


def continuing(
    first: Engine, given: dict[str, Any], data: Dataset, minutes: float | None, ranks: int
) -> Recipe:
    """Return the recipe that trains the network of `first` further.

    It has the `given` training settings.
    """
    operator = first.operator
    free = {entry.name for entry in fields(Training)} - {"scaling"}
    if fixed := given.keys() - free - {"unroll", "noise"}:
        raise OplearnError(f"The start keeps its own {listing(sorted(fixed))}, so leave that out.")
    if isinstance(operator, Stepper):
        given = given | {"history": operator.schema.history, "conserve": operator.conserve}
        given["increments"] = operator.increments
    network = operator.network if operator.name == OwnOperator.name else operator.name
    recipe = resolve(network, given, data, minutes, ranks)
    rate = given.get("learning_rate", _RATE * recipe.training.learning_rate)
    training = replace(recipe.training, learning_rate=rate)
    recipe = replace(recipe, training=training).taking_over(operator)
    recipe.arguments.pop("detail", None)  # new samples may have more
    return recipe


def left_to_learn(guess: Engine, data: Dataset) -> tuple[dict[str, float], Dataset]:
    """Return a factor for each output of `guess`, and `data` less the prediction times that.

    This is the model of cheap and costly runs of Kennedy and O'Hagan (2000).
    """
    batches, factors, rest = list(guess.comparisons(data, len(data))), {}, {}
    # What is linear in the parameters is left to the correction, and must not bend the factor.
    given = batches[0][0]
    numbers = [given[name] for name in data.inputs if not data.fields[name].shape]
    columns = np.hstack([np.ones((len(data), 1)), *numbers])
    trends = np.linalg.qr(columns[:, : None if len(data) > columns.shape[1] + 2 else 1])[0]
    for name in data.outputs:
        truth, guessed = (np.concatenate([one[side][name] for one in batches]) for side in (1, 2))
        with np.errstate(all="ignore"):
            a, b = (np.nan_to_num(v - v.mean(0)).reshape(len(v), -1) for v in (truth, guessed))
            a, b = (values - trends @ (trends.T @ values) for values in (a, b))
            unit = np.nanmax(np.abs(guessed))
            energy = np.vdot(b / unit, b / unit)
            factor = np.vdot(a / unit, b / unit) / energy
        factors[name] = float(factor) if energy > _FAINT * b.size and len(data) > 2 else 1.0
        rest[name] = data.fields[name].unpack(truth - factors[name] * guessed)
    return factors, from_fields(data.inputs | rest, data.fields, data.inputs, data)


def _other_nodes(operator: Any, data: Dataset) -> bool:
    return any(data.fields[k].shape != field.shape for k, field in operator.schema.fields.items())
