"""The label of each axis of a user's array, as `axes=` spells them or as its shape implies."""

from collections.abc import Sequence
from itertools import compress

from oplearn.base.errors import OplearnError
from oplearn.data.grid import AXIS_NAMES, MAX_AXES
from oplearn.data.space import Cloud

COMPONENTS = "c"
DROPPED = "1"  # an axis of length one
LABELS = (*AXIS_NAMES, *Cloud.labels, COMPONENTS)


def read_layout(
    name: str, shape: tuple[int, ...], labels: str | None, *, frames: bool = False
) -> tuple[str, ...]:
    """Label each axis of an array after the sample axis, from `labels` such as "n x y c".

    Labels may leave out the axes of length one. Without labels every axis is spatial, except
    that with `frames` the first is time. A single frame keeps its axis.
    """
    if frames and (len(shape) < 2 or (labels is not None and "t" not in str(labels).split()[1:])):
        raise OplearnError(
            f"Field {name!r} has shape {shape}{f' and the axes {labels!r}' * bool(labels)}, but a "
            "trajectory needs samples and frames, as in 'n t x y'."
        )
    lone = lone_frame(shape, str(labels or "n t").split()[1:]) if frames else None
    if labels is None:
        kept = _spatial(name, shape, ["t"] * frames)
    else:
        kept = _parse(name, shape, labels, lone)
    if len(set(kept) - {COMPONENTS}) > MAX_AXES + frames:
        raise OplearnError(f"Field {name!r} has the axes '{labels}', but a grid has at most 3.")
    return with_dropped(kept, shape, lone)


def lone_frame(shape: tuple[int, ...], labels: Sequence[str]) -> int | None:
    """Return where t lies after the sample axis if it has length one, or else None."""
    index = list(labels).index("t")
    return index if shape[1 + index : 2 + index] == (1,) else None


def with_dropped(kept: list[str], shape: tuple[int, ...], lone: int | None) -> tuple[str, ...]:
    """Return the labels with `DROPPED` for each axis of length one, but for a `lone` frame."""
    labels = iter(kept)
    return tuple(next(labels) if n != 1 or i == lone else DROPPED for i, n in enumerate(shape[1:]))


def _spatial(name: str, shape: tuple[int, ...], leading: list[str]) -> list[str]:
    lengths = [length for length in shape[1 + len(leading) :] if length != 1]
    spatial = list("xyz"[: len(lengths)])
    readings = [spatial] if len(lengths) <= MAX_AXES else []
    if 1 < len(lengths) <= MAX_AXES + 1:
        rest = list("xyz"[: len(lengths) - 1])
        readings += [[COMPONENTS, *rest]] * (lengths[0] <= 4)
        readings += [[*rest, COMPONENTS]] * (lengths[-1] <= 4)
    if readings == [spatial]:
        return leading + spatial
    if not readings:
        raise OplearnError(
            f"Field {name!r} has shape {shape}: more than three axes after the sample axis. "
            "If one holds components, label it c, as in axes='n x y z c' (--axes)."
        )
    choices = " or ".join(f"'n {' '.join(leading + reading)}'" for reading in readings)
    raise OplearnError(
        f"Field {name!r} has shape {shape}, which is ambiguous: its short axis may be a spatial "
        f"axis or hold components (c). Say which with axes= (--axes): {choices}."
    )


def _parse(name: str, shape: tuple[int, ...], labels: str, lone: int | None) -> list[str]:
    first, *words = str(labels).split() or [""]
    counted = [length != 1 or index == lone for index, length in enumerate(shape[1:])]
    if len(words) == len(counted):
        words = list(compress(words, counted))
    valid = set(words) <= set(LABELS) and len(set(words)) == len(words)
    if first != "n" or not valid:
        raise OplearnError(
            f"Cannot read the axes {labels!r} of field {name!r}. Write n for the samples, then "
            "each of x, y, z, t and c (components) at most once, as in 'n x y c'."
        )
    if len(words) != sum(counted):
        raise OplearnError(f"Field {name!r} has shape {shape}, which does not fit axes {labels!r}.")
    return words
