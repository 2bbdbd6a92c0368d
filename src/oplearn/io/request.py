"""What a user states about a source, in `oplearn.load` or with the command's flags."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from oplearn.data.describe import Axes, Domain
from oplearn.io.task import Names

Samples = slice | range | None


@dataclass(frozen=True)
class Request:
    """The arguments of `load`.

    Attributes:
        changes: For some arguments of `Grid`, one value for all axes or one for each. Unlike
            `domain`, they leave the rest of what the files state.
        one_run: Whether the source is known to hold a single run.
    """

    inputs: Names = None
    outputs: Names = None
    axes: Axes = None
    domain: Domain = None
    units: Mapping[str, str] | None = None
    symmetries: Sequence[str] | None = None
    vectors: Names = None
    tensors: Names = None
    discrete: Names = None
    trajectories: bool = False
    forcing: Names = None
    time_step: float | None = None
    points: str | None = None
    missing: float | None = None
    constants: Mapping[str, float] | None = None
    stride: int = 1
    samples: Samples = None
    changes: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    one_run: bool = False
