"""The flags that describe a command's files, which `oplearn.load` takes in Python."""

import re
from typing import Annotated, Any

from typer import Option

from oplearn.base.errors import OplearnError
from oplearn.cli import options

Text = str | None
Texts = list[str] | None


AxesFlag = Annotated[
    Texts, Option(metavar="[FIELD=]LABELS", help='Axis labels, such as "n x y c". Repeatable.')
]


def statements(
    axes: AxesFlag = None,
    extent: Annotated[Text, Option(metavar="LX,LY", help="The lengths of the domain.")] = None,
    origin: Annotated[Text, Option(metavar="X,Y", help="Where the domain starts.")] = None,
    boundary: Annotated[
        Text, Option(metavar="KIND", help="free, periodic, dirichlet or neumann; or one per axis.")
    ] = None,
    nodes: Annotated[
        Text, Option(metavar="PLACE", help="endpoints, left or centres; or one per axis.")
    ] = None,
    units: Annotated[
        Texts, Option(metavar="FIELD=UNIT", help="A field's unit. Repeatable.")
    ] = None,
    time_step: Annotated[
        float | None, Option(metavar="DT", help="The time between two frames.")
    ] = None,
    missing: Annotated[
        float | None,
        Option(metavar="VALUE", help="A fill value that stands for NaN, such as -9999."),
    ] = None,
    constants: Annotated[
        Texts, Option(metavar="NAME=VALUE,…", help="Values that hold in all runs. Repeatable.")
    ] = None,
    points: options.Points = None,
    stride: options.Stride = 1,
    samples: options.Samples = None,
    resolution: options.Resolution = None,
) -> dict[str, Any]:
    """Return what any command may be told about its files, in place of what the files say."""
    changes: dict[str, Any] = {
        "extent": _numbers(extent, "--extent"),
        "origin": _numbers(origin, "--origin"),
        "boundary": options.names(boundary),
        "nodes": options.names(nodes),
    }
    one_for_all = axes and len(axes) == 1 and "=" not in axes[0]
    constants, units = _apart(constants), _apart(units)
    values = {
        k: _numbers(text, "--constants")
        for k, text in options.pairs(constants, "--constants").items()
    }
    return {
        "axes": axes[0] if axes and one_for_all else options.pairs(axes, "--axes") or None,
        "changes": {key: values for key, values in changes.items() if values},
        "units": options.pairs(units, "--units") or None,
        "time_step": time_step,
        "missing": missing,
        "constants": {
            name: numbers[0] if numbers and len(numbers) == 1 else numbers
            for name, numbers in values.items()
        },
        "points": points,
        "stride": stride,
        "samples": options.sample_range(samples),
        "resolution": resolution,
    }


@options.including(statements)
def reading(
    statements: dict[str, Any],
    inputs: Annotated[Text, Option(metavar="A,B", help="The names of the input fields.")] = None,
    outputs: Annotated[Text, Option(metavar="U,V", help="The names of the output fields.")] = None,
    symmetries: Annotated[
        Texts, Option(metavar="STEPS", help='A symmetry of the data, such as "flip x". Repeatable.')
    ] = None,
    vectors: Annotated[
        Text, Option(metavar="V,W", help="Fields whose components point along the axes.")
    ] = None,
    tensors: Annotated[
        Text,
        Option(metavar="S,E", help="Fields of the components xx, yy, zz, xy, yz, xz, or nine."),
    ] = None,
    discrete: Annotated[
        Text, Option(metavar="A,B", help="Scalar inputs that take only the values seen.")
    ] = None,
    trajectories: Annotated[
        bool, Option("--trajectories", help="Learn to step in time. The outputs are the states.")
    ] = False,
    forcing: Annotated[Text, Option(metavar="F,G", help="Inputs that have frames.")] = None,
) -> dict[str, Any]:
    """Return the options of `open_source` from their flags."""
    return statements | {
        "inputs": options.names(inputs),
        "outputs": options.names(outputs),
        "symmetries": symmetries or None,
        "vectors": options.names(vectors),
        "tensors": options.names(tensors),
        "discrete": options.names(discrete),
        "trajectories": trajectories,
        "forcing": options.names(forcing),
    }


@options.including(statements)
def selection(statements: dict[str, Any], split: options.Split = None) -> dict[str, Any]:
    """Return the options of `open_for` from their flags. The model says the rest."""
    return statements | {"split": split}


def _numbers(text: Text, flag: str) -> list[float] | None:
    try:
        return None if text is None else [float(number) for number in text.split(",")]
    except ValueError:
        raise OplearnError(f"{flag} takes numbers, as in 300,500, not {text!r}.") from None


def _apart(texts: Texts) -> list[str]:
    """Split texts such as "a=1,b=2" into their pairs."""
    return [pair for text in texts or () for pair in re.split(",(?=[^,]*=)", text)]
