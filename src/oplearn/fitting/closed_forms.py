"""The learners that need no training loop, and which of them suit a data set."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from oplearn.data.dataset import Dataset, from_fields, set_provenance, spread
from oplearn.data.schema import Schema
from oplearn.fitting.building import affordable_images, build_engine, scalings_for
from oplearn.fitting.combining import blended
from oplearn.fitting.recipe import resolve
from oplearn.fitting.start import left_to_learn
from oplearn.fitting.stepping import window_counts
from oplearn.fitting.symmetry_search import with_symmetries
from oplearn.operators.amplitudes import clear_of_zero
from oplearn.operators.gp import CENTRES
from oplearn.operators.local import is_local
from oplearn.operators.scaling import Scaling, ranges
from oplearn.surrogate.engine import Engine

BRIEF = (256, 2**22)  # the samples and values of a Gaussian process's first try on large data
_SPAN = 1.2  # greatest over least value. Below it, a logarithm is all but a straight line.
_LEAST = 1e-3  # of an output's greatest value. One that comes closer to zero may well reach it.


@dataclass(frozen=True)
class Candidate:
    """A kind of closed form that `auto` tries.

    Attributes:
        settings: Its recipe.
        logs: The fields whose logarithms it takes beside the "usual" ones: "inputs", "outputs"
            or "both". With "none" it takes none at all.
        suits: Tells from the schema whether it is worth a try.
    """

    name: str
    settings: dict[str, Any]
    logs: str = "usual"
    suits: Callable[[Schema], bool] = lambda schema: True


def _scales_a_field(schema: Schema) -> bool:
    has_scalar = any(not one.shape for one in schema.inputs.values())
    return has_scalar and not schema.history and any(one.shape for one in schema.outputs.values())


def _steps_from_one_frame(schema: Schema) -> bool:
    return schema.history == 1


_GP, _LINEAR = {"network": "gp"}, {"network": "linear"}

# In a tie the earlier one wins. Power laws hold best in the corners of the ranges, and a Gaussian
# process gains more than a regression from the runs that a fold has held out.
CANDIDATES = (
    Candidate("gp of logs", _GP, "both"),
    Candidate("gp", _GP),
    Candidate("gp without logs", _GP, "none"),
    Candidate("gp of log outputs", _GP, "outputs"),
    Candidate("gp from log inputs", _GP, "inputs"),
    Candidate("gp with amplitudes", _GP | {"amplitudes": True}, suits=_scales_a_field),
    Candidate("linear", _LINEAR),
    Candidate("linear without logs", _LINEAR, "none"),
    Candidate("linear of logs", _LINEAR, "both"),
    Candidate("linear at each node", _LINEAR | {"local": True}, suits=is_local),
    Candidate(
        "linear of whole states", _LINEAR | {"increments": False}, suits=_steps_from_one_frame
    ),
)


@dataclass(frozen=True, eq=False)
class Learner:
    """A closed form with all its settings.

    Attributes:
        settings: Its recipe. Without any, it is the `guess` alone.
        fields: The fields that it takes and gives, if not all.
        spares_mesh: Whether a new design needs no solver's mesh, though those differ by run.
        most: The most samples and values that it learns from, if it is a first try.
        symmetries, vectors: It also learns from the images of the samples under these.
        guess: An earlier model, whose errors it learns.
        scalings: The scalings of the fields that it is not to scale by itself.
    """

    name: str
    settings: dict[str, Any] = field(default_factory=dict)
    fields: Collection[str] = ()
    spares_mesh: bool = False
    most: tuple[int, int] | None = None
    symmetries: Sequence[str] = ()
    vectors: Sequence[str] = ()
    guess: Engine | None = None
    scalings: Mapping[str, Scaling] = field(default_factory=dict)

    @property
    def is_quick(self) -> bool:
        """Tell whether it is fitted without a search for kernels."""
        return "steps" not in self.settings

    def gives(self, output: str) -> bool:
        return not self.fields or output in self.fields

    def fit(self, data: Dataset) -> Engine:
        if self.guess is None:
            return self._fitted(only_fields(data, self.fields) if self.fields else data)
        whole = dict.fromkeys(data.outputs, 1.0)
        unchanged = blended([(self.guess, whole)], data)
        if not self.settings:
            return unchanged
        factors, rest = left_to_learn(unchanged, data)
        return blended([(self.guess, factors), (self._fitted(rest), whole)], data)

    def _fitted(self, data: Dataset) -> Engine:
        settings, images = dict(self.settings), 1
        if self.most:
            data = spread(data, *self.most)
        if self.symmetries:
            data = with_symmetries(data, self.symmetries, self.vectors)
            images = affordable_images(data)
            settings["rank"] = min(1024, images * len(data) - 1)
        recipe = resolve(None, settings, data)
        scalings = self.scalings
        if scalings.keys() != data.fields.keys():
            scalings = {**scalings_for(recipe, data, None), **scalings}
        return build_engine(recipe, data, scalings, images=images)


def closed_forms(
    parts: Sequence[Dataset], schema: Schema, kinds: Mapping[str, str], asked: dict[str, Any]
) -> Iterator[Learner]:
    """Yield the candidates that suit the first of `parts`. Their logarithms suit all parts.

    Args:
        kinds: The usual scaling of each field.
        asked: The user's `scaling` and settings for time, and the `steps` of a search for kernels.
    """
    free = [name for name in schema.fields if name not in asked.get("scaling", {})]
    positive = [name for name in _positive_fields(parts, free) if kinds[name] != "log"]
    for suffix, names in _views(schema):
        inputs = {k: "log" for k in positive if k in names and k in schema.inputs}
        outputs = {k: "log" for k in positive if k in names and k in schema.outputs}
        may_scale = inputs or any(kinds[k] == "log" for k in names if k in schema.inputs)
        changes = {
            "usual": kinds,
            "none": {k: "affine" for k in free if k in names and kinds[k] == "log"},
            "inputs": inputs,
            "outputs": outputs,
            "both": inputs | outputs if inputs and outputs else {},
        }
        for candidate in CANDIDATES:
            overruled = any(asked.get(k, v) != v for k, v in candidate.settings.items())
            if overruled or not (changes[candidate.logs] and candidate.suits(schema.only(names))):
                continue
            if candidate.settings.get("amplitudes") and not may_scale:
                continue
            fields = names
            if candidate.logs in ("outputs", "both"):  # the others would only be fitted twice
                fields = [name for name in names if name in outputs or name in schema.inputs]
            scaling = {name: changes[candidate.logs].get(name, kinds[name]) for name in fields}
            settings = asked | candidate.settings | {"scaling": scaling}
            if settings["network"] != "gp":
                del settings["steps"]
            fields = fields if len(fields) < len(schema.fields) else []
            yield Learner(candidate.name + suffix, settings, fields, spares_mesh=bool(suffix))


def is_large(data: Dataset) -> bool:
    """Tell whether a Gaussian process of all these runs, or all their steps, would take long."""
    steps = sum(window_counts(data, 2)) if Schema.of(data).history else 0
    return len(spread(data, *BRIEF)) < len(data) or steps > CENTRES


def first_try(learner: Learner) -> Learner:
    """Limit a Gaussian process to some samples and to a smaller size, for large data."""
    if learner.is_quick:
        return learner
    sizes = {"rank": 128, "modes": 128, "centres": BRIEF[0]}
    sizes["steps"] = max(1, learner.settings["steps"] // 2)
    return replace(learner, settings=learner.settings | sizes, most=BRIEF)


def corrections(guess: Engine, data: Dataset, steps: int) -> Iterator[Learner]:
    """Yield an earlier model as it is, and with each closed form that learns its errors."""
    schema = Schema.of(data)
    yield Learner("the start", guess=guess)
    if not schema.history and ("", list(schema.fields)) in _views(schema):
        # A few runs may lie close together, or hold an input that the guess varies.
        inputs = {name: guess.scalings[name] for name in schema.inputs}
        affine = {"scaling": dict.fromkeys(schema.outputs, "affine")}
        for settings in (_LINEAR, _GP | {"steps": steps}):
            name = f"the start and {settings['network']}"
            yield Learner(name, {**settings, **affine}, guess=guess, scalings=inputs)


def only_fields(data: Dataset, names: Collection[str]) -> Dataset:
    """Return the data without the other fields."""
    values = {k: v for k, v in (data.inputs | data.outputs).items() if k in names}
    geometry = Schema.of(data).only(names).geometry
    return set_provenance(from_fields(values, data.fields, data.inputs, data), geometry=geometry)


def _views(schema: Schema) -> Iterator[tuple[str, list[str]]]:
    """Yield the sets of fields that a closed form can take and give, each with a suffix."""
    off_mesh = schema.off_mesh
    has_both = all(side.keys() & set(off_mesh) for side in (schema.inputs, schema.outputs))
    if schema.mesh_varies and has_both and not schema.history:
        yield " without the mesh", off_mesh
    has_inputs = schema.history or schema.inputs.keys() - schema.geometry.mesh.keys()
    if has_inputs and schema.common_nodes:
        yield "", list(schema.fields)


def _positive_fields(parts: Sequence[Dataset], names: Sequence[str]) -> Iterator[str]:
    """Yield the outputs and the scalar inputs that vary, and stay clear of zero in all parts."""
    schema = Schema.of(parts[0])
    ends = [] if schema.history else [ranges(part) for part in parts]
    for name in names if ends else ():
        low = np.min([lows[name] for lows, _ in ends], 0)
        high = np.max([highs[name] for _, highs in ends], 0)
        if name in schema.outputs:
            low, high = low.min(), high.max()
            clear = low > _LEAST * high
        else:
            clear = not schema.fields[name].shape and clear_of_zero(low, high, len(parts[0]))
        if clear and np.all(low > 0) and np.any(low < high / _SPAN):
            yield name
