"""Fields from the parameters alone, on any mesh of the shape, or on its surface."""

import numpy as np
import pytest
import pyvista as pv
import torch
from numpy.testing import assert_allclose
from scipy.spatial import Delaunay

import oplearn
from oplearn import Dataset, OplearnError, OplearnWarning, Points
from oplearn.data.dataset import from_fields
from oplearn.data.skins import Surface, departure, enclosed, is_closed, skin_of, topology
from oplearn.fitting.combining import blended
from oplearn.io.mesh import connectivity
from oplearn.operators.morph import registration_of
from oplearn.operators.scattered import interpolate
from oplearn.surrogate.surrogate import engine_of
from oplearn.workflows.explorer import Explorer

DESIGN = {"radius": 0.3, "place": 0.1, "load": 1.5}


def outline(radius, place, count=24):
    """The corners of a plate of 3 × 2, and points around its hole."""
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    hole = [place, 0] + radius * np.column_stack([np.cos(angles), np.sin(angles)])
    return np.array([[-1.5, -1], [1.5, -1], [1.5, 1], [-1.5, 1]]), hole


def mesh(radius, place, across=11):
    grid = np.meshgrid(np.linspace(-1.5, 1.5, across + 5), np.linspace(-1, 1, across))
    points = np.stack(grid, -1).reshape(-1, 2)
    if radius:
        far = np.linalg.norm(points - [place, 0], axis=1) > 1.3 * radius + 0.05
        rings = [outline(size * radius, place, 2 * across + 2)[1] for size in (1, 1.25)]
        points = np.vstack([points[far], *rings])
    cells = Delaunay(points).simplices
    return points, cells[np.linalg.norm(points[cells].mean(1) - [place, 0], axis=1) >= radius]


def exact(points, radius, place, load):
    """It is largest at the top and the bottom of the hole, with 3 × load."""
    x, y = (points - [place, 0]).T
    return load * (1 + 2 * (radius * y / (x * x + y * y)) ** 2)


def plates(count, seed=0, *, solid=False):
    random = np.random.default_rng(seed)
    designs = random.uniform([0.2, -0.3, 1], [0.4, 0.3, 2], (count, 3))
    meshes = [mesh(r, x, random.integers(9, 14)) for r, x, _ in designs]
    meshes[-1] = mesh(0, 0) if solid else meshes[-1]
    u = [exact(points, *design) for (points, _), design in zip(meshes, designs, strict=True)]
    points, cells = map(list, zip(*meshes, strict=True))
    inputs = dict(zip(DESIGN, designs.T, strict=True))
    return Dataset(inputs, {"u": u}, domain=Points(points, cells=cells))


def surface(radius, place):
    """As a CAD export has it: with long edges, and few nodes."""
    corners, hole = outline(radius, place, 40)
    loops = [np.arange(4), 4 + np.arange(40)]
    lines = np.vstack([np.column_stack([loop, np.roll(loop, 1)]) for loop in loops])
    return {"points": np.vstack([corners, hole]), "cells": lines}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path, quantities = tmp_path_factory.mktemp("morph") / "m.safetensors", {"total": "integral(u)"}
    options = {"recipe": {"steps": 20}, "quantities": quantities, "quiet": True}
    oplearn.fit(plates(24), network="morph", **options).save(path)
    return oplearn.Surrogate.load(path)


def test_new_meshes(model):
    assert model.evaluate(plates(5, 1)).relative_l2["u"] < 0.015


def test_the_parameters_alone_give_the_shape_too(model):
    found = model.predict(DESIGN)
    points = found["points"][0]
    assert_allclose(found["u"][0], exact(points, **DESIGN), rtol=0.04)
    area = Dataset({}, {"u": found["u"]}, domain=Points(found["points"], cells=found["cells"]))
    assert area.inputs["weights"][0].sum() == pytest.approx(6 - np.pi * 0.3**2, rel=0.003)
    assert np.linalg.norm(points - [0.1, 0], axis=1).min() == pytest.approx(0.3, rel=0.03)


