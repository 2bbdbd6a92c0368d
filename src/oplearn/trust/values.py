"""The values for which a model has no answer at all, whatever its user allows."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from oplearn.base.errors import listing
from oplearn.data.axis import Numbers
from oplearn.data.choices import unknown_category
from oplearn.data.schema import Schema
from oplearn.operators.scaling import Scaling
from oplearn.trust.region import PLACE, Finding, Verdict


def impossible_values(
    given: Mapping[str, Numbers],
    schema: Schema,
    scalings: Mapping[str, Scaling],
    floors: Mapping[str, Any],
) -> Iterator[Finding]:
    """Yield the packed inputs that reach their `floors`, or differ where they never varied."""
    for name, values in given.items():
        scaling, categories = scalings[name], schema.fields[name].categories
        if (
            name in floors
            and (low := (values <= floors[name]).reshape(len(values), -1).any(1)).any()
        ):
            text = (
                f"Field {name!r} was positive in training, and the model takes its logarithm or a "
                f"power of it. So it has no answer for {PLACE}, where that is not positive, even "
                "with extrapolate=True. Train on runs that have such values too."
            )
            yield Finding((name,), text, np.flatnonzero(low).tolist(), Verdict.IMPOSSIBLE)
        if scaling.departs(values):
            rows = [row for row, sample in enumerate(values) if scaling.departs(sample)]
            trained = np.exp(scaling.shift) if scaling.kind == "log" else scaling.shift
            values_then = listing(f"{value:.7g}" for value in trained)
            text = (
                f"The model cannot react to {name}, which never varied in training and has another "
                f"value in {PLACE}. Train on runs in which it varies. To predict regardless, "
                f"restate its value of training: {values_then} (--constants)."
            )
            if categories:
                seen = [one for one, share in zip(categories, trained, strict=True) if share]
                text = str(unknown_category(name, categories[values[rows[0]].argmax()], seen))
            yield Finding((name,), text, rows, Verdict.IMPOSSIBLE)
