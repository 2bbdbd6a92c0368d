"""A rollout beside the truth, as a GIF."""

import io
import warnings

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from oplearn.report.drawing import panels
from oplearn.report.fields import draw, panel_height
from oplearn.report.findings import Findings
from oplearn.report.panels import compared, drawn_parts

MOST_FRAMES, MOST_ROWS = 20, 3
_MILLISECONDS = 200


def rollout_animation(findings: Findings) -> bytes:
    """Of the median sample. Empty if no state lies in space."""
    example, outputs = findings.examples["median"], findings.schema.outputs
    rows = drawn_parts({k: field.frame for k, field in outputs.items()}, example.truth)[:MOST_ROWS]
    if not rows:
        return b""
    figure, grid = panels(len(rows), 3, (3.8, panel_height(example, rows[0][0], 3.8)))
    films = []
    for axes, (name, c) in zip(grid, rows, strict=True):
        sides = (side[name][0] for side in (example.truth, example.prediction))
        drawn = compared(findings, (name, c), *sides)
        for one, (text, values, scale, style) in zip(axes, drawn, strict=True):
            films.append((draw(one, text, example, name, values[..., 0], scale, style), values))

    steps, caption = values.shape[-1], figure.suptitle(" ", size=11)
    figure.set_dpi(90)
    canvas, images = FigureCanvasAgg(figure), list[Image.Image]()
    for step in np.unique(np.linspace(0, steps - 1, MOST_FRAMES).round().astype(int)):
        for show, values in films:
            show(values[..., step])
        caption.set_text(f"step {step + 1} of {steps}")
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
