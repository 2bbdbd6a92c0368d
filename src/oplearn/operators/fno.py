"""`fno`, with bases that suit the boundary and sizes that suit the data."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from math import prod
from typing import Any, ClassVar, Self

from torch import Tensor, nn

from oplearn.base.checks import check_counts
from oplearn.data.axis import Axis, cells
from oplearn.data.schema import Schema
from oplearn.nn.basis import KINDS, Basis, capacity
from oplearn.nn.fno import FNO
from oplearn.nn.sizes import per_axis
from oplearn.operators.detail_limit import DetailLimit
from oplearn.operators.grid import GridOperator
from oplearn.operators.operator import Fields, Resources, Space
from oplearn.operators.stepper import PAST

_BASES = {"dirichlet": "sine", "neumann": "cosine", "periodic": "fourier", "free": "fourier"}
_WAVES = {1: 24, 2: 12, 3: 6}  # along each axis, by the number of axes
_NODES_A_SECOND = 1e6  # roughly, in training on a laptop
_FEW_STEPS, _MANY_STEPS = 1000, 30_000
_ROUGH = 0.08  # 0 is smooth and 1 is noise. Darcy has 0.05 at 85², and 0.27 at 16².


class FNOOperator(GridOperator):
    """Takes the arguments of `oplearn.nn.FNO`, with three differences.

    `modes` may be one number, and is cut down to what the grid holds. `padding` applies only to
    axes that are not periodic. `stencil` is true or false, and reaches one training cell.

    From revision 2, `create` adds the argument `detail`: a `DetailLimit` for each input field.
    It adds `refines` too: whether the network runs on a finer grid, or its inputs are resampled.
    """

    name = "fno"
    revision = 2
    refines = True
    module: ClassVar[Callable[..., nn.Module]] = FNO

    def __init__(
        self, schema: Schema, arguments: dict[str, Any], revision: int | None = None
    ) -> None:
        super().__init__(schema, arguments, revision)
        sizes, modes = self.network_arguments, []
        detail, self.refines = sizes.pop("detail", {}), sizes.pop("refines", True)
        sizes["fade"] = self.revision >= 2 and "refines" in arguments
        wanted, bases, paddings = (
            per_axis(key, sizes[key], len(self.axes)) for key in ("modes", "basis", "padding")
        )
        for axis, count, asked, kind in zip(self.axes, self.shape, wanted, bases, strict=True):
            check_counts(modes=asked)
            modes.append(
                max(1, min(asked, capacity(kind, count, axis.nodes))) if kind in KINDS else 1
            )
        self.arguments = arguments | {"modes": modes}
        intervals = [cells(n, axis.nodes) for axis, n in zip(self.axes, self.shape, strict=True)]
        sizes |= {
            "modes": modes,
            "nodes": [axis.nodes for axis in self.axes],
            "padding": [0 if a.periodic else p for a, p in zip(self.axes, paddings, strict=True)],
            "stencil": intervals if sizes["stencil"] else None,
        }
        self.network = type(self).module(self.in_channels, self.out_channels, **sizes)
        self._kept = list(map(Basis, bases, modes, sizes["nodes"], sizes["padding"]))
        self._limits = {k: DetailLimit.from_json(v) for k, v in detail.items()}

    @classmethod
    def create(
        cls,
        schema: Schema,
        arguments: dict[str, Any],
        some: Callable[[], Fields],
        revision: int | None = None,
    ) -> Self:
        if (revision or cls.revision) < 2 or "detail" in arguments:
            return cls(schema, arguments, revision)
        some = cache(some)
        refines = not (arguments["stencil"] and _barely_resolved(schema, some()))
        operator = cls(schema, arguments | {"refines": refines}, revision)
        operator.limit_detail(some)
        return operator

    def limit_detail(self, some: Callable[[], Fields]) -> None:
        """Learn from the samples `some()` how much fine detail each input field may have.

        A state that is fed back is left alone, since the network has to see its noise to damp it.
        So is every input of a smooth R, which is there to act on unseen modes.
        """
        states = {PAST.format(name) for name in self.schema.outputs}
        names = [k for k, field in self.schema.inputs.items() if field.axes and k not in states]
        names = [] if self.arguments.get("smooth") else names
        self._limits = {k: DetailLimit.learn(some()[k], self._kept_of(k)) for k in names}
        self.arguments["detail"] = {k: limit.to_json() for k, limit in self._limits.items()}

    def channels(self, inputs: Fields) -> Tensor:
        if not self.training:  # the training samples are within the limits
            inputs = inputs | {k: limit.apply(inputs[k]) for k, limit in self._limits.items()}
        return super().channels(inputs)

    def _kept_of(self, name: str) -> list[Basis]:
        """Return the modes that the network keeps, along each axis of this input."""
        axes = self.schema.inputs[name].axes
        return [replace(self._kept[self._index(axis)], nodes=axis.nodes) for axis in axes]

    @classmethod
    def default_arguments(cls, schema: Schema, resources: Resources) -> dict[str, Any]:
        axes, shape = cls.grid_of(schema)
        bases = [_basis(axis, count) for axis, count in zip(axes, shape, strict=True)]
        waves, width, depth, diagonal = _sizes(
            shape, axes[0].periodic, resources, len(schema.symmetries)
        )
        # A sine or cosine mode is half a wave.
        modes = [n if kind == "fourier" else 2 * n for n, kind in zip(waves, bases, strict=True)]
        return super().default_arguments(schema, resources) | {
            "modes": modes,
            "width": width,
            "depth": depth,
            "block": "residual",
            "basis": bases,
            "padding": 0.25,
            "diagonal": diagonal,
            "smooth": False,
            "reach": 0,
            "stencil": True,
            "lifting": 0,
            "projection": 32,
        }

    @classmethod
    def space(cls, schema: Schema, arguments: dict[str, Any]) -> Space:
        modes = {
            tuple(round(f * n) or 1 for n in arguments["modes"]) for f in (0.5, 0.7, 1, 1.5, 2)
        }
        sizes = {"modes": list(map(list, sorted(modes))), "width": [8, 16, 32, 48]}
        return {**sizes, "depth": [1, 2, 3, 4, 6, 8], "diagonal": [False, True]}  # type: ignore[dict-item]

    @classmethod
    def default_training(cls, schema: Schema, resources: Resources) -> dict[str, Any]:
        scarce = cls.default_arguments(schema, resources)["diagonal"]
        size = _batch_size(cls.grid_of(schema)[1], resources)
        return {"batch_size": size, "learning_rate": 0.016, "weight_decay": 0.1 * scarce}


def _barely_resolved(schema: Schema, samples: Fields) -> bool:
    """Tell whether an input jumps from node to node, while all outputs are far smoother.

    The stencil then learns what lies between the nodes, and errs where a finer grid shows it.
    """

    def roughness(names: Iterable[str]) -> float:
        fields = [samples[k][:64] for k in names if schema.fields[k].axes]
        changes = [
            (v.diff(dim=dim).square() / (2 * v.flatten(0, -2).var(0) + 1e-12)).nanmean()
            for v in fields
            for dim in range(1, v.ndim - 1)
        ]
        return max(map(float, changes), default=0.0)

    return roughness(schema.inputs) > max(_ROUGH, 2 * roughness(schema.outputs))


def _basis(axis: Axis, count: int) -> str:
    return _BASES[axis.boundary] if count > 2 else "fourier"


def _sizes(
    shape: tuple[int, ...], periodic: bool, resources: Resources, mirrors: int
) -> tuple[list[int], int, int, bool]:
    """Choose the waves along each axis, the width, the depth, and whether R is diagonal."""
    steps = (
        (resources.seconds or 180) * _NODES_A_SECOND / (_batch_size(shape, resources) * prod(shape))
    )
    values = resources.samples * prod(shape) * 2 ** min(mirrors, 3)
    share = 0.5 if periodic and len(shape) == 1 else 0.4  # on a small ring, every mode is cheap
    most = [min(_WAVES[len(shape)], max(2, round(share * count))) for count in shape]
    fewer = [max(2, 2 * count // 3) for count in most]
    depth = 6 if steps > _FEW_STEPS else 4
    choices = [(most, 32, 4)] * (steps > _MANY_STEPS) + [(most, 16, depth), (fewer, 16, depth)]
    for waves, width, depth in choices:
        # A full R overfits unless there are several values to learn from for each of its weights.
        if 3 * depth * width**2 * prod(2 * count for count in waves) <= values:
            return waves, width, depth, False
    return most, 32 if steps > _FEW_STEPS else 16, 4, True


def _batch_size(shape: tuple[int, ...], resources: Resources) -> int:
    """Choose the batch size.

    Many small steps learn faster than a few large ones, until the calls outweigh the work.
    """
    nodes = prod(shape)
    if nodes >= 2**14:
        return max(1, 2**15 // nodes)
    return max(4, min(max(16, 2**11 // nodes), round(2**13 / nodes), resources.samples // 16))
