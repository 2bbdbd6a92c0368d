"""The model file. `docs/models.md` describes its format.

Its keys are written out here and in `data/stored.py`, and stay for ever.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn

from oplearn.base.errors import OplearnError
from oplearn.base.files import PathLike
from oplearn.data.field import SCALAR
from oplearn.data.schema import Schema
from oplearn.data.stored import geometry_arrays, schema_from_json, schema_to_json
from oplearn.nn.store import TensorFormat
from oplearn.operators.adapter import adapted, plain_schema
from oplearn.operators.amplitudes import Amplified, Amplitude
from oplearn.operators.blend import Blend, Member
from oplearn.operators.networks import NETWORKS, outline
from oplearn.operators.operator import Operator
from oplearn.operators.own import OwnOperator
from oplearn.operators.scaling import Scaling
from oplearn.operators.stepper import StateScale, Stepper, step_schema
from oplearn.surrogate.engine import Engine
from oplearn.trust.band import Band, Width
from oplearn.trust.prior import Prior
from oplearn.trust.summary import Summary

MODEL = TensorFormat("model", 2)
FILE_NAME = "model.safetensors"  # in a run's folder

_EXTRA = "oplearn:"  # starts the names of the tensors that are not the network's


def write_model(path: PathLike, engine: Engine) -> None:
    operator, band, summary = engine.operator, engine.band, engine.summary
    weights = operator.network.state_dict()
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise OplearnError(f"Refusing to write {path}: some weights are NaN or infinite.")
    header = {"schema": schema_to_json(engine.schema), **_described(operator, engine.scalings)}
    header["record"] = engine.record
    priors = {
        name: {
            "mean": p.mean,
            "directions": p.directions,
            "deviations": p.deviations,
            "ends": p.ends,
        }
        for name, p in summary.priors.items()
    }
    extras: dict[str, Any] = {"geometry": geometry_arrays(engine.schema.geometry)}
    extras["summary"] = {"limits": summary.limits, "priors": priors, "errors": summary.errors}
    extras["summary"] |= {"keys": summary.keys, "seen": summary.seen, "runs": summary.runs}
    extras["summary"] |= {
        "spared": summary.spared,
        "sketches": summary.sketches,
        "mesh": summary.mesh,
    }
    if isinstance(operator, Stepper):
        scales = {k: {"increment": s.increment, "peak": s.peak} for k, s in operator.scales.items()}
        header["stepper"] = {"conserve": operator.conserve, "scales": scales}
        header["stepper"]["increments"] = operator.increments
    if band:
        header["band"] = band_to_json(band)
        extras["band"] = {
            name: {"size": w.size, "usual": w.usual, "ends": w.ends, "slopes": w.slopes}
            for name, w in band.widths.items()
        }
    MODEL.write(path, header, weights | dict(_flattened(extras)))


def _described(operator: Operator, scalings: Mapping[str, Scaling]) -> dict[str, Any]:
    arguments = operator.arguments
    if isinstance(operator, Blend):
        arguments = {"members": list(map(_described_member, operator.members))}
        arguments |= {"peaks": _described_member(operator.peaks)} if operator.peaks else {}
    laws = operator.amplitudes if isinstance(operator, Amplified) else {}
    return {
        "amplitudes": {
            name: {"level": law.level, "bias": law.bias, "powers": law.powers}
            for name, law in laws.items()
        },
        "scaling": {
            name: {"kind": one.kind, "shift": one.shift, "scale": one.scale}
            for name, one in scalings.items()
        },
        "network": {"name": operator.name, "revision": operator.revision, "arguments": arguments},
    }


def _described_member(member: Member) -> dict[str, Any]:
    shapes = {name: field.shape for name, field in member.operator.schema.fields.items()}
    description = _described(member.operator, member.scalings)
    return description | {"shares": member.shares, "shapes": shapes}


def _restored(
    header: dict[str, Any], schema: Schema, module: nn.Module | None
) -> tuple[Operator, dict[str, Scaling]]:
    """Return the operator, still without its weights, and the scalings."""
    entries, entry = {name: header["scaling"][name] for name in schema.fields}, header["network"]
    scalings = {k: Scaling(e["kind"], e["shift"], e["scale"]) for k, e in entries.items()}
    if entry["name"] != Blend.name or entry["revision"] > Blend.revision:
        operator = _operator(schema, module, entry["name"], entry["revision"], entry["arguments"])
        laws = {
            name: Amplitude(law["level"], law["bias"], law["powers"])
            for name, law in header.get("amplitudes", {}).items()
        }
        return Amplified(operator, scalings, laws) if laws else operator, scalings
    members = [
        Member(*_restored(member, _schema_of(member, schema), module), member["shares"])
        for member in entry["arguments"]["members"]
    ]
    if peaks := entry["arguments"].get("peaks"):
        parameters = schema.only(peaks["scaling"].keys() & schema.inputs.keys())
        names = [name for name in peaks["scaling"] if name in schema.outputs]
        scalars = replace(parameters, outputs=dict.fromkeys(names, SCALAR))
        peaks = Member(*_restored(peaks, scalars, None), peaks["shares"])
    return Blend(schema, scalings, members, peaks), scalings


def _schema_of(member: dict[str, Any], whole: Schema) -> Schema:
    """Return the schema of a blend's member, which may have fewer fields and another grid."""
    schema, shapes = whole.only(member["scaling"]), member.get("shapes", {})
    inputs, outputs = (
        {k: f.with_shape(tuple(shapes[k])) if k in shapes else f for k, f in side.items()}
        for side in (schema.inputs, schema.outputs)
    )
    return replace(schema, inputs=inputs, outputs=outputs)


