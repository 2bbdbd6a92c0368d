"""What is still unknown at some designs, as Gaussian processes, and which runs would tell most."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from oplearn.data.dataset import Dataset, blocks
from oplearn.nn.gp import GP
from oplearn.operators.blend import Member
from oplearn.surrogate.engine import Engine, members_of

_REFERENCES = 512  # designs over which the variance is averaged
_VALUES = 2**26  # in the matrices of all processes together
_MOST_PROCESSES = 8
_LEAST_NOISE = 1e-12  # of the mean variance: below it, rounding takes over


@dataclass(frozen=True)
class Process:
    """A Gaussian process, with the features of the runs that it knows and of the designs.

    Attributes:
        noise: The variance of its noise, as a share of the mean variance.
        weight: What its variance counts for beside that of other processes.
    """

    covariance: Callable[[Tensor, Tensor], Tensor]
    runs: Tensor
    designs: Tensor
    noise: float = 1e-6
    weight: float = 1.0


def distance_process(runs: Tensor, designs: Tensor, count: int) -> Process:
    """Return a process that knows only distances, for features that each span about 0 to 1.

    Its length is about the gap between runs, once there are `count` more.
    """
    dimensions = designs.shape[1]
    length = dimensions**0.5 * (len(runs) + count) ** (-1 / dimensions)

    def matern(x: Tensor, y: Tensor) -> Tensor:
        r = 3**0.5 * torch.cdist(x, y) / length
        return (1 + r) * torch.exp(-r)

    return Process(matern, runs, designs)


def fitted_processes(engine: Engine, designs: Iterable[Dataset]) -> dict[str, list[Process]]:
    """Return by output the processes of a model's `gp`, weighted by their part in its variance."""
    # A `morph` of shapes needs the cells, which these designs do not pass on.
    members = [member for member in members_of(engine) if not member.operator.needs_faces]
    pairs = [(m, gp) for m in members for gp in m.operator.modules() if isinstance(gp, GP)]
    parts: list[list[Tensor]] = [[] for _ in pairs]
    for data in designs if pairs else ():
        for (member, gp), features in zip(pairs, parts, strict=True):
            features += _features(
                Engine(member.operator, member.scalings, device=engine.device), gp, data
            )
    processes: dict[str, list[Process]] = {}
    for (member, gp), features in zip(pairs, parts, strict=True):
        for name, process in _processes(member, gp, torch.cat(features)):
            processes.setdefault(name, []).append(process)
    return processes


def most_informative(processes: list[Process], count: int) -> list[int]:
    """Return the rows of the `count` designs that lower the mean variance most.

    Each is chosen given those before it.

    The variance of a Gaussian process depends on where its runs are, and not on their results.
    """
    size = len(processes[0].designs)
    references = torch.randperm(size, generator=torch.Generator().manual_seed(0))[:_REFERENCES]
    each = size * (max(len(one.runs) for one in processes) + count + len(references))
    if len(processes) > (most := min(_MOST_PROCESSES, max(2, _VALUES // each))):
        processes = sorted(
            processes, key=lambda one: -_Posterior(one, references[:0], references).left
        )
        processes = processes[:most]
    posteriors = [_Posterior(one, references, torch.arange(size)) for one in processes]
    chosen: list[int] = []
    for _ in range(count):
        gains = torch.stack([posterior.gains() for posterior in posteriors]).sum(0)
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        for posterior in posteriors:
            posterior.add(chosen[-1])
    return chosen


class _Posterior:
    """The covariances of a process at some rows of its designs, given its runs and those added."""

    def __init__(self, process: Process, references: Tensor, rows: Tensor) -> None:
        self._process, self._references = process, references
        covariance, runs = process.covariance, process.runs
        self._x = x = process.designs[rows]
        prior = torch.cat([covariance(some, some).diagonal() for some in x.split(256)])
        among = covariance(runs, runs)
        scale = float((among.diagonal() if len(runs) else prior).mean())
        self._noise = max(process.noise, _LEAST_NOISE) * scale
        # Unlike Cholesky's factor, eigenvalues survive a matrix that rounding has made indefinite.
        values, vectors = torch.linalg.eigh(among)
        whitening = (vectors / (values.clamp(min=0) + self._noise).sqrt()).T
        self._factor = torch.cat([whitening @ covariance(runs, some) for some in x.split(1024)], 1)
        self._variance = prior - self._factor.square().sum(0)
        self._cross = self._with(references)

    @property
    def left(self) -> float:
        """Return the mean variance that is left, times the process's weight."""
        return self._process.weight * float(self._variance.clamp(min=0).mean())

    def gains(self) -> Tensor:
        """Return by how much a run at each design would lower the mean variance."""
        lowered = self._cross.square().mean(0) / (self._variance.clamp(min=0) + self._noise)
        return self._process.weight * lowered

    def add(self, row: int) -> None:
        new = self._with(torch.tensor([row]))[0]
        new = new / (self._variance[row].clamp(min=0) + self._noise).sqrt()
        self._factor = torch.cat([self._factor, new[None]])
        self._variance -= new.square()
        self._cross -= torch.outer(new[self._references], new)

    def _with(self, rows: Tensor) -> Tensor:
        """Return the covariances between these designs and all."""
        prior = self._process.covariance(self._x[rows], self._x)
        return prior - self._factor[:, rows].T @ self._factor


def _features(engine: Engine, gp: GP, data: Dataset) -> list[Tensor]:
    """Return what the processes of `gp` see of these samples, after all scaling and adapting."""
    features: list[Tensor] = []
    with gp.register_forward_pre_hook(lambda _, given: features.append(gp.features(*given))):
        for batch in blocks(data, min(1024, engine.batch_size(data))):
            given = {name: batch[name] for name in engine.schema.inputs}
            engine.run(given, engine.schema.output_shapes, quick=True)
    return features


def _processes(member: Member, gp: GP, designs: Tensor) -> Iterator[tuple[str, Process]]:
    centres = gp.centres.detach()
    # The further outputs of a `morph` are its nodes.
    for (name, field), output in zip(
        member.operator.schema.outputs.items(), gp.outputs, strict=False
    ):
        for process in output.processes if member.shares.get(name) else ():
            # The most likely amplitude is yᵀ K⁻¹ y / n, where y = K weights.
            among, weights = process.covariance(centres, centres), process.weights
            noise = float(process.noise)
            fit = (weights * (among @ weights + noise * among.diagonal().mean() * weights)).sum()
            weight = member.shares[name] ** 2 * abs(float(fit)) / len(centres) / field.size
            yield name, Process(process.covariance, centres, designs, noise, weight)
