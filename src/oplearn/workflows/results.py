"""Fills the run folder with the model, its report and its figures."""

from oplearn.base.files import to_json, write_text
from oplearn.base.overwrite import marked_markup, write_picture
from oplearn.fitting.scoring import Scored
from oplearn.report.drawing import png
from oplearn.report.page import render
from oplearn.report.panels import prediction_figure
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.model_file import write_model
from oplearn.workflows.findings import findings_of
from oplearn.workflows.run_folder import RunFolder

METRICS_VERSION = 1


def write_results(folder: RunFolder, engine: Engine, scored: Scored) -> None:
    write_model(folder.model, engine)
    findings = findings_of(engine, scored)
    write_picture(folder.picture, png(prediction_figure(findings)), "fit")
    write_text(folder.report, marked_markup(render(findings), "fit"))
    write_text(folder.metrics, to_json({"format_version": METRICS_VERSION} | engine.record, 2))
    folder.checkpoint.unlink(missing_ok=True)
    folder.solutions.unlink(missing_ok=True)
    folder.clear_stages()
