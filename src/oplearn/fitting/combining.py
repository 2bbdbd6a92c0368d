"""Makes one engine of several, and takes such an engine apart."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch

from oplearn.data.dataset import Dataset
from oplearn.data.schema import Schema
from oplearn.operators.blend import Blend, Member
from oplearn.operators.networks import NETWORKS
from oplearn.operators.scaling import Scaling, fit_scalings
from oplearn.surrogate.engine import Engine, members_of

Shares = dict[str, dict[str, float]]  # by output, then by a model's label


def combined(engines: Mapping[str, Sequence[Engine]], shares: Shares, training: Dataset) -> Engine:
    """Return the one engine that gives every output, or else a blend.

    `engines` go by label. Those with the same label divide its share equally.
    """
    parts = [
        (
            engine,
            {
                name: weights[label] / len(some)
                for name, weights in shares.items()
                if label in weights
            },
        )
        for label, some in engines.items()
        for engine in some
    ]
    parts = [(engine, weights) for engine, weights in parts if weights]
    if len(parts) == 1 and _same_nodes(parts[0][0].schema, Schema.of(training)):
        return parts[0][0]
    return blended(parts, training)


def blended(parts: Sequence[tuple[Engine, Mapping[str, float]]], training: Dataset) -> Engine:
    """Return an engine that sums these engines' outputs, each times its share.

    It is scaled for data like `training`.
    """
    members = [
        replace(member, shares={k: part[k] * v for k, v in member.shares.items() if k in part})
        for engine, part in parts
        for member in members_of(engine)
    ]
    members, schema = [member for member in members if member.shares], Schema.of(training)
    # An input is a logarithm if any member takes one, so that it is checked to be positive.
    kinds = dict.fromkeys(schema.fields, "affine")
    for member in members:
        kinds |= {
            k: "log" for k in member.operator.schema.inputs if member.scalings[k].kind == "log"
        }
    scalings = fit_scalings(training, kinds)
    for name, scaling in scalings.items():
        if name in schema.inputs:
            theirs = [m.scalings[name] for m in members if name in m.operator.schema.inputs]
        else:
            theirs = [m.scalings[name] for m in members if name in m.shares]
        scalings[name] = _varying_like(scaling, theirs, every=name in schema.inputs)
    device = max((engine.device for engine, _ in parts), key=lambda one: one.type != "cpu")
    return Engine(Blend(schema, scalings, members), scalings, device=device)


def is_network(member: Member) -> bool:
    """Tell whether a member was trained, and not fitted in closed form."""
    return NETWORKS[name].iterative if (name := member.operator.name) in NETWORKS else True


def _varying_like(scaling: Scaling, others: list[Scaling], *, every: bool) -> Scaling:
    """Return `scaling`, but not constant where one of the `others` varies.

    With `every`, all of them have to vary.

    A start has seen other runs, in which a field may have varied that is constant in the new ones.
    """
    if all(scaling.scale) or not others:
        return scaling
    ends = torch.stack([one.decode(torch.tensor([[0.0], [1.0]])) for one in others])
    scales = (ends.log() if scaling.kind == "log" else ends).diff(dim=1)[:, 0]
    fallback = (scales.amin(0) if every else scales.amax(0)).tolist()
    return replace(scaling, scale=[a or b for a, b in zip(scaling.scale, fallback, strict=True)])


def _same_nodes(first: Schema, second: Schema) -> bool:
    shapes = [{name: field.shape for name, field in one.fields.items()} for one in (first, second)]
    return shapes[0] == shapes[1]
