"""What a solver never wrote is not read as zeros."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from oplearn import OplearnWarning
from oplearn.io.runs.gather import gather
from oplearn.io.unwritten import mark_unwritten

U = np.random.default_rng(0).normal(size=(20, 6, 5)) + 10
WRITTEN = 13


def read(source, axes=None, **options):
    return mark_unwritten(gather(source, axes=axes), ["u"], **options).fields["u"].values[:]


def fill(array, rows=range(WRITTEN)):
    for row in rows:
        array[row] = U[row]


def in_hdf5(name, **options):
    with h5py.File(name, "w") as file:
        fill(file.create_dataset("u", U.shape, float, **options))


def in_matlab(name, **options):
    with h5py.File(name, "w", userblock_size=512) as file:
        file.create_dataset("u", U.T.shape, float, **options)[..., :WRITTEN] = U[:WRITTEN].T


def in_netcdf(name, format="NETCDF4", **options):
    with pytest.importorskip("netCDF4").Dataset(name, "w", format=format) as file:
        for dimension, length in zip(("run", "y", "x"), U.shape, strict=True):
            file.createDimension(dimension, length)
        fill(file.createVariable("u", "f8", ("run", "y", "x"), **options))


def in_zarr(name, **options):
    group = pytest.importorskip("zarr").open_group(name, mode="w")
    fill(group.create_array("u", shape=U.shape, dtype=float, **options))


def in_npy(name):
    fill(np.lib.format.open_memmap(name, "w+", float, U.shape))


@pytest.mark.filterwarnings("ignore::oplearn.OplearnWarning")
@pytest.mark.parametrize(
    ("name", "writer", "options"),
    [
        ("a.h5", in_hdf5, {}),
        ("a.h5", in_hdf5, {"chunks": (1, 6, 5)}),
        ("a.h5", in_hdf5, {"chunks": (5, 3, 5), "compression": "gzip"}),
        ("a.h5", in_hdf5, {"chunks": (1, 6, 5), "fillvalue": -1}),
        ("a.mat", in_matlab, {}),
        ("a.mat", in_matlab, {"chunks": (5, 2, 4)}),
        ("a.nc", in_netcdf, {}),
        ("a.nc", in_netcdf, {"fill_value": False}),
        ("a.nc", in_netcdf, {"fill_value": False, "chunksizes": (1, 6, 5)}),
        ("a.nc", in_netcdf, {"format": "NETCDF3_CLASSIC"}),
        ("a.zarr", in_zarr, {"chunks": (1, 6, 5)}),
        ("a.zarr", in_zarr, {"chunks": (5, 6, 5)}),
        ("a.zarr", in_zarr, {"chunks": (1, 6, 5), "fill_value": -1}),
        ("u.npy", in_npy, {}),
    ],
)
def test_the_samples_after_a_solver_stopped_are_nan(write, name, writer, options):
    writer(name, **options)
    values = read(name)
    assert_array_equal(values[:WRITTEN], U[:WRITTEN])
    assert np.isnan(values[WRITTEN:]).all()


@pytest.mark.parametrize("dtype", [float, int])
def test_chunks_that_were_skipped_are_nan_wherever_they_lie(write, dtype):
    with h5py.File("a.h5", "w") as file:
        array = file.create_dataset("u", U.shape, dtype, chunks=(1, 3, 5))
        fill(array, [row for row in range(20) if row not in (4, 9)])
        array[9, :3] = 0
    entry = gather("a.h5").fields["u"]
    expected = U.astype(dtype).astype(float)
    expected[4], expected[9, :3], expected[9, 3:] = np.nan, 0, np.nan
    assert_array_equal(entry.values, expected)
    assert "3 of its 40 chunks in a.h5 were never written" in entry.warning


def test_the_warning_names_the_first_sample_and_a_way_out(write):
    in_hdf5("part1.h5")
    write("part2.h5", {"u": U})
    with pytest.warns(OplearnWarning, match=r"sample 13 of part1.h5.*7 of 40.*\.npz"):
        assert np.isnan(read("part*.h5", "n x y")).any((1, 2)).sum() == 7


@pytest.mark.parametrize(
    ("name", "zeros"), [("a.h5", [3, 18, 19]), ("a.h5", [0, 1]), ("a.npz", [18, 19])]
)
def test_true_zeros_stay(write, name, zeros):
    u = U.copy()
    u[zeros] = 0
    assert_array_equal(read(write(name, {"u": u})), u)


def test_a_run_that_stopped_between_frames(write):
    for run, u in enumerate(U[:5].copy()):
        u[4 if run == 2 else 6 :] = 0
        write(f"runs/run{run}.h5", {"u": u})
    assert np.isfinite(read("runs")).all()  # as a field in space, it may be zero along an edge
    with pytest.warns(OplearnWarning, match="run2.h5"):
        values = read("runs", trajectories=True)
    assert np.isnan(values).all((1, 2)).tolist() == [False, False, True, False, False]
