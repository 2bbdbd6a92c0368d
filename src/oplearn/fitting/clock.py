"""The budget of a whole fit, and its one line of progress."""

import time

from oplearn.base.progress import Update


class Clock:
    """Keeps the time of a fit from the moment it is made.

    A budget in `epochs` has no deadlines, so that its results repeat to the bit.

    Attributes:
        reserved: The seconds that are kept for each piece of work that follows the training.
    """

    def __init__(
        self, minutes: float | None, epochs: int | None, update: Update = lambda *_: None
    ) -> None:
        self.minutes, self.epochs, self.reserved = minutes, epochs, dict[str, float]()
        self._started, self._update, self._shown = time.monotonic(), update, 0.0

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    @property
    def kernel_steps(self) -> int:
        """Return the steps of a search for kernels: all 60 from a minute or 100 epochs on."""
        return max(4, round(60 * min(1.0, self.minutes or (self.epochs or 0) / 100)))

    def count(self, seconds: float) -> None:
        """Count the time that a stopped run had already spent."""
        self._started -= max(0.0, seconds)

    def allows(self, seconds: float, share: float) -> bool:
        """Tell whether work of so many seconds would end within that share of the minutes."""
        return not self.minutes or self.elapsed + seconds < 60 * self.minutes * share

    def seconds_left(self) -> float:
        """Return the seconds that are left for training."""
        return 60 * (self.minutes or 0) - self.elapsed - sum(self.reserved.values())

    def show(self, remark: str, done: float = 0.0) -> None:
        """Show the progress, which never goes back. Without minutes, `done` tells how far it is."""
        share = self.elapsed / 60 / self.minutes if self.minutes and done < 1 else done
        self._shown = max(self._shown, share if done >= 1 else min(share, 0.99))
        self._update(self._shown, remark)
