"""SOAP (Vyas et al. 2024): Adam in the eigenbasis of each weight's gradient covariance."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import torch
from torch import Tensor

from oplearn.nn.compiled import rotated_adam as compiled
from oplearn.training.replay import Replayed

BETAS = (0.95, 0.99)
CLIP = 2.0  # a gradient longer than so many times the usual length is cut down to that
FLOOR = 1e-10  # of a weight's mean squared gradient. Mere rounding noise must not take full steps.
MAX_ROTATED = 256  # a longer axis keeps Adam's own coordinates
OBSERVE_EVERY = 4
REFRESH_EVERY = 32
COMPILED_FROM = 4096  # entries. Smaller weights are quicker all at once in PyTorch.


class Soap:
    """Each weight is taken as a stack of matrices G, which share two rotations L and R.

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
        # A graph reads what changes from step to step from tensors that stay in place.
        self._shrink, self._size, self._kept = (self._usual.clone() for _ in range(3))
        self._clip, self._move = Replayed(self._clipped), Replayed(self._moved)

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Update the weights from their gradients, and clear those."""
        steps = int(self._steps.add_(1))
        gradients = {}
        for weight in (weight for group in self._groups for weight in group.members):
            gradients[id(weight)] = torch.zeros_like(weight) if weight.grad is None else weight.grad
            weight.grad = None
        shrink = self._clip(gradients)

        early = steps <= REFRESH_EVERY
        for group in self._groups:
            if early or steps % OBSERVE_EVERY == 0:
                group.observe(group.among(gradients), shrink, steps // OBSERVE_EVERY)
            if steps % REFRESH_EVERY == 0 or (early and steps.bit_count() == 1):
                group.refresh()
        self._size.fill_(rate * (1 - BETAS[1] ** steps) ** 0.5 / (1 - BETAS[0] ** steps))
        self._kept.fill_(1 - rate * self._weight_decay)
        self._move(gradients)

    def _clipped(self, gradients: Mapping[int, Tensor]) -> Tensor:
        """Return the factor that cuts the gradient down to the allowed length."""
        lengths = torch.stack(torch._foreach_norm(list(gradients.values())))
        length = lengths.norm()
        usual = self._usual.where(self._usual > 0, length)
        allowed = torch.minimum(length, CLIP * usual)
        self._usual.copy_(usual.lerp(allowed, 0.05))
        self._shrink.copy_((allowed / length).nan_to_num(1.0))
        sizes = [len(group.members) for group in self._groups]
        for group, squares in zip(
            self._groups, (self._shrink * lengths).square().split(sizes), strict=True
        ):
            group.state["level"].lerp_(squares / group.members[0].numel(), 1 - BETAS[1])
        return self._shrink

    def _moved(self, gradients: Mapping[int, Tensor]) -> None:
        for group in self._groups:
            if self._weight_decay and group.members[0].ndim > 1:
                torch._foreach_mul_(group.members, self._kept)
            group.move(group.among(gradients), self._shrink, self._size)

    def state(self) -> dict[str, Tensor]:
        """The tensors themselves: writing to them changes the optimiser."""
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

    def among(self, gradients: Mapping[int, Tensor]) -> list[Tensor]:
        """Return the members' gradients, from those of all weights by their `id`."""
        return [gradients[id(member)] for member in self.members]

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
            self.state["mean"].copy_(_rotate(self.state["mean"], change, axis))
            self.state["square"].copy_(_rotate(self.state["square"], change.square(), axis))
            old.copy_(new)

    def move(self, gradients: list[Tensor], shrink: Tensor, size: Tensor) -> None:
        mean, square, level = (self.state[name] for name in ("mean", "square", "level"))
        floors = (FLOOR * level).clamp(min=1e-35)
        if self.compiled:
            L, R = self.state.get("rotation2"), self.state["rotation3"]
            for i, (weight, gradient) in enumerate(zip(self.members, gradients, strict=True)):
                numbers = weight.new_tensor([*BETAS, float(shrink), float(floors[i]), float(size)])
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
        directions = direction.mul_(size).view(len(self.members), *self.members[0].shape)
        torch._foreach_sub_(self.members, directions.unbind())


def _rotate(stack: Tensor, rotation: Tensor, axis: int) -> Tensor:
    if axis == 3:
        return (stack.flatten(1, 2) @ rotation).view(stack.shape)
    return (rotation.mT.unsqueeze(1) @ stack).contiguous()
