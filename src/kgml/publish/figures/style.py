"""Colours that colour-blind readers can tell apart, and the parts that figures share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

Spec = dict[str, Any]

INK, MUTED, FAINT, BLANK = "#1c2430", "#5b6675", "#e6e9ee", "#c9ccd1"
# Okabe and Ito's colours, then some of Paul Tol's.
BLUE, ORANGE, GREEN, PINK, SKY, RED = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"
CLASSES = (BLUE, ORANGE, GREEN, PINK, SKY, RED, "#f0e442", "#332288", "#882255", "#999933", "#44aa99")
# After ColorBrewer's yellow-green-blue and red-blue.
AMOUNTS = ("#f3f7b5", "#c7e9b4", "#7fcdbb", "#41b6c4", "#1d91c0", "#225ea8", "#0c2c84")
SIGNED = ("#2166ac", "#67a9cf", "#c4deed", "#f3f0ea", "#fbcdb3", "#ef8a62", "#b2182b")
LOWERS, RAISES, UNSIGNED, PALE = "#2f79b5", "#cf5246", "#7d8896", "#a9c4d9"

LATIN_FONTS = "Helvetica, Arial, 'Liberation Sans'"
KOREAN_FONTS = "'Noto Sans CJK KR', 'Apple SD Gothic Neo', 'Malgun Gothic', NanumGothic"

WIDTH = 460
PANEL = 200

# 1e-7, 0.5, 200k, 2bn, 1e+17.
_SHORT = (
    "!datum.value ? '0' : !inrange(abs(datum.value), [1e-4, 1e12]) ? format(datum.value, '~e') : "
    "abs(datum.value) < 1e4 ? datum.label : replace(format(datum.value, '~s'), 'G', 'bn')"
)

_TEXT = {"labelColor": INK, "titleColor": MUTED, "labelFontSize": 11, "titleFontSize": 11}
_GUIDE = {**_TEXT, "titleFontWeight": "normal"}
CONFIG: Spec = {
    "font": f"{LATIN_FONTS}, {KOREAN_FONTS}, sans-serif",
    "background": "white",
    "padding": {"left": 6, "top": 6, "right": 14, "bottom": 6},
    "aria": False,
    "lineBreak": "\n",
    "view": {"stroke": None},
    "title": {"anchor": "start", "color": INK, "fontSize": 13, "offset": 12},
    "axis": {**_GUIDE, "domain": False, "ticks": False, "labelPadding": 6, "gridColor": FAINT},
    "axisQuantitative": {"tickCount": 5, "labelColor": MUTED, "titlePadding": 8, "labelExpr": _SHORT},
    "legend": {**_GUIDE, "orient": "top", "title": None, "offset": 8, "labelLimit": 240},
    "header": {**_GUIDE, "title": None, "labelFontWeight": "bold", "labelAnchor": "start", "labelPadding": 6},
    "facet": {"spacing": 22},
    "text": {"fontSize": 11, "color": INK},
    "range": {"category": list(CLASSES)},
}


def spread(ramp: Sequence[str], count: int) -> list[str]:
    """`count` colours from end to end of a ramp."""
    return [ramp[at] for at in np.linspace(0, len(ramp) - 1, count).round().astype(int)]


def number(name: str, title: str | None = None, **more: Any) -> Spec:
    return {"field": name, "type": "quantitative", "title": title, **more}


def category(name: str, **more: Any) -> Spec:
    """In the order of the rows."""
    return {"field": name, "type": "nominal", "title": None, "sort": None, **more}


def coloured(name: str, colours: dict[str, str], **legend: Any) -> Spec:
    scale = {"domain": list(colours), "range": list(colours.values())}
    return category(name, scale=scale, legend={"symbolOpacity": 1, **legend})


def named_rows(name: str = "label", **axis: Any) -> Spec:
    """A y axis of labels, which may have two lines."""
    centred = {"expr": "indexof(datum.value, '\\n') < 0 ? 0 : -6"}
    return category(name, axis={"labelLimit": 220, "labelOffset": centred, "labelLineHeight": 12, **axis})


def mark(kind: str, encoding: Spec | None = None, **looks: Any) -> Spec:
    return {"mark": {"type": kind, **looks}, "encoding": encoding or {}}


def zero_line(channel: str = "x") -> Spec:
    line = mark("rule", {channel: number("zero")}, color=MUTED)
    del line["encoding"][channel]["title"]
    return {"transform": [{"sample": 1}, {"calculate": "0", "as": "zero"}], **line}


def panels(spec: Spec, *, free: str = "", columns: int = 3) -> Spec:
    """`spec` once for each value of the column "panel". `free` names the axes that they do not share."""
    return {
        "facet": category("panel", sort={"field": "order", "op": "min"}),
        "columns": columns,
        "transform": [{"window": [{"op": "row_number", "as": "order"}]}],
        "spec": {"width": PANEL, "height": 150, **spec},
        "resolve": {"scale": dict.fromkeys(free, "independent")},
    }


def bars(title: str, *, whiskers: bool = False, step: int = 27) -> Spec:
    """Columns label, value, colour and text; with `whiskers`, lower and upper."""
    y, colour = named_rows(), {"field": "colour", "type": "nominal", "scale": None}
    x = number("value", title, scale={"nice": False}, axis={"tickCount": 4, "labelSeparation": 8})
    layers = [mark("bar", {"y": y, "x": x, "color": colour}, height={"band": 0.66})]
    if whiskers:
        layers.append(
            mark("rule", {"y": y, "x": number("lower", title), "x2": {"field": "upper"}}, color=INK)
        )
    beside = mark("text", {"y": y, "x": number("end", title), "text": {"field": "text"}}, align="left", dx=5)
    beside["transform"] = [{"calculate": "max(0, datum.value, datum.upper || 0)", "as": "end"}]
    return {"width": WIDTH - 100, "height": {"step": step}, "layer": [*layers, zero_line(), beside]}


def by_sign(values: Any) -> np.ndarray:
    return np.select([values > 0, values < 0], [RAISES, LOWERS], UNSIGNED)
