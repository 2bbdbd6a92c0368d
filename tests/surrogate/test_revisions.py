"""A model or a stopped run keeps the revision of its network when a newer one comes."""

import shutil
from pathlib import Path

import pytest

import oplearn
from oplearn.operators.networks import NETWORKS
from oplearn.surrogate.model_file import MODEL
from oplearn.training.state import CHECKPOINT

STORED = Path(__file__).parents[1] / "stored"


def revision_of(path):
    return MODEL.read(path)[0]["network"]["revision"]


@pytest.fixture(autouse=True)
def newer_revisions(monkeypatch):
    for kind in NETWORKS.values():
        monkeypatch.setattr(kind, "revision", 9)


@pytest.mark.parametrize("path", sorted(STORED.glob("*.safetensors")), ids=lambda p: p.stem)
def test_a_model_that_is_saved_again_keeps_its_revision(path, tmp_path):
    oplearn.Surrogate.load(path).save(tmp_path / "again")
    assert revision_of(tmp_path / "again") == revision_of(path)


@pytest.mark.usefixtures("undrawn")
@pytest.mark.filterwarnings("ignore::oplearn.OplearnWarning")  # such a tiny network learns little
@pytest.mark.parametrize("stated", [{}, {"revision": 2}, {"revision": 10}], ids=str)
def test_a_stopped_run_goes_on_at_its_revision(stated, tmp_path):
    folder = shutil.copytree(STORED / "run-trajectories-v1", tmp_path / "run")
    header, tensors = CHECKPOINT.read(folder / "checkpoint.safetensors")
    settings = header["settings"] = header["settings"] | stated
    CHECKPOINT.write(folder / "checkpoint.safetensors", header, tensors)
    data = oplearn.load(STORED / "trajectories-v1.h5")
    options = {"epochs": settings["epochs"], "recipe": settings["recipe"], "quiet": True}
    if stated.get("revision") == 10:
        with pytest.raises(oplearn.OplearnError, match="needs a newer oplearn"):
            oplearn.fit(data, out=folder, resume=True, **options)
    else:
        oplearn.fit(data, out=folder, resume=True, **options)
        assert revision_of(folder / "model.safetensors") == stated.get("revision", 1)
