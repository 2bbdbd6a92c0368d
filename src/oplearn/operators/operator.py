"""What every network offers to the rest of the library."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from oplearn.data.describe import Shapes
from oplearn.data.schema import Schema
from oplearn.operators.interpolation import at_points

Fields = dict[str, Tensor]  # packed and scaled: (batch, *grid, components), of the weights' type
Places = Mapping[str, NDArray[np.float64]]  # for each output: (points, axes), on the unit box
Space = dict[str, list[Any] | tuple[float, float]]  # by setting: its choices, or a range of scales

# The key among an operator's inputs of the mesh's outward faces: (batch, faces, corners), with the
# numbers of their nodes. It is no field, and a short list is padded with faces that have no size.
FACES = "(faces)"


@dataclass(frozen=True)
class Resources:
    """What a network's default size has to suit: the training samples, and the time if set."""

    samples: int
    seconds: float | None = None


class Operator(nn.Module):
    """A network as a map between named fields, on whatever grids they come and are wanted.

    Attributes:
        name: Its key in the table of networks and in model files.
        revision: Rises whenever the same arguments and weights would predict something else.
            The class has the newest, and an operator the one that it was built at.
        iterative: False if `create` finds the weights in closed form.
        recurrent: Whether `step` carries a memory from one frame to the next.
        takes_points: Whether its fields may lie on any points, which differ by sample.
        flat: Whether it takes all nodes as one vector, so that they must be numbered alike.
        needs_faces: Whether its inputs have to hold `FACES`.
        may_skip_weights: Whether a pass may leave weights unused, which ranks have to be told.
        arguments: With the schema, all that is needed to build it again. Plain JSON values.
    """

    name: ClassVar[str]
    revision: int = 1
    iterative: ClassVar[bool] = True
    recurrent: ClassVar[bool] = False
    takes_points: ClassVar[bool] = False
    flat: ClassVar[bool] = False
    needs_faces: bool = False
    may_skip_weights: ClassVar[bool] = False

    network: nn.Module

    def __init__(
        self, schema: Schema, arguments: dict[str, Any], revision: int | None = None
    ) -> None:
        super().__init__()
        self.schema, self.arguments = schema, arguments
        self.revision = revision or type(self).revision

    @classmethod
    def default_arguments(cls, schema: Schema, resources: Resources) -> dict[str, Any]:
        """Return the default value of every argument."""
        raise NotImplementedError

    @classmethod
    def default_training(cls, schema: Schema, resources: Resources) -> dict[str, Any]:
        """Return the training settings in which this network differs from the defaults."""
        return {}

    @classmethod
    def space(cls, schema: Schema, arguments: dict[str, Any]) -> Space:
        """Return the arguments that `tune` searches, around the present ones."""
        raise NotImplementedError

    @classmethod
    def create(
        cls,
        schema: Schema,
        arguments: dict[str, Any],
        some: Callable[[], Fields],
        revision: int | None = None,
    ) -> Self:
        """Return a new operator, ready for training.

        `some()` gives a bounded set of training samples.
        """
        return cls(schema, arguments, revision)

    @property
    def needs_mesh(self) -> bool:
        """Tell whether any of its inputs lies on a mesh."""
        return self.schema.on_points

    @property
    def takes_any_mesh(self) -> bool:
        """Tell whether the operator knows nothing by the nodes' numbers, not even a mask."""
        masked = any(mask.fixed is not None for mask in self.schema.geometry.masks.values())
        return self.needs_mesh and self.takes_points and not masked

    def fit_all(self, batches: Callable[[], Iterable[Fields]]) -> None:
        """Find closed-form weights again, from all training samples. `batches()` gives them."""

    def forward(self, inputs: Fields, shapes: Shapes) -> Fields:
        """Make one pass of the network, and return the outputs on grids of these `shapes`."""
        raise NotImplementedError

    def step(self, inputs: Fields, shapes: Shapes, memory: Any) -> tuple[Fields, Any]:
        """Make one of several steps in time, and return the outputs and the new memory.

        The memory is None at the first step.
        """
        return self(inputs, shapes), None

    def predict(self, inputs: Fields, shapes: Shapes) -> Fields:
        """Return the best prediction of the outputs, which may take several passes."""
        return self(inputs, shapes)

    def predict_at(self, inputs: Fields, shapes: Shapes, points: Places) -> Fields:
        """Predict, with the outputs named in `points` as (batch, points, components)."""
        outputs = self.predict(inputs, shapes)
        for name, places in points.items():
            outputs[name] = at_points(outputs[name], self.schema.outputs[name].axes, places)
        return outputs


class Wrapper(Operator):
    """An operator around another, whose network and properties it shows as its own."""

    def __init__(self, schema: Schema, inner: Operator) -> None:
        super().__init__(schema, inner.arguments, inner.revision)
        self.inner = inner
        shown = ("name", "recurrent", "takes_points", "flat", "needs_faces", "may_skip_weights")
        for attribute in shown:
            setattr(self, attribute, getattr(inner, attribute))

    @property
    def network(self) -> nn.Module:  # type: ignore[override]
        return self.inner.network
