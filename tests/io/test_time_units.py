"""A model knows the unit of its times."""

import pytest
import xarray

import oplearn
from oplearn import Dataset, OplearnError, Surrogate


def test_days_are_not_taken_for_hours(heat, quick_fit, tmp_path):
    def loaded(unit, **options):
        times = ("time", range(5), {"units": f"{unit} since 2020-01-01"})
        runs = xarray.Dataset({"u": (("run", "time", "x"), heat(6, 5))}, {"time": times})
        runs.to_netcdf(tmp_path / f"{unit}.nc")
        return oplearn.load(tmp_path / f"{unit}.nc", trajectories=["u"], **options)

    quick_fit(loaded("hours"), network="linear").save(tmp_path / "model.safetensors")
    model = Surrogate.load(tmp_path / "model.safetensors")
    assert oplearn.rollout(model, loaded("hour"), 1)["u"].shape == (6, 1, 16)
    with pytest.raises(OplearnError, match="times are in 'h', and these are in 'd'"):
        oplearn.rollout(model, loaded("days"), 1)
    assert oplearn.rollout(model, loaded("day", time_step=1), 1)["u"].shape == (6, 1, 16)
    with pytest.raises(OplearnError, match="Use one unit"):
        Dataset.concatenate([loaded("hr"), loaded("d")])
