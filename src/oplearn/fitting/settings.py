"""The settings in which the network of `auto` differs from one that is asked for by name."""

from typing import Any

import numpy as np

from oplearn.data.dataset import Dataset, packed, spread
from oplearn.data.schema import Schema
from oplearn.fitting.boundaries import loose_inputs
from oplearn.fitting.folds import are_few
from oplearn.fitting.recipe import Recipe
from oplearn.operators.grid import common_grid
from oplearn.operators.scaling import DECADES

# A mesh is fine where the answer matters, so its small cells count for more than their size.
ALWAYS = {"amplitudes": True, "cell_power": 0.5}

_STUDIED = (256, 2**22)  # samples and values


def suiting_settings(usual: Recipe, data: Dataset, asked: dict[str, Any]) -> dict[str, Any]:
    """The changes to the `usual` recipe for these samples. What was `asked` for stays."""
    schema, settings, network = Schema.of(data), dict[str, Any](ALWAYS), usual.kind.name
    if network == "transformer" and are_few(data) and not schema.geometry.mesh:
        settings["frequencies"] = 0  # with waves it learns a few shapes by heart
    if network == "fno" and not schema.frames and (loose := loose_inputs(data)):
        # Sines cannot carry such inputs to the boundary, where the outputs' slopes depend on them.
        bases, modes = list(usual.arguments["basis"]), list(usual.arguments["modes"])
        for index, axis in enumerate(common_grid(schema)[0]):
            if axis.name in loose:
                bases[index], modes[index] = "fourier", -(-modes[index] // 2)
        settings |= {"basis": bases, "modes": modes, "derivative_weight": 0.6}
    scaling = dict.fromkeys(_narrow_outputs(data), "affine") | asked.get("scaling", {})
    return settings | asked | {"scaling": scaling}


def _narrow_outputs(data: Dataset) -> list[str]:
    """Those that span decades at a few nodes at most, such as a stress that touches zero."""
    batch = packed(spread(data, *_STUDIED))
    ends = {name: np.nanquantile(batch[name], [0.01, 0.99]) for name in data.outputs}
    return [name for name, (low, high) in ends.items() if high < 10 ** DECADES[0] * low]
