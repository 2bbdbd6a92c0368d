"""Operator learning: from simulations of a PDE to a fast surrogate, and how far to trust it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from oplearn.analysis.calibration import calibrate
    from oplearn.analysis.design import Design, minimize
    from oplearn.analysis.export import export
    from oplearn.analysis.inversion import Inversion, invert
    from oplearn.analysis.residual_error import estimate_error
    from oplearn.analysis.rollout import rollout
    from oplearn.analysis.sensitivity import Sensitivity, sensitivity
    from oplearn.analysis.suggestions import suggest
    from oplearn.base.errors import OplearnError, OplearnWarning
    from oplearn.data.dataset import Dataset
    from oplearn.data.grid import Grid
    from oplearn.data.metrics import Evaluation
    from oplearn.data.points import Points
    from oplearn.io.load import load
    from oplearn.io.writers.save import save
    from oplearn.surrogate.surrogate import Surrogate
    from oplearn.workflows.drive import drive
    from oplearn.workflows.driving.summary import Study
    from oplearn.workflows.fit import fit
    from oplearn.workflows.tune import tune

__all__ = [
    "Dataset",
    "Design",
    "Evaluation",
    "Grid",
    "Inversion",
    "OplearnError",
    "OplearnWarning",
    "Points",
    "Sensitivity",
    "Study",
    "Surrogate",
    "calibrate",
    "drive",
    "estimate_error",
    "export",
    "fit",
    "invert",
    "load",
    "minimize",
    "rollout",
    "save",
    "sensitivity",
    "suggest",
    "tune",
]

# Names load on first use, so that `oplearn --help` and data generation never wait for torch.
_HOMES = {
    "Dataset": "data.dataset",
    "Design": "analysis.design",
    "Evaluation": "data.metrics",
    "Grid": "data.grid",
    "Inversion": "analysis.inversion",
    "OplearnError": "base.errors",
    "OplearnWarning": "base.errors",
    "Points": "data.points",
    "Sensitivity": "analysis.sensitivity",
    "Study": "workflows.driving.summary",
    "Surrogate": "surrogate.surrogate",
    "calibrate": "analysis.calibration",
    "drive": "workflows.drive",
    "estimate_error": "analysis.residual_error",
    "export": "analysis.export",
    "fit": "workflows.fit",
    "invert": "analysis.inversion",
    "load": "io.load",
    "minimize": "analysis.design",
    "rollout": "analysis.rollout",
    "save": "io.writers.save",
    "sensitivity": "analysis.sensitivity",
    "suggest": "analysis.suggestions",
    "tune": "workflows.tune",
}
_PACKAGES = ("foundations", "nn", "physics", "problems")


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("oplearn")
    if name in _PACKAGES:
        return import_module(f"oplearn.{name}")
    if name in _HOMES:
        return getattr(import_module(f"oplearn.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'oplearn' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_PACKAGES]
