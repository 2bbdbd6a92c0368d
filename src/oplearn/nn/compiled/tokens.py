"""Runs a transformer through the kernels of `tokens.h`."""

from math import prod
from typing import Any

import torch
from torch import Tensor, nn
from torch._utils import _flatten_dense_tensors, _unflatten_dense_tensors
from torch.nn import functional

from oplearn.nn.compiled.layer import CompiledLayer, Plan, padded
from oplearn.nn.compiled.library import (
    HUGE_FROM,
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

_Call = structure(
    "threads samples blocks width tokens heads weight_count tape_length scratch_length",
    "weights tapes v w d_y s z y d_v d_weights d_tapes partial scratch",
)


def layout_of(network: nn.Module) -> list[Any]:
    """Describe a network's modules and weights, so that a change by the user shows."""
    layout: list[Any] = []
    modules: list[Any] = [*network._modules.values()]
    for module in modules:
        modules += module._modules.values()
        layout += type(module), is_plain(module)
        layout += [weight.shape for weight in module._parameters.values() if weight is not None]
    return layout


def applies(network: Any, a: Tensor, weights: Tensor) -> bool:
    """Tell whether the kernels would compute just what the modules do."""
    if not usable(a, weights) or weights.requires_grad:
        return False
    unchanged = layout_of(network) == network.layout
    return unchanged and usable(a, *weights_of(network)) and _lanes(network, a) > 0


def run(network: Any, a: Tensor, weights: Tensor) -> Tensor:
    """Return `network(a, weights)`, for weights that add up to one."""
    (samples, points, channels), lanes = a.shape, _lanes(network, a)
    # The kernel writes the gradient of its input in whole vectors of channels.
    more = (0, -channels % lanes if a.requires_grad else 0, 0, -points % BLOCK)
    w = functional.pad(weights, more[2:]).expand(samples, -1).contiguous()
    v = functional.pad(a, more) if any(more) else a
    v = _perceptron(network.lift, v.unflatten(1, (-1, BLOCK)), lanes)
    for layer in network.layers:
        parameters = weights_of(layer)
        plan = _plan(v, layer.shares.out_features, layer.heads) | {"w": w, "lanes": lanes}
        v = (
            _Layer.apply(plan, v, *parameters)
            if torch.is_grad_enabled()
            else _in_place(plan, v, parameters)
        )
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


def _plan(v: Tensor, tokens: int, heads: int) -> dict[str, Any]:
    samples, blocks, _, width = v.shape
    room = BLOCK * (1 + 3 * width + 2 * tokens) + 5 * max(width, tokens) ** 2
    sizes = {"samples": samples, "blocks": blocks, "width": width, "tokens": tokens, "heads": heads}
    tape_length = tokens * (1 + 8 * width + heads * tokens)
    return sizes | {"tape_length": tape_length, "scratch_length": room, "room": room}


def _call(name: str, plan: dict[str, Any], v: Tensor, **arrays: Any) -> None:
    partial = v.new_zeros(torch.get_num_threads(), len(v), plan["tokens"], plan["width"] + 1)
    call(name, _Call, like=v, v=v, partial=partial, **plan, **arrays)


def _in_place(plan: dict[str, Any], v: Tensor, weights: list[Tensor]) -> Tensor:
    """Overwrite v with a layer's result. The shares of a large cloud are computed twice."""
    shape = *v.shape[:-1], plan["tokens"]
    s = v.new_empty(shape) if prod(shape) < HUGE_FROM else None
    tapes = v.new_zeros(len(v), plan["tape_length"])
    _call("tokens_forward", plan, v, weights=_flatten_dense_tensors(weights), tapes=tapes, s=s, y=v)
    return v


class _Layer(torch.autograd.Function):
    """One layer as a differentiable function of v and of its weights."""

    @staticmethod
    def forward(ctx: Any, plan: dict[str, Any], v: Tensor, *weights: Tensor) -> Tensor:
        y, z, s = empty(v, *v.shape), empty(v, *v.shape), empty(v, *v.shape[:-1], plan["tokens"])
        flat, tapes = _flatten_dense_tensors(weights), v.new_zeros(len(v), plan["tape_length"])
        _call("tokens_forward", plan, v, weights=flat, tapes=tapes, s=s, z=z, y=y)
        ctx.plan, ctx.weights = plan | {"weight_count": len(flat)}, weights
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
