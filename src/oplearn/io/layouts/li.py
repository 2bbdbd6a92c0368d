"""The .mat files of Li et al.'s Fourier neural operator: Darcy, Burgers and Navier-Stokes."""

from dataclasses import replace

from oplearn.io.formats.file import Contents
from oplearn.io.layouts.plain import read_plain
from oplearn.io.reading import UNIT_PERIOD, Labelled, Reading, axis_through

BURGERS_NODES = 8192


def read_li(contents: Contents) -> Reading | None:
    if contents.file.path.suffix != ".mat":
        return None
    arrays = contents.arrays
    shape = {name: array.shape for name, array in arrays.items()}
    a, u = shape.get("a", ()), shape.get("u", ())
    if _is_stack_of_squares(shape.get("coeff", ())) and shape.get("sol") == shape["coeff"]:
        return _reading(
            contents, "Darcy", {name: Labelled(arrays[name]) for name in ("coeff", "sol")}
        )
    # Anyone may call their arrays a and u, so the names alone do not make a domain periodic.
    if len(a) == len(u) == 2 and (a[1] == BURGERS_NODES or "a_smooth" in shape):
        fields = {name: Labelled(arrays[name], ("x",), (UNIT_PERIOD,)) for name in "au"}
        return _reading(contents, "Burgers", fields)
    if _is_stack_of_squares(a) and u[:-1] == a and shape.get("t") == u[-1:]:
        times = arrays["t"].whole().astype(float)
        geometry = (UNIT_PERIOD, UNIT_PERIOD, axis_through("t", times))
        fields = {
            "a": Labelled(arrays["a"], ("x", "y"), (UNIT_PERIOD, UNIT_PERIOD)),
            "u": Labelled(arrays["u"], ("x", "y", "t"), geometry, times=(times,)),
        }
        return _reading(contents, "Navier-Stokes", fields)
    return None


def _is_stack_of_squares(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[1] == shape[2]


def _reading(contents: Contents, problem: str, fields: dict[str, Labelled]) -> Reading:
    reading = read_plain(contents)
    for name, entry in fields.items():
        reading.fields[name] = replace(entry, warning=reading.fields[name].warning)
    first, second = fields
    layout = f"Li et al., {problem}"
    return replace(reading, layout=layout, stacked=True, inputs=[first], outputs=[second])
