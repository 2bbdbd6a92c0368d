"""A model predicts from tables that list the nodes of its mesh in another order."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oplearn
from oplearn.workflows.predict import Writing, predict_to_file


@pytest.mark.parametrize("origin", [0, 5e6])
def test_nodes_in_another_order_than_in_training(tmp_path, origin):
    random = np.random.default_rng(0)
    nodes = random.uniform(-1, 1, (20, 2))

    def export(folder, loads):
        (tmp_path / folder).mkdir()
        for run, load in enumerate(loads):
            xy = random.permutation(nodes)
            rows = np.column_stack([origin + xy, load * xy[:, 0], load * xy[:, 1]])
            path = tmp_path / folder / f"run_{run}.csv"
            np.savetxt(path, rows, delimiter=",", header="x,y,k,u", comments="")
        return tmp_path / folder

    data = oplearn.load(export("runs", range(1, 13)), inputs=["k"], outputs=["u"])
    model = oplearn.fit(data, network="linear")
    out = tmp_path / "new.h5"
    predict_to_file(model, export("new", [2.5, 3.5]), out, Writing())
    result = oplearn.load(out)
    for run, load in enumerate([2.5, 3.5]):
        y = result.inputs["points"][run][:, 1] - origin
        assert_allclose(result.outputs["u"][run], load * y, atol=1e-3)
