"""What is wrong or unusual about the values that a model is asked to predict from."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from oplearn.base.errors import OplearnError, listing
from oplearn.data.dataset import Dataset, blocks, locate
from oplearn.data.points import WEIGHTS
from oplearn.data.schema import Schema
from oplearn.operators.scaling import Scaling, encode
from oplearn.trust.summary import Summary

_NAMED = 5  # samples in a message


def check_inputs(data: Dataset, schema: Schema, scalings: Mapping[str, Scaling]) -> list[str]:
    """Refuse inputs that cannot be scaled. Returns doubts of those that the model ignores."""
    if not len(data):
        raise OplearnError("The data set has no samples.")
    done, changed, weighted = 0, {}, False
    for block in blocks(data):
        for name in schema.given:
            scaling, rows = scalings[name], block[name].reshape(len(block[name]), -1)
            if (broken := ~np.isfinite(rows).all(1)).any():
                place = locate(data, name, done + int(broken.argmax()))
                raise OplearnError(f"Field {name!r} holds NaN or infinity in {place}.")
            if scaling.kind == "log" and (broken := (rows <= 0).any(1)).any():
                raise OplearnError(
                    f"Field {name!r} was positive in training and is log-scaled, but it is not "
                    f"positive in {locate(data, name, done + int(broken.argmax()))}. To allow "
                    f'that, train with the setting scaling.{name} = "affine".'
                )
            if scaling.departs(block[name]):
                changed[name] = True
        weighted |= schema.scattered and not np.isin(block[WEIGHTS], (0, 1)).all()
        done += len(rows)
    doubts = [
        f"The model cannot react to {listing(changed)}, which never varied in training and has "
        "another value here."
    ] * bool(changed)
    if schema.scattered and weighted == np.isclose(scalings[WEIGHTS].scale[0], 1, rtol=1e-9):
        sides = ["weights or cells", "none"][:: -1 if weighted else 1]
        doubts.append(
            "The points had {} in training, and have {} here, so they count differently.".format(
                *sides
            )
        )
    return doubts


def strange_samples(
    data: Dataset, schema: Schema, scalings: Mapping[str, Scaling], summary: Summary
) -> dict[tuple[str, str], list[int]]:
    """The rows of the samples that are unlike those of training, by field and reason."""
    found, done = defaultdict[tuple[str, str], list[int]](list), 0
    for block in blocks(data):
        scaled = encode({name: block[name] for name in schema.given}, scalings)
        for name, reason, rows in summary.strange(scaled, schema):
            found[name, reason] += [done + row for row in rows]
        done += len(next(iter(block.values())))
    return dict(found)


def describe_strange(data: Dataset, strange: Mapping[tuple[str, str], list[int]]) -> list[str]:
    """One message, or none."""
    sentences = [
        f"Field {name!r} {reason} in {listing((locate(data, name, r) for r in rows), _NAMED)}."
        for (name, reason), rows in strange.items()
    ]
    count = len({row for rows in strange.values() for row in rows})
    return [
        f"Samples unlike those of training: {count} of {len(data)}. {' '.join(sentences)} Their "
        "predictions may be far off. Check the units."
    ] * bool(count)
