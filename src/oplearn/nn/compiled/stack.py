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
from oplearn.nn.compiled.layer import CompiledLayer, Plan, padded
from oplearn.nn.compiled.library import differentiable_again, is_plain, lanes_for, usable
from oplearn.nn.compiled.modes import CompiledModes
from oplearn.nn.compiled.stencil import tables_of, taps_of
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
    """A store of each thread's last `ForwardPass` of each stack, and the state that it is for."""

    def __init__(self) -> None:
        self.passes = WeakKeyDictionary[nn.Module, tuple[list[Any], ForwardPass]]()


_prepared = _Prepared()


def run(stack: nn.Sequential, v: Tensor) -> Tensor:
    """Return `stack(v)`, for a lifting, layers that share their bases, and a projection."""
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
    return differentiable_again(stack, y, v)


def applies(stack: nn.Sequential, v: Tensor) -> bool:
    """Tell whether the kernels would compute just what the modules do.

    A user may have changed the modules.
    """
    layers = cast(list[Layer], list(stack))
    if not (usable(v) and all(map(_unchanged, layers))) or layers[0].spectral is not None:
        return False
    return (
        usable(v, *(tensor for layer in layers for tensor in _weights(layer)))
        and _lanes(layers) > 0
        and _widths_agree(layers, v.shape[-1])
        and len({layer.spectral.bases for layer in layers if layer.spectral is not None}) == 1
        and not any(k.spectral and k.spectral.bases[-1].prefers_fft(v.shape[-2]) for k in layers)
        and not (torch.is_grad_enabled() and any(_reaches_far(k, v) for k in layers))
    )


def _forward_pass(stack: nn.Sequential, v: Tensor) -> ForwardPass | None:
    """Return the prepared pass, made anew whenever more than the weights' values has changed."""
    if v.numel() > _PREPARED_UP_TO * v.shape[-1]:
        return None
    state: list[Any] = [v.shape, v.dtype, torch.get_num_threads()]
    for layer in stack._modules.values():
        assert layer is not None
        for module in (layer, *layer._modules.values()):
            if module is not None:
                attributes = vars(module)
                state += (
                    module,
                    attributes["_forward_hooks"] or attributes["_forward_pre_hooks"] or None,
                )
                state += (
                    "forward" in attributes,
                    attributes.get("activated"),
                    attributes.get("residual"),
                )
                for weight in attributes["_parameters"].values():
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
    kinds = [(layer, Layer), *((m, _PARTS.get(k, Layer)) for k, m in layer._modules.items() if m)]
    return all(type(module) is kind and is_plain(module) for module, kind in kinds)


def _reaches_far(layer: Layer, v: Tensor) -> bool:
    """Tell whether the grid is finer than the stencil. The kernel for that has no gradient."""
    return layer.stencil is not None and not layer.stencil.is_compact(v.shape[1:-1])


def _weights(layer: Layer) -> list[Any]:
    return [p for part in layer._modules.values() if part for p in part._parameters.values()]


def _widths_agree(layers: Sequence[Layer], width: int) -> bool:
    """Tell whether the layers' numbers of channels fit together, from an input of `width`.

    The kernels trust the shapes, where PyTorch would refuse those that do not fit.
    """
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
    inner += [layer.inner.out_features for layer in layers if layer.activated]
    return lanes_for(inner, layers[0].inner.weight.dtype)


def _run_layer(
    layer: Layer, following: Layer | None, v: Tensor, rows: Tensor | None, lanes: int
) -> tuple[Tensor, Tensor | None]:
    """Run one layer through the kernels, and return its result and the next layer's `rows`.

    `rows` is v with its last axis in the basis.
    """
    grid = tuple(v.shape[1:-1])
    spectrum = synthesis = analysis = taps = None
    functions, tables = 0, {}
    if layer.spectral is not None and rows is not None:
        multiply = partial(CompiledModes.apply, layer.spectral.bases)
        spectrum = layer.spectral.convolve_rows(rows, multiply)
        synthesis = layer.spectral.bases[-1].matrices(grid[-1], v)[1]
        functions = synthesis.shape[1]
    if following is not None and following.spectral is not None:
        analysis = following.spectral.bases[-1].matrices(grid[-1], v)[0]
        functions = len(analysis)
    if layer.stencil is not None:
        taps, tables = taps_of(layer.stencil, grid)(), tables_of(layer.stencil, grid)
    plan = Plan(lanes, layer.activated, layer.residual, functions, synthesis, analysis, tables)
    inner = padded(layer.inner, v.shape[-1], lanes)
    outer = (None, None) if layer.outer is None else padded(layer.outer, len(inner[1]), lanes)
    return CompiledLayer.apply(plan, v, spectrum, *inner, *outer, taps)
