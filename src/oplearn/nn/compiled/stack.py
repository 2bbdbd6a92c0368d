"""Runs an FNO's layers through the kernels where they apply, and through PyTorch elsewhere."""

import threading
from collections.abc import Sequence
from functools import partial
from typing import Any, cast
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.nn import functional

from oplearn.nn.compiled.forward import ForwardPass
from oplearn.nn.compiled.layer import CompiledLayer, Plan, neighbours
from oplearn.nn.compiled.library import lanes_for, usable
from oplearn.nn.compiled.modes import CompiledModes
from oplearn.nn.layer import Layer
from oplearn.nn.spectral import SpectralConvolution
from oplearn.nn.stencil import Stencil

_PARTS = {
    "inner": nn.Linear,
    "outer": nn.Linear,
    "spectral": SpectralConvolution,
    "stencil": Stencil,
}
_PREPARED_UP_TO = 2**16  # nodes in a batch. With more, the work outweighs the calls.


class _Prepared(threading.local):
    """For each thread and stack, its last `ForwardPass` and the state that this was made for."""

    def __init__(self) -> None:
        self.passes = WeakKeyDictionary[nn.Module, tuple[list[Any], ForwardPass]]()


_prepared = _Prepared()


def run(stack: nn.Sequential, v: Tensor) -> Tensor:
    """`stack(v)`, for a lifting, layers that share their bases, and a projection."""
    if not torch.is_grad_enabled() and usable(v) and (forward := _forward_pass(stack, v)):
        return forward(v)
    if not applies(stack, v):
        return stack(v)
    layers = cast(list[Layer], list(stack))
    lanes = _lanes(layers)
    # The kernel writes the gradient of its input in whole vectors of channels.
    y = functional.pad(v, (0, -v.shape[-1] % lanes)) if v.requires_grad else v
    rows = None
    for layer, following in zip(layers, [*layers[1:], None], strict=True):
        y, rows = _run_layer(layer, following, y, rows, lanes)
    y = y[..., : (layers[-1].outer or layers[-1].inner).out_features]
    return _HigherDerivatives.apply(stack, y, v, *stack.parameters()) if y.requires_grad else y


def applies(stack: nn.Sequential, v: Tensor) -> bool:
    """Whether the kernels would compute just what the modules do. A user may have changed those."""
    layers = cast(list[Layer], list(stack))
    if not (usable(v) and all(map(_unchanged, layers))) or layers[0].spectral is not None:
        return False
    return (
        usable(*(tensor for layer in layers for tensor in _weights(layer)))
        and _lanes(layers) > 0
        and _widths_agree(layers, v.shape[-1])
        and len({layer.spectral.bases for layer in layers if layer.spectral is not None}) == 1
        and not any(k.spectral and k.spectral.bases[-1].prefers_fft(v.shape[-2]) for k in layers)
        and all(k.stencil is None or k.stencil.is_compact(v.shape[1:-1]) for k in layers)
    )


def _forward_pass(stack: nn.Sequential, v: Tensor) -> ForwardPass | None:
    """It is made again whenever anything but the values of the weights has changed."""
    if v.numel() > _PREPARED_UP_TO * v.shape[-1]:
        return None
    state: list[Any] = [v.shape, torch.get_num_threads()]
    for layer in stack._modules.values():
        assert layer is not None
        for module in (layer, *layer._modules.values()):
            if module is not None:
                own = vars(module)
                state += module, own["_forward_hooks"] or own["_forward_pre_hooks"] or None
                state += "forward" in own, own.get("activated"), own.get("residual")
                for weight in own["_parameters"].values():
                    state += (
                        () if weight is None else (weight.data_ptr(), weight.shape, weight.stride())
                    )
    known = _prepared.passes.get(stack)
    if known is None or known[0] != state:
        _prepared.passes.pop(stack, None)
        if not applies(stack, v):
            return None
        layers = cast(list[Layer], list(stack))
        with torch.inference_mode(False), torch.no_grad():
            known = _prepared.passes[stack] = state, ForwardPass(layers, v.shape, _lanes(layers))
    return known[1]