def test_a_surface_gives_the_fields_on_it_and_inside(model):
    given = DESIGN | surface(0.3, 0.1)
    found = model.predict(given, strict=True)
    assert_allclose(found["u"][0], exact(given["points"], **DESIGN), rtol=0.04)
    assert found["total"] == pytest.approx(model.predict(DESIGN)["total"])
    inside = model.predict(given, at=[[0.1, 0.6], [0.1, 0.0]])["u"][0]
    assert inside[0] == pytest.approx(1.5 * 1.5, rel=0.04)
    assert np.isnan(inside[1])


def test_a_mesh_of_another_design_is_flagged_or_refused(model):
    with pytest.warns(OplearnWarning, match="from the shape that its parameters give"):
        model.predict(DESIGN | surface(0.322, 0.1))
    with pytest.raises(OplearnError, match="from the shape that its parameters give"):
        model.predict(DESIGN | surface(0.3, -0.2))
    given = surface(0.3, 0.1)
    with pytest.raises(OplearnError, match="Is it whole"):
        model.predict(DESIGN | given | {"cells": given["cells"][1:]})


def test_a_blend_with_a_network_needs_a_mesh_and_checks_its_shape(model):
    data = plates(12)
    network = engine_of(oplearn.fit(data, network="transformer", epochs=1, quiet=True))
    parts = [(network, {"u": 0.5}), (engine_of(model), {"u": 0.5})]
    blend = oplearn.Surrogate(blended(parts, data))
    points, cells = mesh(0.3, -0.2)
    with pytest.raises(OplearnError, match="from the shape that its parameters give"):
        blend.predict(DESIGN | {"points": points, "cells": cells})
    with pytest.raises(OplearnError, match="needs points"):
        blend.predict(DESIGN)


def test_the_module_has_slopes_at_fixed_points(model):
    radius = torch.tensor([0.3], dtype=torch.float64, requires_grad=True)
    points, cells = mesh(0.3, 0.1)
    u = model.module()(DESIGN | {"radius": radius, "points": points, "cells": cells})["u"]
    u.sum().backward()
    slope = (exact(points, **DESIGN) - 1.5).sum() * 2 / 0.3
    assert radius.grad.item() == pytest.approx(slope, rel=0.15)


def test_designs_are_explored_without_a_mesher(model):
    known = {"place": 0.1, "load": 1.5}
    best = oplearn.minimize(model, "mean(u)", over={"radius": (0.25, 0.35)}, known=known, starts=1)
    assert best.inputs["radius"] == pytest.approx(0.25, abs=1e-3)
    assert oplearn.sensitivity(model, "max(u)", samples=32, quiet=True).total["load"] > 0.8
    view = Explorer(model, None).predict(0, [0.3, 0.1, 1.5])
    assert view.outputs["u"].values.max() == pytest.approx(4.5, rel=0.04)


def test_solver_runs_give_the_explorer_its_designs(model, tmp_path):
    runs = plates(3, seed=1)
    oplearn.save(runs, tmp_path / "runs.h5")
    explorer = Explorer(model, tmp_path / "runs.h5")
    assert explorer.values(2) == [runs.inputs[name][2] for name in DESIGN]
    found = explorer.predict(2, list(DESIGN.values())).outputs["u"].values
    assert found.max() == pytest.approx(4.5, rel=0.04)


def test_the_command_takes_a_table(model, run, tmp_path):
    model.save("m.safetensors")
    (tmp_path / "new.csv").write_text("run,radius,place,load\nfirst,0.3,0.1,1.5\n")
    assert not run("predict", "m.safetensors", "new.csv", "--out", "u.vtu")[0]
    found = pv.read(next(tmp_path.glob("u*.vtu")))
    assert_allclose(found["u"], exact(found.points[:, :2], **DESIGN), rtol=0.04)
    assert not run("predict", "m.safetensors", "new.csv", "--out", "out.csv")[0]
    assert '"total"' in (tmp_path / "out.csv").read_text()


def test_the_command_takes_a_surface_with_its_parameters(model, run):
    model.save("m.safetensors")
    given = surface(0.3, 0.1)
    lines = np.insert(given["cells"], 0, 2, 1)
    pv.PolyData(np.pad(given["points"], [(0, 0), (0, 1)]), lines=lines).save("new.vtp")
    design = "radius=0.3,place=0.1,load=1.5"
    assert not run("predict", "m.safetensors", "new.vtp", "--constants", design, "--out", "u.vtp")[
        0
    ]
    assert_allclose(pv.read("u.vtp")["u"], exact(given["points"], **DESIGN), rtol=0.04)


