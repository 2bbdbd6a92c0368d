"""Meshes that do not fit into memory go to temporary files, and give the same results."""

import gc
import mmap

import numpy as np
import pytest
import pyvista as pv
from numpy.testing import assert_array_equal

import oplearn
from oplearn.data import spilling
from oplearn.data.dataset import cells_of


def is_on_disk(array):
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


@pytest.mark.parametrize("growth", [0, 1], ids=["one size", "several sizes"])
def test_spilled_meshes_fit_predict_and_save_alike(tmp_path, monkeypatch, quick_fit, growth):
    (folder := tmp_path / "runs").mkdir()
    for run in range(8):
        mesh = pv.ImageData(dimensions=(4 + growth * run, 4, 3), spacing=(1 + run / 9, 1, 1))
        mesh = mesh.to_tetrahedra()
        mesh.point_data["u"], mesh.field_data["load"] = mesh.points[:, 0] * (run + 1), [run * 3 % 8]
        mesh.save(folder / f"run_{run}.vtu")

    def job(name):
        data = oplearn.load(folder, inputs=["load"], outputs=["u"])
        gc.collect()
        found = quick_fit(data, network="transformer").predict(data[:1])
        oplearn.save(data[:1], tmp_path / f"{name}.vtu", outputs=found)
        return data, pv.read(tmp_path / f"{name}.vtu")

    usual = job("usual")[1]
    monkeypatch.setattr(spilling, "IN_MEMORY", 0)
    monkeypatch.setattr(spilling, "_LARGE", 1)
    monkeypatch.setattr("oplearn.io.mesh._MANY_CELLS", 1)
    data, mesh = job("spilled")
    assert all(is_on_disk(values[5]) for values in (data.inputs["points"], data.outputs["u"]))
    assert is_on_disk(cells_of(data, 5)["tetra"])
    assert_array_equal(mesh["u"], usual["u"])
    assert_array_equal(mesh.cells, usual.cells)
