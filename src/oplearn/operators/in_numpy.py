"""Closed-form operators of scalars as NumPy functions, for calls too small to repay PyTorch.

Whatever does not depend on the inputs is worked out once, and all bands of a `gp` go together.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from scipy.linalg import block_diag
from torch import Tensor

from oplearn.data.axis import Numbers
from oplearn.nn.gp import GP, KERNELS, SETTINGS
from oplearn.operators.amplitudes import Amplified
from oplearn.operators.blend import Blend
from oplearn.operators.flat import LinearOperator, readings
from oplearn.operators.gp import GPOperator
from oplearn.operators.operator import Operator
from oplearn.operators.scaling import Scaling

# From physical inputs (samples, inputs) to each physical output (samples, nodes, components).
Function = Callable[[Numbers], dict[str, Numbers]]

_MOST_WEIGHTS = 2**20  # beyond which the arithmetic outweighs the calls


def in_numpy(
    operator: Operator, scalings: Mapping[str, Scaling], names: Sequence[str]
) -> Function | None:
    """Return a closed form as a NumPy function of the columns `names`, or None if it is not one."""
    if sum(weight.numel() for weight in operator.parameters()) > _MOST_WEIGHTS:
        return None
    if isinstance(operator, Blend):
        parts = [(in_numpy(m.operator, m.scalings, names), m.shares) for m in operator.members]
        known = [(part, shares) for part, shares in parts if part]
        return _blend(known) if len(known) == len(parts) else None
    laws = operator.amplitudes if isinstance(operator, Amplified) else {}
    inner = operator.inner if isinstance(operator, Amplified) else operator
    if not isinstance(inner, GPOperator | LinearOperator):
        return None
    inputs, outputs = inner.schema.inputs, inner.schema.outputs
    network = _process(inner.network) if isinstance(inner, GPOperator) else _linear(inner)
    columns, logs = [names.index(k) for k in inputs], [scalings[k].kind == "log" for k in inputs]
    shift, scale = np.array([[scalings[k].shift[0], scalings[k].scale[0]] for k in inputs]).T
    ends = np.cumsum([0, *(field.size for field in outputs.values())]).tolist()
    typical = np.where(logs, np.exp(np.where(logs, shift, 0)), shift)
    powers = {k: np.array([law.powers.get(n, [0])[0] for n in inputs]) for k, law in laws.items()}
    divisor, any_logs = np.where(scale > 0, scale, np.inf), any(logs)

    def predict(x: Numbers) -> dict[str, Numbers]:
        x = x[:, columns]
        warped = np.log(x, out=x.copy(), where=logs) if any_logs else x
        y, results = network((warped - shift) / divisor), {}
        for (name, field), start, end in zip(outputs.items(), ends, ends[1:], strict=False):
            values, scaling = y[:, start:end].reshape(len(x), -1, field.components), scalings[name]
            factor = None
            if law := laws.get(name):
                used = powers[name] != 0
                factor = np.exp(law.bias + np.log(x[:, used] / typical[used]) @ powers[name][used])
                factor = factor[:, None, None]
                values = (
                    values if scaling.kind == "log" else law.level + (values - law.level) * factor
                )
            results[name] = values * scaling.scale + scaling.shift
            if scaling.kind == "log":
                results[name] = np.exp(results[name]) * (1 if factor is None else factor)
        return results

    return predict


def _blend(parts: list[tuple[Function, Mapping[str, float]]]) -> Function:
    def predict(x: Numbers) -> dict[str, Numbers]:
        total: dict[str, Numbers] = {}
        for function, shares in parts:
            outputs = function(x)
            for name, share in shares.items():
                total[name] = total.get(name, 0) + share * outputs[name]
        return total

    return predict


def _linear(operator: LinearOperator) -> Callable[[Numbers], Numbers]:
    ones = {name: torch.ones(1, 1, dtype=torch.float64) for name in operator.schema.inputs}
    weights = {name: _array(values) for name, values in operator.network.state_dict().items()}
    matrix = weights["directions"].T @ weights["W"]
    slopes, level = _array(readings(operator.schema, ones)).T * matrix, weights["b"]
    level = level - weights["centre"] @ matrix
    return lambda x: x @ slopes + level


def _process(gp: GP) -> Callable[[Numbers], Numbers]:
    """Return a Gaussian process's prediction as a NumPy function.

    It computes `nn.gp.covariance` on arrays of (processes, samples or centres, features).
    """
    processes = [process for output in gp.outputs for process in output.processes]
    settings = np.stack([_array(process.settings) for process in processes], 1)[:, :, None]
    named = dict(zip(SETTINGS, settings, strict=True))
    bent, pivot = named["bend"] > 0, named["pivot"]
    bend = np.where(bent, named["bend"], 1)
    low, high = (np.arcsinh(bend * (end - pivot)) for end in (-2, 2))

    def warped(x: Numbers) -> Numbers:
        return np.where(bent, (np.arcsinh(bend * (x - pivot)) - low) * (4 / (high - low)) - 2, x)

    centres = _array(gp.centres)
    anchors, lengths = warped(centres), np.square(named["inverse_length"]).mT
    products, lines = (np.square(named[key]).mT * centres.T for key in ("product", "linear"))
    warped_lines = np.square(named["warped_linear"]).mT * anchors.mT
    kinds = np.array([process.kernel for process in processes])[:, None, None]
    matern52, gaussian, _ = (kinds == name for name in KERNELS)
    stretch, cubic = np.where(matern52, 5.0, 3.0), matern52 / 3
    weights = block_diag(*(_array(process.weights) for process in processes))
    directions = block_diag(*(_array(output.basis.directions) for output in gp.outputs))
    level = np.concatenate([_array(output.basis.mean) for output in gp.outputs])
    mean, scale = (
        np.concatenate([_array(getattr(basis, key)).ravel() for basis in gp.inputs])
        for key in ("mean", "directions")
    )

    def predict(x: Numbers) -> Numbers:
        x = (x - mean) * scale
        w = warped(x)
        squares = (np.square(w[:, :, None] - anchors[:, None]) @ lengths[:, None])[..., 0]
        r = np.sqrt(stretch * squares)
        near = np.where(gaussian, np.exp(-0.5 * squares), (1 + r + cubic * r * r) * np.exp(-r))
        among = 1 + near * (1 + x @ products) + x @ lines + w @ warped_lines
        return among.swapaxes(0, 1).reshape(len(x), -1) @ weights @ directions + level

    return predict


def _array(values: Tensor) -> Numbers:
    return values.detach().cpu().double().numpy()
