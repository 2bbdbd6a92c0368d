"""Benchmark equations, each a law for random inputs and a solver."""

from dataclasses import fields
from typing import Any

from oplearn.base.errors import lookup
from oplearn.problems.allen_cahn import AllenCahn
from oplearn.problems.antiderivative import Antiderivative
from oplearn.problems.burgers import Burgers, BurgersTrajectories
from oplearn.problems.darcy import Darcy
from oplearn.problems.diffusion_reaction import DiffusionReaction
from oplearn.problems.navier_stokes import NavierStokes
from oplearn.problems.poisson import Poisson
from oplearn.problems.poisson_shapes import PoissonShapes
from oplearn.problems.problem import Problem
from oplearn.problems.transport import DiscontinuousTransport, SmoothTransport
from oplearn.problems.vorticity import Vorticity
from oplearn.problems.wave import Wave

__all__ = ["Problem", "get", "names"]

_EQUATIONS: tuple[type[Problem], ...] = (
    Darcy,
    Poisson,
    Wave,
    SmoothTransport,
    DiscontinuousTransport,
    AllenCahn,
    NavierStokes,
    Antiderivative,
    DiffusionReaction,
    Burgers,
    BurgersTrajectories,
    Vorticity,
    PoissonShapes,
)
_BY_NAME = {equation.name: equation for equation in _EQUATIONS}


def names() -> list[str]:
    """Return the names of the problems that `get` knows."""
    return list(_BY_NAME)


def get(name: str, **constants: Any) -> Problem:
    """Return a problem by name, perhaps with other physical constants: `get("wave", speed=0.2)`."""
    equation = lookup("problem", name, _BY_NAME)
    known = {constant.name: constant for constant in fields(equation)}
    for given in constants:
        lookup("constant", given, known, f"the problem {name!r}")
    return equation(**constants)
