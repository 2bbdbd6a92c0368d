"""Finds how a study is laid out: which runs share a design, and which inputs come in levels."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from torch import Tensor

from oplearn.data.axis import Numbers
from oplearn.data.dataset import spread
from oplearn.data.field import POSITIONS
from oplearn.data.geometry import Flags
from oplearn.data.schema import Schema
from oplearn.data.screening import Keys
from oplearn.fitting.folds import MANY, Levels
from oplearn.fitting.runs import Runs
from oplearn.operators.scaling import DECADES
from oplearn.trust.relations import has_base_level
from oplearn.trust.sketches import SKETCHED, sketches_of
from oplearn.trust.summary import parameters_of

APART = 5  # times their own size. Groups of runs that lie so far apart are near copies.
CHANCE = 1e-3  # that random runs lie so close together, below which they are taken for copies
_PAIRED = 12  # scalars, at most, whose differences and ratios are looked at
MOST_COPIES = 4  # runs of a design, on average. Larger groups are the levels of an input.


@dataclass(frozen=True)
class Layout:
    """The layout of a study.

    Attributes:
        designs: The number of each run's design, which its copies and its other meshes share.
        swept: The inputs that come in levels.
        one_at_a_time: Which runs change at most one input of a base design, if there is one.
        never_together: Two inputs that no run changes together from that base, or none.
    """

    designs: Keys
    swept: list[Levels]
    one_at_a_time: Flags
    never_together: tuple[str, ...]

    @property
    def is_plain(self) -> bool:
        """Tell whether any design that is drawn at random is as new as the next one."""
        has_levels = any(levels.can_be_tested for levels in self.swept)
        return not (has_levels or self.never_together or self.one_at_a_time.any())


def layout_of(runs: Runs) -> Layout:
    """Find the layout from the inputs alone."""
    schema = Schema.of(runs.retimed)
    parameters = parameters_of(runs.retimed, len(runs.retimed))
    scalars = {name: values for name, values in _columns(parameters).items() if np.ptp(values)}
    others = [name for name in schema.given if name not in {*parameters, *schema.geometry.mesh}]
    sketches = {
        k: values for k, values in _sketches(runs, others).items() if np.ptp(values, 0).any()
    }
    columns = {name: _comparable(values) for name, values in scalars.items()}
    columns |= {name: _standardised(values) for name, values in sketches.items()}
    designs = _designs(runs, columns if sketches or not others else {})
    firsts = np.unique(designs, return_index=True)[1]

    # The next design has one of the same choices, so their levels are never new to a model.
    choices = _columns({k: v for k, v in parameters.items() if schema.inputs[k].is_choice})
    scalars = {name: values for name, values in scalars.items() if name not in choices}
    levels = {name: near_groups(values) for name, values in columns.items() if name not in choices}
    changed = _changed_from_base({k: v for k, v in levels.items() if k != POSITIONS}, firsts)
    changes = np.sum([np.zeros(len(designs)), *changed.values()], 0)
    pairs = [(a, b) for a, b in combinations(changed, 2) if not (changed[a] & changed[b]).any()]
    if pairs or (changed and np.median(changes) <= 1):
        return Layout(designs, [], changes <= 1, pairs[0] if pairs else ())

    levels = {name: of_runs for name, of_runs in levels.items() if _recurs(of_runs[firsts])}
    hidden = _hidden_inputs(scalars, sketches, levels) if len(firsts) <= MANY else {}
    for name, values in hidden.items():
        of_runs = near_groups(values.reshape(len(designs), -1))
        if 0 < of_runs.max() < len(firsts) / MOST_COPIES:
            levels[name] = of_runs
    ordered = scalars | {name: values for name, values in hidden.items() if values.ndim == 1}
    swept: list[Levels] = []
    for name, of_runs in levels.items():
        if not any(_same_groups(of_runs, other.of_runs) for other in swept):
            swept.append(_levels(name, of_runs, ordered.get(name), runs))
    return Layout(designs, swept, np.zeros(len(designs), bool), ())


def near_groups(points: Numbers) -> Keys:
    """Number the rows, so that those share a number which are equal or all but equal."""
    distinct, groups = np.unique(points, axis=0, return_inverse=True)
    if not 2 < len(distinct) <= SKETCHED[0]:
        return groups
    tree = linkage(distinct, "complete")
    sizes, merged = tree[:, 2].clip(1e-300), np.arange(1, len(tree) + 1)
    # A few designs may happen to lie close too, so each size is compared with a somewhat later one.
    later = (merged + (len(tree) - merged) // 5)[:-1]
    jumps = np.log(sizes[later] / sizes[:-1] * merged[:-1] / later)
    # Among random values, k pairs are j times closer than the others with a chance of j^-k.
    unlikely = jumps * merged[:-1] > -np.log(CHANCE)
    for jump in np.flatnonzero(unlikely & (jumps > np.log(APART)))[::-1]:
        near = fcluster(tree, sizes[jump], "distance")[groups] - 1
        if np.bincount(near).max() < 0.75 * len(points):  # or a few outliers dwarf all the rest
            return near
    return groups


def numbered(keys: Keys) -> Keys:
    """Number the distinct keys in the order in which they first appear."""
    _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[numbers]


def _designs(runs: Runs, columns: dict[str, Numbers]) -> Keys:
    """Tell designs apart without their meshes if that can be done, else with them."""
    without_mesh = {name: values for name, values in columns.items() if name != POSITIONS}
    copies = numbered(runs.sound.identities)
    for some in filter(None, (without_mesh, columns)):
        designs = numbered(near_groups(np.hstack(list(some.values()))))
        if MOST_COPIES * (designs.max() + 1) > copies.max():
            return designs
    return copies


def _columns(parameters: Mapping[str, Tensor]) -> dict[str, Numbers]:
    """Give each entry of a list of parameters a name and a column of its own."""
    return {
        name if values.shape[1] == 1 else f"{name}[{index}]": column
        for name, values in parameters.items()
        for index, column in enumerate(values.numpy().T)
    }


def _sketches(runs: Runs, names: list[str]) -> dict[str, Numbers]:
    """Describe these input fields by a few numbers each, unless the data are too large."""
    data, schema = runs.retimed, Schema.of(runs.retimed)
    if not names or len(spread(data, *SKETCHED)) < len(data):
        return {}
    sketches = {k: v.numpy() for k, v in sketches_of(data, schema).items() if k in names}
    for name in sketches.keys() & schema.inputs.keys():
        if schema.inputs[name].frames:  # histories may all start alike
            sketches[name] = np.column_stack([sketches[name], runs.sound.peaks[name]])
    return {name: np.nan_to_num(values) for name, values in sketches.items()}


def _comparable(scalars: Numbers) -> Numbers:
    spans_decades = scalars.min() > 0 and scalars.max() >= 10 ** DECADES[0] * scalars.min()
    return _standardised((np.log(scalars) if spans_decades else scalars)[:, None])


def _standardised(values: Numbers, size: float = 0.0) -> Numbers:
    """Scale values to a deviation of one, after dropping what float32 would round at their size."""
    values = np.round((values - values[0]) / (size or np.abs(values).max() or 1), 6)
    return values / (np.linalg.norm(values.std(0)) or 1)


def _changed_from_base(levels: dict[str, Keys], firsts: Keys) -> dict[str, Flags]:
    """Flag the runs that change each of the inputs which most designs keep at one value.

    Beside other inputs, those with only two values are left out, as they may encode one choice.
    """
    changed = {}
    for name, of_runs in levels.items():
        counts = np.bincount(of_runs[firsts])
        if has_base_level(counts):
            changed[name] = of_runs != counts.argmax()
    if len(changed) < len(levels):
        changed = {name: flags for name, flags in changed.items() if levels[name].max() > 1}
    return changed if len(changed) > 1 else {}


def _recurs(levels: Keys) -> bool:
    """Tell whether so many designs share their level with another that errors would show it."""
    return bool(levels.max() and np.mean(np.bincount(levels)[levels] > 1) > 1 / 3)


def _hidden_inputs(
    scalars: dict[str, Numbers], sketches: dict[str, Numbers], swept: Collection[str]
) -> dict[str, Numbers]:
    """Derive what may have been swept in place of the inputs, such as a wall's thickness."""
    hidden = {}
    for a, b in combinations([name for name in scalars if name not in swept][:_PAIRED], 2):
        hidden[f"{a} − {b}"] = _standardised(scalars[a] - scalars[b], np.abs(scalars[a]).max())
        if scalars[b].all():
            hidden[f"{a} / {b}"] = _standardised(scalars[a] / scalars[b])
    for name, values in sketches.items():
        if name not in {*swept, POSITIONS} and values.shape[1] > 1:
            sizes = np.abs(values).max(1, keepdims=True)
            hidden[f"the pattern of {name}"] = _standardised(values / np.where(sizes, sizes, 1))
    return hidden


def _levels(name: str, of_runs: Keys, values: Numbers | None, runs: Runs) -> Levels:
    """Describe the levels of an input. A scalar has `values`, which put them in order."""
    testable, seen = np.arange(of_runs.max() + 1), runs.known.copy()
    if values is not None:
        of_start = _columns(runs.start.runs).get(name, ())
        seen |= np.isin(values.astype("f4"), np.array(of_start, "f4"))
        testable = np.setdiff1d(testable, of_runs[[values.argmin(), values.argmax()]])
    return Levels(name, of_runs, testable, np.isin(np.arange(of_runs.max() + 1), of_runs[seen]))


def _same_groups(first: Keys, second: Keys) -> bool:
    return np.array_equal(numbered(first), numbered(second))
