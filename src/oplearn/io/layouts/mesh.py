"""A mesh file is one sample, on its own points."""

from oplearn.data.points import POINTS
from oplearn.io.formats.file import Contents
from oplearn.io.formats.meshes import MESH_FORMATS
from oplearn.io.reading import Labelled, Reading


def read_mesh_file(contents: Contents) -> Reading | None:
    if contents.file.path.suffix.lower() not in MESH_FORMATS:
        return None
    fields = {name: Labelled(array) for name, array in contents.arrays.items()}
    reading = Reading(str(contents.file), fields, layout="meshes", stacked=False, points=POINTS)
    reading.faults, reading.remarks = contents.faults, contents.remarks
    return reading
