"""What all problems share: seed streams, splits, generation, and the checks around a solver."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator, SeedSequence
from numpy.typing import ArrayLike, NDArray

from oplearn.base.errors import OplearnError, lookup
from oplearn.base.progress import progress
from oplearn.data.dataset import Dataset
from oplearn.data.grid import Grid
from oplearn.problems.checks import MIN_NODES, read_input, whole
from oplearn.problems.parallel import parallel_map
from oplearn.problems.series import Array

Sample = tuple[Array, Array]

SQUARE_SYMMETRIES = ("flip x", "flip y", "swap x y")

# Every `generate(seed=)` draws from stream 0, so no seed can reproduce a sample of a split.
USER_STREAM = 0
SPLIT_STREAMS = {"train": 1, "validation": 2, "test": 3, "shifted": 4}


@dataclass(frozen=True, kw_only=True)
class Problem(ABC):
    """An equation with a law for its inputs and a solver. `oplearn.problems.get` makes one.

    Attributes:
        name: The name by which `get` knows the problem.
        resolution: The default number of nodes along each axis.
    """

    name: ClassVar[str]
    resolution: ClassVar[int] = 64

    _revision: ClassVar[int] = 1  # rises whenever the samples of a given seed change
    _input: ClassVar[str] = "u0"
    _output: ClassVar[str] = "u"
    _input_axes: ClassVar[str] = "n x y"
    _output_axes: ClassVar[str] = "n x y"
    _sizes: ClassVar[tuple[int, int, int]]  # train, validation, test
    _costly: ClassVar[bool] = False  # whether its samples repay the start of worker processes

    def __post_init__(self) -> None:
        for constant in fields(self):
            value = constant.metadata["check"](constant.name, getattr(self, constant.name))
            object.__setattr__(self, constant.name, value)

    @property
    def sizes(self) -> Mapping[str, int]:
        """Return the number of samples in each split."""
        train, validation, test = self._sizes
        return {"train": train, "validation": validation, "test": test, "shifted": test}

    def generate(
        self,
        samples: int,
        *,
        seed: int = 0,
        resolution: int | None = None,
        shifted: bool = False,
        workers: int | None = None,
    ) -> Dataset:
        """Draw random inputs and solve for their outputs, as float32 arrays.

        Args:
            seed: Sample i depends only on (seed, i), so a short run is the start of a longer one.
            resolution: Nodes along each axis. One seed gives the same functions at every one.
            shifted: Draw from the out-of-distribution law.
            workers: The number of processes; by default one for each core.
        """
        samples, seed = whole("samples", samples, 1), whole("seed", seed, 0)
        return self._generate(samples, seed, USER_STREAM, resolution, shifted, workers)

    def split(
        self, name: str, *, resolution: int | None = None, workers: int | None = None
    ) -> Dataset:
        """Generate the fixed "train", "validation", "test" or "shifted" samples."""
        samples = lookup("split", name, self.sizes)
        shifted = name == "shifted"
        return self._generate(samples, 0, SPLIT_STREAMS[name], resolution, shifted, workers)

    def solve(self, inputs: Mapping[str, ArrayLike] | Dataset) -> dict[str, Any]:
        """Return the outputs, in float64, for your own inputs.

        The inputs are (samples, *grid), on any number of nodes.
        """
        values = read_input(
            inputs.inputs if isinstance(inputs, Dataset) else inputs, self._input, self._input_axes
        )
        solutions = []
        for index, sample in enumerate(values):
            try:
                solutions.append(self._solve(sample))
            except OplearnError as error:
                raise OplearnError(f"Cannot solve {self.name}, sample {index}. {error}") from None
        return {self._output: np.array(solutions, dtype=np.float64)}

    @abstractmethod
    def _sample(self, random: Generator, nodes: int, shifted: bool) -> Any:
        """Return one input and its output.

        What is drawn from `random` must not depend on `nodes`.
        """

    @abstractmethod
    def _solve(self, values: Any, /) -> Array:
        """Return the output for one input."""

    def _domain(self) -> Grid:
        """Return the grid on which the fields lie."""
        return Grid()

    def _symmetries(self, nodes: int, shifted: bool) -> tuple[str, ...]:
        """Return generators of the symmetries that commute with the map and keep the input law."""
        return ()

    def _generate(
        self,
        samples: int,
        seed: int,
        stream: int,
        resolution: int | None,
        shifted: bool,
        workers: int | None,
    ) -> Dataset:
        nodes = self.resolution
        if resolution is not None:
            nodes = whole("resolution", resolution, MIN_NODES)
        if workers is not None:
            workers = whole("workers", workers, 1)
        seeds = (SeedSequence(seed, spawn_key=(stream, index)) for index in range(samples))
        work = partial(_seeded_sample, self, nodes, shifted)
        costly = self._costly and samples > 1

        def drawn() -> Iterator[Any]:
            with progress(f"Generating {self.name}", show=costly) as update:
                results = parallel_map(work, seeds, workers=workers if costly else 1)
                for done, sample in enumerate(results, start=1):
                    yield sample
                    update(done / samples, f"{done} of {samples} samples")

        return self._collect(drawn(), samples, nodes, shifted)

    def _collect(self, drawn: Iterator[Any], samples: int, nodes: int, shifted: bool) -> Dataset:
        """Collect what `_sample` gives into a data set."""
        axes = {self._input: self._input_axes, self._output: self._output_axes}
        inputs, outputs = (
            allocate(samples, *[nodes] * (len(labels.split()) - 1)) for labels in axes.values()
        )
        for index, sample in enumerate(drawn):
            inputs[index], outputs[index] = sample
        return Dataset(
            {self._input: inputs},
            {self._output: outputs},
            axes=axes,
            domain=self._domain(),
            symmetries=self._symmetries(nodes, shifted),
        )


def _seeded_sample(problem: Problem, nodes: int, shifted: bool, seed: SeedSequence) -> Sample:
    return problem._sample(np.random.default_rng(seed), nodes, shifted)


def allocate(*shape: int) -> NDArray[np.float32]:
    try:
        return np.empty(shape, np.float32)
    except (MemoryError, ValueError) as error:
        raise OplearnError(
            f"An array of shape {shape} does not fit in memory. Ask for fewer samples or nodes."
        ) from error
