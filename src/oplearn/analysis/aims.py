"""What the next runs of a model are to achieve, judged from its predictions at its own runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from oplearn.analysis.emulators import emulators_of
from oplearn.analysis.improvement import Improvement, functions_of, outcomes_of
from oplearn.analysis.ranges import parameter_table
from oplearn.analysis.variance import Process
from oplearn.base.errors import OplearnError, warn
from oplearn.data.axis import Numbers
from oplearn.data.dataset import evenly
from oplearn.data.points import is_cells
from oplearn.operators.formulas import Function
from oplearn.surrogate.completing import mesh_for
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.module import SurrogateModule
from oplearn.surrogate.own_mesh import makes_mesh
from oplearn.surrogate.surrogate import engine_for

_MOST_RUNS = 512


@dataclass(frozen=True, eq=False)
class Aim:
    """The aim of the next runs: a lower error of the `outputs`, or the best `objective`.

    Attributes:
        outputs: The outputs whose error is to fall. Empty for all.
        fields: The input fields that are held, without a sample axis.
    """

    engine: Engine
    outputs: Sequence[str]
    objective: Function | str | None
    constraints: Sequence[Function | str]
    fields: Mapping[str, Any]

    @cached_property
    def runs(self) -> dict[str, torch.Tensor]:
        """Return the scalar inputs of the model's runs."""
        kept, inputs = self.engine.summary.runs, self.engine.schema.inputs
        rows = evenly(len(next(iter(kept.values()), ())), _MOST_RUNS)
        return {k: v[rows].reshape(len(rows), *inputs[k].array_shape) for k, v in kept.items()}

    @cached_property
    def predicted(self) -> list[dict[str, torch.Tensor]]:
        """Return the fields of each run, or nothing if the model needs more than is known."""
        engine, given = self.engine, {*self.runs, *self.fields}
        needed = engine_for(engine, self.fields).schema.needed
        meshing = makes_mesh(engine) and not any(k in self.fields for k in engine.schema.needed)
        if engine.schema.history or not (self.runs and (meshing or given.issuperset(needed))):
            return []
        module, by_run = SurrogateModule(engine), []
        for row in range(len(next(iter(self.runs.values())))):
            inputs: dict[str, Any] = {name: values[row, None] for name, values in self.runs.items()}
            mesh = mesh_for(engine, inputs) if meshing else {}
            inputs |= {k: v if is_cells(k) else torch.tensor(v) for k, v in mesh.items()}
            inputs |= {k: v if is_cells(k) else v[None] for k, v in self.fields.items()}
            by_run.append({k: v for k, v in module.fields(inputs).items() if not is_cells(k)})
        return by_run

    def improvement(self, counted: Any, span: Numbers) -> Improvement:
        """Return what scores designs for the objective, as `Improvement` takes its arguments."""
        schema = self.engine.schema
        functions = functions_of(self.objective, self.constraints, schema)
        if not self.predicted:
            raise OplearnError(
                "An objective needs a model that keeps the scalars of its runs, and that needs no "
                "other inputs than those and the known ones."
            )
        runs, outcomes = parameter_table(self.runs), outcomes_of(functions, self.predicted, schema)
        if not outcomes.feasible.any():
            warn("No run so far meets the constraints, so these designs may well not meet them.")
        return Improvement(runs, outcomes, counted, runs[:0], span)

    def processes(self, name: str, designs: Numbers) -> list[Process]:
        """Return processes at these designs for an output that has none of its own, if any."""
        if not (self.predicted and name in self.predicted[0]):
            return []
        output = [np.asarray(fields[name][0]) for fields in self.predicted]
        emulators = emulators_of(parameter_table(self.runs), output, designs)
        return [one.process(designs, share) for one, share in emulators.items()]
