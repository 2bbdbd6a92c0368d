"""An FNO's forward pass as a list of kernel calls that is made once, and run many times.

It saves nothing for a gradient and reuses its memory. Each run reads the weights anew.
"""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import torch
from torch import Tensor, nn

from oplearn.nn.compiled.layer import LayerCall
from oplearn.nn.compiled.library import kernel, structure
from oplearn.nn.compiled.modes import ModesCall, settings_of
from oplearn.nn.compiled.stencil import tables_of, taps_of
from oplearn.nn.layer import Layer
from oplearn.nn.spectral import SpectralConvolution

_Along = structure("threads blocks rows inner columns", "matrix values result")
_Transposition = structure("rows columns width", "matrix result")
_SHARED_FROM = 2**14  # values in a layer. Less work does not repay a second thread.


class ForwardPass:
    """The forward pass of unchanging layers for inputs of one `shape`, (batch, *grid, channels)."""

    def __init__(self, layers: Sequence[Layer], shape: Sequence[int], lanes: int) -> None:
        *self._leading, self._nodes, inputs = shape
        self._lanes, self._grid = lanes, tuple(shape[1:-1])
        self._steps: list[Callable[[], object]] = []
        self._held: list[Tensor] = []  # the kernels see only addresses
        self._memory: dict[object, Tensor] = {}
        self._dtype = layers[0].inner.weight.dtype
        work = prod(shape[:-1]) * layers[1].inner.in_features
        self._threads = torch.get_num_threads() if work >= _SHARED_FROM else 1

        calls, x, rows = [], None, None
        for index, (layer, following) in enumerate(zip(layers, [*layers[1:], None], strict=True)):
            call, x, rows = self._add_layer(layer, following, index, inputs, x, rows)
            calls.append(call)
            inputs = x.shape[-1]
        self._first, self._result = calls[0], x
        self._outputs = (layers[-1].outer or layers[-1].inner).out_features

    def __call__(self, v: Tensor) -> Tensor:
        v = v.contiguous()
        self._first.x = v.data_ptr()
        for step in self._steps:
            step()
        assert self._result is not None
        return self._result[..., : self._outputs].clone(memory_format=torch.contiguous_format)

    def _add_layer(
        self,
        layer: Layer,
        following: Layer | None,
        index: int,
        inputs: int,
        x: Tensor | None,
        rows: Tensor | None,
    ) -> tuple[Any, Tensor, Tensor | None]:
        """Add a layer's kernel call to the pass.

        Return the call, its result, and that result with the last axis in the next layer's basis.
        """
        W, b = self._add_weights(layer.inner, inputs)
        V, c = self._add_weights(layer.outer, b.numel()) if layer.outer else (None, None)
        hidden, outputs = b.numel(), (b if c is None else c).numel()
        y = self._room(index % 2, *self._leading, self._nodes, outputs)
        values: dict[str, Any] = {"x": x, "y": y, "W": W, "b": b, "V": V, "c": c}
        values |= {"rows": prod(self._leading), "nodes": self._nodes, "inputs": inputs}
        values |= {"hidden": hidden, "outputs": outputs}
        values |= {"activated": layer.activated, "residual": layer.residual}
        values["scratch"] = self._room("row", self._threads, self._nodes, 2 * hidden + outputs)
        if layer.spectral is not None and rows is not None:
            synthesis = layer.spectral.bases[-1].matrices(self._nodes, y)[1]
            values |= {"synthesis": synthesis, "functions": synthesis.shape[1]}
            values["spectrum"] = self._add_convolution(layer.spectral, rows)
        rows = None
        if following is not None and following.spectral is not None:
            analysis = following.spectral.bases[-1].matrices(self._nodes, y)[0]
            rows = self._room("rows", *self._leading, len(analysis), outputs)
            values |= {"analysis": analysis, "functions": len(analysis), "coefficients": rows}
        if layer.stencil is not None:
            values |= tables_of(layer.stencil, self._grid)
            values["taps"] = self._current(taps_of(layer.stencil, self._grid))
        return self._add("layer_forward", LayerCall, threads=self._threads, **values), y, rows

    def _add_weights(self, linear: nn.Linear, inputs: int) -> tuple[Tensor, Tensor]:
        """Add the steps that transpose a weight and its bias, and return their results.

        Both are padded with zeros up to whole vectors of channels.
        """
        width = linear.out_features + -linear.out_features % self._lanes
        padded = linear.weight.new_zeros(inputs, width), linear.weight.new_zeros(width)
        for source, result, columns in zip(
            (linear.weight, linear.bias), padded, (linear.in_features, 1), strict=True
        ):
            sizes = {"rows": linear.out_features, "columns": columns, "width": width}
            matrix = self._current(lambda source=source: source)  # type: ignore[misc]
            self._add("transpose_weights", _Transposition, matrix=matrix, result=result, **sizes)
        return padded

    def _add_convolution(self, spectral: SpectralConvolution, rows: Tensor) -> Tensor:
        """Add the steps that do what `SpectralConvolution.convolve_rows` does."""
        others = list(enumerate(spectral.bases[:-1], start=1))
        for axis, basis in reversed(others):
            rows = self._add_product(basis.matrices(self._grid[axis - 1], rows)[0], rows, axis)
        R, result = self._current(spectral.matrices), self._room("modes", *rows.shape)
        values = settings_of(spectral.bases, len(rows), R)
        values["scratch"] = self._room("mode", self._threads, values.pop("room"))
        values |= {"threads": self._threads, "coefficients": rows, "R": R, "result": result}
        self._add("multiply_modes", ModesCall, **values)
        for axis, basis in others:
            result = self._add_product(basis.matrices(self._grid[axis - 1], rows)[1], result, -axis)
        return result

    def _add_product(self, matrix: Tensor, values: Tensor, signed_axis: int) -> Tensor:
        """Add a step that computes `along(matrix, values, axis)`, and return its result.

        The sign of the axis keeps the memory of the way there and of the way back apart.
        """
        axis = abs(signed_axis)
        before, after = values.shape[:axis], values.shape[axis + 1 :]
        result = self._room(("along", signed_axis), *before, len(matrix), *after)
        sizes = {"blocks": prod(before), "columns": prod(after), "threads": self._threads}
        sizes["rows"], sizes["inner"] = matrix.shape
        self._add("along", _Along, matrix=matrix, values=values, result=result, **sizes)
        return result

    def _current(self, make: Callable[[], Tensor]) -> Tensor:
        """Return memory that holds `make()` in every run: a weight's own, or a renewed copy."""
        first = make()
        if isinstance(first, nn.Parameter) and first.is_contiguous():
            return first.detach()
        copy = torch.empty(first.shape, dtype=first.dtype, device=first.device)
        self._steps.append(lambda: copy.copy_(make()))
        return copy

    def _room(self, purpose: object, *shape: int) -> Tensor:
        """Return the memory for one purpose and shape, which all layers share."""
        if (purpose, shape) not in self._memory:
            self._memory[purpose, shape] = torch.empty(shape, dtype=self._dtype, device="cpu")
        return self._memory[purpose, shape]

    def _add(self, name: str, layout: type[ctypes.Structure], **values: Any) -> Any:
        self._held += [value for value in values.values() if isinstance(value, Tensor)]
        call = layout(
            **{k: v.data_ptr() if isinstance(v, Tensor) else v for k, v in values.items()}
        )
        self._steps.append(partial(kernel(name, self._lanes, self._dtype), ctypes.byref(call)))
        return call
