"""Interpolates between scattered nodes, by cubic polyharmonic splines through the nearest ones."""

import torch
from scipy.spatial import KDTree
from torch import Tensor

_NEIGHBOURS = 8  # for each dimension
_AT_ONCE = 2048  # positions, which bounds the memory
_RIDGE = 1e-8  # keeps nodes that coincide, or that lie in one plane, from making it singular


def interpolate(nodes: Tensor, values: Tensor, positions: Tensor) -> Tensor:
    """Return (positions, components) from (nodes, components). Linear fields come out exact."""
    count = min(_NEIGHBOURS * nodes.shape[1], len(nodes))
    tree, parts = KDTree(nodes.detach().cpu().numpy()), []
    for some in positions.split(_AT_ONCE):
        distances, numbers = tree.query(some.detach().cpu().numpy(), count)
        near, reach = torch.from_numpy(numbers).to(nodes.device), nodes.new_tensor(distances[:, -1])
        offsets = (nodes[near] - some[:, None]) / reach.clamp(min=1e-300)[:, None, None]
        parts.append((_weights(offsets).mT @ values[near])[:, 0])
    return torch.cat(parts)


def _weights(offsets: Tensor) -> Tensor:
    """Return each neighbour's share (positions, neighbours, 1) in the value at the origin."""
    _, count, dimensions = offsets.shape
    squares = offsets.square().sum(2, keepdim=True)
    between = (squares + squares.mT - 2 * offsets @ offsets.mT).clamp(min=1e-30)
    linear = torch.cat([torch.ones_like(squares), offsets], 2)
    corner = -_RIDGE * torch.eye(dimensions + 1).to(offsets).expand(len(offsets), -1, -1)
    splines = between * between.sqrt() + _RIDGE * torch.eye(count).to(offsets)
    system = torch.cat([torch.cat([splines, linear], 2), torch.cat([linear.mT, corner], 2)], 1)
    origin = torch.eye(dimensions + 1, 1).to(offsets).expand(len(offsets), -1, -1)
    return torch.linalg.solve(system, torch.cat([squares**1.5, origin], 1))[:, :count]
