"""`oplearn.rollout`."""

from typing import Any

from oplearn.surrogate.inputs import has_scalars
from oplearn.surrogate.outputs import Outputs, checked_predictions, described
from oplearn.surrogate.starts import start_of
from oplearn.surrogate.surrogate import Inputs, Surrogate, engine_of


def rollout(
    model: Surrogate,
    inputs: Inputs,
    steps: int,
    *,
    given: int | None = None,
    time_step: float | None = None,
    times: Any = None,
    batch_size: int | None = None,
    strict: bool = False,
    extrapolate: bool = False,
) -> Outputs:
    """Step on in time, feeding each prediction back. Returns the new frames only.

    One that leaves the range of the states in training is flagged, and one that blows up is
    refused. Both name the step.

    Args:
        inputs: Each state's frames so far, such as (N, 1, *grid), and the model's other inputs. A
            forcing starts at the first of those frames, and has one more for each step.
        given: Start from only so many frames, the first ones. The default is all that a mapping
            holds, and of a `Dataset` as many as in training.
        time_step: The time between the frames of `inputs`, in place of what they state.
        times: The times of the given and the new frames, if the model was trained on uneven ones.
            The default is those of a `Dataset`, and then steps of the model's `time_step`.
        strict: Refuse, instead of warning, out-of-distribution inputs and an unusable model.
        extrapolate: Step on and warn, instead of refusing, where a scalar lies far outside its
            range of training.

    Returns:
        The new frames of each state by name, with the axes of training.
    """
    engine = engine_of(model)
    data = start_of(inputs, engine, steps, given, times=times, time_step=time_step)
    options = {"steps": steps, "batch_size": batch_size, "precise": has_scalars(engine, inputs)}
    frames = checked_predictions(engine, data, strict=strict, extrapolate=extrapolate, **options)
    return described(engine, data, frames, steps)
