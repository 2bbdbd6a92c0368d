"""Integrals, normals and invariants against exact ones."""

import numpy as np
import pytest
import pyvista as pv
from numpy.testing import assert_allclose
from scipy.spatial import ConvexHull, Delaunay
from scipy.spatial.transform import Rotation

import oplearn
from oplearn import Dataset, OplearnError, Points
from oplearn.data.curvature import features_of
from oplearn.operators.quantities import with_quantities


def value(data, formula):
    return with_quantities(data, {"q": formula}).outputs["q"][0]


def quadratic(points, cells, onto=lambda x: x):
    """The simplices with a node on each edge, in VTK's order."""
    pairs = [(0, 1), (1, 2), (2, 0), (0, 3), (1, 3), (2, 3)][: 3 if cells.shape[1] == 3 else 6]
    edges, numbers = np.unique(np.sort(cells[:, pairs]).reshape(-1, 2), axis=0, return_inverse=True)
    middles = len(points) + numbers.reshape(len(cells), -1)
    return np.vstack([points, onto(points[edges].mean(1))]), np.hstack([cells, middles])


def ball(order):
    """A unit ball with its skin, whose faces turn either way."""
    skin = np.asarray(pv.Icosphere(nsub=2).points, float)
    faces = ConvexHull(skin).simplices
    points, tetrahedra = np.vstack([skin, [0, 0, 0]]), np.c_[faces, np.full(len(faces), len(skin))]
    if order == 1:
        part = Points(skin, cells=faces)
        return skin, Points(points, cells={"tetra": tetrahedra}, parts={"skin": part})

    def onto(x):
        radii = np.linalg.norm(x, axis=1, keepdims=True)
        return np.where(radii > 0.9, x / radii, x)

    skin, faces = quadratic(skin, faces, onto)
    points, tetrahedra = quadratic(points, tetrahedra, onto)
    part = Points(skin, cells={"triangle6": faces})
    return skin, Points(points, cells={"tetra10": tetrahedra}, parts={"skin": part})


@pytest.mark.parametrize(("order", "tolerance"), [(1, 0.04), (2, 0.01)])
def test_a_sphere(order, tolerance):
    skin, mesh = ball(order)
    data = Dataset({}, {"skin/z": skin[None, :, 2]}, domain=mesh)
    assert value(data, "integral(skin/z * 0 + 1)") == pytest.approx(4 * np.pi, rel=tolerance)
    buoyancy = value(data, "integral(skin/z * skin/normal[2])")
    assert buoyancy == pytest.approx(4 * np.pi / 3, rel=tolerance)
    assert value(data, "integral(skin/normal)[0]") == pytest.approx(0, abs=1e-12)
    assert_allclose(data.inputs["skin/normal"][0], skin, atol=0.04)
    assert value(data, "argmax(skin/z)[2]") == pytest.approx(1)


@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize("seed", range(3))
def test_the_divergence_theorem_holds_for_linear_fields(dimensions, seed):
    random = np.random.default_rng(seed)
    points, A = random.normal(size=(40, dimensions)), random.normal(size=(dimensions, dimensions))
    hull = ConvexHull(points)
    used, faces = np.unique(hull.simplices, return_inverse=True)
    cells = {"triangle" if dimensions == 2 else "tetra": Delaunay(points).simplices}
    wall = Points(points[used], cells=faces.reshape(hull.simplices.shape))
    outputs = {"div": np.full((1, 40), np.trace(A)), "wall/v": (points[used] @ A + 5)[None]}
    data = Dataset({}, outputs, domain=Points(points, cells=cells, parts={"wall": wall}))
    assert value(data, "integral(div)") == pytest.approx(np.trace(A) * hull.volume)
    flux = value(data, "sum(integral(wall/v * wall/normal))")
    assert flux == pytest.approx(np.trace(A) * hull.volume)


def test_an_integral_over_a_grid():
    x = np.linspace(0, 2, 21)
    data = Dataset({"a": [1.0]}, {"u": 3 * x[None]}, domain=oplearn.Grid(coordinates={"x": x}))
    assert value(data, "integral(u)") == pytest.approx(6)


def test_an_integral_over_bare_points_is_refused():
    points = np.random.default_rng(0).random((9, 2))
    with pytest.raises(OplearnError, match="needs the cells or the weights"):
        value(Dataset({}, {"u": points[None, :, 0]}, domain=Points(points)), "integral(u)")


@pytest.mark.parametrize("components", [6, 9])
@pytest.mark.parametrize("seed", range(3))
def test_invariants_do_not_depend_on_the_axes(components, seed):
    R = Rotation.random(5, random_state=seed).as_matrix()
    S = (R @ np.diag([-1.0, 7.0, 2.0]) @ R.mT).reshape(1, 5, 9)
    S = S if components == 9 else S[..., [0, 4, 8, 1, 5, 2]]
    mesh = Points(np.random.default_rng(0).random((5, 3)))
    data = Dataset({}, {"S": S}, domain=mesh, tensors=["S"])
    for extreme in ("min", "max"):
        assert value(data, f"{extreme}(mises(S))") == pytest.approx(7)
        found = [value(data, f"{extreme}(principal(S)[{k}])") for k in range(3)]
        assert found == pytest.approx([7, 2, -1])
    with pytest.raises(OplearnError, match="Declare it"):
        value(Dataset({}, {"S": S}, domain=mesh), "max(mises(S))")


def balls(radii, level):
    sphere = pv.Icosphere(nsub=level)
    points = np.multiply.outer(radii, np.asarray(sphere.points, float))
    domain = oplearn.Points(points, cells=sphere.regular_faces[:, ::-1])
    return oplearn.Dataset({"radius": radii}, {"p": points[..., 2]}, domain=domain)


def test_a_mesh_that_is_a_surface_has_outward_normals(tmp_path):
    """The buoyancy of a ball is its volume."""
    lift = {"lift": "integral(p * normal[2])"}
    data = balls(np.linspace(1, 2, 8), 3)
    oplearn.fit(data, network="gp", quantities=lift, quiet=True).save(tmp_path / "m.safetensors")
    model = oplearn.Surrogate.load(tmp_path / "m.safetensors")
    assert model.predict(balls(np.array([1.5]), 3))["lift"] == pytest.approx(4.5 * np.pi, rel=0.02)


def test_curvature_does_not_depend_on_the_triangles():
    found = []
    for shape in (
        pv.Icosphere(nsub=4),
        pv.Sphere(radius=3, theta_resolution=90, phi_resolution=45),
    ):
        features = features_of(np.asarray(shape.points, float), {"triangle": shape.regular_faces})
        found.append(features["curvature"].mean(0))
    # The patch of 32 samples among 16384 / 8ᵏ has the angle a. Its offsets are 2a/3 on average.
    angles = np.sqrt(4 * 32 / 16384 * 8.0 ** np.arange(3))
    assert found[0] == pytest.approx(0.75 * angles, rel=0.1)
    assert found[1] == pytest.approx(found[0], rel=0.05)
