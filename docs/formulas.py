"""Turns the site's formulas into MathML, which browsers show without a script or a network."""

import re
from html import unescape

from latex2mathml.converter import convert

FORMULA = re.compile(r'<(div|span) class="arithmatex">\\[\[(](.*?)\\[\])]</\1>', re.DOTALL)


def on_page_content(html, **_):
    def as_mathml(found):
        formula = re.sub(r"\\[bB]ig[lr]", "", unescape(found[2]))  # it knows no fixed sizes
        return convert(formula, display="block" if found[1] == "div" else "inline")

    return FORMULA.sub(as_mathml, html)
