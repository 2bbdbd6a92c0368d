"""Finds periodic and vanishing boundaries in the data, and where the nodes then lie."""

from dataclasses import replace

import numpy as np

from oplearn.data.axis import Axis, Numbers, axis_through, lagrange
from oplearn.data.dataset import Dataset, from_fields, packed, spread
from oplearn.data.schema import Schema

Found = dict[str, tuple[str, str]]  # by axis: its boundary and its nodes

_STUDIED = (64, 2**21)  # samples and values
_FEWEST_NODES = 12
_EXACT = 1e-5  # of a field's size: what rounding leaves
_SMOOTH = 1.5  # times the roughness inside, which the seam of a periodic axis may have
_LOPSIDED = 10  # times the step beside it. A steep end does not wrap onto a flat one.
_VANISHES = 0.15  # of the change across one cell, which an extrapolated boundary value may have


def find_boundaries(data: Dataset) -> Found:
    """Return what all samples show of each boundary in space that is not declared."""
    fields = {name: field for name, field in data.fields.items() if field.axes}
    if not fields or any(field.is_geometry for field in data.fields.values()):
        return {}
    batch, boundaries = packed(spread(data, *_STUDIED)), {}
    for label in dict.fromkeys(axis.name for field in fields.values() for axis in field.axes):
        along = {
            k: f.space.labels.index(label) for k, f in fields.items() if label in f.space.labels
        }
        axes = [fields[name].axes[index] for name, index in along.items()]
        lines = {name: _lines(batch[name], 1 + index) for name, index in along.items()}
        outputs = [values for name, values in lines.items() if name in data.outputs]
        undecided = label != "t" and all(
            a.boundary == "free" and not (a.places or a.declared) for a in axes
        )
        usable = all(len(v) >= _FEWEST_NODES and np.isfinite(v).all() for v in lines.values())
        if not (undecided and usable and any(np.ptp(values, 0).any() for values in outputs)):
            continue
        placements = {axis.nodes for axis in axes} - {"endpoints"}
        for nodes in placements or ("endpoints", "left", "centres"):
            if all(_vanishes(values, nodes) for values in outputs):
                boundaries[label] = "dirichlet", nodes
                break
        else:
            repeats = not placements and all(map(_repeats, lines.values()))
            if repeats and all(_wraps(values[:-1]) for values in outputs):
                boundaries[label] = "periodic", "endpoints"
            elif len(placements) < 2 and all(map(_wraps, lines.values())):
                boundaries[label] = "periodic", next(iter(placements), "left")
    return boundaries


def loose_inputs(data: Dataset) -> set[str]:
    """Return the axes at whose ends the outputs vanish, while an input field does not."""
    batch, loose = packed(spread(data, *_STUDIED)), set()
    for name, field in Schema.of(data).given.items():
        for index, axis in enumerate(field.axes):
            lines = _lines(np.nan_to_num(batch[name]), 1 + index)
            if axis.boundary == "dirichlet" and len(lines) > 3 and not _vanishes(lines, axis.nodes):
                loose.add(axis.name)
    return loose


def with_boundaries(data: Dataset, found: Found) -> Dataset:
    """Return `data` with these boundaries. The nodes stay where they are, and the domain grows."""

    def changed(axis: Axis, count: int) -> Axis:
        if axis.name not in found:
            return axis
        boundary, nodes = found[axis.name]
        if nodes != axis.nodes:
            grown = axis_through(axis.name, axis.coordinates(count), boundary, nodes)
            return replace(grown, assumed=axis.assumed)
        return replace(axis, boundary=boundary, nodes=nodes)

    fields = {
        name: field.with_axes(map(changed, field.domain.axes, field.shape))
        for name, field in data.fields.items()
    }
    return from_fields(
        data.inputs | data.outputs, fields, data.inputs, data, symmetries=data.symmetries
    )


def as_flags(found: Found, data: Dataset) -> str:
    """Return the command's flags that declare these boundaries."""
    axes = {axis.name: axis for field in data.fields.values() for axis in field.axes}
    pairs = [found.get(k, (axes[k].boundary, axes[k].nodes)) for k in "xyzt" if k in axes]
    boundaries, nodes = (
        ",".join(column if len(set(column)) > 1 else column[:1])
        for column in zip(*pairs, strict=True)
    )
    return f"--boundary {boundaries} --nodes {nodes}"


def _lines(values: Numbers, axis: int) -> Numbers:
    """Return the values as (nodes along the axis, the rest, components), with peaks of one."""
    lines = np.moveaxis(values, axis, 0).reshape(values.shape[axis], -1, values.shape[-1])
    peaks = np.abs(lines).max((0, 1))
    return lines / np.where(peaks > 0, peaks, 1)


def _size(values: Numbers) -> Numbers:
    """Return the root mean square of each component."""
    return np.sqrt(np.square(values).mean(-2))


def _vanishes(lines: Numbers, nodes: str) -> bool:
    """Tell whether the values reach zero at both ends of the axis, and not already before those."""
    distances = {"endpoints": (0, 0), "left": (0, 1), "centres": (0.5, 0.5)}[nodes]
    for distance, near in zip(distances, (lines[:4], lines[:-5:-1]), strict=True):
        value = _size(np.tensordot(lagrange(np.arange(4.0), np.array([-distance]), 4)[0], near, 1))
        change, inner = _size(near[1] - near[0]), _size(lines.reshape(-1, lines.shape[-1]))
        allowed = _VANISHES * change if distance else _EXACT * inner
        if (value > allowed).any() or (change < 1e-3 * inner).any():
            return False
    return True


def _repeats(lines: Numbers) -> bool:
    """Tell whether the last node repeats the first."""
    change = _size(np.diff(lines, axis=0)).mean(0)
    return bool((_size(lines[0] - lines[-1]) <= 1e-3 * change).all())


def _wraps(lines: Numbers) -> bool:
    """Tell whether the seam from the last node to the first is as smooth as its neighbours."""
    ring = np.concatenate([lines[-6:], lines[:6]])
    for order in (1, 3):
        sizes = _size(np.diff(ring, order, 0))
        seam, beside = sizes[6 - order : 6], np.delete(sizes, np.s_[6 - order : 6], 0)
        floor = 1e-3 * _size(np.diff(lines, order, 0)).mean(0) + 1e-12
        if (seam.max(0) > _SMOOTH * beside.max(0) + floor).any():
            return False
    # Noise is as rough at the seam as anywhere, and tells nothing.
    steps, spread_out = _size(np.diff(lines, axis=0)).mean(0), lines.std(0).mean(0)
    before, seam, after = _size(np.diff(ring[4:8], axis=0))
    is_lopsided = seam > _LOPSIDED * np.minimum(before, after) + steps / 2 + 1e-12
    return bool((steps <= spread_out + 1e-12).all() and not is_lopsided.any())
