"""`layer.h` as a differentiable function."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from oplearn.nn.compiled.library import call, dense, empty, structure

LayerCall = structure(
    "threads rows nodes inputs hidden outputs functions activated residual periodic "
    "sample_rows tap_rows",
    "neighbours far_rows far_nodes row_factors node_factors "
    "synthesis analysis x spectrum W b V c taps z y coefficients "
    "d_y d_coefficients d_x d_spectrum d_z d_W d_b d_V d_c d_taps scratch",
)


@dataclass(frozen=True)
class Plan:
    """The parts of a layer's call that are not differentiated."""

    lanes: int
    activated: bool
    residual: bool
    functions: int = 0
    synthesis: Tensor | None = None
    analysis: Tensor | None = None
    stencil: Mapping[str, Any] = field(default_factory=dict)
    recording: bool = field(default_factory=torch.is_grad_enabled)


class CompiledLayer(torch.autograd.Function):
    """A layer that maps (plan, x, spectrum, W, b, V, c, taps) to (y, coefficients).

    Matrices are (out, in).
    """

    @staticmethod
    def forward(ctx: Any, plan: Plan, *arguments: Any) -> tuple[Tensor, Tensor | None]:
        x, spectrum, W, b, V, c, taps = map(dense, arguments)
        *leading, nodes, inputs = x.shape
        hidden, outputs = len(W), len(W if V is None else V)
        fixed = vars(plan) | {"nodes": nodes, "inputs": inputs, "hidden": hidden}
        fixed |= {"outputs": outputs, "rows": x.numel() // (nodes * inputs), "taps": taps, "x": x}
        fixed["room"] = nodes * (2 * hidden + outputs)
        del fixed["stencil"]
        fixed |= plan.stencil

        z = coefficients = None
        if plan.activated and plan.recording and any(ctx.needs_input_grad):
            z = empty(x, *leading, nodes, hidden)
        if plan.analysis is not None:
            coefficients = empty(x, *leading, plan.functions, outputs)
        y = empty(x, *leading, nodes, outputs)
        weights = {"W": dense(W.T), "b": b, "V": dense(_transposed(V)), "c": c}
        results: dict[str, Any] = {"z": z, "y": y, "coefficients": coefficients}
        call("layer_forward", LayerCall, like=x, spectrum=spectrum, **fixed, **weights, **results)
        ctx.save_for_backward(fixed.pop("x"), fixed.pop("taps"), W, V, z)
        ctx.fixed = fixed
        return y, coefficients

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[Tensor | None, ...]:
        x, taps, W, V, z = ctx.saved_tensors
        threads, functions = torch.get_num_threads(), ctx.fixed["functions"]
        shapes = {"d_W": W.T.shape, "d_b": W.shape[:1]}
        if V is not None:
            shapes |= {"d_V": V.T.shape, "d_c": V.shape[:1]}
        flows = {"d_y": dense(gradients[0]), "d_coefficients": dense(gradients[1])}
        if taps is not None:
            shapes["d_taps"], flows["d_z"] = taps.shape, empty(x, *z.shape)
        if taps is not None or ctx.needs_input_grad[1]:
            flows["d_x"] = empty(x, *x.shape)
        if ctx.fixed["synthesis"] is not None:
            flows["d_spectrum"] = empty(x, *x.shape[:-2], functions, len(W))
        partial = {name: x.new_zeros(threads, *shape) for name, shape in shapes.items()}
        call(
            "layer_backward",
            LayerCall,
            like=x,
            x=x,
            taps=taps,
            W=W,
            V=V,
            z=z,
            **ctx.fixed,
            **flows,
            **partial,
        )

        derivatives = flows | {name: sums.sum(0) for name, sums in partial.items()}
        for name in {"d_W", "d_V"} & derivatives.keys():
            derivatives[name] = derivatives[name].T.clone(memory_format=torch.contiguous_format)
        return None, *map(
            derivatives.get, ("d_x", "d_spectrum", "d_W", "d_b", "d_V", "d_c", "d_taps")
        )


def padded(linear: nn.Linear, inputs: int, lanes: int) -> tuple[Tensor, Tensor]:
    """Return the weight and bias, with zeros up to `inputs` channels in and whole vectors out."""
    more_in, more_out = inputs - linear.in_features, -linear.out_features % lanes
    if not more_in and not more_out:
        return linear.weight, linear.bias
    weight = functional.pad(linear.weight, (0, more_in, 0, more_out))
    return weight, functional.pad(linear.bias, (0, more_out))


def _transposed(matrix: Tensor | None) -> Tensor | None:
    return None if matrix is None else matrix.T
