"""Finds how a study is laid out: which runs share a design, and which inputs come in levels."""

from collections.abc import Mapping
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
from oplearn.fitting.runs import Runs
from oplearn.operators.scaling import DECADES
from oplearn.trust.sketches import SKETCHED, sketches_of
from oplearn.trust.summary import parameters_of

APART = 5  # times their own size. Groups of runs that lie so far apart are near copies.
CHANCE = 1e-3  # that random runs lie so close together, below which they are taken for copies
FEWEST_FIELDS = 5  # values of an input field. Fewer are a choice, and no sample of what may come.
MOST_COPIES = 4  # runs of a design, on average. Larger groups are the levels of an input.


@dataclass(frozen=True)
class Levels:
    """An input that takes each of its values in several designs.

    Attributes:
        of_runs: The number of each run's level.
        testable: The levels that can stand for a new value. The least and the greatest value of
            a scalar cannot, since a new design lies between them.
        known: Which of all levels the start has seen.
    """

    name: str
    of_runs: Keys
    testable: Keys
    known: Flags

    @property
    def can_be_tested(self) -> bool:
        """Tell whether enough levels stay when one is held out. A field needs more of them."""
        ordered = len(self.testable) < len(self.known)
        return len(self.testable) >= (1 if ordered else FEWEST_FIELDS)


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


def layout_of(runs: Runs) -> Layout:
    """Find the layout from the inputs alone."""
    schema = Schema.of(runs.retimed)
    parameters = parameters_of(runs.retimed, len(runs.retimed))
    scalars, of_start = _columns(parameters), _columns(runs.start.runs)
    others = [name for name in schema.given if name not in parameters]
    others = [name for name in others if name not in schema.geometry.mesh]
    fields = _sketches(runs, others)
    columns = {name: _comparable(values) for name, values in scalars.items()} | fields
    columns = {name: values for name, values in columns.items() if np.ptp(values, 0).any()}
    designs = _designs(runs, columns if fields or not others else {})

    levels = {name: near_groups(values) for name, values in columns.items()}
    changed = _changed_from_base({k: v for k, v in levels.items() if k != POSITIONS})
    swept: list[Levels] = []
    for name, of_runs in levels.items():
        count = int(of_runs.max()) + 1
        repeats = any(_same_groups(of_runs, other.of_runs) for other in swept)
        if changed or repeats or 2 * count > designs.max() + 1:
            continue
        seen = runs.known.copy()
        testable = np.arange(count)
        if name in scalars:
            seen |= np.isin(scalars[name].astype("f4"), np.array(of_start.get(name, ()), "f4"))
            testable = np.setdiff1d(testable, of_runs[np.argsort(scalars[name])[[0, -1]]])
        swept.append(Levels(name, of_runs, testable, np.isin(np.arange(count), of_runs[seen])))

    on_axes = np.sum(list(changed.values()), 0) <= 1 if changed else np.zeros(len(designs), bool)
    pairs = [(a, b) for a, b in combinations(changed, 2) if not (changed[a] & changed[b]).any()]
    return Layout(designs, swept, on_axes, pairs[0] if pairs else ())


def near_groups(points: Numbers) -> Keys:
    """Number the rows, so that those share a number which are equal or all but equal."""
    distinct, groups = np.unique(points, axis=0, return_inverse=True)
    if not 3 < len(distinct) <= SKETCHED[0]:
        return groups
    tree = linkage(distinct, "complete")
    sizes = tree[:, 2]
    jumps = np.log(sizes[1:] / sizes[:-1].clip(1e-300))
    # Among random values, k pairs are j times closer than all others with a chance of j^-k.
    unlikely = jumps * np.arange(1, len(sizes)) > -np.log(CHANCE)
    for jump in np.flatnonzero(unlikely & (jumps > np.log(APART)))[::-1]:
        near = fcluster(tree, sizes[jump], "distance")[groups] - 1
        if 2 * np.bincount(near).max() < len(points):  # or a few outliers dwarf all the rest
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
    return {name: _standardised(np.nan_to_num(values)) for name, values in sketches.items()}


def _comparable(scalars: Numbers) -> Numbers:
    spans_decades = scalars.min() > 0 and scalars.max() >= 10 ** DECADES[0] * scalars.min()
    return _standardised((np.log(scalars) if spans_decades else scalars)[:, None])


def _standardised(values: Numbers) -> Numbers:
    values = (values - values[0]) / (np.abs(values).max() or 1)
    return values / (np.linalg.norm(values.std(0)) or 1)


def _changed_from_base(levels: dict[str, Keys]) -> dict[str, Flags]:
    """Flag the runs that change each input, if every input has one value that most runs keep."""
    changed = {}
    for name, of_runs in levels.items():
        counts = np.bincount(of_runs)
        if len(counts) < 2 or counts.max() <= 2 * np.sort(counts)[:-1].mean():
            return {}
        changed[name] = of_runs != counts.argmax()
    if len(changed) < 2 or np.median(np.sum(list(changed.values()), 0)) > 1:
        return {}
    return changed


def _same_groups(first: Keys, second: Keys) -> bool:
    return np.array_equal(numbered(first), numbered(second))
