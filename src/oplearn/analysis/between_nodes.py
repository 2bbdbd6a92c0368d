"""What the nodes around a sensor show of how uncertain a prediction is there."""

from itertools import combinations_with_replacement

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from oplearn.data.axis import Numbers

_NEIGHBOURS = {1: 6, 2: 20, 3: 40}  # by the number of dimensions


def by_splines(nodes: Numbers, values: Tensor, targets: Numbers) -> Tensor:
    """Interpolate `values` (samples, nodes, …) to the targets, by quintic splines.

    Each spline goes through the nearest nodes.

    It leaves out inactive nodes. Unlike SciPy's splines, it takes nodes that repeat or lie in a
    plane.
    """
    active = np.flatnonzero(~values[0].isnan().flatten(1).any(1).numpy())
    count = min(len(active), _NEIGHBOURS[min(3, nodes.shape[1])])
    distances, near = KDTree(nodes[active]).query(targets, range(1, count + 1))
    x = (nodes[active[near]] - targets[:, None]) / (distances[:, -1, None, None] + 1e-300)

    terms = np.concatenate([np.ones_like(x[..., :1]), x], -1)
    pairs = combinations_with_replacement(range(terms.shape[-1]), 2)
    quadratic = np.stack([terms[..., i] * terms[..., j] for i, j in pairs], -1)
    kernel = np.linalg.norm(x[:, :, None] - x[:, None], axis=-1) ** 5
    zeros = np.zeros((len(x), quadratic.shape[-1], quadratic.shape[-1]))
    system = np.block([[kernel, quadratic], [quadratic.mT, zeros]])
    at_target = np.concatenate([np.linalg.norm(x, axis=-1) ** 5, zeros[:, 0]], 1)
    at_target[:, count] = 1
    weights = (np.linalg.pinv(system, 1e-12, hermitian=True) @ at_target[..., None])[:, :count, 0]
    return torch.einsum("tk,stk...->st...", torch.tensor(weights), values[:, active[near]])


def steepness(nodes: Numbers, values: Tensor, weights: Numbers, targets: Numbers) -> Numbers:
    """Return the squared slope of `values` at the targets, over its weighted mean.

    `values` is (samples, nodes, …).
    """
    tree = KDTree(nodes)
    distances, near = tree.query(nodes, range(2, 2 + min(len(nodes) - 1, 6)))
    rows = values.movedim(1, 0).flatten(1).numpy()
    changes = sum(np.nansum((rows[column] - rows) ** 2, 1) for column in near.T)
    squares = changes / ((distances**2).sum(1) + 1e-300)
    return squares[tree.query(targets)[1]] / (np.average(squares, weights=weights) or 1)
