"""`oplearn explore`."""

from contextlib import suppress
from typing import Annotated, Any

import typer
from typer import Option

from oplearn.base.errors import optional
from oplearn.cli import options
from oplearn.cli.reading import Texts, selection


@options.including(selection)
def explore(
    model: options.Model,
    source: Annotated[
        Texts, typer.Argument(metavar="[SOURCE]...", help="Runs that give input fields or a mesh.")
    ] = None,
    *,
    port: Annotated[int, Option(metavar="N", help="Default: any free one.", min=0, max=65535)] = 0,
    browser: Annotated[bool, Option(help="Open the page in the default browser.")] = True,
    selection: dict[str, Any],
    extrapolate: options.Extrapolate = False,
    device: options.Device = None,
    force: options.Force = False,
) -> None:
    """Open a local page on which the prediction follows a slider for each scalar input."""
    optional("bokeh", "explore")
    optional("plotly", "explore")
    import webbrowser

    from oplearn.report.explorer_page import serve
    from oplearn.workflows.explorer import Explorer

    def ready(address: str) -> None:
        typer.echo(f"Open {address} in a browser. Ctrl-C stops the page.")
        if browser:
            webbrowser.open(address)

    surrogate = options.load_model(model, device, force=force)
    explorer = Explorer(surrogate, source or None, extrapolate=extrapolate, **selection)
    explorer.predict(0, explorer.values(0))  # so that a refusal comes here, and not in the browser
    with suppress(KeyboardInterrupt):
        serve(explorer, port, ready)
