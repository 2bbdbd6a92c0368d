"""Turns a traced module of a few numbers into a tape: a list of operations on single numbers.

A tensor that depends on the inputs is followed as the tensor of its numbers' addresses. Whatever
only moves numbers about is then done by PyTorch itself, on those addresses.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, fx, nn
from torch.utils._pytree import tree_leaves, tree_map

from oplearn.base.errors import OplearnError

# What each operation does in C, with its operands a, b and c. Its number is its place here.
OPERATIONS = {
    **{"add": "a + b", "sub": "a - b", "mul": "a * b", "div": "a / b", "pow": "pow(a, b)"},
    **{"maximum": "a > b || a != a ? a : b", "minimum": "a < b || a != a ? a : b"},
    **{
        "eq": "a == b",
        "ne": "a != b",
        "lt": "a < b",
        "le": "a <= b",
        "gt": "a > b",
        "ge": "a >= b",
    },
    **{"bitwise_and": "a && b", "bitwise_or": "a || b", "bitwise_not": "!a", "isnan": "a != a"},
    **{name: f"{name}(a)" for name in ("exp", "log", "sqrt", "tanh", "erf")},
    **{"abs": "fabs(a)", "neg": "-a", "reciprocal": "1 / a", "sigmoid": "1 / (1 + exp(-a))"},
    **{"relu": "a < 0 ? 0 : a", "gelu": "a / 2 * (1 + erf(a / sqrt(2)))", "where": "a ? b : c"},
}
MOST_OPERATIONS = 2**22

_SUMS = {"sum": "add", "amax": "maximum", "amin": "minimum", "any": "bitwise_or"}
_MOVES = {
    *("view", "permute", "expand", "unsqueeze", "squeeze", "select", "slice", "cat", "flip"),
    *("index", "index_select", "split_with_sizes", "clone", "alias"),
}


@dataclass(frozen=True)
class Tape:
    """A computation as a list of operations on single numbers.

    The memory holds the inputs, then the constants, and then the result of each operation.

    Attributes:
        operations: (operations, 4): the number of each, and the addresses of its operands.
        outputs: The address of each number that the module gives.
    """

    inputs: int
    constants: NDArray[np.float64]
    operations: NDArray[np.int64]
    outputs: NDArray[np.int64]


@dataclass(frozen=True)
class _Traced:
    """A tensor that depends on the inputs, as the address of each of its numbers."""

    addresses: Tensor


def tape_of(module: nn.Module, example: Sequence[Tensor], kept: Sequence[int]) -> Tape:
    """Return the tape that gives the `kept` ones of a module's results, for inputs like these."""
    traced = (
        torch.export.export(module, tuple(example)).run_decompositions().module(check_guards=False)
    )
    recorder = _Recorder(traced)
    inputs = [_Traced(recorder.reserve(values.shape)) for values in example]
    results = recorder.run(*inputs, enable_io_processing=False)
    outputs = torch.cat([recorder.addresses(results[index]).flatten() for index in kept])
    return recorder.tape(sum(values.numel() for values in example), outputs.numpy())


class _Recorder(fx.Interpreter):
    """Goes through a graph. What does not depend on the inputs is worked out at once."""

    def __init__(self, graph: Any) -> None:
        super().__init__(graph)
        self._size = 0
        self._constants: list[tuple[Tensor, Tensor]] = []
        self._steps: list[NDArray[np.int64]] = []  # blocks of rows: result, operation, a, b, c

    def reserve(self, shape: Sequence[int]) -> Tensor:
        start, self._size = self._size, self._size + torch.Size(shape).numel()
        if self._size > MOST_OPERATIONS:
            raise OplearnError("The model is too large for an FMU. Fit its scalar outputs alone.")
        return torch.arange(start, self._size).view(tuple(shape))

    def addresses(self, values: Any) -> Tensor:
        if isinstance(values, _Traced):
            return values.addresses
        values = torch.as_tensor(values, dtype=torch.float64).detach()
        self._constants.append((self.reserve(values.shape), values))
        return self._constants[-1][0]

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if target is operator.getitem or not any(
            isinstance(one, _Traced) for one in tree_leaves(args)
        ):
            return target(*args, **kwargs)
        name, first = target.__name__.partition(".")[0], args[0]
        if name in ("_to_copy", "_assert_tensor_metadata"):  # All numbers are doubles.
            return first
        if name in _MOVES:
            first = list(map(self.addresses, first)) if name == "cat" else self.addresses(first)
            return tree_map(_Traced, target(first, *args[1:], **kwargs))
        if name == "full_like":
            return torch.full(first.addresses.shape, args[1], dtype=torch.float64)
        if name in _SUMS:
            return self._reduced(_SUMS[name], *args, **kwargs)
        if name in ("mm", "addmm"):
            left, right = map(self.addresses, args[-2:])
            terms = self._each("mul", _Traced(left[:, :, None]), _Traced(right))
            product = self._reduced("add", terms, [1])
            return self._each("add", first, product) if name == "addmm" else product
        if name == "clamp":
            for operation, end in zip(("maximum", "minimum"), args[1:], strict=False):
                first = first if end is None else self._each(operation, first, end)
            return first
        if name not in OPERATIONS or kwargs:
            raise OplearnError(f"This network cannot be written as an FMU, since it uses {name}.")
        return self._each(name, *args)

    def tape(self, inputs: int, outputs: NDArray[np.int64]) -> Tape:
        """Return the operations that these addresses need, and number their memory anew."""
        needed = np.zeros(self._size, bool)
        needed[:inputs] = needed[outputs] = True
        for block in reversed(self._steps):
            needed[block[needed[block[:, 0]], 2:]] = True
        steps = np.concatenate(self._steps)
        steps = steps[needed[steps[:, 0]]]
        places, values = (
            np.concatenate([one.numpy().ravel() for one in side])
            for side in zip(*self._constants, strict=True)
        )
        order = np.concatenate([np.arange(inputs), places[needed[places]], steps[:, 0]])
        renamed = np.zeros(self._size, int)
        renamed[order] = np.arange(len(order))
        operations = np.column_stack([steps[:, 1], renamed[steps[:, 2:]]])
        return Tape(inputs, values[needed[places]], operations, renamed[outputs])

    def _each(self, name: str, *operands: Any) -> _Traced:
        """Record an operation on each number of these operands, which are broadcast."""
        columns = torch.broadcast_tensors(*map(self.addresses, operands))
        results = self.reserve(columns[0].shape)
        number = torch.full_like(results, list(OPERATIONS).index(name))
        block = torch.stack([results, number, *(columns * 3)[:3]], -1)
        self._steps.append(block.reshape(-1, 5).numpy())
        return _Traced(results)

    def _reduced(
        self, name: str, values: _Traced, dims: Any = None, keepdim: bool = False, **_: Any
    ) -> _Traced:
        """Record a sum or the like along some dimensions, by halving them again and again."""
        addresses = values.addresses
        dims = [dims] if isinstance(dims, int) else dims or range(addresses.ndim)
        for dim in dims:
            while (half := addresses.shape[dim] // 2) > 0:
                first, second, odd = addresses.split([half, half, addresses.shape[dim] % 2], dim)
                pairs = self._each(name, _Traced(first), _Traced(second))
                addresses = torch.cat([pairs.addresses, odd], dim)
        return _Traced(addresses if keepdim else addresses.squeeze(tuple(dims)))
