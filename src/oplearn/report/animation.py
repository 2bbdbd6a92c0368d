"""A rollout beside the truth, as a GIF."""

import io
import warnings
from dataclasses import replace

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from oplearn.report.drawing import PANEL_WIDTH, panels
from oplearn.report.findings import Findings
from oplearn.report.panels import compared, shown_outputs

MOST_FRAMES, MOST_ROWS = 20, 3
_MILLISECONDS = 200


def rollout_animation(findings: Findings) -> bytes:
    """Return the film of the median run, or nothing if no state lies in space."""
    example = findings.median
    in_space = [shown for shown in shown_outputs(example) if shown.field.space.shape]
    rows = [compared(findings, example, shown) for shown in in_space[:MOST_ROWS]]
    if not rows:
        return b""
    figure, grid = panels(len(rows), 3, (PANEL_WIDTH, rows[0][0].height(PANEL_WIDTH)))
    films = [
        (replace(panel, marked=False, vectors=None).draw(one, timed=False), panel.values)
        for axes, row in zip(grid, rows, strict=True)
        for one, panel in zip(axes, row, strict=True)
    ]

    steps, caption = films[0][1].shape[-1], figure.suptitle(" ", size=11, parse_math=False)
    figure.set_dpi(90)
    canvas, images = FigureCanvasAgg(figure), list[Image.Image]()
    for step in np.unique(np.linspace(0, steps - 1, MOST_FRAMES).round().astype(int)):
        for show, values in films:
            show(values[..., step])
        caption.set_text(f"step {step + 1} of {steps}, {rows[0][0].scene.moment(step)}")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            canvas.draw()
        figure.set_layout_engine("none")  # the panels stay where the first frame put them
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        # The colour bars put every colour into the first frame.
        palette = images[0] if images else None
        images.append(image.quantize(palette=palette, dither=Image.Dither.NONE))
    buffer = io.BytesIO()
    images[0].save(
        buffer, "GIF", save_all=True, append_images=images[1:], duration=_MILLISECONDS, loop=0
    )
    return buffer.getvalue()
