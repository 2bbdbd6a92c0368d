"""A recipe names a network, its sizes and its training settings. What it omits suits the data."""

import copy
import json
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from oplearn.base.checks import check_amounts, check_counts
from oplearn.base.errors import OplearnError, lookup
from oplearn.base.files import PathLike
from oplearn.data.dataset import Dataset
from oplearn.data.schema import Schema
from oplearn.fitting.stepping import OF_TIME, Stepping, window_counts
from oplearn.operators.adapter import adapted, plain_samples, plain_schema
from oplearn.operators.networks import NETWORKS, default_network, outline
from oplearn.operators.operator import Fields, Operator, Resources
from oplearn.operators.own import OwnOperator
from oplearn.operators.stepper import Stepper, step_schema
from oplearn.training.gradient import Execution

RecipeLike = Mapping[str, Any] | PathLike


@dataclass(frozen=True)
class Training(Execution):
    """The settings that all networks share. `docs/training.md` explains them."""

    learning_rate: float = 8e-3
    batch_size: int = 8
    weight_decay: float = 0.0
    derivative_weight: float = 0.2
    cell_power: float = 1.0
    scaling: dict[str, str] = field(default_factory=dict)
    amplitudes: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_counts(batch_size=self.batch_size)
        check_amounts(learning_rate=self.learning_rate)
        check_amounts(
            True, weight_decay=self.weight_decay, derivative_weight=self.derivative_weight
        )
        check_amounts(True, cell_power=self.cell_power)
        if not isinstance(self.scaling, dict):
            raise OplearnError(f'scaling maps fields to "log" or "affine"; got {self.scaling!r}.')


@dataclass(frozen=True)
class Recipe:
    """A recipe with nothing left open. Without a `revision`, the network has its newest."""

    kind: type[Operator]
    arguments: dict[str, Any]
    training: Training
    stepping: Stepping | None
    module: nn.Module | None
    revision: int | None = None

    def to_json(self) -> dict[str, Any]:
        """Return the settings. Their names are the user's, and the keys of stored files too."""
        training = asdict(self.training)
        if not self.kind.iterative:
            training = {key: training[key] for key in ("scaling", "amplitudes")}
        stepping = asdict(self.stepping) if self.stepping else {}
        return {"network": self.kind.name} | self.arguments | stepping | training

    def at_revision(self, revision: int | None) -> "Recipe":
        """Return this recipe for a stopped run's network, or with None as it is."""
        if revision and revision > self.kind.revision:
            raise OplearnError(
                f"The stopped run's network, {self.kind.name!r} of revision {revision}, needs a "
                "newer oplearn."
            )
        return replace(self, revision=revision or self.revision)

    def taking_over(self, first: Operator) -> "Recipe":
        """Return this recipe with the sizes of a network that is to train further."""
        return replace(self, arguments=dict(first.arguments), revision=first.revision)

    def create(self, schema: Schema, some: Callable[[], Fields]) -> Operator:
        """Return a new operator. `some()` gives a bounded set of scaled training samples."""

        def inner(schema: Schema, some: Callable[[], Fields]) -> Operator:
            plain, arguments = plain_schema(schema, self.kind), self.arguments
            if self.module is not None:
                module = copy.deepcopy(self.module)
                return adapted(schema, OwnOperator(plain, arguments, module, self.revision))
            operator = self.kind.create(
                plain, arguments, lambda: plain_samples(schema, plain, some()), self.revision
            )
            return adapted(schema, operator)

        if self.stepping is None:
            return inner(schema, some)
        return Stepper.around(
            inner,
            replace(schema, history=self.stepping.history),
            some(),
            recurrent=self.kind.recurrent,
            conserve=self.stepping.conserve,
            increments=self.stepping.increments,
        )


def read_recipe(recipe: RecipeLike | None, **changes: Any) -> dict[str, Any]:
    """Return the settings in a mapping or a TOML file, as JSON values.

    The `changes` that are not None are laid over them.
    """
    try:
        if recipe is not None and not isinstance(recipe, Mapping):
            recipe = tomllib.loads(Path(recipe).read_text(encoding="utf-8-sig"))
        settings = dict(recipe or {}) | {k: v for k, v in changes.items() if v is not None}
        return json.loads(json.dumps(settings, default=np.generic.item))
    except (OSError, TypeError, ValueError) as error:
        raise OplearnError(f"Cannot read the recipe {recipe}: {error}") from error


def tuned_recipes(problem: str | None) -> dict[str, dict[str, Any]]:
    """Return a built-in problem's recipes, by the name of their network or variant."""
    table = tomllib.loads(files(__package__).joinpath("recipes.toml").read_text(encoding="utf-8"))
    return table.get(problem or "", {})


def tuned_settings(
    problem: str | None, network: str | nn.Module | None, given: dict[str, Any], data: Dataset
) -> dict[str, Any]:
    """Return a problem's tuned settings for the network that is named, or else for the default."""
    kind = _kind(network, given.get("network"), step_schema(Schema.of(data), False))
    return tuned_recipes(problem).get(kind.name, {})


def resolve(
    network: str | nn.Module | None,
    given: dict[str, Any],
    data: Dataset,
    minutes: float | None = None,
    ranks: int = 1,
) -> Recipe:
    """Lay the `given` settings over the network's defaults for these data."""
    given, schema = dict(given), Schema.of(data)
    module = network if isinstance(network, nn.Module) else None
    kind = _kind(network, given.pop("network", None), step_schema(schema, False))
    resources = Resources(len(data), minutes and 60 * minutes)
    stepping = None
    if schema.history:
        asked = {key: value for key, value in given.items() if key in OF_TIME}
        stepping = Stepping.suiting(data, kind.recurrent, asked)
        schema = step_schema(Schema.of(data, stepping.history), kind.recurrent)
        passes = stepping.unroll + kind.recurrent * (stepping.history - 1)
        steps = sum(window_counts(data, stepping.history + 1))
        resources = Resources(steps, resources.seconds and resources.seconds / passes)
    elif misplaced := given.keys() & OF_TIME:
        raise OplearnError(f"The setting {min(misplaced)} needs trajectories (--trajectories).")

    schema = plain_schema(schema, kind)
    arguments = kind.default_arguments(schema, resources)
    training = {entry.name: getattr(Training(), entry.name) for entry in fields(Training)}
    training |= kind.default_training(schema, resources)
    training["batch_size"] = max(training["batch_size"], ranks)  # so that none is idle
    known = arguments | training | (vars(Stepping(1, 1)) if stepping else {})
    for key, value in given.items():
        default = lookup("setting", key, known, f"a recipe for {kind.name!r}")
        if isinstance(default, bool) and not isinstance(value, bool):
            raise OplearnError(f"The setting {key} is true or false, not {value!r}.")
        if key not in OF_TIME:
            (arguments if key in arguments else training)[key] = value
    if module is None:
        arguments = outline(kind, schema, arguments).arguments
    return Recipe(kind, arguments, Training(**training), stepping, module)


def _kind(network: str | nn.Module | None, named: str | None, schema: Schema) -> type[Operator]:
    if not isinstance(network, nn.Module):
        if network and named not in (None, network):
            raise OplearnError(f"The recipe is for the network {named!r}, not for {network!r}.")
        return lookup("network", str(network or named or default_network(schema)), NETWORKS)
    if not any(parameter.requires_grad for parameter in network.parameters()):
        raise OplearnError("The network has no parameters to train.")
    return OwnOperator
