"""The models that are fitted in closed form, and which of them suit a data set."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oplearn.data.dataset import Dataset, from_fields, set_provenance, spread
from oplearn.data.schema import Schema
from oplearn.fitting.baselines import PROCESS, process_limits
from oplearn.fitting.building import affordable_images, build_engine, scalings_for
from oplearn.fitting.combining import blended, combined
from oplearn.fitting.folds import are_few
from oplearn.fitting.recipe import resolve
from oplearn.fitting.start import left_to_learn
from oplearn.operators.blend import part_of
from oplearn.operators.local import is_local
from oplearn.operators.scaling import ranges
from oplearn.surrogate.engine import Engine

_SPAN = 1.2  # greatest over least value. Below it, a logarithm is all but a straight line.
_CLEAR_OF_ZERO = 1e-3  # least over greatest value of an output that may be one of powers
_GAPS = 2  # mean gaps between the runs. An input that comes closer to zero may well reach it.


@dataclass(frozen=True, eq=False)
class Candidate:
    """One closed-form model.

    Attributes:
        settings: Its recipe. Without any, it is the `guess` alone.
        fields: The fields that it takes and gives, if not all.
        symmetric: Whether it also learns from the samples' images under the symmetries.
        guess: An earlier model, whose errors it learns.
        some: Whether it learns only from as many samples as the baseline does.
    """

    label: str
    settings: dict[str, Any]
    fields: tuple[str, ...] = ()
    symmetric: bool = False
    guess: Engine | None = None
    some: bool = False

    def brief(self, training: Dataset) -> "Candidate":
        """This one, or if it is a Gaussian process on many samples, a first try on some."""
        many = len(spread(training, *PROCESS)) < len(training) and not are_few(training)
        return replace(self, some=many and self.settings["network"] == "gp")

    def view(self, data: Dataset) -> Dataset:
        if not self.fields:
            return data
        values = {k: v for k, v in (data.inputs | data.outputs).items() if k in self.fields}
        geometry = part_of(Schema.of(data), self.fields).geometry
        return set_provenance(
            from_fields(values, data.fields, data.inputs, data), geometry=geometry
        )

    def fit(self, training: Dataset) -> Engine:
        if self.guess is None:
            return self._fitted(self.view(training))
        if not self.settings:
            return combined({"": [self.guess]}, {k: {"": 1.0} for k in training.outputs}, training)
        factors, rest = left_to_learn(self.guess, training)
        parts = [(self.guess, factors), (self._fitted(rest), dict.fromkeys(factors, 1.0))]
        return blended(parts, training)

    def _fitted(self, data: Dataset) -> Engine:
        settings, images = dict(self.settings), affordable_images(data) if self.symmetric else 1
        if self.some:
            data = spread(data, *PROCESS)
            settings |= process_limits(settings["steps"] // 2)
        if images > 1:
            settings["rank"] = min(1024, images * len(data) - 1)
        recipe = resolve(None, settings, None, data, None, 1)
        scalings = scalings_for(recipe, data, None)
        if self.guess:  # a few runs may lie close together, or hold an input that the guess varies
            scalings |= {name: self.guess.scalings[name] for name in data.inputs}
        return build_engine(recipe, data, scalings, images=images)


def candidates(
    parts: Sequence[Dataset], kinds: Mapping[str, str], asked: dict[str, Any], steps: int
) -> Iterator[Candidate]:
    """Those that suit the first of `parts`. `kinds` are the usual scalings, `steps` those of `gp`.

    Laws of engineering are often powers, so logarithms are tried wherever all parts allow them.
    """
    schema = Schema.of(parts[0])
    logged = _may_be_logarithms(
        parts, [k for k in schema.fields if k not in asked.get("scaling", {})]
    )
    decomposes = asked.get("history") == 1 and "increments" not in asked
    for suffix, names in _views(schema):
        inputs, outputs = (
            {k: "log" for k in logged if k in side and k in names and kinds[k] != "log"}
            for side in (schema.inputs, schema.outputs)
        )
        both = inputs | outputs if inputs and outputs else None
        # A field that spans decades is log-scaled by default, which spoils a linear law.
        plain = {
            k: "affine" for k in names if kinds[k] == "log" and k not in asked.get("scaling", {})
        }
        shaped = any(schema.outputs[name].shape for name in schema.outputs.keys() & names)
        variants = {
            "linear": {},
            "linear without logs": plain or None,
            "linear of logs": both,
            "linear at each node": {} if is_local(schema) and are_few(parts[0]) else None,
            "linear of whole states": {} if decomposes else None,
            "gp of logs": both,  # it wins a tie, since powers hold best in the ranges' corners
            "gp": {},
            "gp without logs": plain or None,
            "gp of log outputs": outputs or None,
            "gp from log inputs": inputs or None,
            "gp with amplitudes": {} if inputs and shaped else None,
        }
        for label, chosen in variants.items():
            if chosen is None:
                continue
            own = names
            if chosen.keys() & outputs.keys():  # the other outputs would only be fitted twice
                own = tuple(k for k in names if k in outputs or k not in schema.outputs)
            settings = asked | {"network": label.split()[0]}
            settings["scaling"] = {name: chosen.get(name, kinds[name]) for name in own}
            settings |= {"steps": steps} if label.startswith("gp") else {}
            settings |= {"local": True} if label.endswith("node") else {}
            settings |= {"increments": False} if "whole states" in label else {}
            settings["amplitudes"] = label.endswith("amplitudes")
            fields = () if len(own) == len(schema.fields) else own
            yield Candidate(label + suffix, settings, fields)


def corrections(guess: Engine, data: Dataset, steps: int) -> Iterator[Candidate]:
    """An earlier model with a closed form that learns its errors, and that model as it is."""
    schema = Schema.of(data)
    yield Candidate("the start", {}, guess=guess)
    if not schema.history and ("", tuple(schema.fields)) in _views(schema):
        scaling = {"scaling": dict.fromkeys(schema.outputs, "affine")}
        yield Candidate("the start and linear", {"network": "linear"} | scaling, guess=guess)
        settings = {"network": "gp", "steps": steps} | scaling
        yield Candidate("the start and gp", settings, guess=guess)


def _views(schema: Schema) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The sets of fields that a closed form can take and give, each with the end of its label."""
    geometry = schema.geometry
    varies = schema.history or schema.inputs.keys() - geometry.mesh.keys()
    if varies and (not schema.on_points or geometry.mesh or geometry.cells):
        yield "", tuple(schema.fields)
    free = tuple(name for name, field in schema.fields.items() if not field.on_points)
    apart = all(side.keys() & set(free) for side in (schema.inputs, schema.outputs))
    if schema.on_points and apart and not (geometry.mesh or schema.history):
        yield " without the mesh", free


def _may_be_logarithms(parts: Sequence[Dataset], names: Iterable[str]) -> list[str]:
    """The outputs and the scalar inputs that vary, and stay clear of zero in all parts."""
    schema, found = Schema.of(parts[0]), []
    ends = [ranges(part) for part in parts]
    for name in () if schema.history else names:
        low, high = (np.array([side[i][name] for side in ends]) for i in (0, 1))
        low, high = low.min(0), high.max(0)
        if name in schema.outputs:
            clear = low.min() > _CLEAR_OF_ZERO * high.max() and low.min() < high.max() / _SPAN
        else:
            clear = (low > _GAPS * (high - low) / len(parts[0])).all() and (
                low < high / _SPAN
            ).any()
        if clear and low.min() > 0 and (name in schema.outputs or not schema.fields[name].shape):
            found.append(name)
    return found
