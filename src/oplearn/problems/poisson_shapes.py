"""Poisson's equation on random shapes, each with a mesh of its own."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.spatial import Delaunay, KDTree

from oplearn.base.errors import OplearnError, optional
from oplearn.data.dataset import Dataset, cells_of
from oplearn.data.points import POINTS, Points
from oplearn.problems.checks import constant, finite
from oplearn.problems.problem import Problem
from oplearn.problems.series import Array

LOBES = np.arange(2, 6)
_OUTLINE = np.linspace(0, 2 * np.pi, 1024, endpoint=False)


@dataclass(frozen=True, kw_only=True)
class PoissonShapes(Problem):
    """The map f → u, where −Δu = f in a star-shaped domain and u = 0 on its boundary.

    The boundary is r(θ) = r0 exp(roughness · Σ (a_k cos kθ + b_k sin kθ) / k). The inputs also hold
    each point's distance from it. `resolution` is the number of mesh widths across the unit disc.
    """

    roughness: float = constant(0.3, finite)

    name = "poisson-shapes"
    resolution = 20
    _sizes = (3000, 100, 200)
    _costly = True

    def solve(self, inputs: Any) -> dict[str, Any]:
        """Solve for u on your own meshes.

        `inputs` is a `Dataset` with the field f, on `Points` whose cells are triangles.
        """
        meshed = isinstance(inputs, Dataset) and list(cells_of(inputs, 0)) == ["triangle"]
        if not meshed or "f" not in inputs.inputs or inputs.fields[POINTS].components != 2:
            raise OplearnError(
                "`solve` needs the meshes here: give Dataset({'f': f}, domain=Points(coordinates, "
                "cells=triangles)), in 2D."
            )
        meshes = zip(inputs.inputs[POINTS], inputs.inputs["f"], strict=True)
        return {
            "u": [
                self._solve((points, cells_of(inputs, row)["triangle"], f))
                for row, (points, f) in enumerate(meshes)
            ]
        }

    def _sample(self, random: Generator, nodes: int, shifted: bool) -> Any:
        size, lobes = random.uniform(0.8, 1.2), random.uniform(-1, 1, (2, len(LOBES))) / LOBES
        lobes *= self.roughness * (1.5 if shifted else 1)
        waves, phases = random.normal(0, 2, (2, 4)), random.uniform(0, 2 * np.pi, 4)

        def radius(angles: Array) -> Array:
            turns = np.multiply.outer(angles, LOBES)
            return size * np.exp(np.cos(turns) @ lobes[0] + np.sin(turns) @ lobes[1])

        points, triangles, distance = _mesh(radius, 2 / nodes, random)
        f = 1 + 0.5 * np.sin(points @ waves + phases).sum(1)
        fields = {"f": f, "distance": distance, "u": self._solve((points, triangles, f))}
        return points, triangles, fields

    def _solve(self, values: Any, /) -> Array:
        """Solve with linear elements, and with f interpolated by them."""
        points, triangles, f = values
        fem, forms = optional("skfem", "mesh"), optional("skfem.models.poisson", "mesh")
        mesh = fem.MeshTri(np.ascontiguousarray(points.T, float), np.ascontiguousarray(triangles.T))
        basis = fem.Basis(mesh, fem.ElementTriP1())
        load = forms.mass.assemble(basis) @ np.ravel(f)
        return fem.solve(*fem.condense(forms.laplace.assemble(basis), load, D=basis.get_dofs()))

    def _collect(self, drawn: Iterator[Any], samples: int, nodes: int, shifted: bool) -> Dataset:
        points, triangles, fields = zip(*drawn, strict=True)
        values = {name: [one[name].astype(np.float32) for one in fields] for name in fields[0]}
        domain = Points([one.astype(np.float32) for one in points], cells=triangles)
        u = values.pop("u")
        return Dataset(values, {"u": u}, domain=domain)


def _mesh(radius: Any, width: float, random: Generator) -> tuple[Array, Any, Array]:
    """Return the points and triangles of a shape, and each point's distance from its boundary.

    The points lie evenly along the boundary, and on a turned, shaken lattice.
    """
    outline = radius(_OUTLINE) * np.exp(1j * _OUTLINE)
    lengths = np.concatenate([[0], np.abs(np.roll(outline, -1) - outline).cumsum()])
    stations = np.linspace(0, lengths[-1], max(8, round(lengths[-1] / width)), endpoint=False)
    angles = np.interp(stations, lengths, np.append(_OUTLINE, 2 * np.pi))
    boundary = radius(angles) * np.exp(1j * angles)

    reach = np.arange(-(most := int(1.2 * np.abs(outline).max() / width) + 1), most + 1)
    lattice = (reach[:, None] + reach * np.exp(1j * np.pi / 3)).ravel()
    lattice += random.uniform(-0.15, 0.15, (len(lattice), 2)) @ [1, 1j]
    lattice *= width * np.exp(1j * random.uniform(0, np.pi / 3))
    lattice = lattice[np.abs(lattice) < radius(np.angle(lattice))]
    distance = KDTree(_columns(outline)).query(_columns(lattice))[0]
    clear = distance > 0.6 * width

    z = np.concatenate([boundary, lattice[clear]])
    triangles = Delaunay(_columns(z)).simplices
    # Delaunay also fills the bays of the boundary. There, in the order of the boundary, the corners
    # run clockwise.
    a, b, c = z[np.sort(triangles)].T
    outside = (triangles < len(boundary)).all(1) & (((b - a).conj() * (c - a)).imag <= 0)
    return _columns(z), triangles[~outside], np.append(np.zeros(len(boundary)), distance[clear])


def _columns(z: Array) -> Array:
    return np.stack([z.real, z.imag], 1)
