"""The fields that an operator takes and gives."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

from oplearn.base.errors import OplearnError
from oplearn.data.dataset import Dataset
from oplearn.data.describe import Shapes
from oplearn.data.field import Field

Array = TypeVar("Array", bound=Any)

MAX_VALUES = 2**28  # in one sample of one field


@dataclass(frozen=True)
class Schema:
    """Of trajectories, the outputs are the states, and a step starts from `history` frames."""

    inputs: Mapping[str, Field]
    outputs: Mapping[str, Field]
    symmetries: tuple[str, ...] = ()
    history: int = 0

    def __post_init__(self) -> None:
        for name, field in self.fields.items():
            if not 0 < field.size <= MAX_VALUES:
                raise OplearnError(
                    f"Field {name!r} is {field.describe()}; the limit is {MAX_VALUES:,} values in "
                    "a sample. Load it with a stride."
                )

    @classmethod
    def of(cls, data: Dataset, history: int = 1) -> Self:
        inputs, outputs = (
            {k: data.fields[k] for k in side} for side in (data.inputs, data.outputs)
        )
        steps = any(field.frames for field in outputs.values())
        return cls(inputs, outputs, data.symmetries, history if steps else 0)

    @property
    def fields(self) -> dict[str, Field]:
        return {**self.inputs, **self.outputs}

    @property
    def given(self) -> dict[str, Field]:
        """What a prediction starts from."""
        return self.fields if self.history else dict(self.inputs)

    @property
    def scattered(self) -> bool:
        return any(field.scattered for field in self.inputs.values())

    @property
    def frames(self) -> int:
        return max(field.frames for field in self.fields.values())

    @property
    def output_shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: field.shape for name, field in self.outputs.items()}

    def split(self, block: Mapping[str, Array]) -> tuple[dict[str, Array], dict[str, Array]]:
        """Packed samples as what is given and what is to be predicted. No frame is in both."""
        given, wanted = ({k: block[k] for k in side} for side in (self.inputs, self.outputs))
        if self.history:
            given |= {name: values[..., : self.history, :] for name, values in wanted.items()}
            wanted = {name: values[..., self.history :, :] for name, values in wanted.items()}
        return given, wanted

    def outputs_for(self, given: Mapping[str, Field], steps: int = 1) -> dict[str, Field]:
        """The outputs for these inputs. Each follows an input whose grid it shared in training."""
        outputs = {}
        for name, field in self.outputs.items():
            shapes = {
                other: given[other].frame.shape
                for other, known in self.given.items()
                if (known.frame.domain, known.frame.shape)
                == (field.frame.domain, field.frame.shape)
            }
            if len(set(shapes.values())) > 1:
                sides = " but ".join(f"{other!r} is {given[other].describe()}" for other in shapes)
                raise OplearnError(
                    f"These inputs shared one grid in training, and must now: {sides}."
                )
            shape = next(iter(shapes.values()), field.shape)
            outputs[name] = replace(field, shape=(*shape, steps) if field.frames else shape)
        return outputs

    def to_json(self) -> dict[str, Any]:
        return {
            "inputs": {name: field.to_json() for name, field in self.inputs.items()},
            "outputs": {name: field.to_json() for name, field in self.outputs.items()},
            "symmetries": list(self.symmetries),
        } | ({"history": self.history} if self.history else {})

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> Self:
        inputs, outputs = (
            {name: Field.from_json(field) for name, field in entry[side].items()}
            for side in ("inputs", "outputs")
        )
        return cls(inputs, outputs, tuple(entry["symmetries"]), entry.get("history", 0))


def shapes_of(fields: Mapping[str, Any]) -> Shapes:
    """The grids of packed fields."""
    return {name: tuple(values.shape[1:-1]) for name, values in fields.items()}
