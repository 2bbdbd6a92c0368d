import numpy as np

import oplearn


def test_quiet_commands_print_nothing_and_batches_change_nothing(run, toy, undrawn):
    oplearn.save(toy(), "runs.h5")
    assert run("fit", "runs.h5", "--network", "linear", "--out", "model", "--quiet") == (0, "")
    for size in (1, 7):
        words = ["--out", f"{size}.npz", "--batch-size", size, "--quiet"]
        assert run("predict", "model", "runs.h5", *words) == (0, "")
    np.testing.assert_allclose(np.load("1.npz")["u"], np.load("7.npz")["u"], atol=1e-6)
    assert (
        "batch_size" in run("predict", "model", "runs.h5", "--out", "0.npz", "--batch-size", 0)[0]
    )


def test_data_models_and_scores_show_as_tables_in_which_names_stay_text(toy, quick_fit):
    runs = toy()
    data = oplearn.Dataset(runs.inputs, {"<u>": runs.outputs["u"]}, units={"<u>": "MPa"})
    model = quick_fit(data, network="linear")
    scores = model.evaluate(data)
    assert repr(data).splitlines()[-1].split() == ["<u>", "output", "12", "n", "x", "MPa"]
    assert f"{model.record['rmse']['validation']['<u>']:.3g}" in repr(model)
    assert f"{scores.max_error['<u>']:.4g}" in repr(scores)
    for shown in (data, model, scores):
        assert "<td>&lt;u&gt;</td>" in shown._repr_html_()


def test_a_quiet_fit_hides_the_progress_of_making_its_data(monkeypatch, capsys):
    monkeypatch.setattr("oplearn.base.progress.LOG_SECONDS", 0)
    monkeypatch.setattr(type(oplearn.problems.get("antiderivative")), "_costly", True)
    monkeypatch.setattr(
        "oplearn.problems.problem.parallel_map", lambda f, seeds, **_: map(f, seeds)
    )

    def make(*_, **__):
        return oplearn.problems.get("antiderivative").generate(8)

    monkeypatch.setattr("oplearn.workflows.job.open_source", make)
    oplearn.fit("runs", network="linear", quiet=True)
    assert not capsys.readouterr().err
    make()
    assert "Generating" in capsys.readouterr().err
