"""Samples along any axis, and the coordinates of labelled axes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from oplearn import OplearnError, OplearnWarning
from oplearn.io.formats import tiles
from oplearn.io.load import load
from oplearn.io.reading import axis_through
from oplearn.io.runs.gather import gather
from oplearn.io.runs.sample_axis import samples_first


@pytest.mark.parametrize(("axes", "at"), [("x y n", 2), ("x n y", 1)])
def test_samples_along_any_axis(write, suffix, random, monkeypatch, axes, at):
    monkeypatch.setattr(tiles, "SMALL_BYTES", 0)
    monkeypatch.setattr(tiles, "TILE_BYTES", 500)
    k, rate, loads = random(9, 6, 5), random(9), random(9, 7)
    arrays = {"k": np.moveaxis(k, 0, at), "rate": rate, "loads": loads.T, "x": 2.0 * np.arange(6)}
    path = write(f"a{suffix}", arrays)
    fields = gather(path, axes=axes).fields
    assert_array_equal(fields["k"].values[[7, 2], 1:4], k[[7, 2], 1:4])
    assert_array_equal(fields["rate"].values, rate)
    assert_array_equal(fields["loads"].values, loads)
    assert fields["k"].geometry_by_axis() == (axis_through("x", arrays["x"]), None)
    assert samples_first(axes) == "n x y"


def test_snapshot_matrices_in_parts_and_labels_by_field(write, random):
    u, p = random(8, 30), random(8, 3)
    write("part1.npz", {"u": u[:5].T, "p": p[:5]})
    write("part2.npz", {"u": u[5:].T, "p": p[5:]})
    fields = gather("part*.npz", axes={"u": "x n", "p": "n c"}).fields
    assert_array_equal(fields["u"].values, u)
    assert_array_equal(fields["p"].values, p)


def test_samples_that_seem_to_lie_last_get_a_warning(write, suffix, random):
    with pytest.warns(OplearnWarning, match=r"\(6, 6, 20\).*axes='x y n'"):
        load(write(f"a{suffix}", {"x": random(6, 6, 20), "y": random(6, 6, 20)}))
    with pytest.warns(OplearnWarning, match=r"\(6, 20\).*axes='x n'"):
        load(write(f"b{suffix}", {"u": random(6, 20), "rate": random(20)}), inputs="u", outputs=[])
    path = write(f"c{suffix}", {"u": random(6, 6, 20), "rate": random(6)})
    assert len(load(path, inputs="rate", outputs="u")) == 6


def test_labels_tell_equally_long_coordinates_apart(write, random):
    t, x, y = 0.1 * np.arange(8), np.linspace(0, 3, 8), np.linspace(0, 5, 8)
    path = write("a.npz", {"u": random(5, 8, 8, 8), "t": t, "x": x, "y": y})
    field = load(path, trajectories=True, axes="n t y x").fields["u"]
    assert_allclose([axis.extent for axis in field.axes[:2]], [3, 5])
    assert_array_equal(gather(path).fields["u"].times, [t] * 5)


def test_as_many_frames_as_nodes(write, random):
    arrays = {"u": random(5, 8, 8), "t": 0.1 * np.arange(8), "x": np.linspace(0, 3, 8)}
    with pytest.raises(OplearnError, match="t and x are equally long"):
        load(write("a.npz", arrays), trajectories=True)
    data = load("a.npz", trajectories=True, axes="n t x")
    assert_allclose([data.fields["u"].axes[0].extent, data.fields["u"].frames.step], [3, 0.1])
