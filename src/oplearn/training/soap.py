"""SOAP (Vyas et al. 2024): Adam in the eigenbasis of each weight's gradient covariance."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

from oplearn.nn.compiled import rotated_adam as compiled

BETAS = (0.95, 0.99)
CLIP = 2.0  # a gradient longer than so many times the usual length is cut down to that
FLOOR = 1e-10  # of a weight's mean squared gradient. Mere rounding noise must not take full steps.
MAX_ROTATED = 256  # a longer axis keeps Adam's own coordinates
OBSERVE_EVERY = 4
REFRESH_EVERY = 32
COMPILED_FROM = 4096  # entries. Smaller weights are quicker all at once in PyTorch.


class Soap:
    """The optimiser. A weight is a stack of matrices G, which share two rotations L and R.

    L and R are the eigenvectors of the running means of G Gᵀ and Gᵀ G, and Adam runs on Lᵀ G R.
    Weights of one shape are updated together, since a small network's cost is its calls.
    """

    def __init__(self, parameters: Iterable[Tensor], *, weight_decay: float = 0.0) -> None:
        by_shape = defaultdict(list)
        for parameter in parameters:
            if parameter.requires_grad:
                by_shape[parameter.shape].append(parameter)
        self._groups = [_Group(members) for members in by_shape.values()]
        self._weight_decay = weight_decay
        self._steps = torch.tensor(0)  # on the CPU, whatever the device
        self._usual = self._groups[0].members[0].new_zeros(())

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Update the weights from their gradients, and clear those."""
        steps = int(self._steps.add_(1))
        gradients = [group.take_gradients() for group in self._groups]
        lengths = [torch.stack(torch._foreach_norm(some)) for some in gradients]
        length = torch.cat(lengths).norm()
        typical_length = self._usual.where(self._usual > 0, length)
        allowed = torch.minimum(length, CLIP * typical_length)
        self._usual.copy_(typical_length.lerp(allowed, 0.05))
        shrink = (allowed / length).nan_to_num(1.0)

        size = rate * (1 - BETAS[1] ** steps) ** 0.5 / (1 - BETAS[0] ** steps)
        early = steps <= REFRESH_EVERY
        for group, some, group_lengths in zip(self._groups, gradients, lengths, strict=True):
            if early or steps % OBSERVE_EVERY == 0:
                group.observe(some, shrink, steps // OBSERVE_EVERY)
            if steps % REFRESH_EVERY == 0 or (early and steps.bit_count() == 1):
                group.refresh()
            if self._weight_decay and group.members[0].ndim > 1:
                torch._foreach_mul_(group.members, 1 - rate * self._weight_decay)
            group.move(some, group_lengths, shrink, size)

    def state(self) -> dict[str, Tensor]:
        """Return the state's tensors themselves: writing to them changes the optimiser."""
        tensors = {"steps": self._steps, "usual": self._usual}
        for index, group in enumerate(self._groups):
            tensors |= {f"{index}.{name}": tensor for name, tensor in group.state.items()}
        return tensors


class _Group:
    """Weights of one shape, as (members, stack, rows, columns)."""

    def __init__(self, members: list[Tensor]) -> None:
        self.members, first = members, members[0]
        self.shape = (len(members), -1, *(1, 1, *first.shape)[-2:])
        zeros = first.new_zeros(len(members), *first.shape).view(self.shape)
        self.state = {"mean": zeros, "square": zeros.clone(), "level": zeros.new_zeros(len(zeros))}
        self.axes = [a for a in (2, 3) if first.ndim > 1 and 1 < zeros.shape[a] <= MAX_ROTATED]
        for axis in self.axes:
            identity = torch.eye(zeros.shape[axis]).to(zeros).repeat(len(members), 1, 1)
            self.state |= {f"rotation{axis}": identity, f"covariance{axis}": 0 * identity}
        large = first.numel() >= COMPILED_FROM
        self.compiled = large and 3 in self.axes and all(map(compiled.applies, members))

    def take_gradients(self) -> list[Tensor]:
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in self.members]
        for member in self.members:
            member.grad = None
        return gradients

    def observe(self, gradients: list[Tensor], shrink: Tensor, turn: int) -> None:
        if not self.axes:
            return
        stacks = [gradient.reshape(self.shape[1:]) for gradient in gradients]
        # A tall stack shows its covariance in a part of it, so the parts take turns.
        parts = 1 + 2 * (stacks[0].numel() // 2**17)
        G = (
            torch.stack([stack[turn % min(parts, len(stack)) :: parts] for stack in stacks])
            * shrink
        )
        for axis in self.axes:
            vectors = G.movedim(axis, -1).flatten(1, 2)
            self.state[f"covariance{axis}"].lerp_(
                vectors.mT @ vectors, 1 - BETAS[1] ** OBSERVE_EVERY
            )

    def refresh(self) -> None:
        """Turn to the present eigenvectors, carrying Adam's averages along."""
        for axis in self.axes:
            covariance = self.state[f"covariance{axis}"].double().nan_to_num(0, 0, 0)
            old = self.state[f"rotation{axis}"]
            new = torch.linalg.eigh(covariance).eigenvectors.to(old)
            change = old.mT @ new
            self.state["mean"] = _rotate(self.state["mean"], change, axis)
            self.state["square"] = _rotate(self.state["square"], change.square(), axis)
            old.copy_(new)

    def move(self, gradients: list[Tensor], lengths: Tensor, shrink: Tensor, size: float) -> None:
        mean, square, level = (self.state[name] for name in ("mean", "square", "level"))
        level.lerp_((shrink * lengths).square() / self.members[0].numel(), 1 - BETAS[1])
        floors = (FLOOR * level).clamp(min=1e-35)
        if self.compiled:
            L, R = self.state.get("rotation2"), self.state["rotation3"]
            for i, (weight, gradient) in enumerate(zip(self.members, gradients, strict=True)):
                numbers = weight.new_tensor([*BETAS, float(shrink), float(floors[i]), size])
                left = None if L is None else L[i]
                compiled.rotated_adam(weight, gradient, mean[i], square[i], left, R[i], numbers)
            return
        G = torch.stack(gradients).reshape(self.shape).mul_(shrink)
        for axis in self.axes:
            G = _rotate(G, self.state[f"rotation{axis}"], axis)
        mean.lerp_(G, 1 - BETAS[0])
        square.mul_(BETAS[1]).addcmul_(G, G, value=1 - BETAS[1])
        direction = torch.add(square, floors.view(-1, 1, 1, 1), out=G).rsqrt_().mul_(mean)
        for axis in self.axes:
            direction = _rotate(direction, self.state[f"rotation{axis}"].mT, axis)
        directions = direction.view(len(self.members), *self.members[0].shape)
        torch._foreach_add_(self.members, directions.unbind(), alpha=-size)


def _rotate(stack: Tensor, rotation: Tensor, axis: int) -> Tensor:
    if axis == 3:
        return (stack.flatten(1, 2) @ rotation).view(stack.shape)
    return (rotation.mT.unsqueeze(1) @ stack).contiguous()
