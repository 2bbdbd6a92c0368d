"""Each file format, sound and damaged."""

import io
import os
import struct
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from oplearn import OplearnError, OplearnWarning
from oplearn.io.load import load
from oplearn.workflows.inspection import inspect_source


class Payload:
    """Unpickling it leaves a folder behind."""

    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_values_and_types_survive(write, suffix, random):
    mask, count, u = random(7, 6, 5) > 0, np.arange(7, dtype=np.int32), random(7, 6, 5)
    path = write(f"a{suffix}", {"mask": mask, "count": count, "u": u.astype("f4"), "note": "hi"})
    data = load(path, inputs=["mask", "count"], outputs="u")
    assert_array_equal(data.inputs["mask"], mask)
    assert_array_equal(data.inputs["count"], count, strict=True)
    assert_array_equal(data.outputs["u"], u.astype("f4"), strict=True)
    assert_array_equal(data.outputs["u"][[5, 1, 2, 5]], u.astype("f4")[[5, 1, 2, 5]])
    assert list(inspect_source(path).left_out) == ["note"]


def test_a_constant_is_repeated_for_each_sample(write, suffix, random):
    path = write(f"a{suffix}", {"x": random(7, 9), "y": random(7, 9), "visc": np.array([[0.25]])})
    assert list(load(path).inputs) == ["x"]
    with pytest.warns(OplearnWarning, match="'visc': it is one number.*stack of 7.*is one run"):
        data = load(path, inputs=["x", "visc"])
    assert_array_equal(data.inputs["visc"], [0.25] * 7, strict=True)


def test_matlab_samples_along_the_last_axis(write, random):
    path = write("a.mat", {"x": random(6, 6, 20), "y": random(6, 6, 20)})
    with pytest.warns(OplearnWarning, match=r"\(6, 6, 20\).*first axis.*'x y n'"):
        load(path)
    assert len(load(path, axes="n x y")) == 6


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<f8", ">f4", "u1"])
def test_npy_in_any_order_and_byte_order(write, random, order, dtype):
    k = np.asarray(abs(random(40, 30, 20)) * 9, dtype, order=order)
    values = load(write("k.npy", k), outputs=[]).inputs["k"]
    assert values.dtype.isnative
    assert_array_equal(values[[39, 3, 4]], k[[39, 3, 4]])
    assert_array_equal(values, k)


def test_a_lone_tensor_and_bfloat16(write):
    torch.save(torch.arange(12.0).reshape(2, 6, 1).bfloat16().requires_grad_(), "force.pt")
    assert_array_equal(load("force.pt", outputs=[]).inputs["force"], np.arange(12).reshape(2, 6, 1))


def test_matlab_struct_members(write, random):
    u = random(4, 9)
    path = write("a.mat", {"u": u, "setup": {"rate": [1.0, 2, 3, 4], "solver": "cg"}})
    data = load(path, inputs="setup/rate", outputs="u")
    assert_array_equal(data.inputs["setup/rate"], [1, 2, 3, 4])


def test_large_old_matlab_variables(write, random, monkeypatch):
    monkeypatch.setattr("oplearn.io.formats.matlab.DECODED_VALUES", 10)
    x = random(4, 9)
    path = write("a.mat", {"x": x, "z": x * 1j})
    assert_array_equal(load(path, inputs="x", outputs=[]).inputs["x"], x)
    with pytest.raises(OplearnError, match="'z' in a.mat is complex"):
        load(path, inputs="x", outputs="z")


def test_a_file_that_matlab_wrote(real_data):
    data = load(real_data / "matlab" / "testhdf5_7.4_GLNX86.mat", outputs=[])
    assert_allclose(data.inputs["testdouble"], np.linspace(0, 2 * np.pi, 9), strict=True)


def test_complex_data_is_refused(write, suffix, random):
    path = write(f"a{suffix}", {"x": random(4, 9), "y": random(4, 9) * 1j})
    for task in ({}, {"inputs": "x", "outputs": "y"}):
        with pytest.raises(OplearnError, match=f"'y' in {path} is complex"):
            load(path, **task)


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.pt"])
def test_a_pickled_object_is_refused_and_never_run(write, name):
    objects = np.array([Payload(), None])
    if name == "a.pt":
        torch.save({"X": Payload(), "y": torch.ones(2)}, name)
    else:
        write(name, objects if name == "a.npy" else {"X": objects, "y": np.ones((2, 9))})
    with pytest.raises(OplearnError, match=f"{name}.*pickled object.*(?i:save)"):
        load(name)
    assert not Path("ran").exists()


def npy_claiming(shape):
    stream = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, header)
    return stream.getvalue() + bytes(64)


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.h5", "a.pt", "a.mat"])
def test_a_header_that_claims_a_huge_array(write, name):
    shape = (10**6, 10**6)
    if name == "a.npy":
        Path(name).write_bytes(npy_claiming(shape))
    elif name == "a.npz":
        with zipfile.ZipFile(name, "w") as archive:
            archive.writestr("x.npy", npy_claiming(shape))
    elif name == "a.h5":
        with h5py.File(name, "w") as file:
            file.create_dataset("x", shape, "f8", chunks=(8, 8))[0, 0] = 1
    elif name == "a.pt":
        torch.save({"x": torch.ones(1).expand(shape)}, name)
    else:
        honest = Path(write(name, {"x": np.ones((7, 9))})).read_bytes()
        Path(name).write_bytes(honest.replace(struct.pack("2i", 7, 9), struct.pack("2i", *shape)))
    with pytest.raises(OplearnError, match=rf"{name} claims .*1000000.*limit is 2000 times"):
        load(name)


@pytest.mark.parametrize("share", [0, 0.02, 0.5, 0.9])
def test_a_file_cut_short(write, suffix, random, share):
    path = Path(write(f"a{suffix}", {"x": random(9, 30), "y": random(9, 30)}))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(OplearnError, match=f"{path}: it is (empty|cut short)"):
        load(path)


def test_npy_cut_short(write, random):
    path = Path(write("a.npy", random(9, 30)))
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(OplearnError, match="a.npy is cut short.*2,160 bytes.*2,152"):
        load(path)


@pytest.mark.parametrize("name", ["a.npz", "a.h5"])
def test_damage_within_the_values(write, random, name):
    path = Path(write(name, {"x": random(9, 3000)}, compression="gzip"))
    raw = path.read_bytes()
    path.write_bytes(raw[:100_000] + bytes(500) + raw[100_500:])
    with pytest.raises(OplearnError, match=f"{name}: it is cut short, damaged"):
        np.asarray(load(path, outputs=[]).inputs["x"])


def test_hdf5_arrays_without_values_are_not_read_as_zeros(write, random):
    with h5py.File(write("a.h5", {"x": random(4, 9)}), "a") as file:
        file.create_dataset("y", (4, 9), "f8")
        layout = h5py.VirtualLayout((4, 9), "f8")
        layout[:] = h5py.VirtualSource("gone.h5", "v", (4, 9))
        file.create_virtual_dataset("v", layout)
    with pytest.raises(OplearnError, match="'y' in a.h5 was created but never written"):
        load("a.h5", inputs="x", outputs="y")
    with pytest.raises(OplearnError, match="'v' in a.h5 keeps its values in other files"):
        load("a.h5", inputs="x", outputs="v")