def band_to_json(band: Band) -> dict[str, Any]:
    return {
        "coverage": band.coverage,
        "pointwise": band.pointwise,
        "samples": band.samples,
        "steps": band.steps,
    }


def read_model(path: PathLike, network: nn.Module | None, device: torch.device) -> Engine:
    header, tensors = MODEL.read(path)
    weights = {name: tensor for name, tensor in tensors.items() if not name.startswith(_EXTRA)}
    try:
        extras = _nested({name: t for name, t in tensors.items() if name not in weights})
        schema = schema_from_json(header["schema"], _arrays(extras.get("geometry", {})))
        operator, scalings = _restored(header, schema, network)
        _check_weights(operator.network, weights)
        operator.network.load_state_dict(weights, assign=network is None)
        if schema.history:
            stepper = header["stepper"]
            entries, increments = stepper["scales"], stepper.get("increments", True)
            scales = {k: StateScale(e["increment"], e["peak"]) for k, e in entries.items()}
            operator = Stepper(schema, operator, scales, stepper["conserve"], increments)
        band = _band(header["band"], extras["band"], schema) if "band" in header else None
        summary = _summary(extras.get("summary", {}))
        return Engine(operator, scalings, header["record"], device, summary, band)
    except OplearnError as error:
        raise OplearnError(f"Cannot load {path}. {error}") from error
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise OplearnError(f"Cannot load {path}: its header is malformed ({error!r}).") from error


def _summary(tensors: dict[str, Any]) -> Summary:
    priors = {
        name: Prior(parts["mean"], parts["directions"], parts["deviations"], parts["ends"])
        for name, parts in tensors.get("priors", {}).items()
    }
    none = torch.zeros(0, dtype=torch.int64)
    keys, seen, spared = (tensors.get(key, none) for key in ("keys", "seen", "spared"))
    limits, errors, runs = (tensors.get(key, {}) for key in ("limits", "errors", "runs"))
    for name in limits.keys() & priors.keys():  # Older files have the range only in a prior.
        limits[name].setdefault("seen", torch.cat([priors[name].ends[1], -priors[name].ends[0]]))
    sketches, mesh = (tensors.get(key, {}) for key in ("sketches", "mesh"))
    return Summary(limits, priors, errors, keys, seen, runs, spared, sketches, mesh)


def _band(entry: dict[str, Any], tensors: dict[str, Any], schema: Schema) -> Band:
    widths = {
        name: Width(parts["size"], parts["usual"], parts["ends"], parts["slopes"])
        for name, parts in _arrays(tensors).items()
    }
    frames = next(iter(widths.values())).usual.shape[-2] if schema.history else 1
    steps: int = entry.get("steps") or frames
    return Band(entry["coverage"], entry["pointwise"], entry["samples"], widths, steps)


def _arrays(tensors: dict[str, Any]) -> dict[str, Any]:
    return {key: {k: tensor.numpy() for k, tensor in part.items()} for key, part in tensors.items()}


def _flattened(tree: Mapping[str, Any], *path: str) -> Iterator[tuple[str, Tensor]]:
    for key, entry in tree.items():
        if isinstance(entry, Mapping):
            yield from _flattened(entry, *path, key)
        else:
            tensor = entry if isinstance(entry, Tensor) else torch.from_numpy(entry.copy())
            yield _EXTRA + json.dumps([*path, key]), tensor


def _nested(tensors: Mapping[str, Tensor]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for name, tensor in tensors.items():
        *path, last = json.loads(name.removeprefix(_EXTRA))
        reduce(lambda branch, key: branch.setdefault(key, {}), path, tree)[last] = tensor
    return tree


def _operator(
    schema: Schema, module: nn.Module | None, name: str, revision: int, arguments: dict[str, Any]
) -> Operator:
    kind = OwnOperator if name == OwnOperator.name else NETWORKS.get(name)
    if kind is None or revision > kind.revision:
        raise OplearnError(f"Its network, {name!r} of revision {revision}, needs a newer oplearn.")
    schema = step_schema(schema, kind.recurrent)
    plain = plain_schema(schema, kind)
    if kind is not OwnOperator:
        if module is not None:
            raise OplearnError(f"It holds the built-in network {name!r}, so leave out network=.")
        return adapted(schema, outline(kind, plain, arguments, revision))
    if not isinstance(module, nn.Module):
        raise OplearnError(
            "It was trained with your own module, and a file never names code to import. Build "
            "that module again, and call Surrogate.load(path, network=module)."
        )
    return adapted(schema, OwnOperator(plain, arguments, module, revision))


def _check_weights(network: nn.Module, weights: Mapping[str, Tensor]) -> None:
    wanted, stored = (
        {name: tuple(tensor.shape) for name, tensor in tensors.items()}
        for tensors in (network.state_dict(), weights)
    )
    for name in wanted | stored:
        if wanted.get(name) != stored.get(name):
            raise OplearnError(
                f"Its weights do not fit the network: {name!r} is {stored.get(name, 'absent')} in "
                f"the file and {wanted.get(name, 'absent')} in the network."
            )
