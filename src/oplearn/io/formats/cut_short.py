"""Whether a mesh file ends early. VTK would fill in the rest with zeros or noise, or crash."""

import os
import re
from pathlib import Path

_END_BYTES = 4096
# A line of a .vtk file that starts an array, as opposed to one that holds its values.
_HEADING = re.compile(rb"^[ \t]*(?![-+]?(?:nan|inf(?:inity)?)\s)[A-Z_].*", re.MULTILINE | re.I)
_PER_NODE = {b"VECTORS": 3, b"NORMALS": 3, b"TENSORS": 9, b"TENSORS6": 6}
_CELL_LISTS = (b"CELLS", b"VERTICES", b"LINES", b"POLYGONS", b"TRIANGLE_STRIPS")


def xml_is_cut(path: Path) -> bool:
    with path.open("rb") as stream:
        is_vtk = b"<VTKFile" in stream.read(_END_BYTES)
        stream.seek(max(stream.seek(0, os.SEEK_END) - _END_BYTES, 0))
        return is_vtk and b"</VTKFile>" not in stream.read()


def legacy_is_cut(path: Path) -> bool:
    """Tell whether the last array of a .vtk file in ASCII has too few values.

    VTK itself checks binary files.
    """
    with path.open("rb") as stream:
        if [stream.readline() for _ in range(3)][2].strip().upper() != b"ASCII":
            return False
        text = stream.read()
    items = needed = end = 0
    sizes = {}
    for heading in _HEADING.finditer(text):
        key, *words = heading[0].upper().split()
        numbers = [int(word) for word in words if word.isdigit()]
        end, before, needed = heading.end(), needed, 0
        if not words:  # such as METADATA, or a value that is text
            continue
        if key in (b"POINT_DATA", b"CELL_DATA"):
            items = numbers[0]
        elif len(words) == 3 and len(numbers) == 2 and words[2][:1].isalpha():  # a FIELD's array
            needed = numbers[0] * numbers[1] * (words[2] not in (b"STRING", b"BIT"))
        elif key == b"SCALARS":
            needed = items * int([*words, b"1"][2])
        elif key == b"LOOKUP_TABLE" and len(words) == 1:
            needed = before
        elif key in _PER_NODE:
            needed = items * _PER_NODE[key] - len(words[2:])
        elif key in (b"COLOR_SCALARS", b"TEXTURE_COORDINATES"):
            needed = items * numbers[-1]
        elif key in _CELL_LISTS and len(numbers) == 2:
            sizes, needed = {b"OFFSETS": numbers[0], b"CONNECTIVITY": numbers[1]}, numbers[1]
        elif key in sizes:
            needed = sizes[key]
        elif key in (b"POINTS", b"CELL_TYPES") or key.endswith(b"_COORDINATES"):
            # Some writers begin the values on the heading's own line.
            needed = numbers[0] * (3 if key == b"POINTS" else 1) - len(words[2:])
    return len(text[end:].split()) < needed


def exodus_is_cut(path: Path) -> bool:
    """Tell whether an Exodus file in classic netCDF lacks values.

    HDF5 itself checks the files in netCDF-4.
    """
    from scipy.io import netcdf_file

    with path.open("rb") as stream:
        # SciPy reads these two versions, and sizes that fit in 31 bits.
        if stream.read(4) not in (b"CDF\x01", b"CDF\x02") or path.stat().st_size >= 2**31:
            return False
        stream.seek(0)
        try:
            netcdf_file(stream, mmap=False).close()
        except (ValueError, IndexError):
            return True
    return False
