"""Runs a transformer through the kernels of `tokens.h` and `transformer.h`."""

from typing import Any

import torch
from torch import Tensor, nn
from torch._utils import _flatten_dense_tensors, _unflatten_dense_tensors
from torch.nn import functional

from oplearn.nn.compiled.layer import CompiledLayer, Plan, padded
from oplearn.nn.compiled.library import (
    call,
    dense,
    differentiable_again,
    empty,
    is_plain,
    lanes_for,
    structure,
    usable,
    weights_of,
)

BLOCK = 64  # points
_KEPT_SHARES = 2**22  # numbers. To save memory, the shares of a larger cloud are computed twice.

_SIZES = "threads samples blocks width tokens heads weight_count tape_length scratch_length"
_ARRAYS = "weights tapes v w d_y s z y d_v d_weights d_tapes partial scratch"
_Call = structure(_SIZES, _ARRAYS)
_Prediction = structure(
    _SIZES, _ARRAYS, "depth points inputs outputs", "lifting projection a result"
)


def contents_of(network: nn.Module) -> tuple[list[Any], list[Tensor]]:
    """Return a network's layout, in which any change by the user shows, and its weights."""
    layout: list[Any] = []
    weights: list[Any] = []
    modules: list[Any] = [*reversed(network._modules.values())]
    while modules:
        module = modules.pop()
        modules += reversed(module._modules.values())
        weights += [weight for weight in module._parameters.values() if weight is not None]
        layout += type(module), is_plain(module), len(weights), vars(module).get("heads")
    return layout + [weight.shape for weight in weights], weights


def run(network: Any, a: Tensor, weights: Tensor) -> Tensor | None:
    """Return `network(a, weights)`, for weights that add up to one.

    Return None if the kernels would not compute just what the modules do.
    """
    if not usable(a, weights) or weights.requires_grad:
        return None
    layout, parameters = contents_of(network)
    if not (layout == network.layout and usable(a, *parameters) and (lanes := _lanes(network, a))):
        return None
    samples, points, channels = a.shape
    w = functional.pad(weights, (0, -points % BLOCK)).expand(samples, -1).contiguous()
    plan = _plan(network.layers[0], w) | {"lanes": lanes}
    if not torch.is_grad_enabled():
        return _predicted(network, plan, a.contiguous(), _flatten_dense_tensors(parameters))

    # The kernel writes the gradient of its input in whole vectors of channels.
    more = (0, -channels % lanes if a.requires_grad else 0, 0, -points % BLOCK)
    v = functional.pad(a, more) if any(more) else a
    v = _perceptron(network.lift, v.unflatten(1, (-1, BLOCK)), lanes)
    for layer in network.layers:
        v = _Layer.apply(plan, v, *weights_of(layer))
    y = _perceptron(network.project, v, lanes).flatten(1, 2)
    y = y[:, :points, : network.project[-1].out_features]
    return differentiable_again(network, y, a, weights).contiguous()


def _lanes(network: Any, a: Tensor) -> int:
    first = network.layers[0]
    tokens, width = first.shares.weight.shape
    return lanes_for([width, tokens // first.heads], a.dtype)


def _perceptron(mlp: Any, x: Tensor, lanes: int) -> Any:
    inner, _, outer = mlp
    weights = *padded(inner, x.shape[-1], lanes), *padded(outer, inner.out_features, lanes)
    plan = Plan(lanes, activated=True, residual=False)
    return CompiledLayer.apply(plan, x, None, *weights, None)[0]


def _plan(layer: Any, w: Tensor) -> dict[str, Any]:
    """Return what all calls for points with the weights `w` have in common."""
    (tokens, width), heads = layer.shares.weight.shape, layer.heads
    room = BLOCK * (1 + 3 * width + 2 * tokens) + 5 * max(width, tokens) ** 2
    plan = {"samples": len(w), "blocks": w.shape[1] // BLOCK, "w": w}
    plan |= {"width": width, "tokens": tokens, "heads": heads}
    plan["weight_count"] = 2 * width + tokens * (2 * width + 1) + 6 * width * (width + 1)
    plan["tape_length"] = tokens * (1 + 8 * width + heads * tokens)
    return plan | {"scratch_length": room, "room": room}


def _partial_sums(plan: dict[str, Any], layers: int = 1) -> Tensor:
    sizes = torch.get_num_threads(), plan["samples"], plan["tokens"], plan["width"] + 1
    return plan["w"].new_zeros(layers, *sizes)


def _call(name: str, plan: dict[str, Any], v: Tensor, **arrays: Any) -> None:
    call(name, _Call, like=v, v=v, partial=_partial_sums(plan), **plan, **arrays)


def _predicted(network: Any, plan: dict[str, Any], a: Tensor, flat: Tensor) -> Tensor:
    """Run the whole network in one call, from all its weights as one `flat` tensor."""
    (samples, points, inputs), outputs = a.shape, network.project[-1].out_features
    width, depth, nodes = plan["width"], len(network.layers), plan["w"].numel()
    lifting = width * (inputs + width + 2)
    layers, result = flat[lifting:], empty(a, samples, points, outputs)
    # A thread has room for two layers, for both perceptrons, and for a block of results.
    room = 2 * plan["room"] + width * (inputs + 2 * width + 1)
    room += (width + 1 + BLOCK) * (outputs + -outputs % plan["lanes"])
    values = plan | {"scratch_length": room, "room": room}
    values |= {"depth": depth, "points": points, "inputs": inputs, "outputs": outputs}
    values |= {"lifting": flat, "weights": layers}
    values["projection"] = layers[depth * plan["weight_count"] :]
    values["v"] = values["y"] = empty(a, nodes, width)
    if nodes * plan["tokens"] < _KEPT_SHARES:
        values["s"] = empty(a, nodes, plan["tokens"])
    values["tapes"] = a.new_zeros(depth, samples, plan["tape_length"])
    values["partial"] = _partial_sums(plan, depth)
    call("transformer_predict", _Prediction, like=a, a=a, result=result, **values)
    return result


class _Layer(torch.autograd.Function):
    """One layer as a differentiable function of v and of its weights."""

    @staticmethod
    def forward(ctx: Any, plan: dict[str, Any], v: Tensor, *weights: Tensor) -> Tensor:
        y, z, s = empty(v, *v.shape), empty(v, *v.shape), empty(v, *v.shape[:-1], plan["tokens"])
        flat, tapes = _flatten_dense_tensors(weights), v.new_zeros(len(v), plan["tape_length"])
        _call("tokens_forward", plan, v, weights=flat, tapes=tapes, s=s, z=z, y=y)
        ctx.plan, ctx.weights = plan, weights
        ctx.save_for_backward(v, s, z, flat, tapes)
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        v, s, z, flat, tapes = ctx.saved_tensors
        d_v, d_weights = empty(v, *v.shape), v.new_zeros(torch.get_num_threads(), len(flat))
        kept = {"weights": flat, "tapes": tapes, "s": s, "z": z, "d_y": dense(gradients[0])}
        derivatives = {"d_v": d_v, "d_weights": d_weights, "d_tapes": torch.zeros_like(tapes)}
        _call("tokens_backward", ctx.plan, v, **kept, **derivatives)
        return None, d_v, *_unflatten_dense_tensors(d_weights.sum(0), ctx.weights)
