"""The model file. `docs/models.md` describes its format."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn

from oplearn.base.errors import OplearnError
from oplearn.base.files import PathLike
from oplearn.data.schema import Schema
from oplearn.nn.store import TensorFormat
from oplearn.operators.networks import NETWORKS, outline
from oplearn.operators.operator import Operator
from oplearn.operators.own import OwnOperator
from oplearn.operators.scaling import Scaling
from oplearn.operators.stepper import StateScale, Stepper, step_schema
from oplearn.surrogate.engine import Engine
from oplearn.trust.band import Band
from oplearn.trust.summary import Summary

MODEL = TensorFormat("model", 1)
FILE_NAME = "model.safetensors"  # in a run's folder

_EXTRA = "oplearn:"  # starts the names of the tensors that are not the network's


def write_model(path: PathLike, engine: Engine) -> None:
    operator, band = engine.operator, engine.band
    weights = operator.network.state_dict()
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise OplearnError(f"Refusing to write {path}: some weights are NaN or infinite.")
    header = {
        "schema": engine.schema.to_json(),
        "scaling": {name: asdict(scaling) for name, scaling in engine.scalings.items()},
        "network": {key: getattr(operator, key) for key in ("name", "revision", "arguments")},
        "record": engine.record,
    }
    extras = {"summary": engine.summary.to_tensors()}
    if isinstance(operator, Stepper):
        scales = {name: asdict(scale) for name, scale in operator.scales.items()}
        header["stepper"] = {"conserve": operator.conserve, "scales": scales}
    if band:
        header["band"], extras["band"] = band.to_json(), band.to_tensors()
    MODEL.write(path, header, weights | dict(_flattened(extras)))


def read_model(path: PathLike, network: nn.Module | None, device: torch.device) -> Engine:
    header, tensors = MODEL.read(path)
    weights = {name: tensor for name, tensor in tensors.items() if not name.startswith(_EXTRA)}
    try:
        extras = _nested({name: t for name, t in tensors.items() if name not in weights})
        schema = Schema.from_json(header["schema"])
        scalings = {name: Scaling(**header["scaling"][name]) for name in schema.fields}
        operator = _operator(schema, network, **header["network"])
        _check_weights(operator.network, weights)
        operator.network.load_state_dict(weights, assign=network is None)
        if schema.history:
            scales = {name: StateScale(**s) for name, s in header["stepper"]["scales"].items()}
            operator = Stepper(schema, operator, scales, header["stepper"]["conserve"])
        summary = Summary.from_tensors(extras.get("summary", {}))
        band = Band.from_stored(header["band"], extras["band"]) if "band" in header else None
        return Engine(operator, scalings, header["record"], device, summary, band)
    except OplearnError as error:
        raise OplearnError(f"Cannot load {path}. {error}") from error
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise OplearnError(f"Cannot load {path}: its header is malformed ({error!r}).") from error


def _flattened(tree: Mapping[str, Any], *path: str) -> Iterator[tuple[str, Tensor]]:
    for key, entry in tree.items():
        if isinstance(entry, Tensor):
            yield _EXTRA + json.dumps([*path, key]), entry
        else:
            yield from _flattened(entry, *path, key)


def _nested(tensors: Mapping[str, Tensor]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for name, tensor in tensors.items():
        *path, last = json.loads(name.removeprefix(_EXTRA))
        reduce(lambda branch, key: branch.setdefault(key, {}), path, tree)[last] = tensor
    return tree


def _operator(
    schema: Schema, own: nn.Module | None, name: str, revision: int, arguments: dict[str, Any]
) -> Operator:
    kind = OwnOperator if name == OwnOperator.name else NETWORKS.get(name)
    if kind is None or revision > kind.revision:
        raise OplearnError(f"Its network, {name!r} of revision {revision}, needs a newer oplearn.")
    schema = step_schema(schema, kind.recurrent)
    if kind is not OwnOperator:
        if own is not None:
            raise OplearnError(f"It holds the built-in network {name!r}, so leave out network=.")
        return outline(kind, schema, arguments, revision)
    if not isinstance(own, nn.Module):
        raise OplearnError(
            "It was trained with your own module, and a file never names code to import. Build "
            "that module again, and call Surrogate.load(path, network=module)."
        )
    return OwnOperator(schema, arguments, own, revision)


def _check_weights(network: nn.Module, weights: Mapping[str, Tensor]) -> None:
    wanted, found = (
        {name: tuple(tensor.shape) for name, tensor in tensors.items()}
        for tensors in (network.state_dict(), weights)
    )
    for name in wanted | found:
        if wanted.get(name) != found.get(name):
            raise OplearnError(
                f"Its weights do not fit the network: {name!r} is {found.get(name, 'absent')} in "
                f"the file and {wanted.get(name, 'absent')} in the network."
            )
