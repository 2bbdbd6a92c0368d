"""`rotated_adam.h`: the optimiser's step, for one weight that is a stack of matrices."""

import torch
from torch import Tensor

from oplearn.nn.compiled.library import call, lanes_for, structure, usable

_Call = structure("threads count rows columns", "numbers L R R_T G mean square weight scratch")
_TALL = 64


def applies(weight: Tensor) -> bool:
    if not (usable(weight) and weight.dtype == torch.float32):
        return False
    return weight.is_contiguous() and lanes_for(weight.shape[-1:]) > 0


def rotated_adam(
    weight: Tensor,
    gradient: Tensor,
    mean: Tensor,
    square: Tensor,
    L: Tensor | None,
    R: Tensor,
    numbers: Tensor,
) -> None:
    """Update `weight`, `mean` and `square` in place. The last two are (count, rows, columns)."""
    count, rows, columns = mean.shape
    sizes = {"count": count, "rows": rows, "columns": columns}
    read = {"numbers": numbers, "L": L, "R": R, "R_T": R.T.contiguous(), "G": gradient.contiguous()}
    written = {"mean": mean, "square": square, "weight": weight}
    room = 2 * (rows + _TALL) * columns
    call("rotated_adam", _Call, lanes_for([columns]), room, weight, **sizes, **read, **written)
