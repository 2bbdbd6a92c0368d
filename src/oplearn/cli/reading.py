"""The flags that describe the data of `fit` and `tune`, which `oplearn.load` takes in Python."""

from typing import Annotated, Any

from typer import Option

from oplearn.base.errors import OplearnError
from oplearn.cli import options

Text = str | None
Texts = list[str] | None


def reading(
    inputs: Annotated[Text, Option(metavar="A,B", help="The names of the input fields.")] = None,
    outputs: Annotated[Text, Option(metavar="U,V", help="The names of the output fields.")] = None,
    axes: Annotated[
        Texts, Option(metavar="[FIELD=]LABELS", help='Axis labels, such as "n x y c". Repeatable.')
    ] = None,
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
    symmetries: Annotated[
        Texts, Option(metavar="STEPS", help='A symmetry of the data, such as "flip x". Repeatable.')
    ] = None,
    trajectories: Annotated[
        bool, Option("--trajectories", help="Learn to step in time. The outputs are the states.")
    ] = False,
    forcing: Annotated[Text, Option(metavar="F,G", help="Inputs that have frames.")] = None,
    time_step: Annotated[float | None, Option(metavar="DT", help="Between two frames.")] = None,
    points: options.Points = None,
    stride: options.Stride = 1,
    samples: options.Samples = None,
    resolution: options.Resolution = None,
) -> dict[str, Any]:
    """The options of `open_source`."""
    geometry: dict[str, Any] = {
        "extent": _numbers(extent, "--extent"),
        "origin": _numbers(origin, "--origin"),
        "boundary": options.names(boundary),
        "nodes": options.names(nodes),
    }
    one_for_all = axes and len(axes) == 1 and "=" not in axes[0]
    return {
        "inputs": options.names(inputs),
        "outputs": options.names(outputs),
        "axes": axes[0] if axes and one_for_all else options.pairs(axes, "--axes") or None,
        "geometry": {key: values for key, values in geometry.items() if values},
        "units": options.pairs(units, "--units") or None,
        "symmetries": symmetries or None,
        "trajectories": trajectories,
        "forcing": options.names(forcing),
        "time_step": time_step,
        "points": points,
        "stride": stride,
        "samples": options.sample_range(samples),
        "resolution": resolution,
    }


def selection(
    split: options.Split = None,
    resolution: options.Resolution = None,
    points: options.Points = None,
    stride: options.Stride = 1,
    samples: options.Samples = None,
) -> dict[str, Any]:
    """The options of `open_for`: the model says the rest."""
    chosen = {"split": split, "resolution": resolution, "points": points, "stride": stride}
    return chosen | {"samples": options.sample_range(samples)}


def _numbers(text: Text, flag: str) -> list[float] | None:
    try:
        return None if text is None else [float(number) for number in text.split(",")]
    except ValueError:
        raise OplearnError(f"{flag} takes lengths, as in 300,500, not {text!r}.") from None