def test_a_start_keeps_its_quantities(model):
    with pytest.raises(OplearnError, match="keeps its own quantities"):
        oplearn.fit(plates(8), start=model, quantities={"total": "max(u)"})


def test_what_it_cannot_do_is_refused(model, tmp_path):
    with pytest.raises(OplearnError, match="one topology"):
        oplearn.fit(plates(12, solid=True), network="morph", quiet=True)
    with pytest.raises(OplearnError, match="ONNX cannot"):
        oplearn.export(model, tmp_path / "m.onnx")


def test_a_surface_tells_the_parameters_of_its_shape(model, run):
    given = surface(0.33, -0.12)
    found = model.predict({"load": 1.5} | given, strict=True)
    assert (found["radius"][0], found["place"][0]) == pytest.approx((0.33, -0.12), abs=0.006)
    assert_allclose(found["u"][0], exact(given["points"], 0.33, -0.12, 1.5), rtol=0.04)
    shifted = model.predict({"load": 1.5} | given | {"points": given["points"] + [0.01, 0]})
    assert shifted["place"] == pytest.approx(found["place"], abs=0.002)
    with pytest.raises(OplearnError, match="no field 'load'"):
        model.predict({"radius": 0.33, "place": -0.12} | given)
    oval = given["points"] * np.where(np.arange(44)[:, None] < 4, 1, [1, 0.6])
    with pytest.raises(OplearnError, match="from the shape"):
        model.predict({"load": 1.5} | given | {"points": oval})

    model.save("m.safetensors")
    lines = np.insert(given["cells"], 0, 2, 1)
    pv.PolyData(np.pad(given["points"], [(0, 0), (0, 1)]), lines=lines).save("new.vtp")
    words = "predict", "m.safetensors", "new.vtp", "--constants", "load=1.5", "--out", "u.vtp"
    assert not run(*words)[0]
    assert_allclose(pv.read("u.vtp")["u"], found["u"][0], rtol=1e-3)


def by_load_alone(data):
    given = {name: data.inputs[name] for name in ("load", "points", "weights")}
    return from_fields(given | data.outputs, data.fields, given, data)


@pytest.fixture(scope="module")
def of_shapes(tmp_path_factory):
    path = tmp_path_factory.mktemp("morph") / "m.safetensors"
    options = {"recipe": {"steps": 20}, "quantities": {"total": "integral(u)"}, "quiet": True}
    oplearn.fit(by_load_alone(plates(24)), network="morph", **options).save(path)
    return oplearn.Surrogate.load(path)


def test_without_its_parameters_the_shape_is_measured(of_shapes):
    stated = of_shapes.record["relative_l2"]["validation"]["u"]
    assert of_shapes.evaluate(by_load_alone(plates(5, 1))).relative_l2["u"] < min(0.02, 2 * stated)
    given = surface(0.3, 0.1)
    found = of_shapes.predict({"load": 1.5} | given, strict=True)
    assert_allclose(found["u"][0], exact(given["points"], **DESIGN), rtol=0.05)
    inside = of_shapes.predict({"load": 1.5} | given, at=[[0.1, 0.6], [0.1, 0.0]])["u"][0]
    assert inside[0] == pytest.approx(1.5 * 1.5, rel=0.05)
    assert np.isnan(inside[1])
    with pytest.raises(OplearnError, match="is open"):
        of_shapes.predict({"load": 1.5} | given | {"cells": given["cells"][1:]})
    with pytest.raises(OplearnError, match="could be morphed"):
        of_shapes.predict({"load": 1.5} | given | {"cells": given["cells"][:4]})


