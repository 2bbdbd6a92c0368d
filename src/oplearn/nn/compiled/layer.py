"""`layer.h` as a differentiable function."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from oplearn.nn.compiled.library import call, dense, empty, structure

LayerCall = structure(
    "threads rows nodes inputs hidden outputs functions activated residual periodic "
    "sample_rows tap_rows",
    "neighbours synthesis analysis x spectrum W b V c taps z y coefficients "
    "d_y d_coefficients d_x d_spectrum d_z d_W d_b d_V d_c d_taps scratch",
)


@dataclass(frozen=True)
class Plan:
    """All of a layer's call that is not differentiated."""

    lanes: int
    activated: bool
    residual: bool
    periodic: bool
    functions: int
    synthesis: Tensor | None
    analysis: Tensor | None
    neighbours: Tensor | None


class CompiledLayer(torch.autograd.Function):
    """(plan, x, spectrum, W, b, V, c, taps) → (y, coefficients), with matrices as (out, in)."""

    @staticmethod
    def forward(ctx: Any, plan: Plan, *arguments: Any) -> tuple[Tensor, Tensor | None]:
        x, spectrum, W, b, V, c, taps = map(dense, arguments)
        *leading, nodes, inputs = x.shape
        hidden, outputs = len(W), len(W if V is None else V)
        fixed = vars(plan) | {"nodes": nodes, "inputs": inputs, "hidden": hidden}
        fixed |= {"outputs": outputs, "rows": x.numel() // (nodes * inputs), "taps": taps, "x": x}
        fixed["room"] = nodes * (2 * hidden + outputs)
        if plan.neighbours is not None:
            fixed["sample_rows"], fixed["tap_rows"] = plan.neighbours.shape

        z = coefficients = None
        if plan.activated and any(ctx.needs_input_grad):
            z = empty(*leading, nodes, hidden)
        if plan.analysis is not None:
            coefficients = empty(*leading, plan.functions, outputs)
        y = empty(*leading, nodes, outputs)
        weights = {"W": dense(W.T), "b": b, "V": dense(_transposed(V)), "c": c}
        results: dict[str, Any] = {"z": z, "y": y, "coefficients": coefficients}
        call("layer_forward", LayerCall, spectrum=spectrum, **fixed, **weights, **results)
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
            shapes["d_taps"], flows["d_z"] = taps.shape, empty(*z.shape)
        if taps is not None or ctx.needs_input_grad[1]:
            flows["d_x"] = empty(*x.shape)
        if ctx.fixed["synthesis"] is not None:
            flows["d_spectrum"] = empty(*x.shape[:-2], functions, len(W))
        partial = {name: x.new_zeros(threads, *shape) for name, shape in shapes.items()}
        call(
            "layer_backward",
            LayerCall,
            x=x,
            taps=taps,
            W=W,
            V=V,
            z=z,
            **ctx.fixed,
            **flows,
            **partial,
        )

        found = flows | {name: sums.sum(0) for name, sums in partial.items()}
        for name in {"d_W", "d_V"} & found.keys():
            found[name] = found[name].T.clone(memory_format=torch.contiguous_format)
        return None, *map(found.get, ("d_x", "d_spectrum", "d_W", "d_b", "d_V", "d_c", "d_taps"))


def _transposed(matrix: Tensor | None) -> Tensor | None:
    return None if matrix is None else matrix.T


@lru_cache(maxsize=16)
def neighbours(grid: tuple[int, ...], periodic: tuple[bool, ...]) -> Tensor:
    """(rows, 3^axes): the number of each row's neighbours, or −1 beyond the edge."""
    numbers = np.arange(np.prod(grid, dtype=int), dtype=np.int32).reshape(grid)
    for axis, wraps in enumerate(periodic):
        before, after = numbers.take([-1], axis), numbers.take([0], axis)
        if not wraps:
            before = after = np.full_like(before, -1)
        numbers = np.concatenate([before, numbers, after], axis)
    windows = product(*([slice(start, start + count) for start in range(3)] for count in grid))
    return torch.from_numpy(np.stack([numbers[window].ravel() for window in windows], 1))