def _unchanged(layer: nn.Module) -> bool:
    def plain(module: nn.Module, kind: type) -> bool:
        hooks = module._forward_hooks or module._forward_pre_hooks or module._backward_hooks
        return type(module) is kind and not hooks and "forward" not in vars(module)

    parts = layer._modules.items()
    return plain(layer, Layer) and all(
        m is None or plain(m, _PARTS.get(k, Layer)) for k, m in parts
    )


def _weights(layer: Layer) -> list[Any]:
    return [p for part in layer._modules.values() if part for p in part._parameters.values()]


def _widths_agree(layers: Sequence[Layer], width: int) -> bool:
    """The kernels trust the shapes, where PyTorch would refuse those that do not fit."""
    for layer in layers:
        hidden, inputs = layer.inner.weight.shape
        outputs, middle = (hidden, hidden) if layer.outer is None else layer.outer.weight.shape
        local = [part.weight.shape[-1] for part in (layer.spectral, layer.stencil) if part]
        local += [outputs] * (layer.residual or bool(local))
        if (inputs, middle) != (width, hidden) or any({k, hidden} != {width} for k in local):
            return False
        width = outputs
    return True


def _lanes(layers: Sequence[Layer]) -> int:
    inner = [(layer.outer or layer.inner).out_features for layer in layers[:-1]]
    return lanes_for([*inner, *(layer.inner.out_features for layer in layers if layer.activated)])


class _HigherDerivatives(torch.autograd.Function):
    """The identity on y. A gradient to be differentiated again comes from PyTorch's path."""

    @staticmethod
    def forward(ctx: Any, stack: nn.Sequential, y: Tensor, v: Tensor, *weights: Tensor) -> Tensor:
        ctx.stack = stack
        ctx.save_for_backward(v, *weights)
        return y.clone()

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[Tensor | None, ...]:
        sources = ctx.saved_tensors
        if not torch.is_grad_enabled():
            return None, gradients[0], *[None] * len(sources)
        names = [name for name, _ in ctx.stack.named_parameters()]
        weights = dict(zip(names, sources[1:], strict=True))
        y = torch.func.functional_call(ctx.stack, weights, sources[0])
        wanted = [source for source in sources if source.requires_grad]
        found = iter(torch.autograd.grad(y, wanted, gradients, create_graph=True))
        return None, None, *(next(found) if source.requires_grad else None for source in sources)


def _run_layer(
    layer: Layer, following: Layer | None, v: Tensor, rows: Tensor | None, lanes: int
) -> tuple[Tensor, Tensor | None]:
    """`rows` is v with its last axis in the basis. The layer returns the same for the next one."""
    grid = tuple(v.shape[1:-1])
    spectrum = synthesis = analysis = taps = nearby = None
    functions, periodic = 0, [False]
    if layer.spectral is not None and rows is not None:
        multiply = partial(CompiledModes.apply, layer.spectral.bases)
        spectrum = layer.spectral.convolve_rows(rows, multiply)
        synthesis = layer.spectral.bases[-1].matrices(grid[-1], v)[1]
        functions = synthesis.shape[1]
    if following is not None and following.spectral is not None:
        analysis = following.spectral.bases[-1].matrices(grid[-1], v)[0]
        functions = len(analysis)
    if layer.stencil is not None:
        periodic = [basis.periodic for basis in layer.stencil.bases]
        taps, nearby = layer.stencil.taps(grid), neighbours(grid[:-1], tuple(periodic[:-1]))
    flags = layer.activated, layer.residual, periodic[-1]
    plan = Plan(lanes, *flags, functions, synthesis, analysis, nearby)
    inner = _padded(layer.inner, v.shape[-1], lanes)
    outer = (None, None) if layer.outer is None else _padded(layer.outer, len(inner[1]), lanes)
    return CompiledLayer.apply(plan, v, spectrum, *inner, *outer, taps)


def _padded(linear: nn.Linear, inputs: int, lanes: int) -> tuple[Tensor, Tensor]:
    """The weight and bias, with zeros up to `inputs` channels in and whole vectors out."""
    more_in, more_out = inputs - linear.in_features, -linear.out_features % lanes
    if not more_in and not more_out:
        return linear.weight, linear.bias
    weight = functional.pad(linear.weight, (0, more_in, 0, more_out))
    return weight, functional.pad(linear.bias, (0, more_out))