def test_a_measured_shape_has_slopes_in_its_points(of_shapes):
    points, cells = mesh(0.3, 0.1)
    ring = np.linalg.norm(points - [0.1, 0], axis=1, keepdims=True) < 0.38
    module, far = of_shapes.module(), np.linalg.norm(points - [0.1, 0], axis=1) > 0.5

    def total(growth):
        moved = torch.tensor(points) + growth * torch.tensor(ring * (points - [0.1, 0]))
        return module({"load": 1.5, "points": moved, "cells": cells})["u"][0, far].sum()

    total(growth := torch.zeros((), dtype=torch.float64, requires_grad=True)).backward()
    assert growth.grad.item() == pytest.approx((total(1e-7) - total(-1e-7)).item() / 2e-7, rel=0.05)
    assert growth.grad.item() == pytest.approx(
        2 * (exact(points[far], **DESIGN) - 1.5).sum(), rel=0.25
    )


def test_a_network_fills_a_surface_whichever_way_it_turns():
    data = plates(24)
    options = {"network": "transformer", "epochs": 4, "quantities": {"area": "integral(u / u)"}}
    model, given = oplearn.fit(data, quiet=True, **options), surface(0.3, 0.1)
    points, cells = mesh(0.3, 0.1, 41)
    solid = model.predict(DESIGN | {"points": points, "cells": cells})["u"][0]
    mixed = np.where(np.arange(44)[:, None] % 3, given["cells"], given["cells"][:, ::-1])
    for lines in (given["cells"], mixed):
        found = model.predict(DESIGN | given | {"cells": lines}, at=points)
        assert_allclose(found["u"][0], solid, rtol=0.01)
    with pytest.raises(OplearnError, match="needs a solid mesh"):
        model.module()(DESIGN | given)


def test_auto_goes_on_without_a_morph_that_fails():
    record = oplearn.fit(plates(12, solid=True), epochs=2, quiet=True).record
    assert any("one topology" in note for note in record["notes"])


@pytest.mark.parametrize("dimensions", [2, 3])
def test_linear_fields_are_interpolated_exactly(dimensions):
    random = torch.Generator().manual_seed(dimensions)
    nodes, at, A = (torch.rand(n, dimensions, generator=random).double() for n in (99, 20, 2))
    assert_allclose(interpolate(nodes, nodes @ A.T + 3, at), at @ A.T + 3, rtol=1e-6)
    assert_allclose(interpolate(nodes, nodes.sin(), nodes), nodes.sin(), atol=1e-6)


def test_the_skin_of_bricks_with_a_hole():
    grid = pv.ImageData(dimensions=(4, 4, 3)).cast_to_unstructured_grid().remove_cells([4, 13])
    cells = {"hexahedron": connectivity(grid)[0].reshape(-1, 8)[:, [0, 1, 3, 2, 4, 5, 7, 6]]}
    points = np.asarray(grid.points, float)
    faces = skin_of(points, cells)
    assert topology(points, faces) == (1, 0)  # a torus
    assert np.linalg.det(points[faces]).sum() / 6 == pytest.approx(16)


def test_a_sphere_is_morphed_onto_an_egg():
    sphere, other = pv.Icosphere(nsub=3), pv.Sphere(radius=1).triangulate()
    egg = other.points * (1 + 0.25 * other.points[:, :1]) * [2, 1, 1] + 7
    target = np.asarray(egg, float), other.regular_faces
    reference, faces = torch.tensor(sphere.points).double(), sphere.regular_faces
    register = registration_of(reference, {"triangle": faces})
    nodes = register([Surface.of(torch.tensor(target[0]), target[1], 1536)])(reference).numpy()
    assert departure(Surface.of(*target), Surface.of(nodes, faces)) < 0.004
    stretched = Surface.of(sphere.points * [2, 1, 1] + 7, faces)
    assert departure(Surface.of(*target), stretched) > 0.05


@pytest.mark.parametrize("seed", range(3))
def test_loose_triangles_around_a_cavity_are_turned_outward(seed):
    boxes = [pv.Box([-size, size] * 3, level=1, quads=False) for size in (2, 1)]
    corners = np.vstack([box.points[box.regular_faces] for box in boxes]).astype(float)
    over = np.random.default_rng(seed).random(len(corners)) < 0.5
    corners[over] = corners[over, ::-1]
    points, cells = corners.reshape(-1, 3), np.arange(3 * len(corners)).reshape(-1, 3)
    assert enclosed(points, skin_of(points, {"triangle": cells})) == pytest.approx(64 - 8)
    assert is_closed(points, cells)
    assert not is_closed(points, cells[1:])
