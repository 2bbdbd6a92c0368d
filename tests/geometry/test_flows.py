"""A flow with values on the centres of cells, from the parameters or from the body's surface."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oplearn
from oplearn import Dataset, OplearnError, Points


def circle(radius, count):
    angles = 2 * np.pi * (np.arange(count) + 0.5) / count
    return radius * np.column_stack([np.cos(angles), np.sin(angles)])


def exact(points, radius, speed):
    """The speed along x of the potential flow around a cylinder."""
    z = points @ [1, 1j]
    return speed * (1 - (radius / z) ** 2).real


def flows(count, seed=0):
    random = np.random.default_rng(seed)
    radii, speeds = random.uniform([0.4, 1], [0.7, 2], (count, 2)).T
    clouds, sizes, walls = [], [], []
    for radius in radii:
        across = random.integers(22, 28)
        line = (np.arange(across) + 0.5) * 4 / across - 2
        points = np.stack(np.meshgrid(line, line), -1).reshape(-1, 2)
        clouds.append(points[np.linalg.norm(points, axis=1) > radius])
        sizes.append(np.full(len(clouds[-1]), (4 / across) ** 2))
        walls.append(circle(radius, 2 * across))
    normals = [-x / r for x, r in zip(walls, radii, strict=True)]
    lengths = [np.full(len(x), 2 * np.pi * r / len(x)) for x, r in zip(walls, radii, strict=True)]
    wall = Points(walls, weights=lengths, normals=normals)
    outputs = {
        "u": list(map(exact, clouds, radii, speeds)),
        "wall/p": [s * (2 + n[:, 0]) for s, n in zip(speeds, normals, strict=True)],
    }
    domain = Points(clouds, weights=sizes, parts={"wall": wall})
    return Dataset({"radius": radii, "speed": speeds}, outputs, domain=domain)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("flow") / "m.safetensors"
    oplearn.fit(flows(16), network="morph", recipe={"steps": 20}, quiet=True).save(path)
    return oplearn.Surrogate.load(path)


def test_new_meshes(model):
    assert max(model.evaluate(flows(4, 1)).relative_l2.values()) < 0.01
    model.predict(flows(4, 1), strict=True)


def test_the_parameters_alone_give_the_wall_with_its_sizes_and_normals(model):
    found = model.predict({"radius": 0.5, "speed": 1.5})
    truth = exact(found["points"][0], 0.5, 1.5)
    assert np.linalg.norm(found["u"][0] - truth) < 0.01 * np.linalg.norm(truth)
    force = found["wall/p"][0] * found["wall/normal"][0, :, 0] @ found["wall/weights"][0]
    assert force == pytest.approx(1.5 * np.pi * 0.5, rel=0.01)
    assert found["weights"].sum() == pytest.approx(16 - np.pi * 0.25, rel=0.02)


@pytest.mark.parametrize("turn", [1, -1])
def test_the_body_alone_gives_the_flow_at_any_points(model, turn):
    lines = np.column_stack([np.arange(90), np.roll(np.arange(90), turn)])
    body = {"speed": 1.5, "wall/points": circle(0.62, 90), "wall/cells": lines}
    places = np.array([[0, 0.8], [-1.1, 0.2], [0.1, 0.1]])
    for found in (model.predict(body, at=places), model.predict(body | {"points": places})):
        assert_allclose(found["u"][0, :2], exact(places[:2], 0.62, 1.5), rtol=0.02)
        assert np.isnan(found["u"][0, 2])
        assert_allclose(found["wall/p"][0], 1.5 * (2 - body["wall/points"][:, 0] / 0.62), rtol=0.02)
    with pytest.raises(OplearnError, match="part 'wall'"):
        model.predict(body | {"radius": 0.5})
