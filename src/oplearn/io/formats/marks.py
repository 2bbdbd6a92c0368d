"""What a reader says of a block beyond its arrays. It travels in the block's field data."""

from typing import Any

# VTK's own arrays start so too, and none of those is taken for a field.
NAME = "vtk:name"  # what the file calls the block
SUBSET = "vtk:subset"  # It repeats cells of the other blocks, and adds nothing to the mesh.
ELEMENTS = "vtk:elements"  # The file says that its cells are elements, and no boundary.
VECTORS, TENSORS = "vtk:vectors", "vtk:tensors"  # the names of its arrays of that kind
GRADIENTS = "vtk:gradients"  # Its values are those of a finite-volume solver's boundary faces.


def mark(block: Any, key: str, *texts: str) -> None:
    """Add texts to one of a block's marks."""
    block.field_data[key] = [*marks_of(block, key), *texts] or [""]


def marks_of(block: Any, key: str) -> list[str]:
    """Return the texts of a mark. One that is only set has an empty text."""
    array = block.GetFieldData().GetAbstractArray(key)
    return [array.GetValue(k) for k in range(array.GetNumberOfValues())] if array else []
