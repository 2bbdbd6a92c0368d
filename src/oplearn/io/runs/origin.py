"""Where the samples of a field are stored, and what the runs are called."""

import os
import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Origin:
    """The places, files or groups, that hold a field's samples.

    Attributes:
        counts: The number of samples in each place; None where each place is one run.
        table: The table whose lines the places are. Those are matched to the runs already.
        batches: Whether that table is several, each matched to the files of its own batch.
    """

    places: tuple[str, ...]
    counts: tuple[int, ...] | None = None
    table: str = ""
    batches: bool = False

    def __str__(self) -> str:
        first, last = self.places[0], self.places[-1]
        return self.table or (first if len(self.places) == 1 else f"{first} to {last}")

    @property
    def is_series(self) -> bool:
        return len(self.places) > 1 and not self.table

    def locate(self, sample: int) -> str:
        if self.counts is None:
            return f"sample {sample} ({self.places[sample]})"
        index, row = 0, sample
        while row >= self.counts[index]:
            index, row = index + 1, row - self.counts[index]
        within = f"sample {row} of {self.places[index]}"
        return within if index == 0 else f"sample {sample} ({within})"

    def keys(self) -> list[str]:
        """Return the part of each place's name that sets it apart: `7` of `k_007.npy`."""
        names = [re.sub(r"(?<!\d)0+(?=\d)", "", place) for place in self.places]
        start = len(os.path.commonprefix(names).rstrip("0123456789"))  # noqa: RUF071
        end = len(os.path.commonprefix([name[::-1] for name in names]).rstrip("0123456789"))  # noqa: RUF071
        keys = [name[start : len(name) - end] for name in names]
        # The key of run_3/volume_3.vtu is 3.
        return [re.sub(r"^(\d+)/\D*\1$", r"\1", key.replace(os.sep, "/")) for key in keys]
