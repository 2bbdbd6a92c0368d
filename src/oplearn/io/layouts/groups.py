"""A numbered group for each sample: CNO's benchmarks, a list of dicts in a .pt, and the like."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from oplearn.io.formats.attributes import DIMENSIONS
from oplearn.io.formats.file import Contents
from oplearn.io.layouts.plain import find_coordinates, read_plain
from oplearn.io.reading import Reading
from oplearn.io.runs.series import add_sample_axis, join
from oplearn.io.runs.sources import natural_order

NUMBERED = re.compile(r"\D*\d+")
CNO_SAMPLE = re.compile(r"[Ss]ample_\d+")
# CNO's wave files have a group for each sample and time. The benchmark uses one time.
CNO_WAVE = re.compile(r"Sample_\d+_t_\d+")
CNO_WAVE_TIME = "_t_5"


def read_groups(contents: Contents) -> Reading | None:
    root, groups = split_groups(contents)
    if not groups:
        return None
    if all(CNO_WAVE.fullmatch(name) for name in groups):
        kept = {name: group for name, group in groups.items() if name.endswith(CNO_WAVE_TIME)}
        if kept and len(kept) < len(groups):
            root.left_out["Sample_<i>_t_<t>"] = "times other than the benchmark's t = 5"
        groups = kept or groups
    coordinates = find_coordinates(root)
    runs = [
        read_plain(_with_dimensions(name, group, root), f"{contents.file}/{name}", coordinates)
        for name, group in groups.items()
    ]
    reading = stack_groups(root, runs)
    if all(CNO_SAMPLE.match(name) for name in groups):
        if {"input", "output"} <= reading.names:
            return replace(reading, layout="CNO", inputs=["input"], outputs=["output"])
        if reading.names == {"a", "bc", "u"}:
            return replace(reading, layout="Poseidon", inputs=["a", "bc"], outputs=["u"])
    return replace(reading, layout="a group for each sample")


def split_groups(contents: Contents) -> tuple[Contents, dict[str, Contents]]:
    """Return the contents outside the numbered groups, and those of each group in natural order."""
    root = Contents(contents.file)
    groups: Mapping[str, Contents] = defaultdict(lambda: Contents(contents.file))
    for table in ("arrays", "errors", "left_out", "attributes"):
        for name, entry in getattr(contents, table).items():
            group, _, rest = name.partition("/")
            is_group = rest or (table == "attributes" and group in groups)
            if is_group and (NUMBERED.fullmatch(group) or CNO_WAVE.fullmatch(group)):
                getattr(groups[group], table)[rest or "/"] = entry
            else:
                getattr(root, table)[name] = entry
    # A small struct that happens to be called p1, beside the real arrays, is not a sample.
    if sum(map(_size, groups.values())) < _size(root):
        return contents, {}
    return root, {name: groups[name] for name in sorted(groups, key=natural_order)}


def stack_groups(root: Contents, runs: list[Reading]) -> Reading:
    """Join the readings of the groups, and the arrays outside them, into one reading."""
    reading = join([add_sample_axis(run, stacked=False) for run in runs])
    outside = add_sample_axis(read_plain(root), stacked=True, count=len(runs))
    return replace(
        reading,
        place=str(root.file),
        fields=outside.fields | reading.fields,
        origins=outside.origins | reading.origins,
        errors=outside.errors | reading.errors,
        left_out=outside.left_out | reading.left_out,
    )


def _with_dimensions(name: str, group: Contents, root: Contents) -> Contents:
    """Return the group with its dimensions named as within it, and their coordinates added.

    Those coordinates may lie outside the group, in `root`.
    """
    group = replace(group, arrays=dict(group.arrays), attributes=dict(group.attributes))
    for owner, attributes in list(group.attributes.items()):
        paths = attributes.get(DIMENSIONS, ())
        local_names = [path.removeprefix(f"{name}/") for path in paths]
        group.attributes[owner] = attributes | {DIMENSIONS: local_names}
        for path in (set(paths) & root.attributes.keys()) - group.arrays.keys():
            group.attributes[path] = root.attributes[path]
            if path in root.arrays:
                group.arrays[path] = root.arrays[path]
    return group


def _size(contents: Contents) -> int:
    return sum(array.size for array in contents.arrays.values())
