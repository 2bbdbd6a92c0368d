"""Problems whose samples are trajectories."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from oplearn.data.dataset import Dataset
from oplearn.problems.checks import constant, count
from oplearn.problems.problem import Problem, allocate


@dataclass(frozen=True, kw_only=True)
class Evolution(Problem):
    """A problem whose samples are trajectories.

    `_sample` gives a state's `steps` + 1 frames. `solve` gives the others from the first.
    """

    steps: int = constant(40, count)

    @property
    @abstractmethod
    def _time_step(self) -> float:
        """Return the time between two frames."""

    def _collect(self, drawn: Iterator[Any], samples: int, nodes: int, shifted: bool) -> Dataset:
        _, *space = self._input_axes.split()
        frames = allocate(samples, self.steps + 1, *[nodes] * len(space))
        for index, trajectory in enumerate(drawn):
            frames[index] = trajectory
        return Dataset.trajectories(
            {self._output: frames},
            time_step=self._time_step,
            axes=" ".join(["n", "t", *space]),
            domain=self._domain(),
            symmetries=self._symmetries(nodes, shifted),
        )
