"""The table of networks."""

from collections.abc import Mapping
from typing import Any

import torch

from oplearn.base.errors import OplearnError
from oplearn.data.schema import Schema
from oplearn.operators.branch_trunk import DeepONetOperator
from oplearn.operators.cno import CNOOperator
from oplearn.operators.flat import LinearOperator, MLPOperator
from oplearn.operators.fno import FNOOperator
from oplearn.operators.gp import GPOperator
from oplearn.operators.grid import has_grid
from oplearn.operators.morph import MorphOperator
from oplearn.operators.operator import Operator
from oplearn.operators.rno import RNOOperator
from oplearn.operators.transformer import TransformerOperator

NETWORKS: Mapping[str, type[Operator]] = {
    kind.name: kind
    for kind in (
        FNOOperator,
        DeepONetOperator,
        CNOOperator,
        RNOOperator,
        TransformerOperator,
        MLPOperator,
        LinearOperator,
        GPOperator,
        MorphOperator,
    )
}
ON_GRIDS = [name for name in NETWORKS if name != MorphOperator.name]

MAX_LAYERS = 48
MAX_WEIGHTS = 2**30


def default_network(schema: Schema) -> str:
    """Return the name of the network that suits these fields.

    That is the FNO wherever there is a grid. Scalars alone need no operator.
    """
    if schema.on_points:
        return "transformer"
    if has_grid(schema):
        return "fno"
    return "deeponet" if any(field.axes for field in schema.outputs.values()) else "mlp"


def outline(
    kind: type[Operator], schema: Schema, arguments: dict[str, Any], revision: int | None = None
) -> Operator:
    """Return an operator without memory for its weights, to refuse absurd sizes at no cost."""
    try:
        for key in ("depth", "blocks"):
            if arguments.get(key, 0) > MAX_LAYERS:
                raise OplearnError(f"{key} is {arguments[key]}, and the limit is {MAX_LAYERS}.")
        with torch.device("meta"):
            operator = kind(schema, arguments, revision)
    except (RuntimeError, TypeError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise OplearnError(f"Cannot build {kind.name!r} from {arguments}: {cause}") from error
    weights = sum(tensor.numel() for tensor in operator.state_dict().values())
    if weights > MAX_WEIGHTS:
        raise OplearnError(
            f"This {kind.name!r} would have {weights:,} weights, and the limit is {MAX_WEIGHTS:,}."
        )
    return operator
