"""Plotly figures as plain data, in one style. Each function takes users' text as it is, and keeps it text."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

Trace = dict[str, Any]
Figure = dict[str, Any]
Values = Sequence[float | None]

INK, GREY, GRID = "#1c2733", "#7b8794", "#e6eaef"
# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"
COLOURS = (BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY)


@dataclass(frozen=True)
class Bar:
    """A value, and as dots the parts that it sums up, each with its name."""

    name: str
    value: float
    parts: Sequence[tuple[str, float]]
    colour: str = BLUE


def as_text(text: str) -> str:
    """Text escaped for a label. Plotly would read it as a subset of HTML, links included, and `%{...}` as a field."""
    return html.escape(text, quote=False).replace("%", "&#37;")


def line(name: str, x: Values, y: Values, colour: str, *, dash: Literal["solid", "dash", "dot"] = "solid") -> Trace:
    """A line, with a gap wherever a value is None. A single point is drawn as a dot."""
    mode = "lines" if len(x) > 1 else "lines+markers"
    return _scatter(name, x, y) | {"mode": mode, "line": {"color": colour, "width": 2, "dash": dash}}


def dots(name: str, x: Values, y: Values, colour: str = INK, *, size: int = 6, hollow: bool = False) -> Trace:
    """Points without a line between them."""
    marker = {"color": colour, "size": size, "symbol": "circle-open" if hollow else "circle"}
    return _scatter(name, x, y) | {"mode": "markers", "marker": marker}


def band(name: str, x: Values, low: Values, high: Values, colour: str) -> Trace:
    """A translucent area between two curves, such as an interval."""
    outline = _scatter(name, [*x, *reversed(x)], [*high, *reversed(low)])
    fill = {"fill": "toself", "fillcolor": f"{colour}29"}
    return outline | fill | {"mode": "lines", "line": {"width": 0}, "hoverinfo": "skip", "hovertemplate": None}


def plot(traces: Sequence[Trace], *, x_title: str, y_title: str, height: int = 320, legend: bool = True) -> Figure:
    """A figure of traces that share their axes."""
    layout = _layout(height) | {"xaxis": _axis(x_title), "yaxis": _axis(y_title), "hovermode": "x unified"}
    return {"data": list(traces), "layout": layout | {"showlegend": legend}}


def bars(rows: Sequence[Bar], *, x_title: str) -> Figure:
    """Horizontal bars, the first on top."""
    places = list(range(len(rows)))
    totals = {
        "type": "bar",
        "orientation": "h",
        "x": [row.value for row in rows],
        "y": places,
        "marker": {"color": [row.colour for row in rows], "opacity": 0.55},
        "hovertemplate": "%{x:.1f}<extra></extra>",
    }
    parts = {
        "type": "scatter",
        "mode": "markers",
        "x": [value for row in rows for _, value in row.parts],
        "y": [place for place, row in enumerate(rows) for _ in row.parts],
        "text": [as_text(name) for row in rows for name, _ in row.parts],
        "marker": {"color": INK, "size": 6, "opacity": 0.6},
        "hovertemplate": "%{text}: %{x:.1f}<extra></extra>",
    }
    names = {"tickvals": places, "ticktext": [as_text(row.name) for row in rows], "ticklabelstandoff": 8}
    y_axis = names | {"autorange": "reversed", "automargin": True, "showgrid": False, "zeroline": False}
    layout = _layout(70 + 34 * len(rows)) | {"xaxis": _axis(x_title), "yaxis": y_axis, "showlegend": False}
    return {"data": [totals, parts], "layout": layout}


def _scatter(name: str, x: Values, y: Values) -> Trace:
    return {"type": "scatter", "name": as_text(name), "x": list(x), "y": list(y), "hovertemplate": "%{y:.1f}"}


def _axis(title: str) -> dict[str, Any]:
    return {
        "title": {"text": as_text(title), "font": {"size": 12, "color": GREY}, "standoff": 6},
        "gridcolor": GRID,
        "zerolinecolor": GRID,
        "rangemode": "tozero",
        "automargin": True,
    }


def _layout(height: int) -> dict[str, Any]:
    return {
        "height": height,
        "margin": {"l": 10, "r": 10, "t": 10, "b": 10},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
    }
