import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from oplearn import OplearnError, Surrogate
from oplearn.nn.store import TensorFormat
from oplearn.surrogate.model_file import MODEL


@pytest.fixture(scope="module")
def model(toy, quick_fit):
    return quick_fit(toy())


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "pump.safetensors")
    return tmp_path / "pump.safetensors"


@pytest.mark.parametrize("kept", [0, 0.001, 0.1, 0.999])
def test_a_file_cut_short(path, kept):
    whole = path.read_bytes()
    path.write_bytes(whole[: int(kept * len(whole))])
    with pytest.raises(OplearnError, match="pump.safetensors: it is cut short"):
        Surrogate.load(path)


def test_bytes_zeroed_anywhere(path):
    whole = path.read_bytes()
    for start in np.linspace(0, len(whole) - 16, 60).astype(int):
        if not any(whole[start : start + 16]):
            continue
        path.write_bytes(whole[:start] + bytes(16) + whole[start + 16 :])
        with pytest.raises(OplearnError, match="pump.safetensors.* damaged"):
            Surrogate.load(path)


def test_a_changed_header(path):
    path.write_bytes(path.read_bytes().replace(b"affine", b"affinE"))
    with pytest.raises(OplearnError, match="checksum"):
        Surrogate.load(path)


def test_a_newer_format(path):
    header, weights = MODEL.read(path)
    del header["format_version"]
    TensorFormat("model", 99).write(path, header, weights)
    with pytest.raises(OplearnError, match="pump.safetensors has model format 99.*newer oplearn"):
        Surrogate.load(path)


@pytest.mark.parametrize(
    ("keys", "value", "message"),
    [
        ("network revision", 9, "newer oplearn"),
        ("network name", "os.system", "newer oplearn"),
        ("network arguments width", 10**6, "the limit is 1,073,741,824"),
        ("network arguments width", 10**30, "Cannot build"),
        ("network arguments width", 16, "do not fit"),
        ("network arguments depth", 10**9, "the limit is 48"),
        ("schema inputs a shape", [10**12], "the limit is 268,435,456"),
        ("scaling", {}, "malformed"),
    ],
)
def test_a_header_that_claims_something_else(path, keys, value, message):
    header, weights = MODEL.read(path)
    *parents, last = keys.split()
    entry = header
    for key in parents:
        entry = entry[key]
    entry[last] = value
    MODEL.write(path, header, weights)
    with pytest.raises(OplearnError, match=f"pump.safetensors.*{message}"):
        Surrogate.load(path)


def test_other_files(tmp_path):
    save_file({"w": torch.ones(2)}, tmp_path / "other.safetensors")
    with pytest.raises(OplearnError, match="not an oplearn model"):
        Surrogate.load(tmp_path / "other.safetensors")
    with pytest.raises(OplearnError, match="There is no model file"):
        Surrogate.load(tmp_path / "absent.safetensors")


def test_nan_weights_are_never_saved(path):
    model, before = Surrogate.load(path), path.read_bytes()
    next(model.network.parameters()).data[0] = torch.nan
    with pytest.raises(OplearnError, match="NaN"):
        model.save(path)
    assert path.read_bytes() == before
