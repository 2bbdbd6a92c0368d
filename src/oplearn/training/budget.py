"""How long to train, and the learning rate along the way."""

from dataclasses import dataclass
from typing import Any

WARM_UP = 0.03
VALIDATIONS = 16  # in a run, at most
STEPS_BETWEEN = 16  # validations, at least
VALIDATION_SHARE = 0.04  # of a budget in seconds, at most


@dataclass(frozen=True)
class Budget:
    """A number of steps, which is reproducible, or else of seconds on the wall clock."""

    steps: int | None = None
    seconds: float | None = None

    @property
    def steps_between(self) -> int:
        """Return the fewest steps between two validations.

        In a budget of seconds, the cost of a validation decides instead.
        """
        return max(STEPS_BETWEEN, self.steps // VALIDATIONS) if self.steps else 2**31

    def share(self, steps: int, seconds: float) -> float:
        """Return the share of the budget that is spent. There is always room for a first step."""
        if self.steps is not None:
            return steps / self.steps
        assert self.seconds is not None
        return min(seconds / self.seconds, 1.0) if steps else 0.0

    def validation_due(self, share: float, last: dict[str, Any]) -> bool:
        """Tell whether to validate: at even intervals if the budget allows, and at the end."""
        if self.seconds is not None:
            least = last["cost"] / VALIDATION_SHARE / self.seconds
        else:
            assert self.steps is not None
            least = STEPS_BETWEEN / self.steps
        return share >= min(1.0, last["share"] + max(1 / VALIDATIONS, least))


def schedule(share: float) -> float:
    """Return the learning rate, as a share of its peak, once `share` of the budget is spent.

    It has a short warm-up, and then falls in a straight line down to zero.
    """
    return min(0.1 + 0.9 * share / WARM_UP, (1 - share) / (1 - WARM_UP))
