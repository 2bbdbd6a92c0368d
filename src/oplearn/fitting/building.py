"""From a recipe and training samples to an engine: untrained, or fitted in closed form."""

from collections.abc import Iterator, Mapping

import torch

from oplearn.base.errors import OplearnError
from oplearn.data.dataset import Dataset, blocks, spread
from oplearn.data.field import POSITIONS, TENSOR, VECTOR
from oplearn.data.schema import Schema
from oplearn.fitting.batches import scaled
from oplearn.fitting.recipe import Recipe
from oplearn.operators.amplitudes import Amplified, amplified, learn_amplitudes
from oplearn.operators.morph import MorphOperator
from oplearn.operators.operator import Fields, Operator
from oplearn.operators.scaling import Scaling, encode, fit_scalings, ranges
from oplearn.operators.stepper import Stepper
from oplearn.operators.symmetries import Group
from oplearn.surrogate.engine import CPU, Engine

CLOSED_FORM = (4096, 2**26)  # the most samples and values that are held at once
_IMAGES = (8192, 2**26)  # the most that symmetries make of them
_SIZED = (512, 2**23)  # the most that the amplitudes are learned from
# What a power law may leave unexplained, by whether a network follows. A loose law misleads one.
_UNEXPLAINED = {False: 0.5, True: 0.1}


def scalings_for(
    recipe: Recipe, training: Dataset, validation: Dataset | None
) -> dict[str, Scaling]:
    schema, kinds = Schema.of(training), {}
    if validation:  # a logarithm has to suit its inputs too
        lowest = ranges(validation)[0]
        kinds = {name: "affine" for name in schema.given if lowest[name].min() <= 0}
    kinds |= recipe.training.scaling
    if recipe.stepping and recipe.stepping.conserve:
        if "log" in map(kinds.get, schema.outputs):
            raise OplearnError("A log-scaled state needs the setting conserve = false.")
        kinds |= dict.fromkeys(schema.outputs, "affine")
    scalings = fit_scalings(training, kinds)
    for name, field in schema.outputs.items():
        # A network's loss weighs components by their physical size. A closed form needs this.
        if field.kind in (VECTOR, TENSOR) and not recipe.kind.iterative:
            scalings[name] = scalings[name].with_one_scale()
    if recipe.kind is MorphOperator:  # It measures distances between nodes.
        whole = scalings[POSITIONS].with_one_scale()
        scalings |= {k: whole for k, field in schema.inputs.items() if field.kind == POSITIONS}
    return scalings


def build_engine(
    recipe: Recipe,
    training: Dataset,
    scalings: Mapping[str, Scaling],
    *,
    images: int = 1,
    first: Operator | None = None,
) -> Engine:
    """Build an engine. A closed form learns from so many `images` of each sample.

    A network takes its weights from `first`, which has the same scalings and perhaps another grid.
    """
    schema, some = Schema.of(training), spread(training, *CLOSED_FORM)
    laws = first.amplitudes if isinstance(first, Amplified) else {}
    if recipe.training.amplitudes and not first:
        sized = scaled(spread(training, *_SIZED), scalings)
        laws = learn_amplitudes(schema, scalings, sized, _UNEXPLAINED[recipe.kind.iterative])

    def shapes() -> Fields:
        fields = scaled(some, scalings)
        return amplified(fields, fields, scalings, laws, -1)

    operator = recipe.create(schema, shapes)
    operator = Amplified(operator, scalings, laws) if laws else operator
    if first:
        _take_over(operator, first)
    group = Group(schema, CPU) if images > 1 else None

    def batches() -> Iterator[Fields]:
        for batch in blocks(training):
            fields = encode(batch, scalings)
            if group is None:
                yield fields
                continue
            random = torch.Generator().manual_seed(batch.rows[0])
            drawn = torch.rand(len(group), batch.count, generator=random).argsort(0)
            yield from (group.apply(fields, elements) for elements in drawn[:images])

    operator.fit_all(batches)
    return Engine(operator, scalings)


def _take_over(operator: Operator, first: Operator) -> None:
    weights = first.network.state_dict()
    shapes = [
        {k: v.shape for k, v in state.items()} for state in (weights, operator.network.state_dict())
    ]
    if shapes[0] != shapes[1]:
        raise OplearnError(
            f"The start's network, {first.name!r}, does not fit these data: their grid is too "
            "coarse for it, or they have other masks or frames. Fit without a start."
        )
    operator.network.load_state_dict(weights)
    if isinstance(operator, Stepper) and isinstance(first, Stepper):
        operator.scales = first.scales


def affordable_images(training: Dataset) -> int:
    """Return how many symmetric copies of each sample a closed form can take."""
    values = len(training) * sum(field.size for field in training.fields.values())
    count = len(Group(Schema.of(training), CPU))
    return max(1, min(count, _IMAGES[0] // len(training), _IMAGES[1] // values))
