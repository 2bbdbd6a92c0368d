import time
import tomllib

import optuna
import pytest

import oplearn
from oplearn import OplearnError
from oplearn.data.schema import Schema
from oplearn.fitting.recipe import resolve
from oplearn.operators.networks import ON_GRIDS
from oplearn.workflows.tune import _space


def trials(folder):
    backend = optuna.storages.journal.JournalFileBackend(str(folder / "study.journal"))
    return optuna.load_study(
        study_name=None, storage=optuna.storages.JournalStorage(backend)
    ).trials


@pytest.mark.parametrize("network", ON_GRIDS)
def test_every_value_of_every_space_can_be_built(toy, network):
    data = toy(20, (9, 9))
    space = _space(resolve(network, {}, data, 1, 1), Schema.of(data))
    assert space
    for position in range(6):
        settings = {key: values[position % len(values)] for key, values in space.items()}
        assert resolve(network, settings, data, 1, 1).kind.name == network


def test_it_ends_with_a_recipe_that_fit_takes(toy, tmp_path):
    def tune(data=None, **options):
        options = {"minutes": 0.04, "network": "mlp", "recipe": {"depth": 1}} | options
        return oplearn.tune(data or toy(), out=tmp_path, quiet=True, **options)

    recipe, ended = tune(), trials(tmp_path)
    best = min((trial for trial in ended if trial.state.name == "COMPLETE"), key=lambda t: t.value)
    assert (
        recipe == best.user_attrs["recipe"] == tomllib.loads((tmp_path / "recipe.toml").read_text())
    )
    assert {trial.user_attrs["recipe"]["depth"] for trial in ended} == {1}
    assert ended[0].user_attrs["recipe"] == resolve("mlp", {"depth": 1}, toy(27), 1, 1).to_json()
    model = oplearn.fit(toy(), recipe=tmp_path / "recipe.toml", epochs=1, quiet=True)
    assert model.record["settings"]["recipe"] == recipe

    assert (tune(), len(trials(tmp_path))) == (recipe, len(ended))
    with pytest.raises(OplearnError, match="the data differ"):
        tune(toy(seed=1))
    with pytest.raises(OplearnError, match="network was mlp and is now cno"):
        tune(network="cno")


def test_a_problems_test_samples_are_never_made(tmp_path, monkeypatch):
    monkeypatch.setenv("OPLEARN_CACHE", str(tmp_path / "cache"))
    oplearn.tune(
        "antiderivative", out=tmp_path / "study", network="linear", minutes=0.002, quiet=True
    )
    assert {path.name.split("-")[1] for path in tmp_path.glob("cache/*.h5")} == {
        "train",
        "validation",
    }


@pytest.mark.slow
def test_two_workers_share_a_study_that_survives_a_kill(toy, command, tmp_path):
    oplearn.save(toy(), tmp_path / "data.h5")
    tune = [
        "tune",
        "data.h5",
        "--network",
        "mlp",
        "--trial-minutes",
        0.01,
        "--out",
        "study",
        "--minutes",
    ]
    workers, study = [command(*tune, 60, wait=False) for _ in range(2)], tmp_path / "study"
    try:
        for worker in workers:  # each has ended a trial of its own
            assert worker.stderr.readline().startswith("Trial")
        while sum(trial.state.name == "RUNNING" for trial in trials(study)) < 2:
            time.sleep(0.02)
    finally:
        for worker in workers:
            worker.kill()
            worker.communicate()
    before = trials(study)
    with (study / "study.journal").open("ab") as journal:
        journal.write(b'{"op_code": 8, "worker_id": "a write that was cut')
    spent = sum(trial.user_attrs.get("seconds", 0) for trial in before)
    oplearn.tune(
        tmp_path / "data.h5", network="mlp", out=study, minutes=(spent + 1) / 60, quiet=True
    )
    after = trials(study)
    assert len(after) > len(before)
    assert [t.value for t in after[: len(before)]] == [t.value for t in before]
    assert not any(trial.state.name == "RUNNING" for trial in after)
    assert len({str(trial.params) for trial in after if trial.state.name != "FAIL"}) >= 3


def test_a_small_space_is_tried_once(toy, tmp_path):
    oplearn.tune(toy(40), network="linear", out=tmp_path, quiet=True)
    ranks = [trial.params["rank"] for trial in trials(tmp_path)]
    assert 1 < len(ranks) == len(set(ranks))
