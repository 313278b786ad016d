"""The SVG elements that charts consist of."""

import re
import unicodedata
from collections.abc import Iterable

from markupsafe import Markup, escape

INK, GREY, GRID = "#1d2a24", "#66736c", "#e6eae6"
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#8c6d31", "#444444")
"""Six colours of the Okabe-Ito palette, which colour-blind readers can distinguish, and three more."""
FONT_SIZE = 12
PADDING = 12
"""The space between a chart's content and its edge."""
LINE_HEIGHT = 18
DASH_PATTERN = "5 4"

_BASELINE_OFFSET_EM = 0.35
"""From the vertical center of a line of text to its baseline."""
_WIDE_CHARACTER_EM, _NARROW_CHARACTER_EM = 1.0, 0.55
_FONT_FAMILY = "Helvetica, Arial, 'PingFang SC', 'Microsoft YaHei', 'Noto Sans CJK SC', sans-serif"
_INVALID_XML_CHARACTER = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def build_element(tag: str, content: str = "", /, **attributes: object) -> Markup:
    """Build an element with escaped content and attributes. `stroke_width` becomes `stroke-width`; None is omitted."""
    attribute_text = "".join(
        f' {name.replace("_", "-")}="{round(value, 2) if isinstance(value, float) else _escape_xml(str(value))}"'
        for name, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{tag}{attribute_text}>{content if isinstance(content, Markup) else _escape_xml(content)}</{tag}>")


def draw_text(text: str, x: float, y: float, anchor: str = "start", fill: str = GREY, **attributes: object) -> Markup:
    """Draw `text`, vertically centered on `y`."""
    baseline = y + FONT_SIZE * _BASELINE_OFFSET_EM
    return build_element("text", text, x=x, y=baseline, text_anchor=anchor, fill=fill, **attributes)


def draw_vertical_text(text: str, x: float, y: float) -> Markup:
    return draw_text(text, 0, 0, "middle", transform=f"translate({x:.1f} {y:.1f}) rotate(-90)")


def draw_line(x1: float, y1: float, x2: float, y2: float, stroke: str = GRID, **attributes: object) -> Markup:
    return build_element("line", x1=x1, y1=y1, x2=x2, y2=y2, stroke=stroke, **attributes)


def build_document(title: str, width: float, height: float, elements: Iterable[Markup]) -> Markup:
    return build_element(
        "svg",
        build_element("rect", width=width, height=height, fill="#fff") + Markup().join(elements),
        xmlns="http://www.w3.org/2000/svg",
        width=width,
        height=height,
        viewBox=f"0 0 {width:g} {height:g}",
        role="img",
        aria_label=title,
        font_family=_FONT_FAMILY,
        font_size=FONT_SIZE,
    )


def estimate_text_width(text: str) -> float:
    """Estimate the width of `text`. The exact width depends on the fonts of the viewer's machine."""
    return FONT_SIZE * sum(
        _WIDE_CHARACTER_EM if unicodedata.east_asian_width(character) in "WF" else _NARROW_CHARACTER_EM
        for character in text
    )


def truncate_text(text: str, max_width: float) -> str:
    """Shorten `text` with an ellipsis if it is wider than `max_width`."""
    if estimate_text_width(text) <= max_width:
        return text
    text = text[: int(max_width / (FONT_SIZE / 2))]  # No character is narrower than half an em.
    while text and estimate_text_width(text + "…") > max_width:
        text = text[:-1]
    return text + "…"


def _escape_xml(text: str) -> Markup:
    return escape(_INVALID_XML_CHARACTER.sub(" ", text))
