"""What the names of files say: their order, and the names of runs and of bare arrays."""

import os
import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from oplearn.base.files import PathLike


def natural_order(name: PathLike) -> list[str | int]:
    """Return a sort key that puts run2 before run10."""
    parts = re.split(r"(\d+)", os.fspath(name))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def without_numbers(name: str) -> str:
    """Return a name without its numbers, which is what numbered runs share: `k` of `k_007`."""
    return re.sub(r"[-_. ]*\d+", "", name).strip("-_. ")


def bare_names(paths: Sequence[Path], wanted: Collection[str]) -> list[str]:
    """Return a name for the one array of each file: its stem, or what a numbered series shares."""
    shared = [without_numbers(path.stem) for path in paths]
    counts = Counter(shared)
    # inputs/run1.npy beside outputs/run1.npy: only the folders tell the fields apart.
    folders = [without_numbers(path.absolute().parent.name) for path in paths]
    by_folder = len(counts) == 1 < len(set(folders)) and shared[0] not in wanted

    def name(path: Path, series: str, folder: str) -> str:
        # u0.npy and u1.npy are more likely two fields than two runs.
        numbered = series != path.stem and (counts[series] > 2 or (series or folder) in wanted)
        if path.stem in wanted or not numbered:
            return path.stem
        return (folder if by_folder else series or folder) or "values"

    return list(map(name, paths, shared, folders))


def run_names(paths: Sequence[Path], run_folders: Collection[Path] = ()) -> list[str]:
    """Return a distinct name for the run in each file: its stem, or else its folder's name."""
    paths = [path.parent if path.parent in run_folders else path for path in paths]
    paths = [Path(os.path.normpath(path.absolute())) for path in paths]
    stems = [p.name if p.suffix != ".zarr" and p.is_dir() else p.stem for p in paths]
    folders = [path.parent.name for path in paths]
    if len(paths) == 1 and stems[0] == without_numbers(stems[0]) and not paths[0].is_dir():
        # As for case_7/T.pvd, which would be called case_7 beside other cases.
        return folders if re.fullmatch(r"(run|case|sim\w*?)[-_ ]?\d+", folders[0], re.I) else stems
    for names in (stems, folders, [f"{a}_{b}" for a, b in zip(folders, stems, strict=True)]):
        if len(set(names)) == len(names):
            return names
    common = os.path.commonpath(paths)
    return ["_".join(path.relative_to(common).parts) for path in paths]
