import pytest

import oplearn


@pytest.mark.parametrize("suffix", [".h5", ".npz"])
def test_saved_predictions_are_no_truth_but_ones_own_arrays_are(quick_fit, toy, tmp_path, suffix):
    model, data, path = quick_fit(toy(), network="linear"), toy(4, seed=1), tmp_path / f"p{suffix}"
    oplearn.save(data, path, outputs={"u": data.outputs["u"]})
    assert model.evaluate(oplearn.load(path)).relative_l2 == model.evaluate(data).relative_l2
    oplearn.save(data, path, outputs=model.predict(data))
    with pytest.raises(oplearn.OplearnError, match="a model's predictions"):
        model.evaluate(oplearn.load(path))
