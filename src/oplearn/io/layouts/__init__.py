"""Known layouts: what the arrays of a file mean. A new layout is one line in `LAYOUTS`."""

from collections.abc import Callable
from pathlib import Path

from oplearn.io.formats import read_contents
from oplearn.io.formats.file import Contents
from oplearn.io.layouts.deepxde import read_deepxde
from oplearn.io.layouts.groups import read_groups
from oplearn.io.layouts.li import read_li
from oplearn.io.layouts.native import read_native
from oplearn.io.layouts.neuraloperator import read_neuraloperator
from oplearn.io.layouts.pdebench import read_pdebench
from oplearn.io.layouts.plain import read_plain
from oplearn.io.layouts.poseidon import read_poseidon
from oplearn.io.layouts.well import read_well
from oplearn.io.reading import Reading

# Each returns None for a file that is not its own. The first to answer wins.
LAYOUTS: tuple[Callable[[Contents], Reading | None], ...] = (
    read_well,
    read_pdebench,
    read_poseidon,
    read_li,
    read_neuraloperator,
    read_deepxde,
    read_groups,
)


def read_file(path: Path) -> Reading:
    contents = read_contents(path)
    with contents.file.reading():  # oplearn's own files are as expected unless they are damaged
        known = read_native(contents)
    with contents.file.reading(decoding=False):
        known = known or next(filter(None, (read(contents) for read in LAYOUTS)), None)
        return known or read_plain(contents)
